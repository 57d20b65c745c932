#pragma once

#include "base/json.h"

// A message as it travels in JSON: a list of parts whose texts add up to the whole.
namespace firn {

// Each has "text". One that is a mention also has "option" and perhaps "value", or "command", or
// "subject".
JsonArray PartsOf(const Message& message);

// For a column of the database: the parts as JSON, or nothing for an empty message.
std::string EncodeMessage(const Message& message);
// Any other text, as earlier versions stored it, is a message that mentions nothing.
Message DecodeMessage(std::string_view stored);

// The error as {"message", "parts"}.
JsonObject ErrorJson(const Error& error);
// Reads such an object. Where "parts" is missing or malformed, the error mentions nothing.
Result<Error> ErrorFromJson(ErrorKind kind, const Json& json);

}  // namespace firn
