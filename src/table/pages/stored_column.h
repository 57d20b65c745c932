#pragma once

#include <arrow/io/type_fwd.h>

#include "table/pages/page_codec.h"

namespace parquet {
class ColumnChunkMetaData;
class ColumnDescriptor;
class DataPage;
class PageReader;
class ReaderProperties;
}  // namespace parquet

namespace firn::table {

// Reads a top-level column chunk of a Parquet file as it is stored: page by page, and with a
// dictionary's indices left as they are. Calls may throw, as Parquet's do. A failure does not show
// that the file is damaged, since Arrow's reader knows more forms.
class StoredColumn {
 public:
  // A page that passes these is a failure.
  struct Limits {
    int64_t rows = 0;
    int64_t text_bytes = 0;
  };

  // Nothing unless the chunk is plain or has a dictionary, and `field`, as Arrow reads the column,
  // is of a plain type.
  static Result<std::optional<StoredColumn>> Open(
      const std::shared_ptr<arrow::io::RandomAccessFile>& file,
      const parquet::ColumnChunkMetaData& chunk, const parquet::ColumnDescriptor& column,
      const parquet::ReaderProperties& properties, std::shared_ptr<arrow::Field> field,
      Limits limits);

  const std::shared_ptr<arrow::Field>& field() const { return field_; }
  // The bytes of the longest string in its dictionary.
  int64_t longest_entry() const { return longest_entry_; }
  // The rows of the next page. Those of a dictionary array need not use all its entries.
  Result<Column> Next();

 private:
  struct Rows {
    int64_t count = 0;
    int64_t present = 0;
    Bytes validity;  // Null if all are present.
  };

  bool IsAtLargePage() const;
  Result<std::string_view> Unpack(std::string_view packed, int64_t size);
  Status ReadDictionary(int64_t size);
  Result<Column> Decode(const parquet::DataPage& page);
  Result<Rows> DecodeLevels(std::string_view levels, int64_t count) const;
  Result<Column> DecodePlain(std::string_view bytes, const Rows& rows) const;
  Result<Column> DecodeIndices(std::string_view bytes, const Rows& rows) const;

  std::shared_ptr<arrow::io::InputStream> stream_;
  std::shared_ptr<parquet::PageReader> pages_;
  PageCodec codec_;
  std::shared_ptr<arrow::Field> field_;
  size_t width_ = 0;
  bool is_optional_ = false;
  Limits limits_;
  int64_t longest_entry_ = 0;
  Column dictionary_;
  Bytes unpacked_;
};

// The values of a dictionary array; any other column as it is.
Result<Column> Decoded(const Column& column);
// How many first rows Decoded turns into at most `bytes` of text. It is at least one.
int64_t RowsDecodingTo(const arrow::Array& column, int64_t bytes);

}  // namespace firn::table
