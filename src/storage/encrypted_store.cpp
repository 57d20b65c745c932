#include "storage/encrypted_store.h"

#include "base/ids.h"
#include "storage/envelope.h"

namespace firn::storage {
namespace {

std::string PartKey(std::string_view upload, int number) {
  return fmt::format("{}/{}", upload, number);
}

class Store final : public ObjectStore {
 public:
  Store(std::shared_ptr<ObjectStore> plain, const Vault& vault, std::unique_ptr<ObjectStore> parts)
      : plain_(std::move(plain)), vault_(vault), parts_(std::move(parts)) {}

  Result<ObjectInfo> Head(std::string_view key) override {
    return Shown(FIRN_TRY(plain_->Head(key)));
  }

  Result<std::shared_ptr<ObjectReader>> Open(std::string_view key) override {
    std::shared_ptr<ObjectReader> stored = FIRN_TRY(plain_->Open(key));
    const std::string data_key = FIRN_TRY(DataKey(key));
    if (data_key.empty()) return stored;
    return Decrypting(data_key, std::move(stored));
  }

  Result<std::unique_ptr<ObjectWriter>> NewWriter(std::string_view key) override {
    std::unique_ptr<ObjectWriter> stored = FIRN_TRY(plain_->NewWriter(key));
    const std::string data_key = FIRN_TRY(DataKey(key));
    if (data_key.empty()) return stored;
    return Encrypting(data_key, key, std::move(stored));
  }

  Status CreateAll(std::span<const NewObject> objects) override {
    std::vector<NewObject> stored;
    for (size_t i = 0; i < objects.size(); ++i) {
      const auto& [key, bytes] = objects[i];
      const std::string data_key = FIRN_TRY(DataKey(key));
      if (data_key.empty()) continue;
      if (stored.empty()) stored.assign_range(objects);
      stored[i].bytes = Encrypted(data_key, key, bytes);
    }
    return plain_->CreateAll(stored.empty() ? objects : stored);
  }

  Status Delete(std::string_view key) override { return plain_->Delete(key); }

  Result<std::vector<ObjectInfo>> List(std::string_view prefix, std::string_view after,
                                       size_t limit) override {
    std::vector<ObjectInfo> found = FIRN_TRY(plain_->List(prefix, after, limit));
    for (ObjectInfo& info : found) info = FIRN_TRY(Shown(std::move(info)));
    return found;
  }

  Result<std::string> BeginUpload(std::string_view key) override {
    FIRN_TRY(CheckKey(key));
    if (FIRN_TRY(DataKey(key)).empty()) return plain_->BeginUpload(key);
    return RandomIds().Uuid();
  }

  Result<std::unique_ptr<ObjectWriter>> NewPartWriter(std::string_view key, std::string_view upload,
                                                      int number) override {
    const std::string data_key = FIRN_TRY(DataKey(key));
    if (data_key.empty()) return plain_->NewPartWriter(key, upload, number);
    const std::string part = PartKey(upload, number);
    return Encrypting(data_key, part, FIRN_TRY(parts_->NewWriter(part)));
  }

  // Parts have any size, so their pieces cannot be joined as they are.
  Result<ObjectInfo> FinishUpload(std::string_view key, std::string_view upload,
                                  std::span<const Part> parts, IfExists if_exists) override {
    const std::string data_key = FIRN_TRY(DataKey(key));
    if (data_key.empty()) return plain_->FinishUpload(key, upload, parts, if_exists);
    const std::unique_ptr<ObjectWriter> whole = FIRN_TRY(NewWriter(key));
    for (const Part& part : parts) {
      const auto reader =
          FIRN_TRY(Decrypting(data_key, FIRN_TRY(parts_->Open(PartKey(upload, part.number)))));
      if (reader->info().version != part.version)
        return Invalid("part {} was replaced; upload it again", part.number);
      FIRN_TRY(ForEachPiece(*reader, [&](std::string_view piece) { return whole->Append(piece); }));
    }
    ObjectInfo info = FIRN_TRY(whole->Commit(if_exists));
    std::ignore = DropParts(upload);
    return info;
  }

  Status AbortUpload(std::string_view key, std::string_view upload) override {
    FIRN_TRY(plain_->AbortUpload(key, upload));
    return DropParts(upload);
  }

 private:
  // Empty if the object is not encrypted.
  Result<std::string> DataKey(std::string_view key) const {
    return FIRN_TRY(vault_.Of(key))->data_key;
  }

  // Needs no key, so that a table whose key is lost can still be purged.
  Result<ObjectInfo> Shown(ObjectInfo stored) const {
    if (FIRN_TRY(vault_.Of(stored.key))->encryption.algorithm.empty()) return stored;
    return PlainInfo(std::move(stored));
  }

  Status DropParts(std::string_view upload) {
    for (const ObjectInfo& part : FIRN_TRY(parts_->List(fmt::format("{}/", upload), "", SIZE_MAX)))
      FIRN_TRY(parts_->Delete(part.key));
    return {};
  }

  const std::shared_ptr<ObjectStore> plain_;
  const Vault& vault_;
  const std::unique_ptr<ObjectStore> parts_;
};

}  // namespace

std::unique_ptr<ObjectStore> EncryptedStore(std::shared_ptr<ObjectStore> plain, const Vault& vault,
                                            std::unique_ptr<ObjectStore> parts) {
  return std::make_unique<Store>(std::move(plain), vault, std::move(parts));
}

}  // namespace firn::storage
