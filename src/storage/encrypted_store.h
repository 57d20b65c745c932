#pragma once

#include "storage/vault.h"

namespace firn::storage {

// `plain`, but with the folders that `vault` protects encrypted. Sizes are those of the plain
// bytes. The parts of their uploads wait in `parts`, which a reader leaves null. `vault` must
// outlive the result.
std::unique_ptr<ObjectStore> EncryptedStore(std::shared_ptr<ObjectStore> plain, const Vault& vault,
                                            std::unique_ptr<ObjectStore> parts);

}  // namespace firn::storage
