// The rows that firn writes itself: loads of files, posted rows, and a stream.

#include <fstream>

#include "catalog/files/index_upkeep.h"
#include "simulation/test_simulation.h"

namespace firn::simulation {

std::pair<JsonObject, Rows> Simulation::NewLoad(TableModel& table) {
  const std::string run_id = fmt::format("load-{}", ++serial_);
  JsonObject options{{"run_id", run_id}};
  const int64_t new_id = 2 * ++serial_;
  Rows rows{{new_id, NewValue()}};
  const Rows& present = table.Of(table.metadata().Head()).rows;
  if (!present.empty() && Chance(60)) {
    options["mode"] = "upsert";
    options["key"] = JsonArray{Json("id")};
    options["missing"] = Chance(50) ? "keep" : "null";
    // After a rollback, the stream would add a record's row beside the one that replaced it.
    if (const int64_t id = AnyOf(present).first; id < kFirstRecordId) rows[id] = NewValue();
  }
  table.ExpectLoad(run_id, rows);
  return {options, rows};
}

void Simulation::LoadFile(Server& server, TableModel& table) {
  const auto [options, rows] = NewLoad(table);
  formats::Spool spool(server.features.loader.scratch());
  Must(spool.Start("rows.csv"));
  Must(spool.Append("id,p,v\n"));
  for (const auto& [id, value] : rows)
    Must(spool.Append(fmt::format("{},{},{}\n", id, id % 2, value)));
  const load::Request request{.table = table.record.name,
                              .options = Must(formats::ParseOptions(options)),
                              .files = std::move(spool).Finish(),
                              .table_id = table.record.id};
  const Result<load::Outcome> reply = server.features.loader.Load(request);
  Note("load " + Serialize(options), reply);
  Require(Is(reply, ErrorKind::kOutcomeUnknown) ||
              reply.has_value() == table.HasLoaded(request.options.run_id),
          "a reply says whether the load landed");
}

void Simulation::PostRows(Server& server, TableModel& table) {
  std::erase_if(posts_, [&](const Post& each) {
    return each.made_ms + catalog::kHistoryMs < NowMs() + kHourMs;
  });
  if (posts_.empty() || Chance(60)) {
    const auto [options, rows] = NewLoad(table);
    Post& made =
        posts_.emplace_back(&table, NowMs(), Must(Get<std::string>(options, "run_id")), options);
    for (const auto& [id, value] : rows)
      made.body += Serialize(JsonObject{{"id", id}, {"p", id % 2}, {"v", value}}) + '\n';
  }
  // It stays in the list, so the other server may get it while this one stalls.
  Post post = Chance(70) ? posts_.back() : AnyOf(posts_);
  const Result<load::Posted> reply = server.rows.Post(
      {.table = post.table->record,
       .options = post.options,
       .row_batch = Must(load::RowBatch::OfJson(post.body, {}, server.features.loader.scratch())),
       .key = post.key,
       .fingerprint = post.key});
  Note("post " + Serialize(post.options), reply);
  Require(!reply || post.table->HasLoaded(post.key), "rows that are acknowledged have landed");
}

void Simulation::HarmIndexes(Server& server, TableModel& table) {
  namespace fs = std::filesystem;
  if (Chance(50)) Note("prune indexes", catalog::PruneIndexes(server.catalog.tables, {}));
  std::set<Path> paths;
  std::error_code no_folder;
  for (const auto& each : fs::recursive_directory_iterator(server.index_folder, no_folder)) {
    if (each.is_regular_file()) paths.insert(each.path());
  }
  for (const Path& path : paths) {
    std::string bytes = Must(ReadFile(Chance(25) ? AnyOf(paths) : path));
    if (Chance(25)) bytes.resize(Below(std::ssize(bytes) + 1));
    if (Chance(25) && !bytes.empty()) AnyOf(bytes) ^= 1;
    std::ofstream(path, std::ios::binary) << bytes;
  }
  if (!paths.empty() && Chance(50)) fs::remove(AnyOf(paths));
  if (!paths.empty()) Note("indexes were harmed");
  PostRows(server, table);
}

void Simulation::ResumeStream(Server& server, const TableModel& table) {
  streams::Streams& streams = server.features.streams;
  for (const streams::Stream& stream : streams.List(table.record.id).value_or({})) {
    if (stream.is_paused) Note("resume", streams.Resume(stream, std::nullopt, std::nullopt, {}));
  }
}

void Simulation::RunStream(Server& server, TableModel& table) {
  if (streamed_ == nullptr) {
    PostRows(server, table);
    return;
  }
  const std::string table_id = streamed_->record.id;
  world_.topic.end += 1 + Below(3);
  if (Chance(70)) ResumeStream(server, *streamed_);
  RunTask(server, {std::string(catalog::kPlanTask), table_id});
  RunTask(server, {"stream", table_id, std::string(kStreamName)});
}

// The stream reads the undone records again, and meanwhile the rollback may itself be undone.
void Simulation::RollBackStream(Server& server, TableModel& table) {
  const iceberg::Snapshot* head = streamed_ == nullptr ? nullptr : streamed_->metadata().Head();
  if (head != nullptr && head->parent_id) {
    const auto move_main = [this, table_id = streamed_->record.id](Server& on, int64_t to) {
      Note(fmt::format("roll main to {}", to),
           on.catalog.committer.Commit(table_id, {.updates = {iceberg::SetRef{"main", {to}}}}));
    };
    const int64_t former_id = head->id;
    move_main(server, *head->parent_id);
    if (!is_meanwhile_ && Chance(50))
      StallAt(server, Call::kDataWrite, 0, [=](Server& other) { move_main(other, former_id); });
  }
  RunStream(server, table);
}

}  // namespace firn::simulation
