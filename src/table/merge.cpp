#include "table/merge.h"

#include <malloc.h>

#include <algorithm>

#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>

#include "table/data_writer.h"
#include "table/parquet_encoder.h"
#include "table/read_ahead.h"
#include "table/sorter.h"

namespace firn::table {
namespace {

using iceberg::DataFile;

// More than this waiting for the writer makes nothing faster.
constexpr int64_t kMaxReadAheadBytes = 64 * kMiB;
constexpr int64_t kLeastReaderBytes = 16 * kMiB;

// A quarter of the memory is the readers', and an eighth waits between them and `sink`.
Status ReadAll(const MergeOptions& options, std::span<const ScanTask> inputs,
               std::span<const iceberg::Positions> dropped, const ReadSchema& schema,
               const SortKeys* keys, const BatchSink& sink) {
  const int64_t memory = options.resources.memory;
  const int readers = static_cast<int>(
      std::clamp<int64_t>(memory / 4 / kLeastReaderBytes, 1, options.resources.threads));
  const ReadScope scope{.keeps_dictionaries =
                            keys == nullptr && TakesDictionaries(schema.schema, options.settings)};
  const auto read = [&](size_t i, const BatchSink& out) -> Status {
    const DataFile& file = inputs[i].data->file;
    if (dropped[i].CountBelow(file.record_count) == file.record_count) return {};
    return ReadRows(
        options.table.files(), *inputs[i].data, dropped[i], schema, memory / 4 / readers,
        [&](const Batch& batch) -> Status {
          return out(keys == nullptr ? batch : FIRN_TRY(keys->AddTo(batch)));
        },
        scope);
  };
  int64_t reported = 0;  // Of the current input.
  const auto pass_on = [&](size_t i, Batch batch, const Status& outcome) -> Status {
    FIRN_TRY(outcome);
    const DataFile& file = inputs[i].data->file;
    if (!batch) return options.progress(file.size - std::exchange(reported, 0));
    const auto bytes = static_cast<int64_t>(Int128{file.size} * batch->num_rows() /
                                            std::max<int64_t>(file.record_count, 1));
    reported += bytes;
    FIRN_TRY(sink(std::move(batch)));
    return options.progress(bytes);
  };
  return ReadAhead(inputs.size(), {readers, std::min(memory / 8, kMaxReadAheadBytes)}, read,
                   pass_on);
}

Status Copy(const MergeOptions& options, std::span<const ScanTask> inputs,
            std::span<const iceberg::Positions> dropped, const ReadSchema& schema,
            DataWriter& writer) {
  const BatchSink write = [&](Batch batch) -> Status {
    FIRN_TRY(options.progress(0));
    return writer.Write(std::move(batch));
  };
  if (options.arrangement.kind == Arrangement::Kind::kAsRead) {
    FIRN_TRY(ReadAll(options, inputs, dropped, schema, nullptr, write));
    return writer.Finish();
  }
  const SortKeys keys(options.arrangement, schema.schema, inputs);
  Resources share = options.resources;
  share.memory = share.memory / 4 * 3;
  Sorter sorter(share);
  FIRN_TRY(ReadAll(options, inputs, dropped, schema, &keys,
                   [&](Batch batch) { return sorter.Add(std::move(batch)); }));
  FIRN_TRY(sorter.Drain(write));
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
  DataWriter writer({options.table.files(), schema.schema, options.settings, options.ids,
                     first.spec_id, first.partition, options.resources,
                     bytes / static_cast<double>(std::max<int64_t>(rows, 1)),
                     arrangement.FilePrefix()});
  const Status copied = Catching(ErrorKind::kInternal,
                                 [&] { return Copy(options, inputs, dropped, schema, writer); });
  written = writer.written();
  FIRN_TRY(copied);

  int64_t stored = 0;
  for (DataFile& file : written) {
    stored += file.record_count;
    if (arrangement.kind == Arrangement::Kind::kSorted) file.sort_order_id = arrangement.order.id;
  }
  if (stored == kept) return {};
  return Internal("the merge wrote {} rows of {}, so it was discarded", stored, kept);
}

void ReleaseFreedMemory() {
  arrow::default_memory_pool()->ReleaseUnused();
  malloc_trim(0);
}

}  // namespace firn::table
