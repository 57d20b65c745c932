#include "pgstream/follower.h"

namespace firn::pgstream {
namespace {

constexpr int64_t kMostHoldMs = 30 * kSecondMs;
constexpr int64_t kReportEveryMs = 500;
constexpr int64_t kWaitingLookMs = 2 * kSecondMs;
constexpr int64_t kNapMs = 10;
constexpr int64_t kLeastRoundMs = 200;
constexpr int kMostRounds = 100;
constexpr int64_t kSlotPatienceMs = kSecondMs;

}  // namespace

// False if it has stopped tables, or made the slot.
Result<bool> Follower::CheckSlot() {
  Connection replication = FIRN_TRY(setting_.Connect(Connection::Kind::kReplication));
  Progress now = progress_;
  std::string why = FIRN_TRY(BreakInLog(replication, now));
  const bool is_same_cluster = progress_.system_id.empty() || progress_.system_id == now.system_id;
  const std::optional<Slot> slot = FIRN_TRY(Slot::Of(source_, setting_.stream));
  if (why.empty() && !slot) why = "the stream's slot is gone, as after a failover";
  if (why.empty() && slot->is_lost)
    why = "the source has removed log that the stream needed, past its max_slot_wal_keep_size";
  for (const Followed& table : roster_.tables()) {
    if (!why.empty() || !table.Is(Binding::State::kFollowing) || table.position >= slot->confirmed)
      continue;
    if (table.copy)
      return roster_.Mark(table, table.binding.Copying("its copy is too old", false)).transform([] {
        return false;
      });
    why = "the stream's slot has moved past changes that firn lacks";
  }
  // A slot without a position is one whose making was cut off.
  if (why.empty() && slot->confirmed != 0) {
    slot_ = *slot;
    progress_ = std::move(now);
    return true;
  }

  copiers_.clear();
  for (const Followed& table : roster_.tables()) {
    if (table.member.was_dropped) continue;
    FIRN_TRY(
        ChangeBinding(setting_.catalog, table.member.table_id, setting_.author(), [&](Binding own) {
          if (!is_same_cluster) own.oid = 0;
          return own.state == Binding::State::kFollowing ? own.Stopped(why) : own;
        }));
  }
  FIRN_TRY(DropSlot(source_, setting_.stream));
  FIRN_TRY(CreatePublication(source_, setting_.stream));
  report_.waits_for = "the source's open transactions";
  FIRN_TRY(report_.Save(setting_.database(), setting_.stream));
  now.position = FIRN_TRY(ParseLsn(FIRN_TRY(replication.QueryRow(
      fmt::format("CREATE_REPLICATION_SLOT {} LOGICAL pgoutput NOEXPORT_SNAPSHOT",
                  setting_.stream.SlotName())))[1]));
  const Status saved = setting_.database().Write([&](db::Session& session) -> Status {
    FIRN_TRY(setting_.stream.CheckCurrent(session));
    return now.Save(session, setting_.stream);
  });
  // The stream may have been removed meanwhile, and nothing else would drop the slot.
  if (Is(saved, ErrorKind::kCancelled))
    FIRN_TRY(FIRN_TRY(Connection::Open(setting_.connection, Connection::Kind::kPlain, [] {
               return Status();
             })).Query("SELECT pg_drop_replication_slot($1)", {setting_.stream.SlotName()}));
  FIRN_TRY(saved);
  return false;
}

Status Follower::Prepare(bool may_land) {
  for (int round = 0; round < kMostRounds; ++round) {
    progress_ = FIRN_TRY(Progress::Of(setting_.database(), setting_.stream));
    FIRN_TRY(roster_.Load(progress_.position,
                          [&](const std::string& id) { return may_land && !IsBeingCopied(id); }));
    if (FIRN_TRY(CheckSlot()) && FIRN_TRY(roster_.Look())) return {};
  }
  return Unavailable("the source's tables keep changing");
}

// The last reader's connection may not have ended yet, or be that of a server which has stalled.
Status Follower::AwaitFreeSlot() {
  const int64_t start_ms = ElapsedMs();
  while (true) {
    const auto holders = FIRN_TRY(source_.Query(
        "SELECT CASE WHEN $2 THEN pg_terminate_backend(active_pid) END FROM pg_replication_slots "
        "WHERE slot_name = $1 AND active",
        {setting_.stream.SlotName(), ElapsedMs() - start_ms > kSlotPatienceMs ? "t" : "f"}));
    if (holders.empty()) return {};
    FIRN_TRY(setting_.wanted());
    SystemClock().Sleep(kNapMs);
  }
}

bool Follower::IsBeingCopied(const std::string& table_id) const {
  return std::ranges::any_of(copiers_, [&](const Copier& each) { return each.Has(table_id); });
}

void Follower::StartCopies() {
  std::vector<Member> members;
  for (const Followed& table : roster_.tables()) {
    if (table.Is(Binding::State::kCopying) && !IsBeingCopied(table.member.table_id) &&
        roster_.IsPublished(table))
      members.push_back(table.member);
  }
  if (!members.empty()) copiers_.emplace_back(setting_, std::move(members));
}

Result<bool> Follower::ReapCopies() {
  const auto ended = std::ranges::find_if(copiers_, &Copier::HasEnded);
  if (ended == copiers_.end()) return false;
  const Status outcome = ended->TakeOutcome();
  copiers_.erase(ended);
  if (held_until_ms_ == kNever) held_until_ms_.reset();
  FIRN_TRY(outcome);
  return true;
}

// A transaction lands whole only if no table lags, so the others wait for a short copy.
bool Follower::ShouldWait() {
  const std::list<Followed>& tables = roster_.tables();
  if (!roster_.Any(Binding::State::kCopying)) return false;
  if (!roster_.Any(Binding::State::kFollowing)) return true;
  const bool is_held = std::ranges::any_of(tables, [](const Followed& each) {
    return each.Is(Binding::State::kCopying) && each.binding.holds_others;
  });
  if (is_held && !held_until_ms_) held_until_ms_ = ElapsedMs() + kMostHoldMs;
  return is_held && ElapsedMs() < *held_until_ms_;
}

Status Follower::Wait() {
  for (int64_t looked_ms = ElapsedMs(); ShouldWait() && !FIRN_TRY(ReapCopies());) {
    FIRN_TRY(Tell(nullptr));
    if (ElapsedMs() >= looked_ms + kWaitingLookMs) {
      if (!FIRN_TRY(roster_.Look())) break;
      looked_ms = ElapsedMs();
    }
    SystemClock().Sleep(kNapMs);
  }
  return {};
}

Status Follower::Read(Lsn end) {
  const bool is_task = end == UINT64_MAX;
  FIRN_TRY(AwaitFreeSlot());
  LogReader reader(setting_, roster_, progress_, end);
  // A copy will need the log from its snapshot on.
  FIRN_TRY(reader.Start(slot_, is_task && !roster_.Any(Binding::State::kCopying)));
  while (FIRN_TRY(reader.Step()) && !FIRN_TRY(ReapCopies())) {
    if (reader.has_committed()) held_until_ms_.reset();
    if (is_task) FIRN_TRY(Tell(&reader));
  }
  FIRN_TRY(reader.Settle());
  changes_ += reader.committed_changes();
  if (!is_task && (reader.received() < end || reader.has_pending()))
    return Conflict("the stream's tables have changed");
  return {};
}

Status Follower::Run() {
  for (bool is_first = true;; is_first = false) {
    const int64_t start_ms = ElapsedMs();
    FIRN_TRY(Prepare(true));
    // The first copies land together, however long they take.
    if (is_first && std::ranges::none_of(roster_.tables(), [](const Followed& each) {
          return each.Is(Binding::State::kFollowing) && !each.copy;
        }))
      held_until_ms_ = kNever;
    StartCopies();
    if (copiers_.empty() && held_until_ms_ == kNever) held_until_ms_.reset();
    const Status ended = ShouldWait() ? Wait() : Read(UINT64_MAX);
    if (!Is(ended, ErrorKind::kConflict)) FIRN_TRY(ended);
    if (!is_first)
      SystemClock().Sleep(std::max<int64_t>(0, start_ms + kLeastRoundMs - ElapsedMs()));
  }
}

Status Follower::Watch() {
  progress_ = FIRN_TRY(Progress::Of(setting_.database(), setting_.stream));
  FIRN_TRY(roster_.Load(0, [](const std::string&) { return false; }));
  FIRN_TRY(roster_.Look());
  report_.error = {};
  return Tell(nullptr);
}

Status Follower::CatchUpTo(Lsn end) {
  Status caught;
  for (int round = 0; round == 0 || (Is(caught, ErrorKind::kConflict) && round < kMostRounds);
       ++round)
    caught = Prepare(false).and_then([&] { return Read(end); });
  return caught;
}

Status Follower::Tell(const LogReader* reader) {
  FIRN_TRY(setting_.wanted());
  if (ElapsedMs() < told_ms_ + kReportEveryMs) return {};
  told_ms_ = ElapsedMs();
  const Slot slot = FIRN_TRY(Slot::Of(source_, setting_.stream)).value_or(Slot());
  const bool is_idle = reader != nullptr && !reader->has_pending();
  // The log's newest records have hardly had the time to arrive.
  const Lsn end = std::exchange(slot_.end, slot.end);
  const Lsn reached = is_idle ? reader->received() : progress_.position;
  report_.lag_bytes =
      static_cast<int64_t>(std::max(reader == nullptr ? slot.end : end, reached) - reached);
  report_.retained_bytes = slot.retained_bytes;
  report_.spare_bytes = slot.spare_bytes;
  report_.lag_records = reader == nullptr ? 0 : reader->PendingChanges();
  report_.lag_ms = reader == nullptr ? 0 : reader->LagMs();
  report_.rate =
      rate_.At(told_ms_, changes_ + (reader == nullptr ? 0 : reader->committed_changes()));
  report_.left_out = roster_.left_out();
  report_.waits_for =
      std::ranges::all_of(copiers_, &Copier::HasSnapshot) ? "" : "the source's open transactions";
  report_.stopped.clear();
  report_.copying.clear();
  for (const Followed& table : roster_.tables()) {
    const std::string& id = table.member.table_id;
    if (table.Is(Binding::State::kStopped)) report_.stopped[id] = table.binding.reason;
    if (!table.Is(Binding::State::kCopying) && !table.copy) continue;
    const StoredCopy copy =
        FIRN_TRY(StoredCopy::Of(setting_.database(), id)).value_or(StoredCopy());
    Report::Copying& shown =
        report_.copying[id] = {copy.rows, std::ssize(copy.manifests), std::ssize(copy.ranges)};
    for (const Copier& copier : copiers_) shown.rows += copier.RowsUnderWay(id);
  }
  // It counts as mended once it has committed, has nothing to commit, or copies.
  const bool is_working = reader == nullptr
                              ? !report_.copying.empty() && report_.waits_for.empty()
                              : reader->has_committed() || (is_idle && report_.lag_bytes == 0);
  if (report_.since_ms == 0 || (is_working && !report_.error.text.empty()))
    report_.since_ms = setting_.catalog.context.clock.NowMs();
  if (is_working) report_.error = {};
  if (std::string text = report_.Encode(); text != told_) {
    told_ = std::move(text);
    return report_.Save(setting_.database(), setting_.stream);
  }
  return {};
}

}  // namespace firn::pgstream
