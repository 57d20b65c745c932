#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "base/result.h"

namespace firn::access {

// Who is asking.
struct Principal {
  std::string name;
  // The long-lived key that was used, or that the token or vended key came from.
  std::string access_key;
  // Set for a vended key, which reaches this table's files and nothing else.
  std::optional<std::string> only_table_id;
};

enum class Action { kUseCatalog, kSeeBucket, kReadFiles, kWriteFiles };

// The one decision behind every protocol. `table_id` is empty for what is in no single table.
Status Authorize(const Principal& principal, Action action, std::string_view table_id = {});

}  // namespace firn::access
