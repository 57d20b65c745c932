#include "table/sorter.h"

#include <ranges>

#include <arrow/array/array_binary.h>
#include <arrow/array/array_primitive.h>
#include <arrow/array/concatenate.h>
#include <arrow/compute/api_vector.h>
#include <arrow/datum.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <boost/sort/block_indirect_sort/block_indirect_sort.hpp>

#include "base/parallel.h"

namespace firn::table {
namespace {

// A merge holds one piece of each of its runs, and pieces are so small that all of those fit.
constexpr size_t kRunsPerMerge = 32;
constexpr int64_t kPiecesPerRun = 64;
constexpr int64_t kMaxPieceBytes = 8 * kMiB;
constexpr int64_t kLeastParallelRows = 32'768;

arrow::BinaryArray KeysOf(const arrow::RecordBatch& batch) {
  return arrow::BinaryArray(batch.column_data(batch.num_columns() - 1));
}

// Each column's parts are let go as soon as they are joined, so the rows are never held twice.
Result<arrow::ArrayVector> Join(std::vector<Batch> batches) {
  std::vector<arrow::ArrayVector> parts(batches[0]->num_columns());
  for (const Batch& batch : std::exchange(batches, {})) {
    for (int i = 0; i < batch->num_columns(); ++i) parts[i].push_back(batch->column(i));
  }
  arrow::ArrayVector columns;
  for (arrow::ArrayVector& each : parts) {
    columns.push_back(FIRN_TRY(FromArrow(arrow::Concatenate(std::exchange(each, {})))));
  }
  return columns;
}

std::vector<int32_t> OrderOf(const arrow::BinaryArray& keys, int threads) {
  // Most comparisons end within the first 16 bytes that not all keys share.
  struct Item {
    uint64_t head[2];
    int32_t row;
    bool goes_on;
  };
  std::string_view shared = keys.GetView(0);
  for (int64_t i = 1; i < keys.length() && !shared.empty(); ++i) {
    shared = {shared.begin(), std::ranges::mismatch(shared, keys.GetView(i)).in1};
  }
  std::vector<Item> items(keys.length());
  for (int32_t row = 0; Item& item : items) {
    const std::string_view rest = keys.GetView(row).substr(shared.size());
    rest.copy(reinterpret_cast<char*>(item.head), sizeof item.head);
    item = {{std::byteswap(item.head[0]), std::byteswap(item.head[1])},
            row++,
            rest.size() > sizeof item.head};
  }
  const auto precedes = [&](const Item& a, const Item& b) {
    if (a.head[0] != b.head[0]) return a.head[0] < b.head[0];
    if (a.head[1] != b.head[1]) return a.head[1] < b.head[1];
    const int order = a.goes_on ? keys.GetView(a.row).compare(keys.GetView(b.row)) : 0;
    return order != 0 ? order < 0 : a.row < b.row;
  };
  boost::sort::block_indirect_sort(items.begin(), items.end(), precedes, threads);
  std::vector<int32_t> order(items.size());
  std::ranges::transform(items, order.begin(), &Item::row);
  return order;
}

}  // namespace

// Arrow counts the bytes of a column of strings in 32 bits.
Sorter::Sorter(Resources resources)
    : resources_(std::move(resources)), run_bytes_(std::min(resources_.memory / 2, kGiB)) {}

Status Sorter::Add(Batch batch) {
  if (batch->num_rows() == 0) return {};
  schema_ = batch->schema();
  // Sorting takes some bytes per row, and even a batch of one row has its arrays' overhead.
  held_bytes_ += arrow::util::TotalBufferSize(*batch) + 28 * batch->num_rows() + 16 * kKiB;
  held_.push_back(std::move(batch));
  if (held_bytes_ < run_bytes_) return {};
  return WriteRun([&](const BatchSink& sink) { return SortHeld(sink); });
}

Status Sorter::SortHeld(const BatchSink& sink) {
  held_bytes_ = 0;
  if (held_.empty()) return {};
  const arrow::ArrayVector columns = FIRN_TRY(Join(std::exchange(held_, {})));
  const int64_t rows = columns[0]->length();
  const int threads = rows < kLeastParallelRows ? 1 : resources_.threads;
  const arrow::Int32Array order(rows, arrow::Buffer::FromVector(OrderOf(
                                          arrow::BinaryArray(columns.back()->data()), threads)));
  const int64_t bytes =
      arrow::util::TotalBufferSize(*arrow::RecordBatch::Make(schema_, rows, columns));
  const int64_t step =
      std::min(run_bytes_ / kPiecesPerRun, kMaxPieceBytes) * rows / (bytes + 1) + 1;
  for (int64_t start = 0; start < rows; start += step) {
    const Column picks = order.Slice(start, step);
    arrow::ArrayVector piece(columns.size());
    const int helpers = picks->length() < kLeastParallelRows ? 1 : threads;
    FIRN_TRY(ParallelFor(columns.size(), helpers, [&](size_t i) -> Status {
      piece[i] = FIRN_TRY(FromArrow(
          arrow::compute::Take(*columns[i], *picks, arrow::compute::TakeOptions::NoBoundsCheck())));
      return {};
    }));
    FIRN_TRY(sink(arrow::RecordBatch::Make(schema_, picks->length(), std::move(piece))));
  }
  return {};
}

Status Sorter::WriteRun(const std::function<Status(const BatchSink&)>& produce) {
  Run run{FIRN_TRY(BatchSpool::Make(resources_.scratch))};
  FIRN_TRY(produce([&](const Batch& piece) { return run.pieces.Add(piece); }));
  runs_.push_back(std::move(run));
  return {};
}

// No run has a key yet to come below the least of the pieces' last keys. So the rows up to that
// one can be sorted among themselves and handed on.
Status Sorter::Merge(std::vector<Run> runs, const BatchSink& sink) {
  std::vector<Batch> pieces(runs.size());
  while (true) {
    std::optional<std::string> bound;
    for (size_t i = 0; i < runs.size(); ++i) {
      if (auto& [spool, read] = runs[i]; !pieces[i] || pieces[i]->num_rows() == 0) {
        pieces[i] = read < spool.size() ? FIRN_TRY(spool.Read(read++)) : nullptr;
      }
      if (!pieces[i]) continue;
      std::string last = KeysOf(*pieces[i]).GetString(pieces[i]->num_rows() - 1);
      if (!bound || last < *bound) bound = std::move(last);
    }
    if (!bound) return {};
    for (Batch& piece : pieces) {
      if (!piece) continue;
      const arrow::BinaryArray keys = KeysOf(*piece);
      const auto rows = std::views::iota(int64_t{0}, keys.length());
      const auto is_due = [&](int64_t row) { return keys.GetView(row) <= *bound; };
      const int64_t due = *std::ranges::partition_point(rows, is_due);
      if (due == 0) continue;
      held_.push_back(piece->Slice(0, due));
      piece = piece->Slice(due);
    }
    FIRN_TRY(SortHeld(sink));
  }
}

Status Sorter::Drain(const BatchSink& sink) {
  const BatchSink without_keys = [&](const Batch& batch) -> Status {
    return sink(FIRN_TRY(FromArrow(batch->RemoveColumn(batch->num_columns() - 1))));
  };
  if (runs_.empty()) return SortHeld(without_keys);
  FIRN_TRY(WriteRun([&](const BatchSink& out) { return SortHeld(out); }));
  while (true) {
    const size_t excess = runs_.size() - std::min(runs_.size(), kRunsPerMerge);
    const size_t count = excess == 0 ? runs_.size() : std::min(excess + 1, kRunsPerMerge);
    std::vector<Run> some;
    for (; some.size() < count; runs_.pop_front()) some.push_back(std::move(runs_.front()));
    if (excess == 0) return Merge(std::move(some), without_keys);
    FIRN_TRY(WriteRun([&](const BatchSink& out) { return Merge(std::move(some), out); }));
  }
}

}  // namespace firn::table
