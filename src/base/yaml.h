#pragma once

#include "base/json.h"

namespace firn {

// One document. Every scalar but null stays text, so that NO and 007 are what they say.
Result<Json> ParseYaml(std::string_view text);
std::string ToYaml(const Json& value);

}  // namespace firn
