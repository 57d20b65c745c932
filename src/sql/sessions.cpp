#include "sql/sessions.h"

#include "base/text.h"
#include "base/units.h"

namespace firn::sql {
namespace {

constexpr int64_t kLongTransactionMs = 10 * kMinuteMs;
constexpr int64_t kFollowMs = 5 * kSecondMs;
constexpr std::chrono::seconds kMostEndingTime(5);

constexpr std::string_view kScripts[] = {R"(
CREATE TABLE table_erasures (
  table_id TEXT NOT NULL PRIMARY KEY,
  erasures BIGINT NOT NULL  -- By this count, the other servers learn of each.
) WITHOUT ROWID;
)"};
constexpr std::string_view kPerTable[] = {"table_erasures"};

int32_t Draw() { return FromLittleEndian<int32_t>(SecretBytes(4)) & INT32_MAX; }

}  // namespace

Sessions::Entry::Entry(Sessions& all, Activity activity, std::function<void()> wake)
    : all_(all), wake_(std::move(wake)), secret_(Draw()), activity_(std::move(activity)) {
  activity_.opened_ms = activity_.since_ms = all.catalog_.context.clock.NowMs();
  const std::scoped_lock lock(all_.mutex_);
  do {
    number_ = Draw();
  } while (!all_.entries_.emplace(number_, this).second);
}

Sessions::Entry::~Entry() {
  const std::scoped_lock lock(all_.mutex_);
  all_.entries_.erase(number_);
  all_.has_left_.notify_all();
}

void Sessions::Entry::Update(const std::function<void(Activity&)>& change) {
  const std::scoped_lock lock(all_.mutex_);
  change(activity_);
}

std::shared_ptr<void> Sessions::Entry::HoldRowsOf(const std::string& table_id) {
  const std::scoped_lock lock(all_.mutex_);
  std::erase_if(held_, [](const auto& each) { return each.second.expired(); });
  std::shared_ptr<void> hold = held_[table_id].lock();
  if (!hold) held_[table_id] = hold = std::make_shared<bool>();
  return hold;
}

bool Sessions::Entry::HoldsRowsOf(const std::string& table_id) const {
  const auto found = held_.find(table_id);
  return found != held_.end() && !found->second.expired();
}

Status Sessions::Entry::CheckNotEnded() const {
  const char* reason = end_reason_;
  if (reason == nullptr) return {};
  return Coded(kSessionEnded, Cancelled("the session was ended, as {}; connect again", reason));
}

void Sessions::Entry::End(const char* reason) {
  end_reason_ = reason;
  wake_();
}

catalog::FeatureStorage Sessions::Storage() const {
  return {.migrations = {"sql", kScripts}, .per_table = kPerTable};
}

void Sessions::Start() {
  if (catalog_.context.database.IsShared())
    follower_.emplace("looking for other servers' erasures", 0,
                      [this](const auto&) { return FollowOthersErasures(); });
}

Result<int64_t> Sessions::FollowOthersErasures() {
  for (const db::Row& row :
       FIRN_TRY(catalog_.context.database.Query("SELECT table_id, erasures FROM table_erasures"))) {
    const std::string table_id(row.Text(0));
    const std::scoped_lock lock(mutex_);
    if (std::exchange(erasures_[table_id], row.Int(1)) != row.Int(1)) EndHoldersOf(table_id);
  }
  return kFollowMs;
}

void Sessions::EndHoldersOf(const std::string& table_id) {
  for (Entry* entry : std::views::values(entries_)) {
    if (entry->HoldsRowsOf(table_id))
      entry->End("rows were erased from a table of which it had copies");
  }
}

Status Sessions::AfterErasure(const catalog::TableRecord& table, tasks::JobControl& /*control*/) {
  FIRN_TRY(catalog_.context.database.WriteFor({table.id}, [&](db::Session& session) -> Status {
    FIRN_TRY(session.Execute(
        "INSERT INTO table_erasures VALUES (?, 1) ON CONFLICT (table_id) DO UPDATE SET erasures = "
        "table_erasures.erasures + 1",
        {table.id}));
    return {};
  }));
  std::unique_lock lock(mutex_);
  ++erasures_[table.id];
  EndHoldersOf(table.id);
  const auto is_leaving = [&](const Entry* each) {
    return each->end_reason_ != nullptr && each->HoldsRowsOf(table.id);
  };
  // A client that reads nothing can hold up its end, until its connection times out.
  has_left_.wait_for(lock, kMostEndingTime, [&] {
    return std::ranges::none_of(std::views::values(entries_), is_leaving);
  });
  return {};
}

Status Sessions::ReportHealth(const catalog::ConditionOf& condition_of) const {
  const int64_t now_ms = catalog_.context.clock.NowMs();
  for (const auto& [number, session] : List()) {
    if (now_ms - session.transaction_ms < kLongTransactionMs) continue;
    for (const std::string& id : session.table_ids) {
      condition_of(id).problems.emplace_back(
          "transaction",
          fmt::format("SQL session {} has had a transaction open since {}, which keeps the table's "
                      "old files. Commit it, or have an admin end it in the console",
                      number, FormatIsoTime(session.transaction_ms)));
    }
  }
  return {};
}

std::map<int32_t, Activity> Sessions::List() const {
  const std::scoped_lock lock(mutex_);
  std::map<int32_t, Activity> all;
  for (const auto& [number, entry] : entries_) all.emplace(number, entry->activity_);
  return all;
}

size_t Sessions::Count(std::string_view protocol) const {
  const std::scoped_lock lock(mutex_);
  return std::ranges::count(std::views::values(entries_), protocol, [](const Entry* each) {
    return std::string_view(each->activity_.protocol);
  });
}

void Sessions::Cancel(int32_t number, int32_t secret) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(number);
  if (found != entries_.end() && found->second->secret_ == secret)
    found->second->is_cancelled = true;
}

Status Sessions::End(int32_t number) {
  const std::scoped_lock lock(mutex_);
  const auto found = entries_.find(number);
  if (found == entries_.end()) return NotFound("this server has no SQL session {}", number);
  found->second->End("an admin asked for that");
  return {};
}

}  // namespace firn::sql
