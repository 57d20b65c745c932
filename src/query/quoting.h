// Users' text in DuckDB's SQL.
#pragma once

#include <string>

#include <fmt/ranges.h>

#include "base/text.h"

namespace firn::query {

inline std::string SqlName(std::string_view name) { return Enclosed(name, '"'); }
inline std::string SqlText(std::string_view text) { return Enclosed(text, '\''); }

}  // namespace firn::query
