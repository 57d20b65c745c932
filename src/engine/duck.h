#pragma once

#include <list>
#include <mutex>

#include <duckdb/main/client_context.hpp>
#include <duckdb/main/connection.hpp>
#include <duckdb/main/database.hpp>

#include "engine/engine.h"

// What the engine's own files share. Nothing else includes DuckDB, which is slow to compile.
namespace firn::engine {

template <class T>
using Owned = duckdb::unique_ptr<T>;

// The scans of one query. It must outlive the connection that runs them.
class Scans {
 public:
  struct Entry {
    Scans* owner;
    RelationPtr relation;
    iceberg::Expression filter;
    std::unique_ptr<Reading> reading;
    std::once_flag planned;
  };

  static void Register(duckdb::ClientContext& context);

  Entry& Add(RelationPtr relation, iceberg::Expression filter = {});
  Owned<duckdb::TableRef> Refer(RelationPtr relation);

  // Throws a failure through DuckDB, and keeps it as it was for `fault`.
  template <class T>
  T Must(Result<T> result) {
    if (!result) Raise(std::move(result).error());
    return *std::move(result);
  }
  [[noreturn]] void Raise(Error error);
  const std::optional<Error>& fault() const { return fault_; }

 private:
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::optional<Error> fault_;
};

inline constexpr const char* kScanFunction = "firn_scan";

// A filter that holds wherever `condition` does. `columns` are the scan's, as DuckDB numbers them;
// null for one that the relation does not have.
iceberg::Expression ToFilter(const duckdb::Expression& condition, const iceberg::Schema& schema,
                             std::span<const iceberg::Field* const> columns);

// Puts scans and views in place of the table names in a query.
void BindNames(duckdb::QueryNode& query, Names& names, Scans& scans,
               duckdb::Connection& connection);

// The view's query, if DuckDB would give the rows that its own engine does.
Result<Owned<duckdb::SelectStatement>> ParseView(const View& view);

}  // namespace firn::engine
