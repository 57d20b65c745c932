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
  explicit Scans(bool is_in_utc) : is_in_utc_(is_in_utc) {}

  bool is_in_utc() const { return is_in_utc_; }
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
  const bool is_in_utc_;
  std::mutex mutex_;
  std::list<Entry> entries_;
  std::optional<Error> fault_;
};

inline constexpr const char* kScanFunction = "firn_scan";

// A filter that holds wherever `condition` does. `columns` are the scan's, as DuckDB numbers them;
// null for one that the relation does not have.
iceberg::Expression ToFilter(const duckdb::Expression& condition, const iceberg::Schema& schema,
                             std::span<const iceberg::Field* const> columns, bool is_in_utc);

// Puts scans and views in place of the table names in a query. `target`, if given, is one of
// those names, and stands for `target_rows`.
void BindNames(duckdb::QueryNode& query, Names& names, Scans& scans, duckdb::Connection& connection,
               const duckdb::TableRef* target = nullptr, RelationPtr target_rows = nullptr);

// Without the parts that are empty.
std::vector<std::string> NamePartsOf(const std::string& first, const std::string& second,
                                     const std::string& last);
// For text that is known to be one query.
Owned<duckdb::SelectStatement> ParseSelect(std::string_view sql);

// The view's query, if DuckDB would give the rows that its own engine does.
Result<Owned<duckdb::SelectStatement>> ParseView(const View& view);

// The names and types of the columns of a query whose names are bound. It runs nothing.
std::pair<duckdb::vector<std::string>, duckdb::vector<duckdb::LogicalType>> ColumnsOfBound(
    duckdb::Connection& connection, const duckdb::SQLStatement& bound);

}  // namespace firn::engine
