#include "simulation/test_server.h"

#include "storage/folder_store.h"

namespace firn::simulation {
namespace {

constexpr int64_t kRecordGapMs = 100;
// By then the stream has committed what it had gathered.
constexpr int kMostIdlePolls = 3;
// More than a commit spends in waiting for the other servers to look for lost commits.
constexpr int kMostSleeps = 500;

server::FeatureParts FeaturePartsOf(Server& server) {
  return {.catalog = server.catalog,
          .registry = server.registry,
          .folder = server.world.disk.folder,
          .plain_store = *server.world.disk.volumes,
          .sealer = Sealer(std::string(kKeyBytes, 'k')),
          .budget = server.budget};
}

}  // namespace

Disk::Disk() : volumes(Must(storage::OpenFolderStore(folder.Objects(), folder.root / "work"))) {
  std::filesystem::create_directories(folder.Scratch());
}

Server::Server(World& shared, std::string own_seat, std::function<void()> after_write)
    : Access(shared, std::move(after_write)),
      seat(std::move(own_seat)),
      features(FeaturePartsOf(*this)) {
  warehouse.indexes = &indexes;
  catalog.jobs.on_end = [this, own = catalog.jobs.on_end](const tasks::Job& job,
                                                          const Status& outcome) {
    if (job.state == tasks::JobState::kFailed)
      job_errors.push_back(job.error + " " + Serialize(job.details));
    own(job, outcome);
  };
  features.streams.open_consumer = [this](const auto&...) {
    return OpenConsumer(world.topic, [this, idle_polls = 0](bool has_record) mutable {
      world.clock.now_ms += kRecordGapMs;
      if (!has_record && ++idle_polls >= kMostIdlePolls) running_->cancelled = true;
    });
  };
}

Status Server::Beat() {
  FIRN_TRY(catalog.backup.CheckLastCommit());
  const tasks::Cluster::Heartbeat found = FIRN_TRY(catalog.cluster.Beat());
  has_lost_server_ = has_lost_server_ || found.found_dead_server || found.was_dismissed;
  FIRN_TRY(catalog.jobs.SaveLate());
  FIRN_TRY(catalog.snapshot_uses.Flush());
  if (has_lost_server_) FIRN_TRY(registry.Each(&catalog::Feature::AfterServerLoss));
  has_lost_server_ = false;
  return {};
}

Status Server::SaveUrgent() {
  return catalog.backup.Save(access::Save::kBeforeAnswer).transform([](bool) {});
}

Result<bool> Server::RunTask(const tasks::TaskId& id, tasks::JobControl& control) {
  running_ = &control;
  int sleeps = 0;
  auto outer = std::exchange(world.clock.on_sleep, [&] {
    if (++sleeps > kMostSleeps) control.cancelled = true;
  });
  Result<bool> ran = catalog.runner.Run(id, control);
  world.clock.on_sleep = std::move(outer);
  return ran;
}

}  // namespace firn::simulation
