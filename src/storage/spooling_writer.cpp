#include "storage/spooling_writer.h"

#include <fstream>
#include <sstream>

#include "base/clock.h"
#include "base/text.h"

namespace firn::storage {
namespace {

constexpr size_t kMaxBytesInMemory = 1 * kMiB;

}  // namespace

Status SpoolingWriter::Append(std::string_view bytes) {
  size_ += std::ssize(bytes);
  if (size_ > kMaxWriteBytes) return ObjectTooLarge(key_, kMaxWriteBytes);
  md5_.Update(bytes);
  if (!spool_ && memory_.size() + bytes.size() <= kMaxBytesInMemory) {
    memory_ += bytes;
    return {};
  }
  if (!spool_) {
    spool_ = FIRN_TRY(ScratchFile::Create(scratch_));
    FIRN_TRY(spool_->file().Write(std::exchange(memory_, {})));
  }
  return spool_->file().Write(bytes);
}

Result<ObjectInfo> SpoolingWriter::Commit(IfExists if_exists) {
  Body body{nullptr, size_, Base64(md5_.Finish())};
  if (spool_) {
    body.stream = std::make_shared<std::fstream>(spool_->file().path(), std::ios::in);
  } else {
    body.stream = std::make_shared<std::stringstream>(std::move(memory_));
  }
  const std::string version = FIRN_TRY(send_(body, if_exists));
  return ObjectInfo{key_, size_, SystemClock().NowMs(), version};
}

}  // namespace firn::storage
