#include "catalog/encryption.h"

#include "base/log.h"
#include "catalog/attributes.h"
#include "storage/vault.h"

namespace firn::catalog {

using storage::Encryption;

Result<Encryption> DefaultEncryption(const Context& context, std::string_view bucket) {
  if (context.warehouse.vault == nullptr) return {};
  const auto row = FIRN_TRY(context.database.QueryOne(
      "SELECT value FROM attributes JOIN buckets ON id = owner_id WHERE name = ? AND kind = ?",
      {bucket, kEncryptionKind}));
  if (!row) return context.warehouse.vault->Default();
  return Encryption::FromJson(FIRN_TRY(ParseJson(row->Text(0))));
}

Status SetDefaultEncryption(db::Session& session, std::string_view bucket_id,
                            const std::optional<Encryption>& encryption) {
  PropertyChange change{.unset = {"default"}};
  if (encryption) change.set["default"] = Serialize(encryption->ToJson());
  return WriteAttributes(session, bucket_id, kEncryptionKind, change);
}

Result<Encryption> EncryptionOf(const table::TableFiles& files, const Context& context) {
  if (context.warehouse.vault == nullptr) return {};
  return FIRN_TRY(context.warehouse.vault->Of(files.Key("")))->encryption;
}

Status TryEncryption(const Context& context, const Encryption& encryption) {
  storage::Vault& vault = *context.warehouse.vault;
  storage::ObjectStore& store = context.warehouse.store;
  const std::string folder = "trials/" + context.ids.Uuid();
  FIRN_TRY(vault.Protect(folder, encryption));
  const auto stored = store.Put(folder + "/trial", "trial", storage::IfExists::kFail);
  LogIfFailed("removing a trial file",
              store.Delete(folder + "/trial").and_then([&] { return vault.Forget(folder); }));
  if (stored) return {};
  return Invalid(
      "the store does not take {}; check its KMS, and the key: {}", encryption.algorithm,
      Is(stored, ErrorKind::kNotFound) ? "it knows no such key" : stored.error().message);
}

}  // namespace firn::catalog
