#pragma once

#include "cli/session.h"

// The commands of `firn stream`.
namespace firn::cli {

std::string StreamHealth(const Json& stream);
// Whether it runs, is up to date, and has nothing for the user to mend.
bool IsStreamWell(const Json& stream);
std::string RenderStream(const Json& stream);
std::string RenderStreams(const Json& reply);

struct NewStream {
  std::string target;  // A table, or for a database a namespace.
  std::string settings_file;
  std::vector<std::string> settings;  // More of them, as KEY=VALUE.
};
Status AddStream(Session& session, const NewStream& stream, JsonObject request);
// Fails if a table differs from its source.
Status VerifyStream(Session& session, const std::string& name, const JsonObject& request);

}  // namespace firn::cli
