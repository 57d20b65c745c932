#pragma once

#include "storage/scratch.h"
#include "table/read/file_reader.h"

namespace firn::table {

// Batches of one schema. The first are kept in `memory`, and the others on disk.
class BatchSpool {
 public:
  explicit BatchSpool(Path folder, int64_t memory = 0)
      : folder_(std::move(folder)), room_(memory) {}

  Status Add(const Batch& batch);
  size_t size() const { return held_.size() + ends_.size(); }
  Result<Batch> Read(size_t index) const;
  Status Replay(const BatchSink& sink) const;

 private:
  Path folder_;
  int64_t room_;
  std::vector<Batch> held_;
  std::unique_ptr<storage::ScratchFile> file_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<int64_t> ends_;
};

}  // namespace firn::table
