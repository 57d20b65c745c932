#pragma once

#include <arrow/util/compression.h>

#include "table/batches/arrow_bridge.h"
#include "table/pages/values.h"

namespace firn::table {

using Bytes = std::shared_ptr<arrow::Buffer>;

// Compresses Parquet's pages, and the reverse. For one thread at a time.
class PageCodec {
 public:
  static Result<PageCodec> Make(arrow::Compression::type kind,
                                int level = arrow::util::kUseDefaultCompressionLevel);

  arrow::Compression::type kind() const { return kind_; }

  // Unless a level is set, zstd works at 1, and at 3 for long strings, of which that saves a fifth.
  Result<RawVector<char>> Compress(std::string_view bytes, bool has_long_strings) const;
  // Fills all of `out`, or fails.
  Status Decompress(std::string_view packed, std::span<char> out) const;
  // What unpacks to `front` and then to the `size` bytes that `packed` does, made without
  // compressing those again. Nothing where the codec or that stream does not allow it.
  std::optional<RawVector<char>> Prepend(std::string_view front, std::string_view packed,
                                         int64_t size) const;

 private:
  arrow::Compression::type kind_ = arrow::Compression::UNCOMPRESSED;
  std::optional<int> level_;
  std::shared_ptr<arrow::util::Codec> other_;  // Unless it is zstd, or none.
};

}  // namespace firn::table
