#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace firn::iceberg {

// Gives field ids to the columns of files that were written without them.
struct NameMapping {
  int32_t field_id = -1;
  std::vector<std::string> names;
  std::vector<NameMapping> fields;

  // Null if no child has that name.
  const NameMapping* Find(std::string_view name) const;
};

// The top-level columns are the result's `fields`.
Result<NameMapping> ParseNameMapping(std::string_view text);
std::string ToJsonText(const NameMapping& mapping);

}  // namespace firn::iceberg
