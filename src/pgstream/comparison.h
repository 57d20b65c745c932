#pragma once

#include "pgstream/roster.h"

namespace firn::pgstream {

// A table's rows, in no order.
struct Tally {
  void Add(const arrow::RecordBatch& batch, const iceberg::Schema& schema);
  bool operator==(const Tally&) const = default;

  int64_t rows = 0;
  uint64_t checksum = 0;
};

// A table and its source, at one position of the log.
struct Comparison {
  bool Agrees() const { return obstacle.empty() && own == source; }

  Member member;
  std::string obstacle;  // Why they could not be compared.
  Tally own;
  Tally source;
};

// `table` must have all that `snapshot` has, and no more.
Result<Comparison> Compare(const Setting& setting, Snapshot& snapshot, const Followed& followed,
                           const catalog::TableVersion& table);

}  // namespace firn::pgstream
