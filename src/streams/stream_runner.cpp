#include "streams/stream_runner.h"

#include "base/message_parts.h"
#include "base/units.h"
#include "streams/files_run.h"
#include "streams/stream_pauses.h"
#include "table/marks.h"

namespace firn::streams {
namespace {

constexpr const char* kStreamTask = "stream";

// firn cannot add the streams' offsets to a metadata file that someone else wrote, so the file must
// have them. A file that rolls the table back may take the offsets back too.
Status CheckKeepsOffsets(const iceberg::TableMetadata& before, const iceberg::TableMetadata& next) {
  if (next.Head() == nullptr || next.last_updated_ms < before.last_updated_ms) return {};
  if (before.FindSnapshot(next.Head()->id) != nullptr && before.Head() != nullptr &&
      before.Head()->id != next.Head()->id)
    return {};
  const Properties kept = table::OffsetsOnMain(next);
  for (const auto& [key, offsets] : table::OffsetsOnMain(before)) {
    if (!kept.contains(key))
      return Invalid("it would lose {}; leave the expiry of this table's snapshots to firn", key);
  }
  return {};
}

}  // namespace

StreamRunner::StreamRunner(catalog::Catalog& catalog, load::Loader& loader, Streams& streams,
                           const imports::Importer& importer)
    : catalog_(catalog), loader_(loader), streams_(streams), importer_(importer) {
  catalog.runner.Register({.name = kStreamTask,
                           .run = std::bind_front(&StreamRunner::RunTask, this),
                           .concurrency = kMaxStreams,
                           .first_retry_ms = kSecondMs / 2,
                           .most_retry_ms = 30 * kSecondMs});
}

Result<std::vector<tasks::TaskPlan>> StreamRunner::TasksFor(const catalog::TableRecord& table) {
  std::vector<tasks::TaskPlan> plans;
  for (const Stream& stream : FIRN_TRY(streams_.List(table.id)))
    plans.push_back({{kStreamTask, table.id, stream.name}});
  return plans;
}

Result<tasks::Next> StreamRunner::RunTask(const tasks::Task& task,
                                          tasks::JobControl& control) const {
  for (Stream& stream : FIRN_TRY(streams_.List(task.id.subject))) {
    if (stream.name != task.id.key || stream.is_paused) continue;
    const Stream::Kind kind = stream.kind;
    StreamRun run(catalog_, loader_, streams_, std::move(stream), control, task.failures > 0);
    if (kind == Stream::Kind::kFiles)
      return run.Until([&](StreamRun& own) { return ReadFiles(own, importer_); });
    return run.Until(kind == Stream::Kind::kTopics ? WatchTopics : ReadTopic);
  }
  return {};
}

Status StreamRunner::OnCommit(catalog::CheckedCommit& commit) {
  const iceberg::TableMetadata& before = commit.before;
  iceberg::TableMetadata& next = commit.next;
  if (commit.updates == nullptr) {
    if (!commit.request.replace_metadata) FIRN_TRY(CheckKeepsOffsets(before, next));
  } else if (before.Head() == nullptr || next.Head() == nullptr || !next.Head()->parent_id ||
             commit.Has<iceberg::RemoveSnapshots, iceberg::RemoveRef>()) {
    table::KeepOffsets(before, next);
  } else if (commit.Has<iceberg::SetProperties, iceberg::RemoveProperties>()) {
    table::RestoreOffsets(before, next);
  }
  if (std::vector<std::string> names = StreamsRolledBack(before, next); !names.empty()) {
    commit.also.emplace_back(
        [id = commit.table.id, names = std::move(names)](db::Session& session) {
          return PauseAfterRollback(session, id, names);
        });
  }
  return {};
}

// A path or a fault may spell out an erased value. A file that is still bad is set aside again.
Status StreamRunner::AfterErasure(const catalog::TableRecord& table,
                                  tasks::JobControl& /*control*/) {
  FIRN_TRY(catalog_.context.database.ExecuteFor(
      {table.id}, "DELETE FROM stream_files WHERE table_id = ? AND fault <> ''", {table.id}));
  return {};
}

Status StreamRunner::OnRecovery(db::Session& session, bool /*was_stale*/) {
  return session.Send("DELETE FROM stream_files");
}

Status StreamRunner::ReportHealth(const catalog::ConditionOf& condition_of) const {
  for (const db::Row& row : FIRN_TRY(catalog_.context.database.Query(
           "SELECT table_id, name, lag, error FROM stream_states"))) {
    catalog::TableCondition& table = condition_of(row.Text(0));
    table.stream_lag = table.stream_lag.value_or(0) + row.Int(2);
    if (!row.Text(3).empty())
      table.problems.emplace_back("stream", fmt::format("The stream '{}' fails: {}", row.Text(1),
                                                        DecodeMessage(row.Text(3))));
  }
  for (const db::Row& row :
       FIRN_TRY(catalog_.context.database.Query("SELECT table_id, name, count(*) FROM stream_files "
                                                "WHERE fault <> '' GROUP BY table_id, name"))) {
    condition_of(row.Text(0))
        .problems.emplace_back(
            "files", fmt::format("The stream '{}' has set {} aside; `firn stream show` says why",
                                 row.Text(1), Count(row.Int(2), "file")));
  }
  for (const auto& [table_id, names] :
       FIRN_TRY(StreamsPausedByRollback(catalog_.context.database))) {
    for (const std::string& name : names)
      condition_of(table_id).problems.emplace_back("paused", PausedByRollback(name));
  }
  return {};
}

}  // namespace firn::streams
