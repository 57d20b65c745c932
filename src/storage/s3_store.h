#pragma once

#include <memory>
#include <string>

#include "base/file.h"
#include "storage/object_store.h"

namespace firn::storage {

class Vault;

// Keeps objects in an S3 bucket, under `prefix`, which is empty or ends in '/'. The endpoint,
// region and credentials come from the usual AWS settings. Large writes wait in `scratch` until
// they are committed. Each write asks for the encryption that `vault`, which must outlive it, has
// for its key. Fails if the bucket cannot be listed.
Result<std::unique_ptr<ObjectStore>> OpenS3Store(const std::string& bucket,
                                                 const std::string& prefix, const Path& scratch,
                                                 const Vault* vault = nullptr);

// For reading, and for small objects. It asks nothing of the bucket until it is used.
std::unique_ptr<ObjectStore> S3Bucket(const std::string& bucket, const std::string& prefix = "");

}  // namespace firn::storage
