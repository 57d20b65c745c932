#pragma once

#include <optional>
#include <string>

#include "storage/encryption.h"

namespace firn::catalog {

// What is fixed when a table is made. What is left out comes from its bucket.
struct Traits {
  std::optional<storage::Encryption> encryption;
  std::optional<bool> is_tiered;
  std::string source;  // As in TableRecord.
};

}  // namespace firn::catalog
