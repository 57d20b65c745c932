#pragma once

#include "base/slots.h"
#include "catalog/catalog.h"
#include "engine/engine.h"

namespace firn::query {

inline constexpr int kConcurrentQueries = 4;

// Where a query's short names are looked up, and how it reads.
struct Scope {
  catalog::NamespaceName space;  // Without levels, every table needs its namespace.
  bool prunes = true;
  // Never longer than the server's own limit.
  std::optional<int64_t> timeout_ms;
};

// A version of a table that a query has read.
struct SnapshotRead {
  catalog::TableName table;
  std::optional<int64_t> snapshot_id;

  bool operator==(const SnapshotRead&) const = default;
};

// SQL over the catalog's tables. Safe to share between threads.
class Queries {
 public:
  struct Limits {
    table::Resources resources;  // Of each query.
    int64_t timeout_ms = 0;
  };

  // `catalog` must outlive it.
  Queries(catalog::Catalog& catalog, Limits limits)
      : catalog_(catalog), limits_(std::move(limits)) {}

  // Sets the query's resources, and waits for its turn. It sees each table at one version,
  // however often it names it. `read` lists those, also after a failure.
  Status Run(engine::Query query, const Scope& scope, std::vector<SnapshotRead>& read);

 private:
  catalog::Catalog& catalog_;
  const Limits limits_;
  Slots slots_{kConcurrentQueries};
};

}  // namespace firn::query
