// The runner with its own threads.

#include "base/parallel.h"
#include "tasks/test_runner.h"

namespace firn::tasks {
namespace {

using testing::ElementsAre;

// Until the runner cancels the work.
Failure Hang(JobControl& control) {
  while (control.Advance()) SystemClock().Sleep(1);
  return Cancelled("it was stopped");
}

class RunnerThreads : public testing::Test {
 protected:
  void Record(std::string event) {
    const std::scoped_lock lock(mutex);
    events.push_back(std::move(event));
  }
  std::vector<std::string> Events() {
    const std::scoped_lock lock(mutex);
    return events;
  }
  std::vector<std::string> AwaitEvents(size_t count) {
    EXPECT_TRUE(Eventually([&] { return Events().size() >= count; }));
    return Events();
  }
  // Its tasks record their subjects, and then hang or end.
  TaskKind KindOf(std::string_view name, bool hangs, int concurrency = 1) {
    return {.name = name,
            .run = [this, hangs](const Task& task, JobControl& control) -> Result<Next> {
              Record(task.id.subject);
              if (hangs) return Hang(control);
              return {};
            },
            .concurrency = concurrency};
  }
  std::string Submit(const std::string& lease, const std::function<Status()>& work) {
    const Job job = server.jobs.New("table", "requested");
    Must(server.runner.Submit({job, {lease}, [this, job, work](JobControl& control) {
                                 Job running = job;
                                 return server.jobs.Perform(running, control, work);
                               }}));
    return job.id;
  }

  std::mutex mutex;
  std::vector<std::string> events;
  TempFolder folder;
  std::unique_ptr<db::Database> database = db::OpenTestDatabase(folder.path() / "db");
  TestServer server{*database, SystemClock(), false};
};

TEST_F(RunnerThreads, AFullLaneHoldsUpNoOtherKind) {
  server.runner.Register(KindOf("long", true));
  server.runner.Register(KindOf("short", false));
  for (int i = 0; i < 20; ++i) server.Schedule({{"long", "long", std::to_string(i)}});
  server.runner.Start(Runner::Mode::kServer);
  AwaitEvents(1);
  server.Schedule({{"short", "short"}});
  EXPECT_THAT(AwaitEvents(2), ElementsAre("long", "short"));
}

// Streams are such tasks. They never end, so nothing else would wake the runner.
TEST_F(RunnerThreads, StartsAllDueTasksThatALaneHasRoomFor) {
  server.runner.Register(KindOf("endless", true, 100));
  for (int i = 0; i < 40; ++i) server.Schedule({{"endless", std::to_string(i)}});
  server.runner.Start(Runner::Mode::kServer);
  EXPECT_EQ(AwaitEvents(40).size(), 40U);
}

TEST_F(RunnerThreads, APreemptingTaskCancelsTheHolderOfItsLease) {
  TaskKind urgent = KindOf("urgent", false);
  urgent.preempts = true;
  urgent.more_leases = [](const TaskId&) {
    return std::vector{TaskId{"long", "long"}.LeaseName()};
  };
  server.runner.Register(KindOf("long", true));
  server.runner.Register(urgent);
  server.runner.Start(Runner::Mode::kServer);
  server.Schedule({{"long", "long"}});
  AwaitEvents(1);
  server.Schedule({{"urgent", "urgent"}});
  EXPECT_THAT(AwaitEvents(3), ElementsAre("long", "urgent", "long"));
}

TEST_F(RunnerThreads, RequestsThatShareALeaseRunInOrderAndHoldUpNoOthers) {
  server.runner.Start(Runner::Mode::kServer);
  HeldLease held = Must(server.cluster.Take({"shared"}));
  std::string last_id;
  for (const std::string name : {"first", "second", "third", "apart"}) {
    const std::string id = Submit(name == "apart" ? "own" : "shared", [this, name] {
      Record(name);
      return Status();
    });
    if (name == "third") last_id = id;
  }
  AwaitEvents(1);
  held.reset();
  EXPECT_TRUE(Must(server.runner.Watch(last_id, std::chrono::minutes(1))).job.finished_ms);
  EXPECT_THAT(Events(), ElementsAre("apart", "first", "second", "third"));
}

TEST_F(RunnerThreads, WaitersForALeaseEachGetItAlone) {
  int holders = 0;
  int turns = 0;
  Must(ParallelFor(200, 8, [&](size_t) -> Status {
    const HeldLease lease = FIRN_TRY(server.cluster.Await({"path"}, [] { return Status(); }));
    EXPECT_EQ(++holders, 1);
    std::this_thread::yield();
    --holders;
    ++turns;
    return {};
  }));
  EXPECT_EQ(turns, 200);
}

TEST_F(RunnerThreads, MovesItsLookAtATaskThatWasPutOff) {
  const TaskId id{"k", "subject"};
  server.runner.Register(KindOf("k", false));
  server.Schedule({id, {kHourMs, kHourMs}});
  Must(database->Execute("UPDATE tasks SET look_ms = 0"));
  server.runner.Start(Runner::Mode::kServer);
  EXPECT_TRUE(Eventually([&] { return Must(server.queue.Find(id))->look_ms > 0; }));
  EXPECT_THAT(Events(), testing::IsEmpty());
}

TEST_F(RunnerThreads, AStopLeavesTheRunningTaskDue) {
  server.runner.Register(KindOf("long", true));
  server.runner.Start(Runner::Mode::kServer);
  server.Schedule({{"long", "long"}});
  AwaitEvents(1);
  // As the heartbeat may, at any moment.
  const std::jthread canceller([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      server.runner.CancelRunning();
      SystemClock().Sleep(1);
    }
  });
  server.runner.Join();
  EXPECT_THAT(Must(server.runner.Due()), ElementsAre(TaskId{"long", "long"}));
}

TEST_F(RunnerThreads, TwoServersSeeEveryChangeAndNeverRunOneTaskAtOnce) {
  constexpr int kSubjects = 4;
  constexpr int kChanges = 25;
  struct Subject {
    std::atomic<int> changes;
    std::atomic<int> seen;
    std::atomic<int> runs_under_way;
  };
  std::array<Subject, kSubjects> subjects{};
  const auto run = [&](const Task& task, JobControl&) {
    Subject& subject = subjects.at(std::stoul(task.id.subject));
    EXPECT_EQ(++subject.runs_under_way, 1);
    subject.seen = subject.changes.load();
    SystemClock().Sleep(1);
    --subject.runs_under_way;
    return Next();
  };
  std::list<TestServer> servers;
  for (int i = 0; i < 2; ++i) {
    Runner& runner = servers.emplace_back(*database, SystemClock(), true).runner;
    runner.Register({.name = "k", .run = run});
    runner.Start(Runner::Mode::kServer);
  }
  Must(ParallelFor(kSubjects, kSubjects, [&](size_t i) {
    TestServer& own = i % 2 == 0 ? servers.front() : servers.back();
    own.Schedule({.id = {"k", std::to_string(i)}, .follows_changes = true});
    for (int change = 0; change < kChanges; ++change) {
      ++subjects.at(i).changes;
      own.NoteChange(std::to_string(i));
    }
    return Status();
  }));
  for (const Subject& subject : subjects)
    EXPECT_TRUE(Eventually([&] { return subject.seen == kChanges; }));
}

}  // namespace
}  // namespace firn::tasks
