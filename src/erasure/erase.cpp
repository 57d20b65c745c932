#include "erasure/erase.h"

#include <algorithm>
#include <ranges>

#include "catalog/files/index_upkeep.h"
#include "erasure/computed_condition.h"
#include "erasure/erasure_plan.h"
#include "erasure/erasure_receipt.h"
#include "maintenance/row_removal.h"
#include "maintenance/sweep.h"
#include "table/history/retention.h"
#include "table/marks.h"

namespace firn::erasure {
namespace {

using iceberg::Snapshot;
using iceberg::Update;
using maintenance::Run;

Status CheckAllowed(const Run& run) {
  if (!run.settings.gc_enabled)
    return Invalid(
        "the table sets gc.enabled=false, so others may rely on its files; set it to true to "
        "erase");
  // What would stop the sweep at the end must stop the erasure before it begins.
  Run sweep = run;
  sweep.options.requested = true;
  FIRN_TRY(maintenance::SweepDueStatus(sweep));
  return {};
}

bool TestsForNull(const iceberg::Expression& condition) {
  return condition.op == iceberg::Expression::Op::kIsNull ||
         std::ranges::any_of(condition.children, TestsForNull);
}

// The last commit of each stream that the branch's history reaches, newest first.
std::vector<const Snapshot*> StreamCommits(const iceberg::TableMetadata& table,
                                           const std::string& branch) {
  std::set<std::string> streams{""};
  std::vector<const Snapshot*> commits;
  for (const Snapshot* snapshot : table.Ancestry(table.Head(branch))) {
    if (streams.insert(table::StreamOf(*snapshot)).second) commits.push_back(snapshot);
  }
  return commits;
}

Properties MarksOf(Properties summary) {
  std::erase_if(summary, [](const auto& item) {
    const std::string& key = item.first;
    return !key.starts_with("flink.") && !key.starts_with("kafka.connect.") &&
           !key.starts_with("spark.sql.streaming.");
  });
  return summary;
}

// The updates of one commit, and the table as they leave it so far.
class Rewriting {
 public:
  Rewriting(const Run& run, const table::Manifests& table)
      : run_(run), table_(table), now_(table.metadata()) {}

  const iceberg::TableMetadata& now() const { return now_; }
  table::Manifests manifests() const { return table_.Of(now_); }
  std::vector<Update> updates() && { return std::move(updates_); }

  Status Add(std::vector<Update> more) {
    now_ = FIRN_TRY(iceberg::ApplyUpdates(now_, more, run_.NowMs()));
    updates_.append_range(more);
    return {};
  }

  // Moves refs that share a snapshot to a new child of it.
  Status Extend(std::span<const std::string> refs, int32_t schema_id,
                table::SnapshotChange change) {
    const Snapshot& parent = *now_.Head(refs[0]);
    change.summary["engine-name"] = "firn";
    change.summary.emplace(table::kRunIdMark, run_.control.job_id);
    Snapshot snapshot = FIRN_TRY(
        table::WriteSnapshot(manifests(), &parent, change, run_.catalog.context.ids, run_.NowMs()));
    snapshot.schema_id = schema_id;
    std::vector<Update> more{iceberg::AddSnapshot{snapshot}};
    for (const std::string& name : refs) {
      iceberg::SnapshotRef ref = now_.refs.at(name);
      ref.snapshot_id = snapshot.id;
      // A ref's age counts from its snapshot's commit, and it is to lapse when it would have.
      const int64_t age_ms = ref.max_ref_age_ms.value_or(run_.settings.max_ref_age_ms);
      if (name != iceberg::kMainBranch && age_ms != kNever) {
        ref.max_ref_age_ms = std::max<int64_t>(
            1, age_ms - std::max<int64_t>(0, snapshot.timestamp_ms - parent.timestamp_ms));
      }
      more.emplace_back(iceberg::SetRef{name, ref});
    }
    return Add(std::move(more));
  }

 private:
  const Run& run_;
  const table::Manifests& table_;
  iceberg::TableMetadata now_;
  std::vector<Update> updates_;
};

class Eraser {
 public:
  Eraser(const Run& run, const iceberg::Expression& condition, Locks locks)
      : run_(run),
        condition_(condition),
        locks_(locks),
        finder_(run, condition),
        remover_(run, finder_.search(), {.rewrites = true}) {}

  // Does the bulk of the work, while writers go on.
  Result<JsonObject> Prepare() {
    const table::Manifests table = run_.manifests();
    plan_ = FIRN_TRY(finder_.Plan(table));
    FIRN_TRY(DescribeErasure(run_, condition_, plan_, locks_));
    for (TaintedHead& head : plan_.heads) FIRN_TRY(ChangeFor(table, head));
    return DescribeErasure(run_, condition_, plan_, locks_);
  }

  Result<JsonObject> Commit(tasks::Job& job) {
    FIRN_TRY(run_.catalog.committer.Commit(
        run_.table_id(), {.build = [&](const table::Manifests& now) { return Build(now); },
                          .forgets_history = true,
                          .author = run_.author,
                          .overrides_locks = locks_ == Locks::kOverride}));
    job.files_out = written_.files_out;
    job.bytes_out = written_.bytes_out;
    job.records = written_.records;
    return outcome_;
  }

 private:
  Result<table::SnapshotChange> ChangeFor(const table::Manifests& table, TaintedHead& head) {
    table::SnapshotChange change = FIRN_TRY(remover_.Rewritten(table, head.schema_id, head.tasks));
    head.rows = remover_.Tally(change, written_);
    FIRN_TRY(finder_.FilesOf(table, head))->Complete(change);
    change.traceless = true;
    change.summary.emplace(table::kRemovesForGood, "true");
    if (head.rows > 0) change.summary.emplace(table::kErasedRows, std::to_string(head.rows));
    return change;
  }

  // A stream resumes from its last commit, so one that is cut off is repeated as an empty one.
  Status KeepStreams(const iceberg::TableMetadata& before, const std::string& branch,
                     Rewriting& commit) const {
    std::set<std::string> reached;
    for (const Snapshot* each : StreamCommits(commit.now(), branch))
      reached.insert(table::StreamOf(*each));
    for (const Snapshot* last : std::views::reverse(StreamCommits(before, branch))) {
      if (reached.contains(table::StreamOf(*last)) ||
          After(last->timestamp_ms, run_.settings.keep_streams_ms) < run_.NowMs())
        continue;
      FIRN_TRY(commit.Extend({&branch, 1}, before.current_schema_id,
                             {.operation = "append", .summary = MarksOf(last->summary)}));
    }
    return {};
  }

  Result<std::vector<Update>> Build(const table::Manifests& table) {
    const iceberg::TableMetadata& before = table.metadata();
    plan_ = FIRN_TRY(finder_.Plan(table));
    written_ = {};
    Rewriting commit(run_, table);
    for (TaintedHead& head : plan_.heads) {
      FIRN_TRY(commit.Extend(head.refs, head.schema_id, FIRN_TRY(ChangeFor(table, head))));
    }
    FIRN_TRY(commit.Add({iceberg::RemoveSnapshots{plan_.snapshots}}));
    for (const auto& [name, ref] : before.refs) {
      if (!ref.is_tag && !run_.record.IsReplica()) FIRN_TRY(KeepStreams(before, name, commit));
    }
    // Statistics outlive the rows that they were made from: a sketch keeps the values' hashes, and
    // partition statistics list partitions that have become empty.
    std::vector<Update> removals;
    for (const bool of_partitions : {false, true}) {
      for (const auto& file : of_partitions ? before.partition_statistics : before.statistics)
        removals.emplace_back(iceberg::RemoveStatistics{file.snapshot_id, of_partitions});
    }
    FIRN_TRY(commit.Add(std::move(removals)));
    outcome_ = FIRN_TRY(DescribeErasure(run_, condition_, plan_, locks_));
    return std::move(commit).updates();
  }

  const Run& run_;
  const iceberg::Expression& condition_;
  const Locks locks_;
  TaintFinder finder_;
  maintenance::RowRemover remover_;
  ErasurePlan plan_;
  tasks::Job written_;
  JsonObject outcome_;
};

// Removes the paths, statistics and messages that may still quote the rows.
Status EraseDerived(const Run& run) {
  catalog::Catalog& catalog = run.catalog;
  FIRN_TRY(catalog.context.features.Each(&catalog::Feature::AfterErasure, run.record, run.control));
  if (run.record.state == catalog::TableState::kDropped) {
    FIRN_TRY(catalog.ledger.Reset(run.table_id()));
  } else {
    FIRN_TRY(catalog.ledger.CatchUp(run.table_id()));
  }
  FIRN_TRY(catalog::PruneErasedIndexes(catalog.tables, run.table_id()));
  FIRN_TRY(catalog.jobs.Redact(run.table_id()));
  return catalog.replies.ForgetRefusals();
}

}  // namespace

Result<const iceberg::Schema*> SchemaFor(const iceberg::TableMetadata& table,
                                         std::string_view condition) {
  const auto current = ParseCondition(condition, table.CurrentSchema());
  if (current) return &table.CurrentSchema();
  for (const auto& schema : std::views::reverse(table.schemas)) {
    const auto bound = ParseCondition(condition, *schema);
    if (!bound) continue;
    // In rows that were written without it, a dropped column is null. That must not select them.
    const auto dropped = [&](int32_t id) { return table.CurrentSchema().Find(id) == nullptr; };
    if (std::ranges::any_of(bound->FieldIds(), dropped) && !TestsForNull(*bound)) return &*schema;
  }
  return Failure(current.error());
}

Result<JsonObject> PreviewErasure(const Run& run, const iceberg::Expression& condition,
                                  Locks locks) {
  FIRN_TRY(CheckAllowed(run));
  TaintFinder finder(run, condition);
  ErasurePlan plan = FIRN_TRY(finder.Plan(run.manifests()));
  FIRN_TRY(finder.CountRows(run.manifests(), plan));
  return DescribeErasure(run, condition, plan, locks);
}

Status CheckErasure(const Run& run, const iceberg::Expression& condition, Locks locks) {
  // Only these two cases need the files to be read.
  if (!run.record.IsReplica() &&
      FIRN_TRY(catalog::LocksOf(run.catalog.context, run.table_id())).empty())
    return CheckAllowed(run);
  return PreviewErasure(run, condition, locks).transform([](const JsonObject&) {});
}

Status Erase(Run& run, const iceberg::Expression& condition, tasks::Job& job,
             const std::function<Status(const JsonObject&)>& checkpoint, Locks locks) {
  FIRN_TRY(CheckAllowed(run));
  // After a crash the rows may be gone already, and only the checkpoint knows how many there were.
  const auto note = [&](JsonObject found) {
    if (job.details.empty() || !found["refs"].as_array().empty() || found["snapshots_expired"] != 0)
      job.details = std::move(found);
    return checkpoint(job.details);
  };
  {
    Eraser eraser(run, condition, locks);
    FIRN_TRY(note(FIRN_TRY(eraser.Prepare())));
    FIRN_TRY(note(FIRN_TRY(eraser.Commit(job))));
  }

  catalog::Catalog& catalog = run.catalog;
  const bool is_dropped = run.record.state == catalog::TableState::kDropped;
  // Recovery does not look for a dropped table's later metadata, and the recorded file is to go.
  if (is_dropped) FIRN_TRY(catalog.backup.Save(access::Save::kSoon));

  // Any file that the table does not need may hold the rows, so all go now.
  const std::string reason = job.reason;
  JsonObject receipt = job.details;
  run.options.grace_ms = 0;
  const Status swept = maintenance::Sweep(run, job);
  job.reason = reason;
  job.details = receipt;
  FIRN_TRY(
      Within("the rows have left the table, but old files still hold them; erase again", swept));

  FIRN_TRY(Within("the rows have left the table; erase again", EraseDerived(run)));

  job.details["files_removed"] = job.files_in;
  return {};
}

}  // namespace firn::erasure
