#pragma once

#include "base/test_support.h"
#include "load/row_buffer.h"
#include "server/features.h"
#include "simulation/test_faults.h"
#include "simulation/test_topic.h"
#include "table/index/index_cache.h"

namespace firn::simulation {

// Time passes only when the simulation says so, and nobody sleeps.
struct SimulatedClock final : Clock {
  int64_t NowMs() const override { return now_ms; }
  void Sleep(int64_t /*ms*/) const override {
    if (on_sleep) on_sleep();
  }

  std::atomic<int64_t> now_ms = 1'700'000'000'000;
  std::function<void()> on_sleep;
};

// What a server needs on disk, though it keeps no table there. One serves all seeds.
struct Disk {
  Disk();

  TempFolder temporary;
  server::DataFolder folder{temporary.path()};
  std::unique_ptr<storage::ObjectStore> volumes;
};

// What the servers share.
struct World {
  db::Session& session;
  const Disk& disk;
  SeededIds ids;
  SimulatedClock clock;
  Objects objects;
  Topic topic;
};

// One process's way to the world, with its faults.
struct Access {
  explicit Access(World& shared, std::function<void()> after_write = nullptr)
      : world(shared), database(shared.session, faults, std::move(after_write)) {}

  catalog::Context ContextWith(const catalog::Features& features) {
    return {database, warehouse, manifests, world.clock, world.ids, features};
  }

  World& world;
  Faults faults;
  FaultyDatabase database;
  std::unique_ptr<storage::ObjectStore> store = OpenMemoryStore(world.objects, world.clock, faults);
  table::Warehouse warehouse{*store, "bucket", ""};
  table::ManifestCache manifests{16 * kMiB};
};

// A server with all of firn's features, but without their threads: the simulation calls what those
// would.
struct Server : Access {
  Server(World& shared, std::string own_seat, std::function<void()> after_write = nullptr);

  // What server::Heartbeat does each second.
  Status Beat();
  // Stores in the bucket what must be there before a request is answered.
  Status SaveUrgent();
  // A stream's task is stopped once it has read its topic to the end. So is a task that waits long
  // for a lease, since no heartbeat runs meanwhile to free that.
  Result<bool> RunTask(const tasks::TaskId& id, tasks::JobControl& control);

  const std::string seat;
  // On the disk of its seat, where it outlasts a crash.
  const Path index_folder = world.disk.folder.Indexes() / seat;
  table::IndexCache indexes{index_folder, kMiB, "", world.clock};
  Budget budget{{1, 256 * kMiB, world.disk.folder.Scratch()}};
  catalog::Features registry;
  catalog::Catalog catalog{ContextWith(registry), kMiB};
  server::FeatureSet features;
  load::RowBuffer rows{catalog, features.loader, kMiB, 100};
  std::vector<std::string> job_errors;

 private:
  tasks::JobControl* running_ = nullptr;
  bool has_lost_server_ = false;
};

}  // namespace firn::simulation
