#include "formats/spool.h"

#include "base/text.h"
#include "base/units.h"

namespace firn::formats {
namespace {

class Section final : public storage::ObjectReader {
 public:
  Section(std::shared_ptr<storage::ScratchFile> file, int64_t start, int64_t size)
      : file_(std::move(file)), start_(start), info_{.size = size} {}

  const storage::ObjectInfo& info() const override { return info_; }
  Status ReadAt(int64_t offset, std::span<char> out) const override {
    if (offset < 0 || offset > info_.size - std::ssize(out))
      return Invalid("an offset is past its end");
    return file_->file().ReadAt(start_ + offset, out);
  }

 private:
  const std::shared_ptr<storage::ScratchFile> file_;
  const int64_t start_;
  const storage::ObjectInfo info_;
};

}  // namespace

Status CheckFileCount(size_t count) {
  if (count <= kMaxFilesPerLoad) return {};
  return TooLarge("one load takes at most {} files; load them in several",
                  WithCommas(kMaxFilesPerLoad));
}

Status Spool::Start(std::string name) {
  EndFile();
  FIRN_TRY(CheckFileCount(inputs_.size() + 1));
  if (!file_) file_ = FIRN_TRY(storage::ScratchFile::Create(folder_));
  inputs_.push_back({std::move(name)});
  digest_.emplace(DigestKind::kSha256);
  return {};
}

Status Spool::Append(std::string_view bytes) {
  FIRN_TRY(hasher_.Write(bytes));
  end_ += std::ssize(bytes);
  return file_->file().Write(bytes);
}

void Spool::EndFile() {
  if (!digest_) return;
  std::ignore = hasher_.Flush();  // Hashing cannot fail.
  std::promise<Result<std::string>> sha256;
  sha256.set_value(Hex(digest_->Finish()));
  inputs_.back().sha256 = sha256.get_future();
  inputs_.back().bytes = std::make_shared<Section>(file_, start_, end_ - start_);
  start_ = end_;
  digest_.reset();
}

std::vector<Input> Spool::Finish() && {
  EndFile();
  return std::move(inputs_);
}

}  // namespace firn::formats
