#include <algorithm>
#include <ranges>

#include "api/firn/handlers.h"
#include "api/firn/postgres_streams.h"
#include "api/firn/repairs.h"
#include "api/firn/views.h"
#include "base/retry.h"
#include "base/text.h"
#include "iceberg/schema_diff.h"
#include "load/cdc/source_log.h"
#include "load/replay.h"
#include "load/side_table.h"
#include "streams/stream_pauses.h"
#include "streams/streams.h"
#include "table/history/time_travel.h"
#include "table/marks.h"
#include "table/read/row_reader.h"
#include "table/snapshot/live_files.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::api::own {
namespace {

// Past this many files, a count of the deleted rows would keep the caller waiting.
constexpr int64_t kMostFilesCounted = 2000;

struct RollbackRequest {
  std::string to;
  std::string branch;
  std::optional<std::string> from;
  bool with_columns = false;
  int64_t created_ms = 0;      // The table's creation.
  int64_t oldest_kept_ms = 0;  // The start of the branch's retention period.
};

struct RollbackPlan {
  iceberg::Snapshot from;
  iceberg::Snapshot to;
  std::vector<iceberg::Update> updates;
  std::vector<std::string> paused_streams;
  JsonArray column_changes;
  JsonArray notices;
};

// The state that the rollback leads to. It has no snapshot if the table had none at that time.
Result<table::KeptState> RollbackTarget(const iceberg::TableMetadata& table,
                                        const RollbackRequest& request) {
  if (request.branch == iceberg::kMainBranch &&
      table::PrecedesFirstSnapshot(table, request.to,
                                   std::max(request.created_ms, request.oldest_kept_ms)))
    return table::KeptState();
  return table::FindKeptState(table, request.to, request.branch, request.oldest_kept_ms);
}

// A snapshot without a parent, which has no rows and none of the streams' records.
Result<iceberg::Snapshot> WriteEmptySnapshot(const catalog::Context& context,
                                             const table::Manifests& now) {
  table::SnapshotChange change{.operation = "delete",
                               .summary = table::OffsetsOnMain(now.metadata())};
  const auto [source_mark, no_events] = load::SourceLog().ToMark();
  for (auto& [mark, offsets] : change.summary) offsets = mark == source_mark ? no_events : "";
  return table::WriteSnapshot(now, nullptr, change, context.ids, context.clock.NowMs());
}

// Takes the columns back if the request says so, and otherwise says whether they differ.
Status PlanColumnRollback(const iceberg::TableMetadata& table, bool with_columns,
                          RollbackPlan& plan) {
  const iceberg::Schema* then = table.FindSchema(plan.to.schema_id.value_or(-1));
  if (then == nullptr) {
    if (!with_columns) return {};
    return Invalid("the table does not record which columns snapshot {} had", plan.to.id);
  }
  const auto changes = iceberg::DiffSchemas(table.CurrentSchema(), *then);
  if (with_columns) {
    plan.column_changes = ToJsonArray(changes, [](const auto& each) { return Json(each.text); });
    plan.updates.append_range(FIRN_TRY(iceberg::UpdatesToSetSchema(table, *then)));
  } else if (!changes.empty()) {
    plan.notices.emplace_back(
        "The columns have changed since that snapshot, and stay as they are. --columns takes "
        "them back too");
  }
  return {};
}

// The names of the streams that the commit of `updates` will pause.
Result<std::vector<std::string>> StreamsToPause(const Call& call,
                                                const iceberg::TableMetadata& table,
                                                std::span<const iceberg::Update> updates) {
  const std::vector<streams::Stream> streams =
      FIRN_TRY(call.services.streams.List(call.record->id));
  std::vector<std::string> names = streams::StreamsRolledBack(
      table, FIRN_TRY(iceberg::ApplyUpdates(table, updates, call.catalog().context.clock.NowMs())));
  std::erase_if(names, [&](const std::string& name) {
    return !std::ranges::contains(streams, name, &streams::Stream::name);
  });
  return names;
}

Result<RollbackPlan> PlanRollback(const Call& call, const table::Manifests& now,
                                  const RollbackRequest& request) {
  const iceberg::TableMetadata& table = now.metadata();
  const auto found = table.refs.find(request.branch);
  if (found == table.refs.end() || found->second.is_tag)
    return Invalid("the table has no branch '{}'", request.branch);
  iceberg::SnapshotRef ref = found->second;
  if (request.from && *request.from != std::to_string(ref.snapshot_id))
    return Conflict("{} has moved on to snapshot {}; look at what came since, and try again",
                    request.branch, ref.snapshot_id);
  RollbackPlan plan{.from = *table.Head(request.branch)};
  const table::KeptState target = FIRN_TRY(RollbackTarget(table, request));
  if (target.snapshot != nullptr) {
    plan.to = *target.snapshot;
    if (!target.substitution.empty()) plan.notices.emplace_back(target.substitution);
  } else {
    plan.to = FIRN_TRY(WriteEmptySnapshot(call.catalog().context, now));
    plan.updates.emplace_back(iceberg::RemoveRef{request.branch});
    plan.updates.emplace_back(iceberg::AddSnapshot{plan.to});
    plan.notices.emplace_back("The table had no snapshot at that time, so it got an empty one");
  }
  ref.snapshot_id = plan.to.id;
  plan.updates.emplace_back(iceberg::SetRef{request.branch, ref});
  FIRN_TRY(PlanColumnRollback(table, request.with_columns, plan));
  plan.paused_streams = FIRN_TRY(StreamsToPause(call, table, plan.updates));
  for (const std::string& name : plan.paused_streams)
    plan.notices.emplace_back(streams::PausedByRollback(name));
  if (request.branch != iceberg::kMainBranch) return plan;
  for (const Json& each : FIRN_TRY(PostgresStreamsJson(call, call.record->id))) {
    plan.notices.emplace_back(fmt::format(
        "The table no longer follows its source. `firn stream resume {}` copies it again",
        std::string_view(each.at("name").as_string())));
  }
  return plan;
}

// What takes the quarantine along, if the table's rollback undoes a replay or brings one back.
Result<std::vector<iceberg::Update>> QuarantineUpdates(const iceberg::TableMetadata& table,
                                                       const iceberg::TableMetadata& quarantine,
                                                       const RollbackRequest& request) {
  const std::optional<int64_t> state = load::QuarantineStateFor(
      table, FIRN_TRY(RollbackTarget(table, request)).snapshot, quarantine);
  if (!state || quarantine.Head() == nullptr) return {};
  iceberg::SnapshotRef ref = quarantine.refs.at(request.branch);
  ref.snapshot_id = *state;
  return std::vector<iceberg::Update>{iceberg::SetRef{request.branch, ref}};
}

// A quarantine that is missing or damaged does not stop the rollback.
bool MovesQuarantine(const Call& call, const iceberg::TableMetadata& table,
                     const RollbackRequest& request) {
  if (request.branch != iceberg::kMainBranch) return false;
  const catalog::Tables& tables = call.catalog().tables;
  const auto updates =
      tables.Find(load::QuarantineOf(call.name))
          .and_then([&](const catalog::TableRecord& record) { return tables.Load(record); })
          .and_then([&](const catalog::TablePtr& quarantine) {
            return QuarantineUpdates(table, quarantine->metadata, request);
          });
  return updates && !updates->empty();
}

// Commits the rollback, and leaves in `plan` what it did.
Result<catalog::TablePtr> CommitRollback(const Call& call, const catalog::TableRecord& record,
                                         const RollbackRequest& request, RollbackPlan& plan) {
  catalog::Catalog& catalog = call.catalog();
  const bool moves_quarantine =
      MovesQuarantine(call, FIRN_TRY(catalog.tables.LoadById(record.id))->metadata, request);
  const auto build = [&](const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
    // A replay commits to the table too, so none can come between this check and the commit.
    if (!moves_quarantine && MovesQuarantine(call, now.metadata(), request))
      return Conflict("rows of the quarantine were replayed just now; run the rollback again");
    plan = FIRN_TRY(PlanRollback(call, now, request));
    return plan.updates;
  };
  const catalog::CommitRequest commit{.build = build, .author = call.authorizer.AsAuthor()};
  if (!moves_quarantine) return catalog.committer.Commit(record.id, commit);

  const auto follow = [&](const table::Manifests& quarantine) {
    return catalog.tables.LoadById(record.id).and_then([&](const catalog::TablePtr& table) {
      return QuarantineUpdates(table->metadata, quarantine.metadata(), request);
    });
  };
  const load::NamedCommit quarantine{
      load::QuarantineOf(call.name),
      {.build = follow, .author = {.actor = call.authorizer.actor()}}};
  FIRN_TRY(catalog.committer.CommitAll({{record.name, commit}, quarantine}));
  plan.notices.emplace_back(fmt::format("{} was rolled back with it, past a replay of its rows",
                                        quarantine.first.ToString()));
  return catalog.tables.LoadById(record.id);
}

// A summary's total of deletes may count a row twice, or rows of files that are gone.
Result<int64_t> CountLiveRows(const Call& call, const table::Manifests& table,
                              const iceberg::Snapshot& snapshot) {
  const table::LiveFiles live = FIRN_TRY(table::LiveFiles::Of(table, &snapshot));
  const std::vector<table::ScanTask> tasks = live.All();
  table::DeletedRows deleted(table, tasks, {.scratch = call.services.loader.scratch()});
  int64_t rows = 0;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const int64_t stored = tasks[i].data->file.record_count;
    rows += stored - FIRN_TRY(deleted.Of(i))->CountBelow(stored);
  }
  return rows;
}

// Unknown if the count would take long, or fails. A rollback must work on a damaged table.
std::optional<int64_t> RowsIn(const Call& call, const table::Manifests& table,
                              const iceberg::Snapshot& snapshot) {
  const auto total = [&](const char* key) -> std::optional<int64_t> {
    const auto found = snapshot.summary.find(key);
    return found == snapshot.summary.end() ? std::nullopt : ParseInt(found->second);
  };
  if (total("total-delete-files") == 0) return total("total-records");
  if (total("total-equality-deletes") != 0 || total("total-data-files") > kMostFilesCounted ||
      total("total-delete-files") > kMostFilesCounted)
    return std::nullopt;
  const Result<int64_t> rows = CountLiveRows(call, table, snapshot);
  return rows ? std::optional(*rows) : std::nullopt;
}

JsonObject StateJson(const Call& call, const table::Manifests& table,
                     const iceberg::Snapshot& snapshot) {
  return {{"snapshot_id", snapshot.id},
          {"committed_at", FormatIsoTime(snapshot.timestamp_ms)},
          {"rows", OrNull(RowsIn(call, table, snapshot))}};
}

}  // namespace

Reply ShowSnapshot(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const iceberg::Snapshot* snapshot = FIRN_TRY(table::FindSnapshotAt(
      table->metadata, call.request.query.Find("at").value_or(iceberg::kMainBranch)));
  return http::JsonResponse(StateJson(call, call.catalog().tables.ManifestsOf(*table), *snapshot));
}

Reply Rollback(const Call& call) {
  catalog::Catalog& catalog = call.catalog();
  const Json options = FIRN_TRY(OptionsOf(call, {"to", "branch", "from", "columns"}));
  RollbackRequest request;
  request.to = FIRN_TRY(Get<std::string>(options, "to"));
  request.branch = FIRN_TRY(GetOr<std::string>(options, "branch", "main"));
  request.from = FIRN_TRY(GetOptional<std::string>(options, "from"));
  request.with_columns = FIRN_TRY(GetOr(options, "columns", false));
  const catalog::TableRecord record = FIRN_TRY(call.FindTable());
  catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  request.created_ms = record.created_ms;
  request.oldest_kept_ms = FIRN_TRY(OldestKeptMs(call, table->metadata, request.branch));

  RollbackPlan plan;
  table = FIRN_TRY(RetryingConflicts([&] { return CommitRollback(call, record, request, plan); }));

  // The rows are counted after the commit, so that the table's writers do not wait for the count.
  const table::Manifests manifests = catalog.tables.ManifestsOf(*table);
  const JsonObject report{{"branch", request.branch},
                          {"from", StateJson(call, manifests, plan.from)},
                          {"to", StateJson(call, manifests, plan.to)},
                          {"paused_streams", ToJsonArray(plan.paused_streams)},
                          {"column_changes", plan.column_changes}};
  return DescribeChange(call, *table, {{"rollback", report}, {"notices", plan.notices}});
}

}  // namespace firn::api::own
