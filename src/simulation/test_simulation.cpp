#include "simulation/test_simulation.h"

#include "base/text.h"
#include "catalog/commit/metadata_path.h"
#include "recovery/recover.h"

namespace firn::simulation {
namespace {

constexpr int kSteps = 24;

}  // namespace

Simulation::Simulation(db::Session& session, const Disk& disk, uint64_t seed)
    : random_(seed), world_{session, disk, SeededIds(seed)} {}

void Simulation::Guarded(const std::function<void()>& work) {
  try {
    if (broken_.empty()) work();
  } catch (const std::exception& error) {
    if (broken_.empty()) broken_ = error.what();
  }
}

std::string Simulation::Play() {
  Guarded([&] { SetUp(); });
  for (int step = 0; step < kSteps; ++step) Guarded([&] { TakeStep(); });
  Guarded([&] { Settle(); });
  return broken_;
}

std::unique_ptr<Server> Simulation::Boot(const std::string& seat) {
  auto server = std::make_unique<Server>(world_, seat, [this] {
    if (!actor_.recovers) Guarded([&] { model_.Observe(actor_); });
  });
  Must(server->catalog.buckets.EnsureDefault());
  Must(server->catalog.cluster.Join(seat));
  Must(server->registry.Each(&catalog::Feature::Resume));
  return server;
}

void Simulation::SetUp() {
  Must(world_.session.Execute("ROLLBACK TO empty"));
  std::filesystem::remove_all(world_.disk.folder.Indexes());
  std::filesystem::create_directories(world_.disk.folder.Indexes());
  kinds_ = {
      {&Simulation::WriteOne, 12, true},      {&Simulation::Resend, 4, true},
      {&Simulation::WriteBatch, 3, true},     {&Simulation::WriteTransaction, 3, true},
      {&Simulation::MoveRef, 3, true},        {&Simulation::Alter, 2, true},
      {&Simulation::DropOrUndrop, 2, false},  {&Simulation::LoadFile, 2, true},
      {&Simulation::PostRows, 5, true},       {&Simulation::RunStream, 4, true},
      {&Simulation::RollBackStream, 2, true}, {&Simulation::RunTasks, 8, false},
      {&Simulation::RequestJob, 3, false},    {&Simulation::Compact, 5, false},
      {&Simulation::Sweep, 3, false},         {&Simulation::DeleteRow, 2, false},
      {&Simulation::EraseRow, 2, false},      {&Simulation::Beat, 3, true},
      {&Simulation::HarmIndexes, 3, true},    {&Simulation::ChangeRowsDuringCompaction, 4, false},
      {&Simulation::MergeDeletes, 3, false}};
  // A short run gets further with a few kinds of step than with all.
  for (StepKind& kind : kinds_ | std::views::drop(1)) kind.weight *= Below(3);
  properties_ = {{"write.parquet.compression-codec", "uncompressed"},
                 {"write.metadata.previous-versions-max", "3"},
                 {"history.expire.max-snapshot-age-ms", std::to_string(kModelSnapshotAgeMs)},
                 {"firn.sweep.unreferenced-for", "1d"},
                 {"firn.sweep.noncurrent-for", "1d"},
                 {"firn.manifests.min-count", "3"},
                 {"firn.compaction.min-input-files", "3"},
                 {"firn.ingest.linger", "0ms"}};
  if (Chance(30)) properties_.emplace(kBlindAppends, "true");
  if (Chance(25)) properties_.emplace(kMostBatchSnapshots, "3");
  servers_ = {Boot("a"), Boot("b")};
  Server& server = *servers_[0];
  Must(server.catalog.backup.Condense(true));
  Must(server.catalog.namespaces.Create({"default", {"n"}}, {}));
  Create(server);
  Create(server);
  focus_ = model_.TablesThatAre(catalog::TableState::kLive).front();
  if (Chance(50)) {
    streamed_ = focus_;
    Must(server.features.streams.Add({.table_id = streamed_->record.id,
                                      .name = std::string(kStreamName),
                                      .options = JsonObject(),
                                      .interval_ms = 150},
                                     {}));
  }
  Must(server.SaveUrgent());
}

void Simulation::TakeStep() {
  if (Chance(2)) Recover();
  std::unique_ptr<Server>& server = AnyOf(servers_);
  Note(fmt::format("--- on {}", server->seat));
  // A server that has been counted dead gets no lease until it beats again.
  if (Chance(50)) Must(server->Beat());
  InjectFaults(*server);
  TakeStepOn(*server);
  std::ignore = server->SaveUrgent();
  EndStep(server);
  world_.clock.now_ms += Chance(12) ? Below(2 * kDayMs) : Below(kMinuteMs);
}

void Simulation::TakeStepOn(Server& server) {
  const std::vector<TableModel*> live = model_.TablesThatAre(catalog::TableState::kLive);
  const Actor outer = std::exchange(actor_, {.is_client = true});
  if (live.empty()) {
    Create(server);
  } else {
    // Steps meet only if they are on one table.
    if (!std::ranges::contains(live, focus_) || Chance(is_meanwhile_ ? 5 : 20))
      focus_ = AnyOf(live);
    int64_t roll = Below(std::ranges::fold_left(kinds_ | std::views::transform(&StepKind::weight),
                                                int64_t{0}, std::plus()));
    const StepKind& kind = *std::ranges::find_if(
        kinds_, [&](const StepKind& each) { return (roll -= each.weight) < 0; });
    may_fail_jobs_ = may_fail_jobs_ || (is_meanwhile_ && !kind.is_client);
    (this->*kind.step)(server, *focus_);
  }
  actor_ = outer;
}

void Simulation::InjectFaults(Server& server) {
  Faults& faults = server.faults;
  faults.seed = random_();
  if (Chance(15)) faults.percent = Chance(50) ? 20 : 8;
  if (Chance(8)) faults.writes_until_crash = Below(10);
  if (Chance(45)) return;
  // With each kind, about how many such calls a step makes.
  static constexpr std::array<std::pair<std::optional<Call>, int64_t>, 7> kPlaces{
      {{std::nullopt, 30},
       {Call::kDatabaseWrite, 2},
       {Call::kDatabaseWrite, 8},
       {Call::kDataWrite, 1},
       {Call::kMetadataWrite, 3},
       {Call::kDelete, 2},
       {Call::kList, 2}}};
  const auto& [call, count] = AnyOf(kPlaces);
  StallAt(server, call, Below(count), std::bind_front(&Simulation::Meanwhile, this));
}

void Simulation::StallAt(Server& server, std::optional<Call> call, int64_t calls_before,
                         const std::function<void(Server& other)>& meanwhile) {
  Server& other = *servers_[&server == servers_[0].get() ? 1 : 0];
  server.faults.stall = {call, calls_before, [this, &other, meanwhile] {
                           Note("meanwhile {");
                           was_stalled_ = is_meanwhile_ = true;
                           const Actor outer = std::exchange(actor_, {.is_client = true});
                           Guarded([&] { meanwhile(other); });
                           actor_ = outer;
                           is_meanwhile_ = false;
                           Note("}");
                         }};
}

void Simulation::Meanwhile(Server& other) {
  if (Chance(30)) {
    may_fail_jobs_ = true;
    TakeOver(other);
  }
  for (int64_t steps = Below(3); steps >= 0; --steps) {
    TakeStepOn(other);
    Must(other.SaveUrgent());
    world_.clock.now_ms += Below(10 * kSecondMs);
  }
}

void Simulation::EndStep(std::unique_ptr<Server>& server) {
  server->faults.Calm();
  for (const std::unique_ptr<Server>& each : servers_) {
    for (const std::string& error : std::exchange(each->job_errors, {})) {
      Note("a job failed: " + error);
      Require(may_fail_jobs_ || error.contains("injected fault"), "a job fails only from a fault");
    }
    Require(each->database.CheckWritable().has_value(), "no server takes its database for old");
  }
  if (server->faults.crashed) {
    // On another seat, it leaves its leases for the heartbeats to end.
    const std::string seat = Chance(50) ? server->seat : server->seat + "'";
    Note("crash, and start as " + seat);
    server = Boot(seat);
  }
  Must(server->SaveUrgent());
  model_.CheckFilesExist();
  if (was_stalled_) CheckNoWorkLost(*server, *focus_);
  was_stalled_ = may_fail_jobs_ = false;
}

// Both servers die, and the database is lost.
void Simulation::Recover() {
  Note("recover");
  servers_ = {};
  // The receipts go with the database, so a client must not send a commit again.
  writes_.clear();
  posts_.clear();
  erasures_.clear();
  Must(world_.session.Execute("ROLLBACK TO empty"));
  actor_ = {.recovers = true};
  const std::unique_ptr<Server> alone = Boot("recovery");
  Result<JsonObject> report = recovery::Recover(alone->catalog, {});
  if (Is(report, ErrorKind::kConflict)) {
    // Where two files could be the last, the operator knows which was published, if either was.
    std::set<std::string> chosen;
    for (const auto& [id, table] : model_.tables()) {
      if (!table.table()) continue;
      const catalog::TableVersion& last = *table.table();
      const std::string next = last.files.Uri(catalog::MetadataPathPrefix(last.version));
      chosen.insert(last.metadata_location);
      for (const std::string_view word : Split(report.error().message, ' ')) {
        if (word.starts_with(next)) chosen.emplace(word);
      }
    }
    report = recovery::Recover(alone->catalog, chosen);
  }
  Must(report);
  Must(alone->catalog.cluster.Leave());
  actor_ = {};
  model_.ObserveRecovered();
  model_.CheckFilesExist();
  servers_ = {Boot("a"), Boot("b")};
}

// Without faults, the tasks by themselves must finish all that is left.
void Simulation::Settle() {
  using catalog::TableState;
  Note("--- settle");
  Server& server = *servers_[0];
  TakeOver(server);
  for (const Erasure& erasure : std::exchange(failed_erasures_, {})) {
    if (erasure.table->record.state == TableState::kLive) StartErasure(server, erasure);
  }
  const auto stream_lags = [&] {
    return streamed_ != nullptr && streamed_->record.state == TableState::kLive &&
           streamed_->Of(streamed_->metadata().Head()).offset < world_.topic.end;
  };
  if (stream_lags()) ResumeStream(server, *streamed_);
  const auto run_due = [&](int64_t wait_ms, bool of_live_tables) {
    world_.clock.now_ms += wait_ms;
    for (int round = 0; round < 4; ++round) {
      for (const tasks::TaskId& id : Must(server.catalog.runner.Due())) {
        const auto table = model_.tables().find(id.subject);
        const bool is_live =
            table != model_.tables().end() && table->second.record.state == TableState::kLive;
        if (!is_live || (id.kind == "stream" ? stream_lags() : of_live_tables)) RunTask(server, id);
      }
    }
  };
  run_due(kMinuteMs, true);
  run_due(3 * kDayMs, true);
  // A staged table has the default settings, and so is kept longest.
  run_due(14 * kDayMs, false);
  run_due(kDayMs, false);
  Require(!stream_lags(), "a stream catches up with its topic");
  Require(erasures_.empty(), "an erasure that was accepted comes to an end");
  for (auto& [id, table] : model_.tables()) {
    if (table.record.state != TableState::kLive) {
      Require(table.record.state == TableState::kPurged, "a dropped or staged table is purged");
      model_.CheckPurged(id);
      continue;
    }
    if (table.blind_landings() > 0) Note("a blind append landed");
    CheckNoWorkLost(server, table);
    Sweep(server, table);
  }
  EndStep(servers_[0]);
  model_.CheckNoGarbage();
}

}  // namespace firn::simulation
