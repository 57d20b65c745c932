#pragma once

#include <functional>

#include "base/resources.h"
#include "iceberg/expression.h"
#include "iceberg/positions.h"
#include "table/read/projection.h"
#include "table/table_files.h"

namespace firn::table {

using BatchSink = std::function<Status(Batch)>;

// Lets a reader do less of the work on a Parquet file.
struct ReadScope {
  // It passes over row groups whose statistics rule this out,
  const iceberg::Expression* filter = nullptr;
  // those that have none of these rows,
  const iceberg::Positions* rows = nullptr;
  // and those that do not start within these bytes. Ranges that tile a file give each group once.
  int64_t first_byte = 0;
  int64_t end_byte = INT64_MAX;
  // Hears of each group that is passed over, and whether it starts within those bytes.
  std::function<void(int64_t rows, bool pruned)> on_skip;
  // Lets a top-level column come as a StoredColumn gives it, perhaps as a dictionary array.
  bool as_stored = false;
  // If not empty, a file of any format must have this checksum. A large one is read twice for that.
  std::string checksum;
};

// Streams all rows of a Parquet, ORC or Avro file, in order and in the shape of `target`, holding
// about `memory` bytes. An error from `sink` is passed on as it is.
Status ReadDataFile(const TableFiles& files, const iceberg::DataFile& file,
                    const ReadSchema& target, int64_t memory, const BatchSink& sink,
                    const ReadScope& scope = {});

// kInvalid if a file's size is not the one that the table's metadata states.
Status CompareSizes(int64_t found, int64_t stated);
// kInvalid unless the file has the size and the rows that its manifest entry says. Of a Parquet
// file it reads only the footer, and of a Puffin or an encrypted file nothing.
Status CompareWithEntry(std::shared_ptr<storage::ObjectReader> object,
                        const iceberg::DataFile& file);
// The same for a caller that relies on the entry in place of reading the rows. It blames the file.
Status ConfirmEntry(const TableFiles& files, const iceberg::DataFile& file);
// False if the entry's record count is 0, or is not the value count of any column that has one.
bool HasPlausibleCount(const iceberg::DataFile& file);

// Gives `error` the code kUnreadableFile, unless it is the store's or the machine's.
Failure BlameFile(std::string_view uri, Error error);

// What each format's reader is given. They may throw, as their libraries do.
struct FileRead {
  const storage::ObjectReader& object;
  const iceberg::DataFile& file;
  const ReadSchema& target;
  Resources resources;
  const BatchSink& sink;
  ReadScope scope;
};

Status ReadOrc(const FileRead& read);
Status ReadAvro(const FileRead& read);
// With `whole`, the object is not touched.
Status ReadParquet(const FileRead& read, std::optional<std::string> whole);

// A file from outside any table, in its own columns and types. The first batch has no rows.
// INT96 and ORC timestamps are in microseconds, unless that would round one.
Status ReadParquetAsWritten(const storage::ObjectReader& object, const Resources& resources,
                            const BatchSink& sink);
Status ReadOrcAsWritten(const storage::ObjectReader& object, const Resources& resources,
                        const BatchSink& sink);

}  // namespace firn::table
