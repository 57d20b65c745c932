#pragma once

#include "base/json.h"

namespace firn::pgwire {

// A value that a client has sent, as a string in its type's usual text, or as lists of such strings
// and nulls. A bytea is always in hex.
Result<Json> ReadValue(uint32_t oid, bool is_binary, std::string_view bytes);

// Whether ReadValue would give text of that type back as it is.
bool IsPlainText(uint32_t oid);

}  // namespace firn::pgwire
