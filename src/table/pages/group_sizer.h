#pragma once

#include "table/pages/stored_file.h"

namespace firn::table {

// Decides where the row groups of a merge end. They come out of even size, so that no reader's
// thread gets a stub; but a large one of the input keeps its bounds, and with them its pages.
class GroupSizer {
 public:
  // 0 if it is not known how many will come.
  explicit GroupSizer(int64_t rows) : left_(rows) {}

  // How many of the rows from `next` on fit a group that has `held`, and may have `most`.
  int64_t Room(const RowSlice& next, int64_t held, int64_t most);
  void Took(int64_t rows);

 private:
  int64_t left_;
  int64_t left_in_large_ = 0;
};

}  // namespace firn::table
