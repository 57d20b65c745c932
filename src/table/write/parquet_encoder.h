#pragma once

#include <deque>

#include <arrow/io/type_fwd.h>

#include "base/resources.h"
#include "table/pages/chunk_encoder.h"
#include "table/pages/stored_file.h"
#include "table/write/metrics.h"

namespace parquet {
class FileMetaData;
namespace schema {
class GroupNode;
}  // namespace schema
}  // namespace parquet

namespace firn::table {

// Turns rows into the bytes of one Parquet file. Calls may throw, as Parquet's do.
class ParquetEncoder {
 public:
  // What is referred to must outlive the encoder.
  struct Options {
    const iceberg::Schema& schema;
    const Settings& settings;
    Resources resources;
    std::shared_ptr<arrow::io::OutputStream> output;
    Metrics& metrics;  // Has heard of every row once Close returns.
  };

  explicit ParquetEncoder(Options options);
  ~ParquetEncoder();

  // Sends the open row group, if any, to the output. The next will have about so many rows.
  Status StartGroup(int64_t expected_rows);
  // A batch's top-level columns may be dictionary arrays.
  Status Write(RowSlice rows);
  // What the open row group takes in memory.
  int64_t BufferedBytes() const { return waiting_bytes_ + encoded_bytes_; }
  Result<std::shared_ptr<parquet::FileMetaData>> Close();

 private:
  struct Footer;

  Status Encode(bool last);
  Status EncodeLeaf(size_t leaf, bool last, PageHelpers& helpers, std::atomic<int64_t>& page_bytes);
  Status EndGroup();

  const Options options_;
  const std::vector<Leaf> leaves_;
  const std::unique_ptr<Footer> footer_;
  std::vector<PageCodec> codecs_;  // One for each leaf and helper, since some keep state.
  std::deque<ChunkEncoder> chunks_;
  // The leaves with their last encoding's time, slowest first, so that the threads end together.
  std::vector<std::pair<int64_t, size_t>> order_;
  std::vector<RowSlice> waiting_;
  int64_t waiting_bytes_ = 0;
  int64_t encoded_bytes_ = 0;
};

// As the Iceberg spec maps each type, with field ids.
std::shared_ptr<parquet::schema::GroupNode> ToParquet(const iceberg::Schema& schema);

}  // namespace firn::table
