#include "catalog/feed_follower.h"

namespace firn::catalog {
namespace {

constexpr int64_t kPage = 10'000;
// A busy table's commits are taken in bunches.
constexpr int64_t kPauseMs = 250;

}  // namespace

FeedFollower::FeedFollower(Feed& feed, const Tables& tables, std::string name,
                           std::function<Status(const TableRecord&)> on_table,
                           std::function<Status()> on_round)
    : feed_(feed),
      tables_(tables),
      name_(std::move(name)),
      on_table_(std::move(on_table)),
      on_round_(std::move(on_round)),
      routine_("planning " + name_, kPauseMs, [this](const std::stop_token&) { return Follow(); }),
      listening_(feed.Listen([this] { routine_.Wake(); })) {}

Result<int64_t> FeedFollower::Follow() {
  const auto entries = FIRN_TRY(feed_.ReadAfter(FIRN_TRY(feed_.Cursor(name_)), kPage));
  std::set<std::string> changed;
  for (const FeedEntry& entry : entries) changed.insert(entry.table_id);
  for (const std::string& id : changed) {
    const Result<TableRecord> table = tables_.FindById(id);
    if (!Is(table, ErrorKind::kNotFound)) FIRN_TRY(on_table_(FIRN_TRY(table)));
  }
  if (!entries.empty()) FIRN_TRY(feed_.SaveCursor(name_, entries.back().position));
  FIRN_TRY(on_round_());
  return std::ssize(entries) == kPage ? 0 : kNever;
}

}  // namespace firn::catalog
