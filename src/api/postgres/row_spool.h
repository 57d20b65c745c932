#pragma once

#include <deque>

#include "storage/scratch.h"

namespace firn::api::postgres {

inline constexpr int64_t kMaxSpooledBytes = 16 * kGiB;

// The rows that a cursor has yet to give, as DataRow messages. They wait on disk, so that a slow
// client holds no query process.
class RowSpool {
 public:
  explicit RowSpool(Path folder) : folder_(std::move(folder)) {}

  Status Add(std::string_view rows);
  bool IsEmpty() const { return next_.size() == taken_ && sizes_.empty(); }
  // Passes on up to `count` rows, and returns how many there were.
  Result<int64_t> Take(int64_t count, const std::function<Status(std::string_view)>& sink);

 private:
  const Path folder_;
  std::string next_;
  size_t taken_ = 0;  // Of `next_`.
  std::unique_ptr<storage::ScratchFile> file_;
  std::deque<size_t> sizes_;  // Of the pieces in the file that are still to be read.
  int64_t read_ = 0;
  int64_t written_ = 0;
};

}  // namespace firn::api::postgres
