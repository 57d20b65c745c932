#pragma once

#include "query/catalog_names.h"

namespace firn::query {

// A table as of one snapshot.
struct TableAt {
  catalog::TableName name;
  catalog::TablePtr table;
  const iceberg::Snapshot* snapshot;  // Null before the first.
  const iceberg::Schema* schema;
  authz::RowAccess access;
  access::ColumnRules column_rules;
  const RowChanges* changes = nullptr;  // What a transaction has done to that snapshot.
  bool has_addresses = false;           // Whether it has engine::kAddressColumn.
};

// `visit` must outlive the results.
engine::RelationPtr RowsOf(const Visit& visit, const TableAt& table);
// Each side has the rows that the other lacks at their place, in the columns of `after`.
Result<engine::Difference> ChangesOf(const Visit& visit, TableAt before, const TableAt& after);

}  // namespace firn::query
