#pragma once

#include "iceberg/manifest.h"
#include "iceberg/positions.h"

namespace firn::iceberg {

// Builds a Puffin file, whose blobs are not compressed.
class PuffinWriter {
 public:
  PuffinWriter();

  // `description` is the blob's entry in the footer, but for its offset and length. Returns the
  // offset.
  int64_t Add(std::string_view blob, JsonObject description);
  std::string Finish() &&;

 private:
  std::string bytes_;
  JsonArray blobs_;
};

struct PuffinFooter {
  // Null if the footer is compressed. Else it has the array "blobs".
  Json json;
  size_t json_start = 0;
  size_t json_size = 0;

  // With the magic before the JSON, and the length, flags and magic after it.
  size_t WholeSize() const { return json_size + 16; }
};

Result<PuffinFooter> ReadPuffinFooter(std::string_view file);
// `description` is the blob's entry in the footer. It fails if a blob unpacks to more than `limit`.
Result<std::string> ReadPuffinBlob(std::string_view file, const Json& description, size_t limit);

// A Puffin file with one deletion vector. The format allows several, but DuckDB 1.5 may then read
// another vector from its file cache, and so drop the wrong rows.
struct VectorFile {
  std::string bytes;
  DataFile entry;  // For the manifest, but without the file's path.
};

VectorFile EncodeVectorFile(const DataFile& data, const Positions& deleted);

}  // namespace firn::iceberg
