#pragma once

#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "catalog/context.h"
#include "catalog/names.h"

namespace firn::catalog {

// How long feed entries and receipts are kept.
inline constexpr int64_t kHistoryMs = 7 * kDayMs;

inline constexpr std::string_view kFromClient = "client";
inline constexpr std::string_view kFromMaintenance = "maintenance";
inline constexpr std::string_view kFromReplication = "replication";

struct FeedEntry {
  int64_t position = 0;
  std::string table_id;
  int64_t version = 0;
  // "commit", "rename", "settings", "upload" (the first since a sweep), "read" (of a cold file),
  // or the state it has entered.
  std::string event;
  std::string origin{kFromClient};
  std::optional<int64_t> snapshot_id;
  int64_t at_ms = 0;
};

// Every change to a table, in order. A table's newest entry is always kept, so even a follower
// that was away for longer than kHistoryMs misses no table.
class Feed {
 public:
  explicit Feed(Context context) : context_(context) {}

  // Runs a transaction that appends to the feed, and then tells the listeners.
  Status Change(const db::Database::Work& work);
  // These are part of that transaction.
  Status Append(db::Session& session, const FeedEntry& entry) const;
  // An entry for each table in or below the namespace.
  Status AppendBelow(db::Session& session, const NamespaceName& space,
                     std::string_view event) const;
  // Notes that the table's folder may get a file that no commit will claim.
  Status NoteUpload(db::Session& session, const std::string& table_id) const;

  // The listener must be quick. It is called for as long as the result is held.
  [[nodiscard]] std::shared_ptr<void> Listen(std::function<void()> listener);
  void Tell();
  // Tells the listeners if another server has appended since the last call.
  Status Poll();

  Result<std::vector<FeedEntry>> ReadAfter(int64_t position, int64_t limit) const;
  // The position up to which a follower has finished its work.
  Result<int64_t> Cursor(std::string_view follower) const;
  Status SaveCursor(std::string_view follower, int64_t position);

 private:
  Context context_;
  std::mutex mutex_;
  std::list<std::function<void()>> listeners_;
  int64_t polled_ = 0;
};

}  // namespace firn::catalog
