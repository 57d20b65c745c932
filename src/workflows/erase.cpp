#include "workflows/erase.h"

#include <algorithm>

#include "base/units.h"
#include "maintenance/expiry.h"
#include "maintenance/row_removal.h"
#include "maintenance/sweep.h"
#include "workflows/erasure_plan.h"

namespace firn::workflows {
namespace {

using iceberg::Snapshot;
using iceberg::Update;
using maintenance::Run;

Status CheckAllowed(const Run& run) {
  if (run.settings.gc_enabled) return {};
  return Invalid(
      "the table sets gc.enabled=false, so others may rely on its files; set it to true to erase");
}

Result<JsonArray> Survivors(const Run& run, const ErasurePlan& plan) {
  JsonArray places;
  for (const std::string& uri : plan.foreign_files) {
    places.emplace_back(JsonObject{
        {"location", uri},
        {"why", "the file is outside the table's location, and may hold matching rows"}});
  }
  const catalog::TableName& name = run.record.name;
  for (const auto state : {catalog::TableState::kDropped, catalog::TableState::kReleased}) {
    for (const auto& other :
         FIRN_TRY(run.catalog.tables.ListBucket(name.space.bucket, {.prefix = name.name}, state))) {
      if (other.name != name) continue;
      places.emplace_back(JsonObject{
          {"location", table::TableFiles(run.catalog.context.warehouse, other.id).Location()},
          {"why", fmt::format("an earlier table of this name was {}, and still has its files",
                              NameOf(state))}});
    }
  }
  return places;
}

Result<JsonObject> Describe(const Run& run, const ErasurePlan& plan) {
  JsonArray refs;
  std::set<std::string> files;
  for (const TaintedHead& head : plan.heads) {
    for (const std::string& ref : head.refs)
      refs.emplace_back(JsonObject{{"name", ref}, {"rows", head.rows}});
    for (const table::ScanTask& task : head.tasks) files.insert(task.data->file.path);
  }
  JsonArray survivors = FIRN_TRY(Survivors(run, plan));
  return JsonObject{{"refs", std::move(refs)},
                    {"files_rewritten", files.size()},
                    {"snapshots_expired", plan.snapshots.size()},
                    {"survives", std::move(survivors)}};
}

// The snapshots in which streaming writers would look for their place are about to expire.
Properties StreamMarks(const iceberg::TableMetadata& table, const Snapshot& head) {
  Properties marks;
  for (const Snapshot* snapshot : table.Ancestry(&head)) {
    if (maintenance::StreamOf(*snapshot).empty()) continue;
    for (const auto& item : snapshot->summary) {
      const std::string& key = item.first;
      if (key.starts_with("flink.") || key.starts_with("kafka.connect.") ||
          key.starts_with("spark.sql.streaming."))
        marks.insert(item);
    }
  }
  return marks;
}

class Eraser {
 public:
  Eraser(const Run& run, const iceberg::Expression& condition)
      : run_(run), finder_(run, condition), remover_(run, condition, false) {}

  // Does the bulk of the work, while writers go on.
  Result<JsonObject> Prepare() {
    const table::Manifests table = run_.manifests();
    plan_ = FIRN_TRY(finder_.Plan(table));
    for (TaintedHead& head : plan_.heads) {
      iceberg::TableMetadata seen = table.metadata();
      FIRN_TRY(ChangeFor(table, seen, head));
    }
    return Describe(run_, plan_);
  }

  Result<JsonObject> Commit() {
    FIRN_TRY(run_.catalog.committer.Commit(
        run_.table_id(), {.build = [&](const table::Manifests& now) { return Build(now); },
                          .forgets_history = true}));
    return Describe(run_, plan_);
  }

 private:
  // Gives `seen` the head's schema.
  Result<table::SnapshotChange> ChangeFor(const table::Manifests& table,
                                          iceberg::TableMetadata& seen, TaintedHead& head) {
    seen.current_schema_id = head.schema_id;
    const table::Manifests manifests = table.Of(seen);
    const Snapshot& parent = *seen.FindSnapshot(head.snapshot_id);
    remover_.StartPass();
    table::SnapshotChange change = FIRN_TRY(remover_.Rewritten(manifests, head.tasks));
    catalog::Job unused;
    head.rows = remover_.Tally(unused);
    FIRN_TRY(maintenance::LiveFiles::Of(manifests, &parent)).DropSpentDeletes(change);
    change.traceless = true;
    change.summary = StreamMarks(seen, parent);
    change.summary["engine-name"] = "firn";
    return change;
  }

  Result<std::vector<Update>> Build(const table::Manifests& table) {
    plan_ = FIRN_TRY(finder_.Plan(table));
    std::vector<Update> updates;
    for (TaintedHead& head : plan_.heads) {
      // Each new snapshot takes the next sequence number and row ids.
      iceberg::TableMetadata seen =
          FIRN_TRY(iceberg::ApplyUpdates(table.metadata(), updates, run_.NowMs()));
      const table::SnapshotChange change = FIRN_TRY(ChangeFor(table, seen, head));
      const Snapshot snapshot =
          FIRN_TRY(table::WriteSnapshot(table.Of(seen), seen.FindSnapshot(head.snapshot_id), change,
                                        run_.catalog.context.ids, run_.NowMs()));
      updates.emplace_back(iceberg::AddSnapshot{snapshot});
      for (const std::string& name : head.refs) {
        iceberg::SnapshotRef ref = seen.refs.at(name);
        ref.snapshot_id = snapshot.id;
        updates.emplace_back(iceberg::SetRef{name, ref});
      }
    }
    if (!plan_.snapshots.empty()) updates.emplace_back(iceberg::RemoveSnapshots{plan_.snapshots});
    return updates;
  }

  const Run& run_;
  TaintFinder finder_;
  maintenance::RowRemover remover_;
  ErasurePlan plan_;
};

}  // namespace

Result<JsonObject> PreviewErasure(const Run& run, const iceberg::Expression& condition) {
  FIRN_TRY(CheckAllowed(run));
  TaintFinder finder(run, condition);
  ErasurePlan plan = FIRN_TRY(finder.Plan(run.manifests()));
  FIRN_TRY(finder.CountRows(run.manifests(), plan));
  return Describe(run, plan);
}

Status Erase(Run& run, const iceberg::Expression& condition, catalog::Job& job,
             const std::function<Status(const JsonObject&)>& checkpoint) {
  FIRN_TRY(CheckAllowed(run));
  // After a crash the rows may be gone already, and only the checkpoint knows how many there were.
  const auto note = [&](JsonObject found) {
    if (job.details.empty() || !found["refs"].as_array().empty() || found["snapshots_expired"] != 0)
      job.details = std::move(found);
    return checkpoint(job.details);
  };
  {
    Eraser eraser(run, condition);
    FIRN_TRY(note(FIRN_TRY(eraser.Prepare())));
    FIRN_TRY(note(FIRN_TRY(eraser.Commit())));
  }

  // Any file that the table does not need may hold the rows, so all go now.
  const std::string reason = job.reason;
  JsonObject receipt = job.details;
  run.options.grace_ms = 0;
  const Status swept = maintenance::Sweep(run, job);
  job.reason = reason;
  job.details = receipt;
  FIRN_TRY(swept);

  catalog::Catalog& catalog = run.catalog;
  FIRN_TRY(catalog.ledger.CatchUp(run.table_id()));
  FIRN_TRY(catalog.jobs.Redact(run.table_id()));
  FIRN_TRY(catalog.replies.ForgetRefusals());

  int64_t rows = 0;
  for (const Json& ref : receipt["refs"].as_array())
    rows = std::max(rows, FIRN_TRY(Get<int64_t>(ref, "rows")));
  job.details["files_removed"] = job.files_in;
  job.details["summary"] =
      fmt::format("erased {}, expired {} and removed {}", Count(rows, "row"),
                  Count(FIRN_TRY(Get<int64_t>(receipt, "snapshots_expired")), "snapshot"),
                  Count(job.files_in, "file"));
  return {};
}

}  // namespace firn::workflows
