#include "catalog/feed.h"

namespace firn::catalog {

Status Feed::Append(db::Session& session, const FeedEntry& entry) const {
  const int64_t now_ms = context_.clock.NowMs();
  FIRN_TRY(session.Execute("DELETE FROM feed WHERE table_id = ? AND at_ms < ?",
                           {entry.table_id, now_ms - kHistoryMs}));
  FIRN_TRY(session.Execute(
      "INSERT INTO feed (table_id, version, event, origin, snapshot_id, at_ms) "
      "VALUES (?, ?, ?, ?, ?, ?)",
      {entry.table_id, entry.version, entry.event, entry.origin, entry.snapshot_id, now_ms}));
  return {};
}

void Feed::Announce() {
  const std::scoped_lock lock(mutex_);
  if (listener_) listener_();
}

void Feed::Listen(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  listener_ = std::move(listener);
}

Result<std::vector<FeedEntry>> Feed::ReadAfter(int64_t position, int64_t limit) const {
  std::vector<FeedEntry> entries;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           "SELECT position, table_id, version, event, origin, snapshot_id, at_ms FROM feed "
           "WHERE position > ? ORDER BY position LIMIT ?",
           {position, limit}))) {
    entries.push_back({row.Int(0), row.Text(1), row.Int(2), row.Text(3), row.Text(4),
                       row.OptionalInt(5), row.Int(6)});
  }
  return entries;
}

Result<int64_t> Feed::Cursor(std::string_view follower) const {
  const auto row = FIRN_TRY(context_.database.QueryOne(
      "SELECT position FROM feed_cursors WHERE follower = ?", {follower}));
  return row ? row->Int(0) : 0;
}

Status Feed::SaveCursor(std::string_view follower, int64_t position) {
  FIRN_TRY(
      context_.database.Execute("INSERT INTO feed_cursors VALUES (?, ?) "
                                "ON CONFLICT (follower) DO UPDATE SET position = excluded.position",
                                {follower, position}));
  return {};
}

}  // namespace firn::catalog
