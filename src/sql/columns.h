// A table's columns, as definitions make and change them.
#pragma once

#include "engine/command.h"
#include "iceberg/table_metadata.h"
#include "sql/row_writer.h"

namespace firn::sql {

// For CREATE TABLE. A column that `table` has already keeps its id if it can still be read as that.
Result<iceberg::Schema> SchemaToCreate(const iceberg::TableMetadata& table,
                                       const engine::Command& command, const CommandRows& rows);
// A type that Iceberg lacks is recorded as a string.
Result<iceberg::Schema> SchemaOfView(const arrow::Schema& result);
// For a command on one column. Nothing if its IF EXISTS or IF NOT EXISTS makes it do nothing.
Result<std::optional<iceberg::Schema>> WithColumnChanged(iceberg::Schema schema,
                                                         const iceberg::TableMetadata& table,
                                                         const engine::Command& command,
                                                         const CommandRows& rows);

}  // namespace firn::sql
