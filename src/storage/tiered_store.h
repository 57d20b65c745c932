#pragma once

#include <memory>
#include <optional>

#include "base/keyed.h"
#include "storage/object_store.h"

namespace firn::storage {

// Where the warm store keeps a stub for each object that has ever been cold. It holds the object's
// size, time and version, so these never change, and listing asks nothing of the cold store.
inline constexpr std::string_view kStubsFolder = "tiers/";

// In the cold store: which data folder uses it. Without it, the store counts as not mounted.
inline constexpr std::string_view kOwnerKey = "owner";

// Two stores as one. Objects are written to the warm one, and read from wherever they are.
class TieredStore final : public ObjectStore {
 public:
  // Without `cold`, cold objects are listed but cannot be read or removed.
  TieredStore(std::shared_ptr<ObjectStore> warm, std::unique_ptr<ObjectStore> cold)
      : warm_(std::move(warm)), cold_(std::move(cold)) {}

  bool HasColdStore() const { return cold_ != nullptr; }
  // Null if there is none.
  ObjectStore* cold() const { return cold_.get(); }
  Result<bool> IsCold(std::string_view key);
  // These leave the object whole wherever they are cut off, and are safe to run again.
  Status MakeCold(std::string_view key, const std::function<Status(int64_t bytes)>& progress);
  Status MakeWarm(std::string_view key, const std::function<Status(int64_t bytes)>& progress);

  Result<ObjectInfo> Head(std::string_view key) override;
  Result<std::shared_ptr<ObjectReader>> Open(std::string_view key) override;
  Result<std::unique_ptr<ObjectWriter>> NewWriter(std::string_view key) override;
  Status CreateAll(std::span<const NewObject> objects) override;
  Status Delete(std::string_view key) override;
  Result<std::vector<ObjectInfo>> List(std::string_view prefix, std::string_view after,
                                       size_t limit) override;
  Result<std::string> BeginUpload(std::string_view key) override { return warm_->BeginUpload(key); }
  Result<std::unique_ptr<ObjectWriter>> NewPartWriter(std::string_view key, std::string_view upload,
                                                      int number) override {
    return warm_->NewPartWriter(key, upload, number);
  }
  Result<ObjectInfo> FinishUpload(std::string_view key, std::string_view upload,
                                  std::span<const Part> parts, IfExists if_exists) override;
  Status AbortUpload(std::string_view key, std::string_view upload) override {
    return warm_->AbortUpload(key, upload);
  }

 private:
  class Writer;
  class Reader;
  struct Stub {
    ObjectInfo info;
    std::string crc64;
  };

  Result<std::optional<Stub>> StubOf(std::string_view key);
  Result<std::shared_ptr<ObjectReader>> OpenEither(std::string_view key);
  Status RequireColdStore(std::string_view key) const;
  Status RequireMounted(std::string_view key) const;
  Status Recall(const Stub& stub, const std::function<Status(int64_t)>& progress);
  Result<ObjectInfo> Overwrite(std::string_view key, IfExists if_exists,
                               const std::function<Result<ObjectInfo>()>& write);

  const std::shared_ptr<ObjectStore> warm_;
  const std::unique_ptr<ObjectStore> cold_;
  Keyed<std::mutex> locks_;
};

}  // namespace firn::storage
