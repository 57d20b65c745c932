#pragma once

#include <iosfwd>

#include "base/digest.h"
#include "storage/object_store.h"
#include "storage/scratch.h"

namespace firn::storage {

// Gathers the bytes first, since S3 wants the length before the body.
class SpoolingWriter final : public ObjectWriter {
 public:
  struct Body {
    std::shared_ptr<std::iostream> stream;
    int64_t size;
    std::string md5;
  };
  // Returns the object's version.
  using Send = std::function<Result<std::string>(const Body&, IfExists)>;

  SpoolingWriter(std::string_view key, Path scratch, Send send)
      : key_(key), scratch_(std::move(scratch)), send_(std::move(send)) {}

  Status Append(std::string_view bytes) override;
  Result<ObjectInfo> Commit(IfExists if_exists) override;

 private:
  std::string key_;
  Path scratch_;
  Send send_;
  int64_t size_ = 0;
  Digest md5_{DigestKind::kMd5};
  std::string memory_;
  std::unique_ptr<ScratchFile> spool_;
};

}  // namespace firn::storage
