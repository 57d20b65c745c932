#pragma once

#include <memory>

#include "base/file.h"
#include "storage/object_store.h"

namespace firn::storage {

// Asked before an object is begun, and again before it is kept.
using Admission = std::function<Status(std::string_view key)>;

// Keeps each object as a plain file under `root`. Unfinished writes and uploads wait in `work`,
// which must be on the same file system and belong to this store alone.
Result<std::unique_ptr<ObjectStore>> OpenFolderStore(const Path& root, const Path& work,
                                                     Admission admits = {});

// For reading only, beside a store that another process has open.
std::unique_ptr<ObjectStore> ReadFolderStore(const Path& root);

// Any file, by its path from the root. It follows links, so the caller checks where they lead.
std::unique_ptr<ObjectStore> ReadMachineFiles();

}  // namespace firn::storage
