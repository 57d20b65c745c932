#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>

#include "table/pages/chunk_reader.h"
#include "table/pages/page_encoding.h"
#include "table/pages/thrift.h"
#include "table/settings.h"
#include "table/write/column_stats.h"

namespace arrow::io {
class OutputStream;
}

namespace parquet {
class BloomFilter;
class ColumnChunkMetaDataBuilder;
class ColumnIndexBuilder;
class OffsetIndexBuilder;
namespace geospatial {
class GeoStatistics;
}
}  // namespace parquet

namespace firn::table {

struct EncodedPage {
  PageHeader header;
  RawVector<char> bytes;  // Compressed, once the header has its checksum.
  ColumnStats stats;
  int64_t first_row = 0;
  bool has_long_strings = false;

  Status Compress(const PageCodec& codec);
  void Seal();
};

// Lets threads that have no column left compress the pages of those that have. Safe to share
// between threads.
class PageHelpers {
 public:
  explicit PageHelpers(size_t columns) : columns_(columns) {}

  // False if no thread has time for it.
  bool Offer(EncodedPage& page);
  void EndColumn();
  // Returns once every column has ended, and no page is left.
  Status Help(const PageCodec& codec);

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<EncodedPage*> pages_;
  size_t columns_;
  size_t helpers_ = 0;
};

// Encodes one leaf of one row group, and holds its pages until they are written. It uses a
// dictionary while that pays. Calls may throw, as Parquet's do.
class ChunkEncoder {
 public:
  // What is referred to must outlive the encoder.
  struct Options {
    const Leaf& leaf;
    const Settings& settings;
    const PageCodec& codec;
    const BloomFilter* filter = nullptr;
    int64_t expected_rows = 0;
  };

  explicit ChunkEncoder(const Options& options);
  ~ChunkEncoder();

  // Of a dictionary only the entries are looked up, and not each row. A run's stored page is
  // carried over without being compressed again where it fits.
  Status Add(LeafRun run, PageHelpers& helpers);
  // Ends the last page, and makes the dictionary's page and the bloom filter.
  Status Finish(PageHelpers& helpers);
  // What its pages take, but for those that are with helpers.
  int64_t OwnPageBytes() const { return own_page_bytes_; }

  // These need the helpers to have returned.
  int64_t MemoryBytes();
  // Returns the size before compression. `bounds` is null for a column without any.
  int64_t WriteTo(arrow::io::OutputStream& out, parquet::ColumnChunkMetaDataBuilder& chunk,
                  parquet::ColumnIndexBuilder* bounds, parquet::OffsetIndexBuilder& offsets) const;
  const ColumnStats& stats() const { return stats_; }
  int64_t rows() const { return rows_; }
  // Null unless the column has one.
  const parquet::BloomFilter* filter() const { return filter_.get(); }

 private:
  bool MayCarry(const LeafRun& run) const;
  Result<bool> Carry(const LeafRun& run, PageHelpers& helpers);
  int64_t RoomInPage() const;
  int64_t RowsLeftInPage() const;
  bool IsOvergrown() const;
  void AddLevels(const LeafRun& run);
  void AddIndices(const LeafRun& run);
  void AddPlain(const Values& values);
  void DropDictionaryIfUseless();
  void PutLevels(RawVector<char>& out) const;
  Status EndPage(PageHelpers& helpers);
  EncodedPage& NewPage(const Values& values);
  void NoteDistinct(const Values& values);
  Status Compress(EncodedPage& page, PageHelpers& helpers);
  void MakeFilter();

  const Options options_;
  const Leaf& leaf_;
  const Settings& settings_;

  Dictionary dictionary_;
  bool uses_dictionary_;
  // The input's dictionary, and for each of its entries the index here. An entry comes in only once
  // a row uses it, so no deleted value is carried over.
  std::weak_ptr<const void> followed_;
  RawVector<uint32_t> mapping_;
  size_t unmapped_ = 0;
  bool keeps_indices_ = false;  // Each index of that dictionary so far has stayed as it was.

  // The open page.
  size_t page_entries_ = 0;
  int64_t page_rows_ = 0;
  RawVector<uint32_t> definitions_;  // Empty while every entry has a value.
  RawVector<uint32_t> repetitions_;
  RawVector<uint32_t> indices_;
  RawVector<char> plain_;
  RawVector<uint32_t> starts_{0};  // Of the strings in `plain_`.

  std::deque<EncodedPage> pages_;
  std::optional<EncodedPage> dictionary_page_;
  ColumnStats stats_;
  int64_t rows_ = 0;
  int64_t text_bytes_ = 0;
  int64_t own_page_bytes_ = 0;
  size_t counted_pages_ = 0;
  int64_t counted_bytes_ = 0;
  std::vector<uint64_t> hashes_;  // For the bloom filter.
  std::unique_ptr<parquet::BloomFilter> filter_;
  std::unique_ptr<parquet::geospatial::GeoStatistics> box_;
};

}  // namespace firn::table
