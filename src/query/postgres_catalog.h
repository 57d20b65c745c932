// pg_catalog, and information_schema as PostgreSQL has it. They are views over a few relations that
// list what the caller may see.
#pragma once

#include "query/catalog_names.h"

namespace firn::query {

// Nothing if the name is not one of theirs. A view comes without its names. `visit` must outlive
// the result.
Result<std::optional<std::variant<engine::RelationPtr, engine::View>>> FindInPostgresCatalog(
    const Visit& visit, const NameLookup& lookup, const NameParts& parts);

struct SystemView {
  std::string_view name;  // With its schema.
  // A query; or for a view that never has rows, its columns as in CREATE TABLE.
  std::string_view sql;
  uint32_t oid = 0;  // Where clients rely on PostgreSQL's.
};
std::span<const SystemView> SystemViews();

// The type in which a PostgreSQL client gets a column, as its oid and its modifier.
std::pair<uint32_t, int32_t> PostgresTypeOf(const iceberg::Type& type);

}  // namespace firn::query
