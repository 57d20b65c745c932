// When tasks are due and who may run them, with a clock that the test moves and no threads.

#include "base/text.h"
#include "tasks/test_runner.h"

namespace firn::tasks {
namespace {

class TaskQueue : public testing::Test {
 protected:
  TaskQueue() {
    for (TestServer* each : {&one, &other}) {
      each->runner.Register({.name = "k",
                             .run = [this](const Task&, JobControl&) { return run(); },
                             .first_retry_ms = 2,
                             .most_retry_ms = 10});
    }
  }

  static void Beat(TestServer& server, int times) {
    for (int i = 0; i < times; ++i) Must(server.cluster.Beat());
  }

  TempFolder folder;
  ManualClock clock;
  std::unique_ptr<db::Database> database = db::OpenTestDatabase(folder.path() / "db");
  TestServer one{*database, clock, true};
  TestServer other{*database, clock, true};
  const TaskId id{"k", "subject"};
  std::function<Result<Next>()> run = [] { return Next(); };
};

TEST_F(TaskQueue, ATaskIsDueWhenItsHistorySays) {
  // A task is scheduled at time 0 with a quiet period of 5 and a longest delay of 20. In a history,
  // a number is the time from then on, and the other words say what happens.
  struct Case {
    std::string why, history;
    int64_t due_ms;
  };
  const Case cases[] = {
      {"it waits for quiet", "", 5},
      {"a change puts it off", "3 change", 8},
      {"changes put it off only so far", "4 change 8 change 12 change 16 change 19 change", 20},
      {"a run deals with the changes", "5 succeed", kNever},
      {"a later change counts afresh", "5 succeed 100 change", 105},
      {"a change during a run is kept", "5 succeed-amid-change", 10},
      {"a run may leave its changes", "5 keep-changes", 5},
      {"a run may ask to be woken", "5 wake-at-50", 50},
      {"a change comes before that", "5 wake-at-50 10 change", 15},
      {"a wake-up comes before quiet", "5 wake-at-50 48 change", 50},
      {"a failure pauses it", "5 fail", 7},
      {"the pause doubles", "5 fail 7 fail 11 fail", 19},
      {"the pause has a limit", "5 fail 7 fail 11 fail 19 fail 29 fail", 39},
      {"a change does not end the pause", "5 fail 7 fail 11 fail 12 change", 19},
      {"scheduling ends the pause", "5 fail 7 fail 11 fail 12 schedule", 17},
      {"a success ends the doubling", "5 fail 7 fail 11 succeed 20 change 25 fail", 27},
      {"an exception is a failure", "5 throw", 7},
      {"a cancelled run is repeated at once", "5 cancel", 5},
  };
  for (const auto& [why, history, due_ms] : cases) {
    const int64_t start_ms = clock.NowMs();
    const TaskPlan plan{{"k", why}, {5, 20}, true};
    const std::map<std::string_view, std::function<Result<Next>()>> runs{
        {"succeed", [] { return Next(); }},
        {"succeed-amid-change",
         [&] {
           other.NoteChange(why);
           return Next();
         }},
        {"keep-changes", [] { return Next{.keeps_changes = true}; }},
        {"wake-at-50", [&] { return Next{start_ms + 50}; }},
        {"fail", [] { return Unavailable("no"); }},
        {"throw", [] -> Next { throw std::runtime_error("no"); }},
        {"cancel", [] { return Cancelled("no"); }}};
    one.Schedule(plan);
    for (const std::string_view word : Split(history, ' ')) {
      if (const auto at_ms = ParseInt(word)) clock.Advance(start_ms + *at_ms - clock.NowMs());
      if (word == "change") one.NoteChange(why);
      if (word == "schedule") one.Schedule(plan);
      if (!runs.contains(word)) continue;
      run = runs.at(word);
      EXPECT_TRUE(Must(one.Run(plan.id))) << why;
    }
    const Task task = Must(one.queue.Find(plan.id)).value();
    EXPECT_EQ(task.DueMs(), due_ms == kNever ? kNever : start_ms + due_ms) << why;
    EXPECT_LE(task.look_ms, task.DueMs()) << why;
  }
}

TEST_F(TaskQueue, ATaskThatWasPutOffIsLookedAtWhenItIsDue) {
  one.Schedule({id, {5, 20}, true});
  clock.Advance(4);
  one.NoteChange(id.subject);
  clock.Advance(1);
  EXPECT_FALSE(Must(one.Run(id)));
  Must(one.queue.PutOff(id));
  EXPECT_EQ(Must(one.queue.Find(id))->look_ms, clock.NowMs() + 4);
}

TEST_F(TaskQueue, ARowGoesOnceNothingCanMakeItDue) {
  one.Schedule({id});
  EXPECT_TRUE(Must(one.Run(id)));
  EXPECT_FALSE(Must(one.queue.Find(id)));
}

TEST_F(TaskQueue, ATaskRunsOnOneServerAtATime) {
  one.Schedule({id});
  HeldLease lease = Must(one.cluster.Take({id.LeaseName()}));
  EXPECT_FALSE(Must(one.Run(id)));
  EXPECT_FALSE(Must(other.Run(id)));
  lease.reset();
  EXPECT_TRUE(Must(other.Run(id)));
}

TEST_F(TaskQueue, ALeaseHasAllItsNamesOrNone) {
  const HeldLease held = Must(one.cluster.Take({"b"}));
  EXPECT_EQ(Must(other.cluster.Take({"a", "b"})), nullptr);
  EXPECT_THAT(Must(other.cluster.Held()), testing::ElementsAre("b"));
}

TEST_F(TaskQueue, AServerKeepsItsLeasesForAsLongAsItBeats) {
  const HeldLease held = Must(one.cluster.Take({"a"}));
  for (int round = 0; round < 3; ++round) {
    Beat(one, 1);
    Beat(other, kMostMissedBeats);
    EXPECT_EQ(Must(other.cluster.Take({"a"})), nullptr);
  }
  EXPECT_TRUE(Must(other.cluster.Beat()).found_dead_server);
  EXPECT_NE(Must(other.cluster.Take({"a"})), nullptr);
  EXPECT_TRUE(Must(one.cluster.Beat()).was_dismissed);
}

TEST_F(TaskQueue, ADismissedServerLearnsWhyItGetsNoLease) {
  one.Schedule({id});
  Beat(other, kMostMissedBeats + 1);
  EXPECT_THAT(one.Run(id), FailsWith(ErrorKind::kCancelled, "counted it dead"));
  Beat(one, 1);
  EXPECT_TRUE(Must(one.Run(id)));
}

TEST_F(TaskQueue, ARunThatFailsInPartKeepsItsWorkAndIsRetried) {
  one.Schedule({id});
  run = [&] {
    return Next{
        .also = [&](db::Session& session) { return one.queue.Schedule(session, {{"k", "kept"}}); },
        .outcome = Unavailable("no")};
  };
  EXPECT_TRUE(Must(one.Run(id)));
  EXPECT_TRUE(Must(one.queue.Find({"k", "kept"})));
  EXPECT_EQ(Must(one.queue.Find(id))->DueMs(), clock.NowMs() + 2);
}

TEST_F(TaskQueue, AStalledRunThatWasTakenOverChangesNothing) {
  one.Schedule({id});
  const int64_t wake_ms = clock.NowMs() + kHourMs;
  int runs = 0;
  run = [&] {
    if (++runs > 1) return Next{wake_ms};
    Beat(other, kMostMissedBeats + 1);
    EXPECT_TRUE(Must(other.Run(id)));
    return Next{
        .also = [&](db::Session& session) { return one.queue.Schedule(session, {{"k", "late"}}); }};
  };
  EXPECT_THAT(one.Run(id), FailsWith(ErrorKind::kCancelled, "taken over"));
  EXPECT_EQ(Must(one.queue.Find(id))->DueMs(), wake_ms);
  EXPECT_FALSE(Must(one.queue.Find({"k", "late"})));
}

}  // namespace
}  // namespace firn::tasks
