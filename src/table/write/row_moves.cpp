#include "table/write/row_moves.h"

#include <algorithm>

namespace firn::table {
namespace {

using iceberg::Positions;

constexpr int64_t kRowsPerStep = 65'536;
constexpr int64_t kRankBytes = sizeof(uint32_t);

// Visits the positions from `start` up to `end` in steps, so that no list of them all is held.
// `visit` also gets the start of the step, and may change the positions.
template <class Visit>
void ForEachStep(const Positions& positions, int64_t start, int64_t end, Visit visit) {
  for (; start < end && !positions.IsEmpty(); start += kRowsPerStep) {
    std::vector<int64_t> some = positions.Within(start, std::min(start + kRowsPerStep, end));
    if (!some.empty()) visit(start, some);
  }
}

// The places among the `count` sorted rows of those that have these ranks.
Result<Positions> PlacesAfterSort(const SortTrace& trace, const Positions& ranks, int64_t count) {
  if (std::cmp_greater(count, UINT32_MAX))
    return Conflict("rows were deleted during a sort of {} rows", count);
  std::vector<bool> is_wanted(count);
  ForEachStep(ranks, 0, count, [&](int64_t /*start*/, const std::vector<int64_t>& some) {
    for (const int64_t rank : some) is_wanted[rank] = true;
  });
  Positions places;
  std::vector<uint32_t> logged;
  for (int64_t start = 0; start < count; start += kRowsPerStep) {
    logged.resize(std::min(kRowsPerStep, count - start));
    FIRN_TRY(trace.log->Read(trace.first + start, logged));
    std::vector<int64_t> found;
    for (int64_t i = 0; i < std::ssize(logged); ++i) {
      if (std::cmp_less(logged[i], count) && is_wanted[logged[i]]) found.push_back(start + i);
    }
    places.AddMany(found);
  }
  if (places.Count() == ranks.Count()) return places;
  return Internal("the scratch file with the order of a sort is damaged");
}

}  // namespace

Status SortLog::Write(int64_t place, std::span<const uint32_t> ranks) const {
  return file_->file().WriteAt(place * kRankBytes,
                               {reinterpret_cast<const char*>(ranks.data()), ranks.size_bytes()});
}

Status SortLog::Read(int64_t place, std::span<uint32_t> ranks) const {
  return file_->file().ReadAt(place * kRankBytes,
                              {reinterpret_cast<char*>(ranks.data()), ranks.size_bytes()});
}

Result<std::vector<Positions>> RowMoves::Follow(std::span<const Positions> rows) const {
  Positions places;
  int64_t kept = 0;  // Of the inputs so far.
  for (size_t i = 0; i < inputs.size(); ++i) {
    const int64_t count = inputs[i].data->file.record_count;
    ForEachStep(rows[i], 0, count, [&](int64_t start, std::vector<int64_t>& some) {
      const std::vector<int64_t> gaps = dropped[i].Within(start, some.back());
      const int64_t shift = kept - dropped[i].CountBelow(start);
      for (int64_t& row : some) row += shift - (std::ranges::lower_bound(gaps, row) - gaps.begin());
      places.AddMany(some);
    });
    kept += count - dropped[i].CountBelow(count);
  }
  if (trace.log != nullptr && !places.IsEmpty())
    places = FIRN_TRY(PlacesAfterSort(trace, places, kept));

  std::vector<Positions> moved(outputs.size());
  int64_t first = 0;  // Of the current output.
  for (size_t i = 0; i < outputs.size(); ++i) {
    const int64_t end = first + outputs[i].record_count;
    ForEachStep(places, first, end, [&](int64_t /*start*/, std::vector<int64_t>& some) {
      for (int64_t& row : some) row -= first;
      moved[i].AddMany(some);
    });
    first = end;
  }
  return moved;
}

}  // namespace firn::table
