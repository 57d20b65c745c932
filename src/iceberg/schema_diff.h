#pragma once

#include "iceberg/type.h"

namespace firn::iceberg {

// What a change means for those who read or write the table.
enum class Impact { kCompatible, kReview, kBreaking };
inline constexpr std::string_view kImpacts[] = {"compatible", "review", "breaking"};

struct SchemaChange {
  Impact impact;
  std::string text;  // As in "drop column 'city'".
};

// Columns are matched by their ids.
std::vector<SchemaChange> DiffSchemas(const Schema& before, const Schema& after);
JsonObject ToJson(const SchemaChange& change);

}  // namespace firn::iceberg
