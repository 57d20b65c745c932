#pragma once

#include <arrow/io/type_fwd.h>
#include <parquet/arrow/reader.h>
#include <parquet/properties.h>

#include "base/resources.h"
#include "table/batches/batch_size.h"

namespace firn::table {

struct ParquetTyping {
  // The Arrow types that the writer recorded, over Parquet's own.
  bool recorded = false;
  arrow::TimeUnit::type int96 = arrow::TimeUnit::MICRO;
};

// What an earlier reader of a file has found, and how far a later one is to read ahead.
struct ParsedFooter {
  std::shared_ptr<parquet::FileMetaData> metadata;
  int64_t row_bytes = 0;
  int64_t buffer_bytes = 4 * kMiB;  // At most, for each column.
};

// `object` must outlive the result.
std::shared_ptr<arrow::io::RandomAccessFile> AsArrowFile(const storage::ObjectReader& object);

// An open Parquet file. Calls may throw, as Parquet's do.
struct ParquetFile {
  // For reading about so many `columns`.
  static Result<std::unique_ptr<ParquetFile>> Open(
      std::shared_ptr<arrow::io::RandomAccessFile> input, const Resources& resources,
      size_t columns, ParquetTyping typing = {}, const ParsedFooter& known = {});

  std::unique_ptr<parquet::RowGroupMetaData> Group(int group) const;

  std::shared_ptr<arrow::io::RandomAccessFile> input;
  parquet::ReaderProperties properties;
  int64_t memory = 0;
  int64_t row_bytes = 0;   // What a row takes in memory, going by the footer.
  int64_t batch_rows = 0;  // As many as fit, going by the footer.
  Status scratch_fault;
  std::unique_ptr<parquet::arrow::FileReader> reader;
};

// Decodes some leaf columns of a row group with Arrow, in batches that fit the file's memory
// whatever their rows turn out to take. A file has one at a time, and must outlive it.
class ParquetBatches {
 public:
  ParquetBatches(ParquetFile& file, int group, std::vector<int> leaves);

  // Null at the end.
  Result<Batch> Next();

 private:
  Status Rewind();
  Result<Batch> Decode(int64_t rows);

  ParquetFile& file_;
  const int group_;
  const std::vector<int> leaves_;
  const int64_t largest_page_;
  BatchSizer sizer_;
  std::vector<int64_t> batch_rows_;  // Of the batches so far.
  std::unique_ptr<arrow::RecordBatchReader> batches_;
};

}  // namespace firn::table
