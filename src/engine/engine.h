#pragma once

#include "engine/relation.h"
#include "table/resources.h"

namespace firn::engine {

inline constexpr int64_t kMaxSqlBytes = kMiB;

// The form in which values come: in their Arrow types, or as strings of plain text or of JSON.
enum class Cells { kTyped, kText, kJson };

struct ResultColumn {
  std::string name;  // Unique, whatever the case.
  std::string type;  // As DuckDB spells it.
};

struct Query {
  std::string sql;
  Cells cells = Cells::kTyped;
  table::Resources resources;
  // Asked every few milliseconds, on the caller's thread. An error ends the query.
  std::function<Status()> check;
  // These two are called on another thread, while the caller waits.
  std::function<Status(const std::vector<ResultColumn>&, const std::shared_ptr<arrow::Schema>&)>
      start;
  table::BatchSink take;
};

// Runs one statement that only reads, in a DuckDB of its own that can reach nothing but `names`,
// on threads that yield to the rest of the process. Errors of the callbacks are passed on.
Status Run(const Query& query, Names& names);

}  // namespace firn::engine
