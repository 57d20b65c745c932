// Runs the simulation. FIRN_SEEDS=FIRST-LAST picks the seeds, and a failure prints its seed and its
// steps.

#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "catalog/schema.h"
#include "db/sqlite.h"
#include "simulation/test_simulation.h"

namespace firn::simulation {
namespace {

struct Played {
  std::string broken_rule;
  std::string steps;
};

// Plays seeds on one migrated database, within a transaction that is never committed.
void WithPlayer(const std::function<void(const std::function<Played(int64_t seed)>&)>& use) {
  SetLogLevel(LogLevel::kOff);
  const Disk disk;
  const std::unique_ptr<db::Database> database = Must(db::OpenSqlite(disk.folder.Database()));
  Must(database->Write([&](db::Session& session) -> Status {
    FIRN_TRY(session.Script("PRAGMA temp_store = MEMORY; PRAGMA cache_size = 10000"));
    World world{session, disk, SeededIds(0)};
    Server server(world, "");
    return catalog::MigrateAll(server.database, server.registry);
  }));
  works_serially = true;
  const Status ended = database->Write([&](db::Session& session) -> Status {
    FIRN_TRY(session.Execute("SAVEPOINT empty"));
    use([&](int64_t seed) {
      Simulation simulation(session, disk, seed);
      return Played{simulation.Play(), simulation.steps()};
    });
    return Cancelled("rolled back");
  });
  works_serially = false;
  EXPECT_THAT(ended, FailsWith(ErrorKind::kCancelled, "rolled back"));
}

TEST(Simulation, KeepsEveryRule) {
  const std::string seeds = Environment("FIRN_SEEDS");
  const auto [first, last] = Cut(seeds, '-');
  WithPlayer([&](const auto& play) {
    for (int64_t seed = ParseInt(first).value_or(1);
         seed <= ParseInt(last.empty() ? first : last).value_or(300); ++seed) {
      const Played played = play(seed);
      ASSERT_TRUE(played.broken_rule.empty())
          << "FIRN_SEEDS=" << seed << " breaks the rule: " << played.broken_rule << played.steps;
    }
  });
}

TEST(Simulation, KeepsEveryRuleAtTheSeedsThatHaveFoundFaults) {
  WithPlayer([](const auto& play) {
    // An erasure outlasted its task, and recovery lost an erasure's commit to a dropped table.
    // Recovery rolled forward to an old, unpublished commit, and the head before it expired at
    // once.
    // A purge left the record of a job whose server had crashed. A rollback failed a count.
    for (const int64_t seed : {33, 600, 3690, 4358, 5338, 9405})
      EXPECT_EQ(play(seed).broken_rule, "") << seed;
  });
}

// A step that always failed would break no rule.
TEST(Simulation, SucceedsAtEachKindOfStep) {
  std::vector<std::string> missing{"blind append landed",
                                   "transaction: ok",
                                   R"(undrop t[0-9]+: ok)",
                                   "load .*upsert.*: ok",
                                   "post .*upsert.*: ok",
                                   "task stream .*: ok",
                                   "resume: ok",
                                   "erased",
                                   "compact .*succeeded",
                                   "deletes were carried over",
                                   "indexes were harmed",
                                   "merge-deletes .*succeeded",
                                   "delete .*succeeded",
                                   "statistics .*succeeded",
                                   "recover",
                                   "another has taken over"};
  WithPlayer([&](const auto& play) {
    for (int64_t seed = 1; seed <= 200 && !missing.empty(); ++seed) {
      const std::string steps = play(seed).steps;
      for (const std::string_view line : Split(steps, '\n')) {
        std::erase_if(missing, [&](const std::string& pattern) {
          return testing::Value(std::string(line), testing::ContainsRegex(pattern));
        });
      }
    }
  });
  EXPECT_THAT(missing, testing::IsEmpty());
}

TEST(Simulation, ReplaysItsSeed) {
  WithPlayer([](const auto& play) {
    for (int64_t seed = 1; seed <= 10; ++seed) EXPECT_EQ(play(seed).steps, play(seed).steps);
  });
}

}  // namespace
}  // namespace firn::simulation
