#pragma once

#include "iceberg/partition.h"
#include "table/batches/arrow_bridge.h"
#include "table/snapshot/scan.h"

namespace firn::table {

class ColumnView;

// How the rows of new files are ordered.
struct Arrangement {
  enum class Kind { kAsRead, kSorted, kZOrder };

  Kind kind = Kind::kAsRead;
  iceberg::SortOrder order;  // For a z-order, only its columns and transforms count.

  // Equal for files that are arranged alike, and 0 for those in no known order.
  int64_t Mark() const {
    return kind == Kind::kAsRead ? 0 : order.id * (kind == Kind::kSorted ? 1 : -1);
  }
  // Iceberg cannot describe a z-order, so such a file's name does.
  std::string FilePrefix() const;
  static int64_t MarkOf(const iceberg::DataFile& file);
};

// Gives rows keys whose bytes compare as the rows should. Safe to share between threads.
class SortKeys {
 public:
  // The bounds of `inputs` let a z-order weigh its columns equally. `schema` must outlive it.
  SortKeys(Arrangement arrangement, const iceberg::Schema& schema,
           std::span<const ScanTask> inputs);

  // The batch, with the keys as one more column at the end.
  Result<Batch> AddTo(const Batch& batch) const;

 private:
  // Spreads a column's range over 64 bits.
  struct Scale {
    size_t shared_bytes = 0;
    uint64_t least = 0;
    uint64_t factor = 1;

    // A word for each row.
    std::vector<uint64_t> Of(const ColumnView& column, const iceberg::Transform& transform) const;
  };

  static Scale ScaleOf(const iceberg::SortField& field, const iceberg::Type& type,
                       std::span<const ScanTask> inputs);

  Arrangement arrangement_;
  const iceberg::Schema* schema_;
  std::vector<Scale> scales_;
};

}  // namespace firn::table
