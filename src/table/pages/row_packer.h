#pragma once

#include <optional>
#include <vector>

#include "table/batches/arrow_bridge.h"

namespace firn::table {

// Joins a batch's columns of fixed width into one column of whole rows. To take a row from a random
// place then misses the processor's cache once, and not once for each column.
class RowPacker {
 public:
  // Nothing if the schema has too few such columns to gain by it.
  static std::optional<RowPacker> For(std::shared_ptr<arrow::Schema> schema);

  // The joined column comes first, and the others follow in their order.
  Result<Batch> Pack(const arrow::RecordBatch& batch);
  // The reverse, for any rows that were packed. The batch may lack its last column, if that was not
  // joined. Safe to call on several threads.
  Result<Batch> Unpack(const arrow::RecordBatch& batch) const;

 private:
  // A row has a bit for each member that is set for a null, and then the members' values.
  struct Member {
    int column = 0;
    int64_t width = 0;
    int64_t offset = 0;
    bool has_nulls = false;
  };

  int64_t RowsInCache() const;

  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::Schema> packed_schema_;
  std::vector<Member> members_;
  std::vector<int> others_;
  int64_t row_bytes_ = 0;
};

}  // namespace firn::table
