#include "contracts/quality_round.h"

#include <ranges>

#include <fmt/ranges.h>

#include "base/units.h"
#include "contracts/alerts.h"
#include "table/history/history.h"
#include "table/marks.h"

namespace firn::contracts {
namespace {

using iceberg::Snapshot;
using State = Verdict::State;
using Line = std::span<const Snapshot* const>;

// Of more that wait, and that cannot be judged together, the older ones are skipped.
constexpr size_t kMostJudgedApart = 20;

bool IsAppend(const Snapshot* snapshot) { return snapshot->Operation() == "append"; }

class Round {
 public:
  Round(const SnapshotChecks& checks, const tasks::Lease& lease)
      : checks_(checks),
        context_(checks.catalog.context),
        table_(checks.table.metadata),
        contract_(checks.contract),
        id_(checks.record.id),
        lease_(lease),
        line_(table_.Ancestry(table_.Head())) {}

  Result<int64_t> Run(bool again) {
    state_ = FIRN_TRY(QualityState::Of(context_.database, id_));
    verdicts_ = FIRN_TRY(VerdictsOf(context_.database, id_, contract_.revision));
    // Any writer can call its snapshot a replace, so only firn's own are taken at their word.
    own_ = FIRN_TRY(catalog::OwnSnapshotIds(context_.database, id_));
    if (const Verdict* head = line_.empty() ? nullptr : Find(line_[0]->id);
        head != nullptr &&
        (head->state == State::kSkipped || (again && head->state == State::kFailed))) {
      if (head->state == State::kFailed) reported_id_ = line_[0]->id;
      verdicts_.erase(line_[0]->id);
    }
    // A stream's snapshots are not thinned out from the oldest that may be judged by itself.
    const auto judging = FIRN_TRY(checks_.catalog.snapshot_uses.Begin(
        checks_.table,
        line_.empty() ? nullptr : line_[std::min(line_.size() - 1, kMostJudgedApart)],
        catalog::SnapshotUse::kCheck));
    FIRN_TRY(NoteSchema());
    FIRN_TRY(JudgeWaiting());
    FIRN_TRY(MoveTrusted());
    return Conclude();
  }

 private:
  const Verdict* Find(std::optional<int64_t> id) const {
    const auto found = verdicts_.find(id.value_or(-1));
    return found == verdicts_.end() ? nullptr : &found->second;
  }
  bool HasPassed(const Snapshot* snapshot) const {
    return snapshot != nullptr && Find(snapshot->id) != nullptr &&
           Find(snapshot->id)->state == State::kPassed;
  }
  bool KeepsRows(const Snapshot* snapshot) const {
    return own_.contains(snapshot->id) && snapshot->Operation() == "replace";
  }

  Status Write(const db::Database::Work& work) const {
    return checks_.catalog.queue.WriteFor({id_}, [&](db::Session& session) -> Status {
      FIRN_TRY(lease_.CheckHeld(session));
      // A check fails if its table is dropped meanwhile, and that is no verdict.
      if (FIRN_TRY(catalog::FindTable(session, id_)).state != catalog::TableState::kLive)
        return catalog::NoSuchTable(checks_.record.name.ToString());
      FIRN_TRY(work(session));
      FIRN_TRY(
          session.Execute("UPDATE quality SET schema_json = ?, written_ms = ?, is_stale = ?, "
                          "is_failing = ? WHERE table_id = ?",
                          {state_.schema_json, state_.written_ms, int64_t{state_.is_stale},
                           int64_t{state_.is_failing}, id_}));
      return {};
    });
  }
  Status Raise(db::Session& session, std::string_view event, std::string_view text,
               JsonObject details) const {
    return RaiseAlert(session, context_, checks_.catalog.queue, checks_.record, contract_, event,
                      text, std::move(details));
  }

  Status NoteSchema() {
    const std::string before =
        std::exchange(state_.schema_json, Serialize(ToJson(table_.CurrentSchema())));
    if (before.empty() || before == state_.schema_json) return {};
    const auto changes = iceberg::DiffSchemas(
        FIRN_TRY(ParseJson(before).and_then(iceberg::SchemaFromJson)), table_.CurrentSchema());
    if (changes.empty()) return {};
    return Write([&](db::Session& session) {
      return Raise(
          session, "schema_changed",
          fmt::format(
              "its schema has changed: {}",
              fmt::join(std::views::transform(changes, &iceberg::SchemaChange::text), "; ")),
          {{"changes", ToJsonArray(changes, [](const auto& each) { return ToJson(each); })}});
    });
  }

  // The newest at or before `index` that has passed, or else what was last trusted.
  std::optional<Baseline> BaselineFrom(size_t index) const {
    const auto found = std::find_if(line_.begin() + static_cast<ptrdiff_t>(index), line_.end(),
                                    [&](const Snapshot* each) { return HasPassed(each); });
    const Snapshot* passed = found == line_.end() ? table_.Head(table::kTrustedRef) : *found;
    if (!HasPassed(passed)) return std::nullopt;
    return Baseline{passed->id, Find(passed->id)->findings.row_count};
  }

  Result<Verdict> Check(size_t index) const {
    Findings findings = FIRN_TRY(checks_.Run(line_[index]->id, BaselineFrom(index + 1)));
    return Verdict{findings.breaches.empty() ? State::kPassed : State::kFailed,
                   std::move(findings)};
  }

  Result<Verdict> Judge(size_t index) const {
    const Snapshot* snapshot = line_[index];
    const Verdict* parent = Find(snapshot->parent_id);
    if (parent == nullptr || parent->state == State::kSkipped) return Check(index);
    if (KeepsRows(snapshot) && (parent->state == State::kPassed || index > 0)) return *parent;
    // With a backlog, the head alone is worth reading again.
    const bool stays_failed = IsAppend(snapshot) && std::ranges::any_of(parent->findings.breaches,
                                                                        &Breach::outlasts_appends);
    return stays_failed && index > 0 ? *parent : Check(index);
  }

  Status Save(Line snapshots, Verdict verdict) {
    verdict.at_ms = context_.clock.NowMs();
    const Snapshot* first = snapshots.back();
    // One that only goes on failing as its parent did is no news.
    const Verdict* parent = Find(first->parent_id);
    const auto is_known = [&](const Breach& each) {
      return state_.is_failing && parent != nullptr &&
             (parent->state == State::kSkipped ||
              std::ranges::contains(parent->findings.breaches, each.check, &Breach::check));
    };
    const std::vector<Breach>& breaches = verdict.findings.breaches;
    const bool is_news = !std::ranges::all_of(breaches, is_known) && first->id != reported_id_;
    state_.is_failing = state_.is_failing || !breaches.empty();
    FIRN_TRY(Write([&](db::Session& session) -> Status {
      for (const Snapshot* each : snapshots)
        FIRN_TRY(SaveVerdict(session, id_, contract_.revision, each->id, verdict));
      if (!is_news) return {};
      return Raise(
          session, "check_failed",
          fmt::format("snapshot {} fails {}: {}", first->id, breaches[0].check, breaches[0].why),
          {{"snapshot_id", first->id}, {"failures", ToJson(breaches)}});
    }));
    for (const Snapshot* each : snapshots) verdicts_[each->id] = verdict;
    return {};
  }

  // If rows were only added, and all of them pass, so did each step.
  bool AnswersForAll(Line waiting) const {
    const auto is_of_rows = [](const QualityCheck& each) {
      return each.kind <= QualityCheck::Kind::kReference;
    };
    return waiting.size() > 1 && std::ranges::all_of(contract_.terms.checks, is_of_rows) &&
           std::ranges::all_of(waiting.first(waiting.size() - 1), [&](const Snapshot* each) {
             return IsAppend(each) || KeepsRows(each);
           });
  }

  Status JudgeWaiting() {
    size_t count = 0;
    // History from before the contract is left alone.
    while (count < line_.size() && Find(line_[count]->id) == nullptr &&
           (count == 0 || line_[count - 1]->timestamp_ms > contract_.set_ms))
      ++count;
    const Line waiting = Line(line_).first(count);
    if (AnswersForAll(waiting)) {
      if (const Verdict verdict = FIRN_TRY(Check(0)); verdict.state == State::kPassed)
        return Save(waiting, verdict);
    }
    if (count > kMostJudgedApart)
      FIRN_TRY(Save(waiting.subspan(kMostJudgedApart), {State::kSkipped}));
    for (size_t i = std::min(count, kMostJudgedApart); i-- > 0;)
      FIRN_TRY(Save(waiting.subspan(i, 1), FIRN_TRY(Judge(i))));
    return {};
  }

  Status MoveTrusted() const {
    const auto newest =
        std::ranges::find_if(line_, [&](const Snapshot* each) { return HasPassed(each); });
    if (newest == line_.end() || *newest == table_.Head(table::kTrustedRef)) return {};
    const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
      const auto contract = FIRN_TRY(ContractOf(context_.database, id_));
      // Whatever has changed that brings another round.
      if (!contract || contract->revision != contract_.revision ||
          !table::History(now.metadata()).IsAncestor((*newest)->id, now.metadata().Head()))
        return {};
      return std::vector<iceberg::Update>{iceberg::SetRef{
          std::string(table::kTrustedRef),
          {.snapshot_id = (*newest)->id, .is_tag = true, .max_ref_age_ms = kNever}}};
    };
    FIRN_TRY(checks_.catalog.committer.Commit(
        id_, {.build = build,
              .origin = catalog::kFromMaintenance,
              .author = {.actor = {"firn:quality"}, .lease = lease_}}));
    return {};
  }

  // A stream's commit may hold nothing but offsets.
  static bool BringsRows(const Snapshot* snapshot) {
    return snapshot->Operation() != "replace" && snapshot->Operation() != "delete" &&
           (snapshot->summary.contains("added-data-files") ||
            !snapshot->summary.contains("total-data-files"));
  }

  Result<int64_t> Conclude() {
    const int64_t now_ms = context_.clock.NowMs();
    if (const auto last = std::ranges::find_if(line_, BringsRows); last != line_.end())
      state_.written_ms = std::min((*last)->timestamp_ms, now_ms);
    if (state_.written_ms == 0) state_.written_ms = contract_.set_ms;
    const int64_t stale_ms = After(state_.written_ms, contract_.terms.freshness_ms);
    const bool was_stale = std::exchange(state_.is_stale, stale_ms <= now_ms);
    const bool was_failing =
        std::exchange(state_.is_failing, !line_.empty() && !HasPassed(line_[0]));
    std::set<int64_t> expired(std::from_range, std::views::keys(verdicts_));
    for (const auto& snapshot : table_.snapshots) expired.erase(snapshot->id);
    FIRN_TRY(Write([&](db::Session& session) -> Status {
      FIRN_TRY(session.Execute("DELETE FROM verdicts WHERE table_id = ? AND revision <> ?",
                               {id_, contract_.revision}));
      for (const int64_t id : expired) FIRN_TRY(ForgetVerdict(session, id_, id));
      const JsonObject written{{"written_at", FormatIsoTime(state_.written_ms)}};
      if (state_.is_stale && !was_stale)
        FIRN_TRY(Raise(session, "stale",
                       fmt::format("it has had no new rows for {}",
                                   FormatDuration(now_ms - state_.written_ms)),
                       written));
      if (was_stale && !state_.is_stale)
        FIRN_TRY(Raise(session, "fresh", "it has new rows again", written));
      if (was_failing && !state_.is_failing && !line_.empty())
        FIRN_TRY(Raise(session, "check_passed", "it passes its checks again",
                       {{"snapshot_id", line_[0]->id}}));
      return {};
    }));
    return state_.is_stale ? kNever : stale_ms;
  }

  const SnapshotChecks& checks_;
  const catalog::Context& context_;
  const iceberg::TableMetadata& table_;
  const StoredContract& contract_;
  const std::string& id_;
  const tasks::Lease& lease_;
  const std::vector<const Snapshot*> line_;  // From the head back.
  QualityState state_;
  Verdicts verdicts_;
  std::set<int64_t> own_;
  std::optional<int64_t> reported_id_;
};

}  // namespace

Result<QualityState> QualityState::Of(db::Database& database, std::string_view table_id) {
  const auto row =
      FIRN_TRY(database.QueryOne("SELECT schema_json, written_ms, is_stale, is_failing, "
                                 "error, webhook_error FROM quality WHERE table_id = ?",
                                 {table_id}));
  if (!row) return QualityState();
  return QualityState{row->Text(0),     row->Int(1),  row->Int(2) != 0,
                      row->Int(3) != 0, row->Text(4), row->Text(5)};
}

Result<int64_t> RunQualityRound(const SnapshotChecks& checks, const tasks::Lease& lease,
                                bool again) {
  return Round(checks, lease).Run(again);
}

}  // namespace firn::contracts
