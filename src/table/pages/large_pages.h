// Writers count rows, and not bytes, before they end a page, so a page of long strings can hold a
// gigabyte. Parquet's reader would unpack it whole, in memory.
#pragma once

#include <arrow/io/type_fwd.h>

#include "base/resources.h"
#include "base/result.h"

namespace parquet {
class ColumnChunkMetaData;
class FileMetaData;
class ParquetFileReader;
class ReaderProperties;
class RowGroupMetaData;
}  // namespace parquet

namespace firn::table {

// The largest page of strings in this row group that a reader with `memory` unpacks in memory.
int64_t LargestPage(const parquet::RowGroupMetaData& group, int64_t memory);

// The pages of a column chunk, as they are stored.
std::shared_ptr<arrow::io::InputStream> OpenChunk(
    const std::shared_ptr<arrow::io::RandomAccessFile>& file,
    const parquet::ColumnChunkMetaData& chunk, parquet::ReaderProperties properties);

// What the page that `stream` is at takes unpacked. 0 if its header does not start as usual.
int64_t UnpackedSize(arrow::io::InputStream& stream);

// Opens a file for reading such that larger pages are unpacked to the scratch folder, and come out
// as small ones. A failure of that folder is kept in `fault`, which must outlive the reader. Calls
// may throw, as Parquet's do.
std::unique_ptr<parquet::ParquetFileReader> OpenWithSmallPages(
    const std::shared_ptr<arrow::io::RandomAccessFile>& input,
    const parquet::ReaderProperties& properties, const Resources& resources, Status& fault,
    std::shared_ptr<parquet::FileMetaData> footer = nullptr);

}  // namespace firn::table
