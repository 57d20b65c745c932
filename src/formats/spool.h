#pragma once

#include <future>

#include "base/digest.h"
#include "base/double_buffer.h"
#include "formats/source.h"
#include "storage/scratch.h"

namespace firn::formats {

inline constexpr size_t kMaxFilesPerLoad = 10'000;
Status CheckFileCount(size_t count);

struct Input {
  std::string name;
  // In hex. That of a shared file is worked out later, and only as long as `bytes` is held; so it
  // is declared first, and outlasts them.
  std::shared_future<Result<std::string>> sha256;
  Object bytes;
  std::string identity;  // If set, the table knows the file by this, and not by its bytes.
};

// Keeps files on disk as they arrive, all in one scratch file that lasts as long as any of them.
class Spool {
 public:
  explicit Spool(Path folder) : folder_(std::move(folder)) {}

  Status Start(std::string name);
  Status Append(std::string_view bytes);
  std::vector<Input> Finish() &&;

 private:
  void EndFile();

  Path folder_;
  std::shared_ptr<storage::ScratchFile> file_;
  int64_t start_ = 0;
  int64_t end_ = 0;
  std::optional<Digest> digest_;
  std::vector<Input> inputs_;
  DoubleBuffer hasher_{4 * kMiB, [this](std::string_view piece) {
                         digest_->Update(piece);
                         return Status();
                       }};
};

}  // namespace firn::formats
