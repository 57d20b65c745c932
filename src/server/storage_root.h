#pragma once

#include <memory>
#include <string>

#include "db/database.h"
#include "server/data_folder.h"
#include "storage/vault.h"

namespace firn::server {

struct StorageRoot {
  std::unique_ptr<storage::Vault> vault;
  std::unique_ptr<storage::ObjectStore> store;
  std::string bucket;
  std::string prefix;
};

// The first start fixes where a data folder's tables live: in `requested`, an s3:// URI, or in
// the folder itself if that is empty. Later starts may leave it out, but cannot change it.
// `key_file` is remembered too, and is made if it is the first and does not exist.
Result<StorageRoot> OpenStorage(const DataFolder& folder, db::Database& database,
                                const std::string& requested, const Path& key_file);

// For reading only, while a server has it open.
Result<StorageRoot> ReadStorage(const DataFolder& folder, db::Database& database);

}  // namespace firn::server
