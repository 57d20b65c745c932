#pragma once

#include <functional>
#include <map>
#include <mutex>

#include "table/pages/chunk_reader.h"
#include "table/read/file_reader.h"

namespace firn::table {

class FileBytes;

// A row group in memory as its file stores it, with a chunk for each leaf of the table. Its rows
// can be taken only once, in their order.
struct StoredGroup {
  std::shared_ptr<const void> bytes;
  std::shared_ptr<const void> layout;
  std::vector<int64_t> deleted;  // Rising, and counted from the group's first row.
  int64_t rows = 0;              // With the deleted ones.
  int64_t stored_bytes = 0;
  int64_t memory_bytes = 0;
  std::vector<StoredChunk> chunks;
};

// Rows for a writer: those of a batch, or the next ones of a stored group.
struct RowSlice {
  Batch batch;
  std::shared_ptr<StoredGroup> group;
  int64_t rows = 0;

  static RowSlice Of(Batch batch);
  int64_t HeldBytes() const;
  // Removes the first rows, and returns them.
  RowSlice TakeFirst(int64_t count);
};
using RowSink = std::function<Status(RowSlice)>;

// Opens the Parquet files whose columns a table takes as they are, or with a simple widening. It
// leaves the pages to the writer's threads. Safe to share between threads.
class StoredFiles {
 public:
  // A file from outside must have each column under its very name, and its values are checked.
  enum class Origin { kTable, kOutside };

  // `target` must outlive it and the groups. One reader holds about `memory` bytes, and the decoded
  // pages of all columns together take as much.
  StoredFiles(const ReadSchema& target, Origin origin, int64_t memory);

  // Hands on the file's row groups up to the first that only Arrow's reader can take, or that may
  // be damaged. Returns how many rows that was, the deleted ones included.
  Result<int64_t> Read(const TableFiles& files, const iceberg::ManifestEntry& data,
                       const iceberg::Positions& deleted, std::string_view checksum,
                       const RowSink& sink);
  // The same for a file from outside. Returns false if rows are left.
  Result<bool> Read(std::shared_ptr<const storage::ObjectReader> file, const RowSink& sink);

 private:
  struct Layout;
  using GroupSink = std::function<Status(std::shared_ptr<StoredGroup>)>;

  // Null if some column needs Arrow.
  std::shared_ptr<const Layout> LayoutOf(std::string_view schema, std::string_view footer);
  // `data` is null for a file from outside.
  Status ReadGroups(FileBytes& file, const iceberg::ManifestEntry* data,
                    const iceberg::Positions& deleted, const GroupSink& take);

  const ReadSchema& target_;
  const Origin origin_;
  const int64_t memory_;
  std::mutex mutex_;
  // By the bytes of a footer's schema.
  std::map<std::string, std::shared_ptr<const Layout>, std::less<>> layouts_;
};

}  // namespace firn::table
