// Users' text in DuckDB's SQL.
#pragma once

#include <string>

#include <fmt/ranges.h>

#include "base/text.h"

namespace firn::query {

inline std::string SqlName(std::string_view name) {
  return fmt::format("\"{}\"", fmt::join(Split(name, '"'), "\"\""));
}
inline std::string SqlText(std::string_view text) {
  return fmt::format("'{}'", fmt::join(Split(text, '\''), "''"));
}

}  // namespace firn::query
