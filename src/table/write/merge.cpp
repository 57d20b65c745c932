#include "table/write/merge.h"

#include <algorithm>
#include <numeric>

#include <arrow/array/array_primitive.h>
#include <arrow/record_batch.h>

#include "table/pages/shared_dictionaries.h"
#include "table/read/read_ahead.h"
#include "table/write/data_writer.h"
#include "table/write/sorter.h"

namespace firn::table {
namespace {

using iceberg::DataFile;

// More than this waiting for the writer makes nothing faster.
constexpr int64_t kMaxReadAheadBytes = 64 * kMiB;
// Below this, threads cost more than they save.
constexpr int64_t kLeastReadAheadBytes = 512 * kKiB;
constexpr int64_t kLeastReaderBytes = 16 * kMiB;
constexpr int kRemoteReaders = 16;

// A quarter of the memory is the readers', and an eighth waits between them and `sink`. Only
// `by_pages` can give stored rows.
Status ReadAll(const MergeOptions& options, std::span<const ScanTask> inputs,
               std::span<const iceberg::Positions> dropped, const ReadSchema& schema,
               const SortKeys* keys, bool by_pages, const RowSink& sink) {
  const int64_t memory = options.resources.memory;
  // On a remote store they spend most of their time waiting.
  const int most_readers = std::max(options.resources.threads,
                                    options.table.files().store().IsRemote() ? kRemoteReaders : 1);
  int64_t largest = 0;
  int64_t total = 0;
  for (const ScanTask& input : inputs) {
    largest = std::max(largest, input.data->file.size);
    total += input.data->file.size;
  }
  const bool is_quick = total < kLeastReadAheadBytes && !options.table.files().store().IsRemote();
  const int64_t reader_bytes = std::clamp(8 * largest, 2 * kMiB, kLeastReaderBytes);
  const int readers = static_cast<int>(std::clamp<int64_t>(
      memory / 4 / (most_readers > options.resources.threads ? reader_bytes : kLeastReaderBytes), 1,
      most_readers));
  StoredFiles stored(schema, StoredFiles::Origin::kTable, memory / 4 / readers);
  const auto read = [&](size_t i, const RowSink& out) -> Status {
    const TableFiles& files = options.table.files();
    const DataFile& file = inputs[i].data->file;
    if (dropped[i].CountBelow(file.record_count) == file.record_count)
      return ConfirmEntry(files, file);
    ReadScope scope{.as_stored = true};
    if (options.checksum_of) scope.checksum = FIRN_TRY(options.checksum_of(file));
    const int64_t done =
        by_pages ? FIRN_TRY(stored.Read(files, *inputs[i].data, dropped[i], scope.checksum, out))
                 : 0;
    if (done == file.record_count) return {};
    iceberg::Positions rest;
    if (done > 0) {
      rest = rest.Others(done).Others(file.record_count);
      scope.rows = &rest;
    }
    return ReadRows(
        files, *inputs[i].data, dropped[i], schema, memory / 4 / readers,
        [&](const Batch& batch) -> Status {
          return out(RowSlice::Of(keys == nullptr ? batch : FIRN_TRY(keys->AddTo(batch))));
        },
        scope);
  };
  int64_t reported = 0;  // Of the current input.
  const auto pass_on = [&](size_t i, RowSlice slice, const Status& outcome) -> Status {
    FIRN_TRY(outcome);
    const DataFile& file = inputs[i].data->file;
    if (slice.rows == 0) return options.progress(file.size - std::exchange(reported, 0));
    const auto bytes = static_cast<int64_t>(Int128{file.size} * slice.rows /
                                            std::max<int64_t>(file.record_count, 1));
    reported += bytes;
    FIRN_TRY(sink(std::move(slice)));
    return options.progress(bytes);
  };
  return ReadAhead(inputs.size(),
                   {is_quick ? 0 : readers, std::min(memory / 8, kMaxReadAheadBytes)}, read,
                   pass_on);
}

// The batch with its rows' ranks, from `first` on, as a column before the sort keys.
Result<Batch> WithRanks(const arrow::RecordBatch& batch, int64_t first) {
  std::vector<uint32_t> ranks(batch.num_rows());
  std::ranges::iota(ranks, static_cast<uint32_t>(first));
  const Column column = std::make_shared<arrow::UInt32Array>(
      batch.num_rows(), arrow::Buffer::FromVector(std::move(ranks)));
  return FromArrow(batch.AddColumn(batch.num_columns() - 1, "rank", column));
}

// Moves the ranks, which are the last column of sorted rows, to the log.
Result<Batch> LogRanks(const arrow::RecordBatch& batch, const SortLog& log, int64_t place) {
  const int last = batch.num_columns() - 1;
  FIRN_TRY(log.Write(place, std::span(batch.column_data(last)->GetValues<uint32_t>(1),
                                      static_cast<size_t>(batch.num_rows()))));
  return FromArrow(batch.RemoveColumn(last));
}

Status Sort(const MergeOptions& options, std::span<const ScanTask> inputs,
            std::span<const iceberg::Positions> dropped, const ReadSchema& schema,
            const BatchSink& sink) {
  const SortKeys keys(options.arrangement, schema.schema, inputs);
  Resources share = options.resources;
  share.memory = share.memory / 4 * 3;
  SharedDictionaries dictionaries(share.memory / 8);
  SortLog* log = options.trace == nullptr ? nullptr : options.trace->log;
  int64_t total = 0;
  for (const ScanTask& input : inputs) total += input.data->file.size;
  // A full dictionary starts the reading again. Once that has wasted much, none is used.
  for (int64_t reported = 0, wasted = 0;;) {
    int64_t read = 0;
    MergeOptions pass = options;
    pass.progress = [&](int64_t bytes) {
      read += bytes;
      const int64_t fresh = std::max<int64_t>(read - reported, 0);
      reported += fresh;
      return options.progress(fresh);
    };
    Sorter sorter(share);
    int64_t rows = 0;
    const Status added =
        ReadAll(pass, inputs, dropped, schema, &keys, false, [&](const RowSlice& slice) -> Status {
          const Batch& batch = slice.batch;
          const Batch numbered = FIRN_TRY(dictionaries.Number(batch));
          const int64_t first = std::exchange(rows, rows + batch->num_rows());
          return sorter.Add(log == nullptr ? numbered : FIRN_TRY(WithRanks(*numbered, first)));
        });
    if (added) {
      int64_t place = 0;
      if (log != nullptr) place = options.trace->first = log->Reserve(rows);
      return sorter.Drain([&](Batch batch) -> Status {
        if (log != nullptr) batch = FIRN_TRY(LogRanks(*batch, *log, place));
        place += batch->num_rows();
        return sink(FIRN_TRY(dictionaries.Restore(batch)));
      });
    }
    if (added.error().code != kDictionaryFull) return added;
    wasted += read;
    if (wasted > total / 2) dictionaries.GiveUp();
  }
}

Status Copy(const MergeOptions& options, std::span<const ScanTask> inputs,
            std::span<const iceberg::Positions> dropped, const ReadSchema& schema, bool by_pages,
            DataWriter& writer) {
  const auto write = [&](auto rows) -> Status {
    FIRN_TRY(options.progress(0));
    return writer.Write(std::move(rows));
  };
  FIRN_TRY(options.arrangement.kind == Arrangement::Kind::kAsRead
               ? ReadAll(options, inputs, dropped, schema, nullptr, by_pages, write)
               : Sort(options, inputs, dropped, schema, write));
  return writer.Finish();
}

}  // namespace

Status MergeFiles(const MergeOptions& options, std::span<const ScanTask> inputs,
                  std::span<const iceberg::Positions> dropped, std::vector<DataFile>& written) {
  const ReadSchema schema = FIRN_TRY(ReadSchema::OfStored(options.table.metadata()));
  double bytes = 0;
  int64_t rows = 0;
  int64_t kept = 0;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const DataFile& file = inputs[i].data->file;
    bytes += static_cast<double>(file.size);
    rows += file.record_count;
    kept += file.record_count - dropped[i].CountBelow(file.record_count);
  }
  const DataFile& first = inputs[0].data->file;
  const Arrangement& arrangement = options.arrangement;
  const TableFiles& files = options.table.files();
  const auto copy = [&](const MergeOptions& pass, bool by_pages) {
    DataWriter writer({files, schema.schema, options.settings, options.ids, first.spec_id,
                       first.partition, options.resources,
                       bytes / static_cast<double>(std::max<int64_t>(rows, 1)),
                       arrangement.FilePrefix(), kept});
    Status copied = Catching(ErrorKind::kInternal,
                             [&] { return Copy(pass, inputs, dropped, schema, by_pages, writer); });
    written = writer.written();
    return copied;
  };
  Status copied = copy(options, DataWriter::TakesStoredRows(files));
  if (!copied && copied.error().code == kNeedsArrow) {
    // Nobody has heard of these files, so no commit can name them.
    for (const DataFile& file : written)
      FIRN_TRY(files.store().Delete(files.Key(FIRN_TRY(files.PathOf(file.path)))));
    MergeOptions again = options;
    again.progress = [&](int64_t) { return options.progress(0); };
    copied = copy(again, false);
  }
  FIRN_TRY(copied);

  int64_t stored = 0;
  for (DataFile& file : written) {
    stored += file.record_count;
    if (arrangement.kind == Arrangement::Kind::kSorted) file.sort_order_id = arrangement.order.id;
  }
  if (stored == kept) return {};
  return Internal("the merge wrote {} rows of {}, so it was discarded", stored, kept);
}

}  // namespace firn::table
