#include "table/pages/group_sizer.h"

namespace firn::table {

int64_t GroupSizer::Room(const RowSlice& next, int64_t held, int64_t most) {
  if (left_ <= 0 || held >= most) return most - held;
  const int64_t enough = most - most / 2;
  const bool is_whole_group = next.group && next.rows == next.group->rows;
  if (const int64_t large = is_whole_group ? next.rows : 0; large >= enough) {
    if (held >= enough) return 0;
    left_in_large_ = left_ - large >= enough ? large : 0;
  }
  const int64_t rows = held + (left_in_large_ > 0 ? left_in_large_ : left_);
  const int64_t groups = (rows - 1) / most + 1;
  return (rows - 1) / groups + 1 - held;
}

void GroupSizer::Took(int64_t rows) {
  left_ -= rows;
  left_in_large_ -= rows;
}

}  // namespace firn::table
