#include "pgstream/log_reader.h"

#include "streams/metrics.h"

namespace firn::pgstream {
namespace {

constexpr int64_t kFullBatchBytes = 64 * kMiB;
// It stops reading once this much waits behind a commit.
constexpr int64_t kMostWaitingBytes = 4 * kFullBatchBytes;
constexpr int64_t kLookEveryMs = 2 * kSecondMs;
constexpr int64_t kLookShare = 10;  // Looks take no more than this part of the time.
constexpr int64_t kTellEveryMs = kSecondMs;
constexpr int64_t kConfirmEveryMs = 5 * kSecondMs;
constexpr int64_t kFewBytes = 4 * kKiB;

}  // namespace

LogReader::LogReader(const Setting& setting, Roster& roster, Progress& progress, Lsn end)
    : setting_(setting), roster_(roster), progress_(progress), end_(end) {
  NewBatch();
  looked_ms_ = confirmed_ms_ = ElapsedMs();
}

LogReader::~LogReader() {
  if (outcome_.valid()) outcome_.wait();
}

void LogReader::NewBatch() {
  const Budget& budget = setting_.budget;
  batch_ = std::make_unique<Batch>(budget.all().scratch,
                                   std::clamp(budget.cache_bytes() / 2, 4 * kMiB, kFullBatchBytes));
}

Status LogReader::Start(const Slot& slot, bool moves_slot) {
  moves_slot_ = moves_slot;
  confirmed_ = slot.confirmed;
  received_ = UINT64_MAX;
  for (Followed& table : roster_.tables()) {
    if (!table.Is(Binding::State::kFollowing)) continue;
    by_oid_[table.member.source.oid] = &table;
    received_ = std::min(received_, table.position);
    if (table.copy) ChangesOf(table).copy = table.copy;
    first_commit_at_ = std::max(first_commit_at_, table.copy ? table.copy->last : table.position);
  }
  received_ = std::min(end_, by_oid_.empty() ? confirmed_ : std::max(received_, confirmed_));
  log_ = FIRN_TRY(setting_.Connect(Connection::Kind::kReplication));
  FIRN_TRY(log_->Query(fmt::format(
      "START_REPLICATION SLOT {0} LOGICAL {1} (proto_version '1', publication_names '{0}')",
      setting_.stream.SlotName(), FormatLsn(received_))));
  return {};
}

Followed* LogReader::Receiver(uint32_t oid) const {
  const auto found = by_oid_.find(oid);
  return found != by_oid_.end() && transaction_ && transaction_->commit >= found->second->position
             ? found->second
             : nullptr;
}

TableChanges& LogReader::ChangesOf(const Followed& table) {
  if (transaction_)
    batch_->first_commit_ms = std::min(batch_->first_commit_ms, transaction_->time_ms);
  return batch_->tables[table.member.table_id];
}

Status LogReader::Require(Followed& table, const std::function<bool()>& is_known, const char* why) {
  if (is_known()) return {};
  FIRN_TRY(Settle());
  is_out_of_date_ = !FIRN_TRY(roster_.Look());
  if (is_out_of_date_ || is_known()) return {};
  is_out_of_date_ = true;
  return roster_.Mark(table, CopyOrStop(table.binding, why));
}

// A partition is described just after its root, under whose oid its changes come.
Status LogReader::TakeRelation(Relation relation) {
  const uint32_t oid = relation.oid;
  Followed* root = Receiver(std::exchange(last_relation_, oid));
  if (root != nullptr && !root->leaves.contains(root->member.source.oid)) {
    last_relation_ = 0;
    FIRN_TRY(
        Require(*root, [&] { return root->leaves.contains(oid); }, "a partition came and went"));
  }
  if (const auto found = by_oid_.find(oid); found != by_oid_.end()) {
    found->second->relation = std::move(relation);
    found->second->layout = nullptr;
  }
  return {};
}

Status LogReader::TakeChange(std::string_view message) {
  Followed* table = Receiver(FIRN_TRY(RowChange::TableOf(message)));
  if (table == nullptr) return {};
  if (!table->layout) {
    if (!table->binding.Takes(table->relation)) {
      FIRN_TRY(Settle());
      is_out_of_date_ = !FIRN_TRY(roster_.LookFor(*table));
      if (is_out_of_date_) return {};
    }
    table->layout = std::make_shared<std::vector<int32_t>>(
        std::from_range, std::views::transform(table->binding.columns, &BoundColumn::field_id));
  }
  if (!table->enums.empty()) {
    FIRN_TRY(change_.Read(message));
    FIRN_TRY(Require(
        *table, [&] { return table->HasLabelsOf(change_.after); },
        "a new label of an enum was renamed"));
    if (is_out_of_date_) return {};
  }
  return batch_->Add(ChangesOf(*table), table->layout, message);
}

Status LogReader::TakeMessage(std::string_view message) {
  if (message[0] != 'R' && message[0] != 'Y') last_relation_ = 0;
  switch (message[0]) {
    case 'I':
    case 'U':
    case 'D':
      return TakeChange(message);
    case 'B':
      transaction_ = FIRN_TRY(Begin::Read(message));
      if (transaction_->commit < end_) return {};
      transaction_.reset();
      received_ = end_;
      return {};
    case 'C':
      transaction_.reset();
      received_ = std::clamp(FIRN_TRY(ReadCommit(message)), received_, end_);
      return {};
    case 'R':
      return Relation::Read(message).and_then(std::bind_front(&LogReader::TakeRelation, this));
    case 'T':
      for (const uint32_t oid : FIRN_TRY(ReadTruncate(message))) {
        const Followed* table = Receiver(oid);
        if (table == nullptr) continue;
        TableChanges& changes = ChangesOf(*table);
        changes = {.copy = changes.copy, .truncates = true};
      }
      return {};
    default:  // Of types and origins.
      return {};
  }
}

Status LogReader::TakeFrame(std::string_view bytes) {
  const Frame frame = FIRN_TRY(Frame::Read(bytes));
  source_ms_ = frame.time_ms;
  if (!frame.message.empty()) return TakeMessage(frame.message);
  if (!transaction_) received_ = std::clamp(frame.sent, received_, end_);
  if (frame.wants_reply) told_ms_ = 0;
  return {};
}

Status LogReader::TellSource() {
  if (ElapsedMs() < told_ms_ + kTellEveryMs) return {};
  told_ms_ = ElapsedMs();
  if (confirmed_ != 0)
    FIRN_TRY(log_->SendCopy(StatusUpdate(received_, std::exchange(confirmed_, 0))));
  // While its last word confirms nothing, the source does not take it for a synchronous standby,
  // and when shutting down waits only until all has been read.
  return log_->SendCopy(StatusUpdate(received_, 0));
}

Status LogReader::Settle() {
  if (!committing_) return {};
  while (outcome_.wait_for(std::chrono::milliseconds(kTellEveryMs)) != std::future_status::ready)
    FIRN_TRY(TellSource());
  const std::unique_ptr<Batch> batch = std::move(committing_);
  FIRN_TRY(outcome_.get());
  progress_ = batch->end;
  committed_changes_ += batch->changes();
  has_committed_ = true;
  streams::CountRecords(setting_.stream.name, batch->changes());
  return {};
}

void LogReader::Dispatch() {
  for (Followed* table : std::views::values(by_oid_)) {
    const auto changes = batch_->tables.find(table->member.table_id);
    if (changes == batch_->tables.end()) continue;
    changes->second.stored = std::exchange(table->stored, Serialize(table->binding.ToJson()));
    changes->second.binding = table->binding;
    table->copy = nullptr;
    table->has_new_binding = false;
  }
  batch_->end = progress_;
  batch_->end.position = received_;
  committing_ = std::move(batch_);
  NewBatch();
  commit_ms_ = After(ElapsedMs(), setting_.stream.interval_ms);
  outcome_ = std::async(std::launch::async, [this, charge = std::move(charge_)]() mutable {
    const std::shared_ptr<void> held = std::move(charge);
    return Catching(ErrorKind::kInternal, [&] { return CommitBatch(setting_, *committing_); });
  });
}

Result<bool> LogReader::Look() {
  const int64_t start_ms = ElapsedMs();
  const bool is_current = FIRN_TRY(roster_.Look());
  looked_ms_ = ElapsedMs();
  look_took_ms_ = looked_ms_ - start_ms;
  return is_current;
}

Result<bool> LogReader::BetweenTransactions() {
  const bool has_ended = received_ >= end_;
  if (has_ended || batch_->bytes() >= kMostWaitingBytes) FIRN_TRY(Settle());
  if (committing_) return true;
  for (Followed* table : std::views::values(by_oid_)) {
    if (table->due && received_ >= table->due_at) {
      table->Adopt(*std::move(table->due));
      table->layout = nullptr;
    }
    if (table->has_new_binding) ChangesOf(*table);
  }
  const int64_t now_ms = ElapsedMs();
  const bool commits = !batch_->tables.empty() && received_ >= first_commit_at_ &&
                       (has_ended || now_ms >= commit_ms_ || batch_->bytes() >= kFullBatchBytes);
  // Some of the source's DDL changes rows without a word in the log, so it looks before it commits.
  const int64_t pause_ms = std::max(commits ? 0 : kLookEveryMs, kLookShare * look_took_ms_);
  if (now_ms >= looked_ms_ + pause_ms && !FIRN_TRY(Look())) return false;
  const bool is_quiet = batch_->tables.empty();
  if (commits) Dispatch();
  if (has_ended) return Settle().transform([] { return false; });

  if (!moves_slot_ || now_ms < confirmed_ms_ + kConfirmEveryMs) return true;
  if (!is_quiet && !has_committed_) return true;  // A copy that is to land still needs the log.
  confirmed_ms_ = now_ms;
  if (is_quiet && received_ > progress_.position) {
    Progress next = progress_;
    next.position = received_;
    FIRN_TRY(
        setting_.database().WriteFor({setting_.stream.id}, [&](db::Session& session) -> Status {
          FIRN_TRY(setting_.stream.CheckCurrent(session));
          FIRN_TRY(setting_.lease.CheckHeld(session));
          return next.Save(session, setting_.stream);
        }));
    progress_ = std::move(next);
  }
  // A catalog that is recovered from the bucket must not be behind the slot.
  FIRN_TRY(setting_.catalog.backup.Save(access::Save::kSoon));
  confirmed_ = progress_.position;
  told_ms_ = 0;
  return true;
}

Result<bool> LogReader::Step() {
  const std::function<Status(std::string_view)> take = std::bind_front(&LogReader::TakeFrame, this);
  auto read = Connection::Read::kTaken;
  while (read == Connection::Read::kTaken && received_ < end_) {
    read = FIRN_TRY(log_->ReadCopy(take));
    if (is_out_of_date_) return false;
    if (wants_break_ && !transaction_) break;
  }
  if (read == Connection::Read::kEnded) return Unavailable("PostgreSQL has ended the replication");
  if (committing_ && outcome_.wait_for(std::chrono::seconds(0)) == std::future_status::ready)
    FIRN_TRY(Settle());
  charge_ = setting_.budget.Charge(batch_->held_bytes());
  wants_break_ = transaction_.has_value();
  if (!transaction_ && !FIRN_TRY(BetweenTransactions())) return false;
  FIRN_TRY(TellSource());
  if (read != Connection::Read::kNothingYet) return true;
  // The source sends each message by itself, and to wake for each would cost both sides dearly.
  if (log_->UnreadBytes() < kFewBytes) SystemClock().Sleep(1);
  FIRN_TRY(log_->AwaitInput());
  return true;
}

int64_t LogReader::PendingChanges() const {
  return batch_->changes() + (committing_ ? committing_->changes() : 0);
}

int64_t LogReader::LagMs() const {
  const int64_t oldest_ms =
      std::min(batch_->first_commit_ms, committing_ ? committing_->first_commit_ms : kNever);
  return oldest_ms == kNever ? 0 : std::max<int64_t>(0, source_ms_ - oldest_ms);
}

}  // namespace firn::pgstream
