#include "insight/usage.h"

#include <algorithm>

namespace firn::insight {
namespace {

// One lock for all tables' counts, since a flush adds to those of many.
constexpr const char* kUsageKey = "usage";
// So that no sum of a month's overflows.
constexpr int64_t kMost = INT64_MAX / 128;

}  // namespace

Status Usage::Add(std::string_view table_id, const Counts& counts) {
  return context_.database.WriteFor({kUsageKey}, [&](db::Session& session) -> Status {
    for (const auto& [name, count] : counts) {
      FIRN_TRY(
          session.Send("INSERT INTO usage VALUES (?, ?, ?) ON CONFLICT (table_id, name) "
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

Status Usage::AddToday(const ByTable& counts) {
  return context_.database.WriteFor({kUsageKey}, [&](db::Session& session) -> Status {
    for (const auto& [table_id, own] : counts) FIRN_TRY(AddToday(session, table_id, own));
    return {};
  });
}

Status Usage::AddToday(db::Session& session, std::string_view table_id,
                       const Counts& counts) const {
  FIRN_TRY(session.Send("DELETE FROM daily_usage WHERE table_id = ? AND day <= ?",
                        {table_id, Today() - kUsageDays}));
  for (const auto& [name, count] : counts) {
    FIRN_TRY(session.Send(
        "INSERT INTO daily_usage VALUES (?, ?, ?, ?) ON CONFLICT (table_id, day, name) "
        "DO UPDATE SET total = daily_usage.total + excluded.total WHERE daily_usage.total < ?",
        {table_id, Today(), name, std::clamp<int64_t>(count, 0, kMost), kMost}));
  }
  return {};
}

Result<Usage::Counts> Usage::Recent(std::string_view table_id) const {
  Counts counts;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT name, total FROM daily_usage WHERE table_id = ? AND day > ?",
           {table_id, Today() - kUsageDays}))) {
    counts[row.Text(0)] += row.Int(1);
  }
  return counts;
}

Result<Usage::ByTable> Usage::RecentOfAll() const {
  ByTable counts;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT table_id, name, CAST(SUM(total) AS BIGINT) FROM daily_usage WHERE day > ? "
           "GROUP BY table_id, name",
           {Today() - kUsageDays}))) {
    counts[row.Text(0)][row.Text(1)] = row.Int(2);
  }
  return counts;
}

}  // namespace firn::insight
