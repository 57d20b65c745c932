#pragma once

#include <functional>

#include "table/pages/leaves.h"
#include "table/pages/page_codec.h"

namespace firn::table {

// The code of a failure on the page path. It does not show that a file is damaged, since Arrow's
// reader knows more forms, and needs less memory for some.
inline constexpr std::string_view kNeedsArrow = "NeedsArrow";
Failure NeedsArrow();

// Compressed bytes that can stand in an output as they are.
struct StoredPage {
  arrow::Compression::type codec = arrow::Compression::UNCOMPRESSED;
  std::string_view bytes;
  int64_t size = 0;  // Before compression.
  bool has_levels = false;
  bool has_indices = false;  // In place of plain values.
};

// How a column of a file differs from the leaf that it fills.
struct LeafSource {
  enum class Widening { kNone, kInteger, kBigEndian, kFloat };
  static constexpr uint32_t kForbidden = UINT32_MAX;

  int column = -1;  // Negative if the file lacks it.
  size_t width = 0;
  Widening widening = Widening::kNone;
  // The leaf's definition level for each of the file's; kForbidden for a null in a required field.
  std::vector<uint32_t> definitions;
  bool has_same_levels = false;
  // Whether strings must prove to be UTF-8, and the stored numbers to be in `range`, if any.
  bool is_checked = false;
  bool is_big_endian = false;
  std::optional<std::pair<Int128, Int128>> range;
};

class ChunkReader;

// One column of a row group.
class StoredChunk {
 public:
  // Without a column, the values are `first`, `first + step` and so on, or else null.
  struct Sequence {
    int64_t first = 0;
    int64_t step = 0;
  };

  // The arguments must outlive it. `deleted` are rising numbers of rows.
  StoredChunk(const Leaf& leaf, const LeafSource& source, int64_t rows,
              std::span<const int64_t> deleted);
  StoredChunk(StoredChunk&&) noexcept;
  ~StoredChunk();

  void Count(Sequence sequence) { sequence_ = sequence; }
  // Looks at each page's header and checksum. Returns the most memory that reading it takes.
  Result<int64_t> Open(std::string_view pages, arrow::Compression::type codec, int64_t entries);
  // What all pages take unpacked.
  int64_t unpacked_bytes() const { return unpacked_bytes_; }
  // Does that part of the work now, on this thread.
  Status UnpackAll();

  // Hands on the next rows that are not deleted.
  Status Read(int64_t rows, const std::function<Status(LeafRun)>& sink);

 private:
  friend ChunkReader;

  const Leaf& leaf_;
  const LeafSource& source_;
  const int64_t rows_;
  const std::span<const int64_t> deleted_;
  std::optional<Sequence> sequence_;
  std::string_view pages_;
  arrow::Compression::type codec_ = arrow::Compression::UNCOMPRESSED;
  int64_t unpacked_bytes_ = 0;
  RawVector<char> unpacked_;
  std::unique_ptr<ChunkReader> reader_;  // Only while some of the rows are taken.
};

}  // namespace firn::table
