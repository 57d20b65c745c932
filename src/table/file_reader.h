#pragma once

#include <functional>

#include "table/projection.h"
#include "table/table_files.h"

namespace firn::table {

using BatchSink = std::function<Status(Batch)>;

// The code of an error that is the fault of a file, which is missing or damaged. The message starts
// with its URI.
inline constexpr std::string_view kUnreadableFile = "UnreadableFile";

// Streams all rows of a Parquet, ORC or Avro file, in order and in the shape of `target`, holding
// about `memory` bytes. An error from `sink` is passed on as it is.
Status ReadDataFile(const TableFiles& files, const iceberg::DataFile& file,
                    const ReadSchema& target, int64_t memory, const BatchSink& sink);

// Gives `error` the code kUnreadableFile, unless it is the store's or the machine's.
Failure BlameFile(std::string_view uri, Error error);

// What each format's reader is given. They may throw, as their libraries do.
struct FileRead {
  const storage::ObjectReader& object;
  const iceberg::DataFile& file;
  const ReadSchema& target;
  int64_t memory;
  const BatchSink& sink;
};

Status ReadOrc(const FileRead& read);
Status ReadAvro(const FileRead& read);
// With `whole`, the object is not touched.
Status ReadParquet(const FileRead& read, std::optional<std::string> whole);

}  // namespace firn::table
