#include "table/merge.h"

#include <malloc.h>

#include <algorithm>

#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>

#include "table/data_writer.h"
#include "table/read_ahead.h"

namespace firn::table {
namespace {

using iceberg::DataFile;

// More than this waiting for the writer makes nothing faster.
constexpr int64_t kMaxReadAheadBytes = 64 * kMiB;
constexpr int64_t kLeastReaderBytes = 16 * kMiB;

int64_t Sum(std::span<const DataFile> files, int64_t DataFile::* field) {
  int64_t sum = 0;
  for (const DataFile& file : files) sum += file.*field;
  return sum;
}

// Half of the memory is the writer's, a quarter the readers', and an eighth waits between them.
Status Copy(const TableFiles& files, const ReadSchema& schema, std::span<const DataFile> inputs,
            Resources resources, const Progress& progress, DataWriter& writer,
            std::string& unreadable_input) {
  const int readers = static_cast<int>(
      std::clamp<int64_t>(resources.memory / 4 / kLeastReaderBytes, 1, resources.threads));
  const auto read = [&](size_t i, const BatchSink& sink) {
    return ReadParquet(files, inputs[i], schema, resources.memory / 4 / readers, sink);
  };
  int64_t reported = 0;  // Of the current input.
  const auto write = [&](size_t i, Batch batch, const Status& outcome) -> Status {
    if (Is(outcome, ErrorKind::kInvalid) || Is(outcome, ErrorKind::kNotFound)) {
      unreadable_input = inputs[i].path;
    }
    FIRN_TRY(outcome);
    if (!batch) return progress(inputs[i].size - std::exchange(reported, 0));
    const auto bytes = static_cast<int64_t>(Int128{inputs[i].size} * batch->num_rows() /
                                            std::max<int64_t>(inputs[i].record_count, 1));
    reported += bytes;
    FIRN_TRY(writer.Write(std::move(batch)));
    return progress(bytes);
  };
  const Resources ahead{readers, std::min(resources.memory / 8, kMaxReadAheadBytes)};
  FIRN_TRY(ReadAhead(inputs.size(), ahead, read, write));
  return writer.Finish();
}

}  // namespace

MergeOutcome MergeFiles(const TableFiles& files, const iceberg::TableMetadata& table,
                        std::span<const DataFile> inputs, IdSource& ids, Resources resources,
                        const Progress& progress) {
  const Result<Settings> settings = ParseSettings(table.properties);
  if (!settings) return {Failure(settings.error())};
  const Result<ReadSchema> schema = ReadSchema::Make(table, table.CurrentSchema());
  if (!schema) return {Failure(schema.error())};

  const int64_t rows = Sum(inputs, &DataFile::record_count);
  DataWriter writer({files, schema->schema, *settings, ids, inputs[0].spec_id, inputs[0].partition,
                     resources,
                     static_cast<double>(Sum(inputs, &DataFile::size)) /
                         static_cast<double>(std::max<int64_t>(rows, 1))});
  MergeOutcome outcome;
  outcome.status =
      Copy(files, *schema, inputs, resources, progress, writer, outcome.unreadable_input);
  outcome.written = writer.written();
  const int64_t written = Sum(outcome.written, &DataFile::record_count);
  if (outcome.status && written != rows) {
    outcome.status = Internal("the merge wrote {} rows of {}, so it was discarded", written, rows);
  }
  return outcome;
}

void ReleaseFreedMemory() {
  arrow::default_memory_pool()->ReleaseUnused();
  malloc_trim(0);
}

}  // namespace firn::table
