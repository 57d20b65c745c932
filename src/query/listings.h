#pragma once

#include "query/table_relation.h"

// Relations that describe tables, in place of holding their rows.
namespace firn::query {

// `listing` is "snapshots", "files", "partitions" or "refs".
Result<engine::RelationPtr> ListTable(const catalog::Tables& tables, const TableAt& table,
                                      std::string_view listing);

// What the caller may see of a table's or view's definition.
struct Outline {
  iceberg::Schema schema;
  Properties properties;
  std::string sql;     // Of a view.
  Properties summary;  // Of a table's head, unless the caller has limits.
};
Result<Outline> OutlineOf(const Visit& visit, const FoundTable& found);

// Of information_schema: "schemata", "tables" or "columns".
Result<engine::RelationPtr> ListCatalog(const Visit& visit, const NameLookup& lookup,
                                        std::string_view listing);

}  // namespace firn::query
