#pragma once

#include <arrow/util/compression.h>
#include <parquet/column_page.h>
#include <parquet/column_writer.h>

#include "table/column_stats.h"
#include "table/page_encoding.h"
#include "table/settings.h"

namespace firn::table {

// Encodes one top-level primitive column of one row group, and holds its pages until they are
// written. It uses a dictionary while that pays. Calls may throw, as Parquet's do.
class ChunkEncoder {
 public:
  // The arguments must outlive it. `codec` is null for none.
  ChunkEncoder(const iceberg::Field& field, const Settings& settings, arrow::util::Codec* codec);

  void Add(const arrow::Array& column);
  // Ends the last page. Call it before the two below.
  void Finish();
  // Returns the size before compression.
  int64_t WriteTo(parquet::PageWriter& pages, parquet::ColumnChunkMetaDataBuilder& chunk) const;
  const ColumnStats& stats() const { return chunk_stats_; }

  int64_t MemoryBytes() const;

 private:
  template <class ValueAt>
  void AddValues(const arrow::Array& column, ValueAt value_at);
  void AddPart(const arrow::Array& column);
  void AddPlain(std::string_view value);
  int64_t RoomInPage(const arrow::Array& column, int64_t start) const;
  void EndPage();
  void DropDictionaryIfUseless();
  std::string PageBytes() const;
  std::shared_ptr<arrow::Buffer> Compress(std::string bytes);
  parquet::EncodedStatistics Encode(const ColumnStats& stats) const;

  const iceberg::Field& field_;
  const Settings& settings_;
  arrow::util::Codec* codec_;
  const size_t width_;  // Of a stored value; 0 for strings and binaries.

  Dictionary dictionary_;
  bool uses_dictionary_;
  std::vector<uint32_t> indices_;
  std::string plain_;
  std::vector<uint32_t> levels_;  // Empty while the page has no null.
  ColumnStats page_stats_;

  std::vector<parquet::DataPageV1> pages_;
  ColumnStats chunk_stats_;
  int64_t page_bytes_ = 0;
  int64_t text_bytes_ = 0;
};

}  // namespace firn::table
