#pragma once

#include <optional>

#include "catalog/context.h"
#include "storage/encryption.h"

// A table's encryption is fixed when it is made. A bucket's is only the default for new tables.
namespace firn::catalog {

// The bucket's own, or else the server's.
Result<storage::Encryption> DefaultEncryption(const Context& context, std::string_view bucket);
// Nothing removes it.
Status SetDefaultEncryption(db::Session& session, std::string_view bucket_id,
                            const std::optional<storage::Encryption>& encryption);
Result<storage::Encryption> EncryptionOf(const table::TableFiles& files, const Context& context);

// Stores a file in that way, so that what cannot work is refused before a table relies on it.
Status TryEncryption(const Context& context, const storage::Encryption& encryption);

}  // namespace firn::catalog
