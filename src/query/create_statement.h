// What SHOW CREATE gives: the statement that would make a table or view again.
#pragma once

#include "catalog/names.h"
#include "iceberg/table_metadata.h"

namespace firn::query {

// As DuckDB spells it.
std::string SqlTypeOf(const iceberg::Type& type);

std::string CreateTableStatement(const catalog::TableName& name,
                                 const iceberg::TableMetadata& table);
std::string CreateViewStatement(const catalog::TableName& name, std::string_view sql);

}  // namespace firn::query
