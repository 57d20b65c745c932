#include "table/write/sorter.h"

#include <ranges>

#include <arrow/array/array_binary.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "base/parallel.h"
#include "table/batches/batch_size.h"
#include "table/pages/gather.h"
#include "table/read/read_ahead.h"

namespace firn::table {
namespace {

// A merge holds one piece of each of its runs, and pieces are so small that all of those fit.
constexpr size_t kRunsPerMerge = 32;
constexpr int64_t kPiecesPerRun = 64;
constexpr int64_t kMaxPieceBytes = 16 * kMiB;
constexpr int64_t kLeastBytesPerThread = kMiB;

arrow::BinaryArray KeysOf(const arrow::RecordBatch& batch) {
  return arrow::BinaryArray(batch.column_data(batch.num_columns() - 1));
}

bool IsInKeyOrder(const arrow::RecordBatch& batch) {
  const arrow::BinaryArray keys = KeysOf(batch);
  return std::ranges::is_sorted(std::views::iota(int64_t{0}, keys.length()), {},
                                [&](int64_t row) { return keys.GetView(row); });
}

// Parts that are joined are held twice.
int64_t BytesToSort(const arrow::RecordBatch& batch) {
  int64_t bytes = OverheadOf(batch) + kOrderBytesPerRow * batch.num_rows();
  for (const auto& column : batch.column_data())
    bytes +=
        arrow::util::TotalBufferSize(*column) * (Gatherer::ReadsInPlace(*column->type) ? 1 : 2);
  return bytes;
}

}  // namespace

// Arrow counts the bytes of a column of strings in 32 bits.
Sorter::Sorter(Resources resources)
    : resources_(std::move(resources)), run_bytes_(std::min(resources_.memory / 4 * 3, kGiB)) {}

Status Sorter::Add(Batch batch) {
  if (batch->num_rows() == 0) return {};
  // Rows that come in order are read one after the other, and gain nothing by being packed.
  if (!schema_ && !IsInKeyOrder(*batch)) packer_ = RowPacker::For(batch->schema());
  if (packer_) batch = FIRN_TRY(packer_->Pack(*batch));
  schema_ = batch->schema();
  held_bytes_ += BytesToSort(*batch);
  held_.push_back(std::move(batch));
  if (held_bytes_ < run_bytes_) return {};
  return WriteRun([&](const BatchSink& sink) { return SortHeld(Output::kRun, sink); });
}

Status Sorter::SortHeld(Output output, const BatchSink& sink) {
  held_bytes_ = 0;
  if (held_.empty()) return {};
  std::vector<arrow::ArrayVector> parts(schema_->num_fields());
  int64_t bytes = 0;
  for (const Batch& batch : std::exchange(held_, {})) {
    bytes += FIRN_TRY(FromArrow(arrow::util::ReferencedBufferSize(*batch)));
    for (int i = 0; i < batch->num_columns(); ++i) parts[i].push_back(batch->column(i));
  }
  const RowOrder order = FIRN_TRY(OrderByKeys(parts.back(), resources_.threads));
  auto schema = schema_;
  if (output == Output::kRows) {
    parts.pop_back();
    schema = FIRN_TRY(FromArrow(schema->RemoveField(schema->num_fields() - 1)));
  }
  const int64_t piece_bytes = std::min(run_bytes_ / kPiecesPerRun, kMaxPieceBytes);
  const int threads = static_cast<int>(std::clamp<int64_t>(
      std::min(piece_bytes, bytes) / kLeastBytesPerThread, 1, resources_.threads));
  std::vector<Gatherer> columns(parts.size());
  FIRN_TRY(ParallelFor(columns.size(), threads, [&](size_t i) -> Status {
    columns[i] = FIRN_TRY(Gatherer::Make(std::move(parts[i]), order));
    return {};
  }));
  const auto take = [&](std::span<const uint64_t> places) -> Result<Batch> {
    arrow::ArrayVector taken;
    for (const Gatherer& column : columns) taken.push_back(FIRN_TRY(column.Take(places)));
    const Batch piece = arrow::RecordBatch::Make(schema, std::ssize(places), std::move(taken));
    return packer_ && output != Output::kRun ? packer_->Unpack(*piece) : piece;
  };

  // The threads and the pieces that wait for the sink share the room of one piece.
  const int64_t room = threads == 1 ? piece_bytes : piece_bytes / 2;
  const int64_t step = room / threads * std::ssize(order.places) / (bytes + 1) + 1;
  const auto pieces = std::views::chunk(order.places, step);
  const auto produce = [&](size_t i, const RowSink& out) -> Status {
    return out(RowSlice::Of(FIRN_TRY(take(pieces[static_cast<ptrdiff_t>(i)]))));
  };
  const auto consume = [&](size_t /*i*/, const RowSlice& piece, const Status& outcome) {
    // Long rows may sort next to each other.
    return piece.batch ? InSlices(piece.batch, 2 * piece_bytes + 64 * kKiB, sink) : outcome;
  };
  return ReadAhead(pieces.size(), {threads == 1 ? 0 : threads, room}, produce, consume);
}

Status Sorter::WriteRun(const std::function<Status(const BatchSink&)>& produce) {
  Run run{BatchSpool(resources_.scratch)};
  FIRN_TRY(produce([&](const Batch& piece) { return run.pieces.Add(piece); }));
  runs_.push_back(std::move(run));
  return {};
}

// No run has a key yet to come below the least of the pieces' last keys. So the rows up to that
// one can be sorted among themselves and handed on.
Status Sorter::Merge(std::vector<Run> runs, Output output, const BatchSink& sink) {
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
    FIRN_TRY(SortHeld(output, sink));
  }
}

Status Sorter::Drain(const BatchSink& sink, bool with_keys) {
  const Output output = with_keys ? Output::kRowsWithKeys : Output::kRows;
  if (runs_.empty()) return SortHeld(output, sink);
  FIRN_TRY(WriteRun([&](const BatchSink& out) { return SortHeld(Output::kRun, out); }));
  while (true) {
    const size_t excess = runs_.size() - std::min(runs_.size(), kRunsPerMerge);
    const size_t count = excess == 0 ? runs_.size() : std::min(excess + 1, kRunsPerMerge);
    std::vector<Run> some;
    for (; some.size() < count; runs_.pop_front()) some.push_back(std::move(runs_.front()));
    if (excess == 0) return Merge(std::move(some), output, sink);
    FIRN_TRY(
        WriteRun([&](const BatchSink& out) { return Merge(std::move(some), Output::kRun, out); }));
  }
}

}  // namespace firn::table
