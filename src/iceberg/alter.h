#pragma once

#include <optional>
#include <string>
#include <vector>

#include "iceberg/update.h"

// The everyday repairs, as people write them.
namespace firn::iceberg {

// Columns are top-level ones, with SQL's double quotes around an odd name.
struct Alteration {
  std::vector<std::string> drop_columns;
  std::vector<std::string> rename_columns;  // "old=new"
  std::vector<std::string> widen_columns;   // "name type"
  std::vector<std::string> add_columns;     // "name type"
  // "month(ts), bucket(16, id)" and "city, ts desc nulls last". Empty text means none.
  std::optional<std::string> partition_by;
  std::optional<std::string> sort_by;
  std::optional<int32_t> format_version;
  Properties set;
  std::vector<std::string> unset;
};

// "name type", perhaps with "not null". It has no id.
Result<Field> ParseColumn(std::string_view text);

Result<std::vector<Update>> UpdatesToAlter(const TableMetadata& table, const Alteration& change);

// With the properties that name columns.
Result<std::vector<Update>> UpdatesToSetSchema(const TableMetadata& table, const Schema& schema);

// Text as in Alteration. `schema` is one that the table has, or is about to get.
Result<PartitionSpec> ParseSpec(const TableMetadata& table, const Schema& schema,
                                std::string_view text);
Result<SortOrder> ParseSortOrder(const Schema& schema, std::string_view text);

}  // namespace firn::iceberg
