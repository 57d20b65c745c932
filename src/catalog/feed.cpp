#include "catalog/feed.h"

#include "catalog/usage.h"

namespace firn::catalog {

Status Feed::Append(db::Session& session, const FeedEntry& entry) const {
  const int64_t now_ms = context_.clock.NowMs();
  FIRN_TRY(session.Execute("DELETE FROM feed WHERE table_id = ? AND at_ms < ?",
                           {entry.table_id, now_ms - kHistoryMs}));
  FIRN_TRY(session.Execute(
      "INSERT INTO feed (table_id, version, event, origin, snapshot_id, at_ms) "
      "VALUES (?, ?, ?, ?, ?, ?)",
      {entry.table_id, entry.version, entry.event, entry.origin, entry.snapshot_id, now_ms}));
  // Settings decide what counts as small or old, and make no new version.
  if (entry.event == "settings") FIRN_TRY(OutdateSurvey(session, entry.table_id));
  return {};
}

Status Feed::AppendBelow(db::Session& session, const NamespaceName& space,
                         std::string_view event) const {
  const std::string start = space.levels.empty() ? "" : space.Joined() + kLevelSeparator;
  for (const db::Row& row :
       FIRN_TRY(session.Query("SELECT id, version FROM tables WHERE bucket = ? AND state IN "
                              "('staged', 'live', 'dropped') "
                              "AND (namespace = ? OR substr(namespace, 1, length(?)) = ?)",
                              {space.bucket, space.Joined(), start, start}))) {
    FIRN_TRY(Append(session, {0, row.Text(0), row.Int(1), std::string(event)}));
  }
  return {};
}

Status Feed::NoteUpload(db::Session& session, const std::string& table_id) const {
  const auto first = FIRN_TRY(session.QueryOne(
      "UPDATE tables SET unswept_ms = ? WHERE id = ? AND unswept_ms IS NULL RETURNING version",
      {context_.clock.NowMs(), table_id}));
  return first ? Append(session, {0, table_id, first->Int(0), "upload"}) : Status();
}

Status Feed::Change(const db::Database::Work& work) {
  Status outcome = context_.database.Write(work);
  Tell();
  return outcome;
}

void Feed::Tell() {
  const std::scoped_lock lock(mutex_);
  for (const auto& listener : listeners_) listener();
}

std::shared_ptr<void> Feed::Listen(std::function<void()> listener) {
  const std::scoped_lock lock(mutex_);
  const auto place = listeners_.insert(listeners_.end(), std::move(listener));
  return {nullptr, [this, place](void*) {
            const std::scoped_lock release(mutex_);
            listeners_.erase(place);
          }};
}

Status Feed::Poll() {
  const int64_t last =
      FIRN_TRY(context_.database.QueryOne("SELECT MAX(position) FROM feed"))->Int(0);
  if (std::exchange(polled_, last) != last) Tell();
  return {};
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
                                "ON CONFLICT (follower) DO UPDATE SET position = excluded.position "
                                "WHERE feed_cursors.position < excluded.position",
                                {follower, position}));
  return {};
}

}  // namespace firn::catalog
