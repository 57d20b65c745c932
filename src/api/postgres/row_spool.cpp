#include "api/postgres/row_spool.h"

#include "base/units.h"
#include "pgwire/messages.h"

namespace firn::api::postgres {

Status RowSpool::Add(std::string_view rows) {
  if (!file_ && std::ssize(next_) + std::ssize(rows) < 64 * kKiB) {
    next_ += rows;
    return {};
  }
  if (written_ + std::ssize(rows) > kMaxSpooledBytes)
    return TooLarge("a cursor may hold {}; narrow the query, or fetch it in one go",
                    FormatSize(kMaxSpooledBytes));
  if (!file_) file_ = FIRN_TRY(storage::ScratchFile::Create(folder_, 0600));
  FIRN_TRY(file_->file().Write(rows));
  written_ += std::ssize(rows);
  sizes_.push_back(rows.size());
  return {};
}

Result<int64_t> RowSpool::Take(int64_t count, const std::function<Status(std::string_view)>& sink) {
  int64_t left = count;
  while (left > 0 && !IsEmpty()) {
    if (taken_ == next_.size()) {
      next_.resize(sizes_.front());
      FIRN_TRY(file_->file().ReadAt(read_, next_));
      sizes_.pop_front();
      read_ += std::ssize(next_);
      taken_ = 0;
    }
    std::string_view rest = std::string_view(next_).substr(taken_);
    const std::string_view rows = pgwire::TakeMessages(rest, left);
    taken_ += rows.size();
    FIRN_TRY(sink(rows));
  }
  return count - left;
}

}  // namespace firn::api::postgres
