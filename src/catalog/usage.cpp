#include "catalog/usage.h"

#include <algorithm>

namespace firn::catalog {

Status Usage::Add(std::string_view table_id, const Counts& counts) {
  constexpr int64_t kMost = INT64_MAX / 2;
  return context_.database.Write([&](db::Session& session) -> Status {
    for (const auto& [name, count] : counts) {
      FIRN_TRY(session.Execute(
          "INSERT INTO usage VALUES (?, ?, ?) ON CONFLICT (table_id, name) "
          "DO UPDATE SET total = usage.total + excluded.total WHERE usage.total < ?",
          {table_id, name, std::clamp<int64_t>(count, 0, kMost), kMost}));
    }
    return {};
  });
}

Result<Usage::Counts> Usage::Of(std::string_view table_id) const {
  Counts counts;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT name, total FROM usage WHERE table_id = ?", {table_id}))) {
    counts[row.Text(0)] = row.Int(1);
  }
  return counts;
}

}  // namespace firn::catalog
