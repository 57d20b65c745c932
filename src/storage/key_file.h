#pragma once

#include <string>
#include <vector>

#include "base/file.h"

// A file of keys, each a line of 64 hex digits. The last is the one in use.
namespace firn::storage {

struct MasterKey {
  std::string id;  // Names it, and gives nothing away.
  std::string bytes;
};

// Never empty.
Result<std::vector<MasterKey>> ReadKeyFile(const Path& path);
// Makes the file if there is none.
Status AddToKeyFile(const Path& path);

}  // namespace firn::storage
