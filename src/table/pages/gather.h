#pragma once

#include "table/pages/key_order.h"

namespace firn::table {

// Calls `work` with `width`, as a constant if it is a common one, so that a copy needs no call.
template <class Work>
void WithWidth(int64_t width, const Work& work) {
  switch (width) {
      // clang-format off
    case 2: return work(std::integral_constant<size_t, 2>());
    case 4: return work(std::integral_constant<size_t, 4>());
    case 8: return work(std::integral_constant<size_t, 8>());
    case 16: return work(std::integral_constant<size_t, 16>());
    default: return work(static_cast<size_t>(width));
      // clang-format on
  }
}

// Takes rows in any order from the parts of one column.
class Gatherer {
 public:
  // Whether it reads such parts where they lie. Others are joined first.
  static bool ReadsInPlace(const arrow::DataType& type);

  // `parts` are numbered as the batches of `order`, which must outlive it.
  static Result<Gatherer> Make(std::vector<Column> parts, const RowOrder& order);

  Result<Column> Take(std::span<const uint64_t> places) const;

 private:
  struct Part {
    const char* values = nullptr;  // Or offsets. From the part's first row.
    const char* texts = nullptr;
    int64_t first_row = 0;
  };

  Result<std::shared_ptr<arrow::Buffer>> TakeValidity(std::span<const uint64_t> places) const;
  template <class Width>
  void TakeValues(std::span<const uint64_t> places, Width width, char* out) const;
  Status TakeTexts(std::span<const uint64_t> places, arrow::ArrayData& taken) const;

  const RowOrder* order_ = nullptr;
  std::vector<Column> columns_;
  std::vector<Part> parts_;
  bool has_nulls_ = false;
};

}  // namespace firn::table
