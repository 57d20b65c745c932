// A tour of one table's life, through the public API. Every figure that it prints is read back.

#include <cstdio>
#include <ranges>
#include <set>
#include <thread>

#include <fmt/ranges.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/commands/insight.h"
#include "cli/terminal/layout.h"
#include "query/quoting.h"

namespace firn::cli {
namespace {

constexpr int64_t kFirstRides = 20'000;
constexpr int64_t kBatches = 30;
constexpr int64_t kRidesPerBatch = 50;
constexpr std::string_view kLeavingRider = "rider = 'rider-42@example.com'";

// SQL for the rides with these ids. The same id gives the same ride, but for its time.
std::string Rides(int64_t first, int64_t end, std::string_view seconds_ago) {
  return fmt::format(
      "SELECT i AS ride_id, make_timestamp(epoch_us(now()) - 1000000 * ({})) AS requested_at, "
      "['Lisbon', 'Nairobi', 'Oslo', 'Seoul'][1 + i % 4] AS city, "
      "'rider-' || i * 7919 % 901 || '@example.com' AS rider, i * 31 % 120 AS driver_id, "
      "(1 + i * 104729 % 240) / 10 AS km, (3 + km * 1.4)::DECIMAL(9, 2) AS fare, "
      "0::DECIMAL(9, 2) AS tip FROM range({}, {}) t(i)",
      seconds_ago, first, end);
}

class Tour {
 public:
  Tour(client::Client& client, const DemoOptions& options, bool is_quiet)
      : client_(client),
        table_{options.space, "rides"},
        name_(table_.ToString()),
        pause_ms_(options.pause_ms),
        is_quiet_(is_quiet) {}

  Result<Json> Run() {
    const Result<Json> there = client_.Show(table_, "");
    if (there) return AlreadyExists("{} exists already; give the demo another --namespace", name_);
    if (!Is(there, ErrorKind::kNotFound)) return Failure(there.error());
    struct Step {
      const char* name;
      const char* title;
      Result<std::string> (Tour::*take)();
    };
    JsonArray steps;
    for (const Step& step :
         {Step{"load", "A week of rides is loaded, partitioned by city", &Tour::Load},
          Step{"erase", "A rider asks to be forgotten, and is erased from every snapshot and file",
               &Tour::Erase},
          Step{"stream", "New rides stream in over HTTP, and each commit adds small files",
               &Tour::Stream},
          Step{"compact",
               "Compaction merges them. firn does this by itself; here it is asked to, at once",
               &Tour::Compact},
          Step{"upsert", "Tips come in later, as an upsert on ride_id", &Tour::Upsert},
          Step{"mistake", "Someone deletes all of Oslo by mistake", &Tour::Blunder},
          Step{"rollback", "A rollback brings it back, and the erased rider stays gone",
               &Tour::RollBack}}) {
      if (!steps.empty()) Pause(pause_ms_);
      Say(fmt::format("{}. {}", steps.size() + 1, step.title));
      const std::string result = FIRN_TRY((this->*step.take)());
      const int64_t rows = FIRN_TRY(CountRows("true"));
      const int64_t files = Number(FIRN_TRY(client_.Show(table_, "status")), "data_files");
      Say("   " + result);
      Say(fmt::format("   Now {} in {}", Count(rows, "ride"), Count(files, "file")));
      Say("");
      steps.emplace_back(JsonObject{
          {"step", step.name}, {"result", result}, {"rows", rows}, {"data_files", files}});
    }
    return JsonObject{{"table", name_}, {"steps", std::move(steps)}};
  }

 private:
  static void Pause(int64_t ms) { std::this_thread::sleep_for(std::chrono::milliseconds(ms)); }

  void Say(const std::string& line) const {
    if (is_quiet_) return;
    fmt::println("{}", Printable(line));
    std::ignore = std::fflush(stdout);
  }
  void SayCommand(std::string_view command, std::string_view rest) const {
    Say(fmt::format("   $ firn {} {} {}", command, name_, rest));
  }

  Result<JsonArray> Ask(const std::string& sql) {
    return Items(FIRN_TRY(client_.OfBucket("POST", "/sql", {{"sql", sql}})), "rows");
  }

  std::string InSql() const {
    return query::SqlName(fmt::to_string(fmt::join(table_.levels, "."))) + ".rides";
  }

  Result<int64_t> CountRows(std::string_view where) {
    return Number(
        FIRN_TRY(Ask(fmt::format("SELECT count(*) AS n FROM {} WHERE {}", InSql(), where))).at(0),
        "n");
  }

  Result<Json> Post(std::span<const Json> rows, const std::string& query) {
    std::string lines;
    for (const Json& row : rows) lines += Serialize(row) + '\n';
    return client_.Call("POST", client_.PathOf(table_, "rows?" + query), lines);
  }

  Result<Json> Finish(Json job) {
    job = FIRN_TRY(AwaitJob(client_, std::move(job)));
    FIRN_TRY(Verdict(table_.ToString(), job));
    return job;
  }

  Result<std::string> Load() {
    SayCommand("load", "--query … --partition-by city");
    const JsonObject options{
        {"query", Rides(0, kFirstRides, fmt::format("30 * ({} - i)", kFirstRides))},
        {"partition_by", "city"}};
    FIRN_TRY(client_.Do(table_, "load", options));
    FIRN_TRY(
        client_.Do(table_, "annotate",
                   {{"owner", "dispatch"}, {"description", "Made-up rides, from `firn demo`"}}));
    return "Made " + name_;
  }

  Result<std::string> Stream() {
    Say(fmt::format("   POST …/tables/rides/rows, {} times", kBatches));
    const JsonArray rides =
        FIRN_TRY(Ask(Rides(kFirstRides, kFirstRides + kBatches * kRidesPerBatch, "0") +
                     " WHERE NOT " + std::string(kLeavingRider)));
    std::set<int64_t> snapshots;
    for (const auto batch : std::views::chunk(rides, kRidesPerBatch)) {
      snapshots.insert(Number(FIRN_TRY(Post(batch, "mode=append")), "snapshot_id"));
      Pause(pause_ms_ / kBatches);
    }
    return fmt::format("Took {} in {}", Count(std::ssize(rides), "ride"),
                       Count(std::ssize(snapshots), "commit"));
  }

  Result<std::string> Compact() {
    SayCommand("maintain", "--only compact");
    const Json asked = FIRN_TRY(client_.Do(table_, "maintain", {{"only", "compact"}}));
    const Json job = FIRN_TRY(Finish(Items(asked, "jobs").at(0)));
    return Text(job, "state") == "skipped" ? "The server has done it already"
                                           : "It " + Outcome(job);
  }

  Result<std::string> Upsert() {
    Say("   POST …/tables/rides/rows?mode=upsert&key=ride_id");
    const JsonArray tipped = FIRN_TRY(Ask(
        fmt::format("SELECT * REPLACE (2.5 AS tip) FROM {} WHERE ride_id >= {} AND ride_id % 5 = 0",
                    InSql(), kFirstRides)));
    FIRN_TRY(Post(tipped, "mode=upsert&key=ride_id"));
    return Count(FIRN_TRY(CountRows("tip > 0")), "ride") + " got a tip";
  }

  Result<std::string> Erase() {
    SayCommand("erase", fmt::format(R"(--where "{}" --yes)", kLeavingRider));
    const int64_t before = FIRN_TRY(CountRows(kLeavingRider));
    const Json job =
        FIRN_TRY(Finish(FIRN_TRY(client_.Do(table_, "erase", {{"where", kLeavingRider}}))));
    return fmt::format("Their rides went from {} to {}, and it rewrote {}", before,
                       FIRN_TRY(CountRows(kLeavingRider)),
                       Count(Number(job.at("details"), "files_rewritten"), "file"));
  }

  Result<std::string> Blunder() {
    SayCommand("table tag", "before-cleanup");
    FIRN_TRY(client_.Do(table_, "refs", {{"name", "before-cleanup"}, {"type", "tag"}}));
    SayCommand("delete", R"(--where "city = 'Oslo'")");
    FIRN_TRY(Finish(FIRN_TRY(client_.Do(table_, "delete", {{"where", "city = 'Oslo'"}}))));
    return "Oslo has " + Count(FIRN_TRY(CountRows("city = 'Oslo'")), "ride");
  }

  Result<std::string> RollBack() {
    SayCommand("table rollback", "before-cleanup");
    FIRN_TRY(client_.Do(table_, "rollback", {{"to", "before-cleanup"}}));
    const int64_t oslo = FIRN_TRY(CountRows("city = 'Oslo'"));
    return fmt::format("Oslo has {}, and the rider {}", Count(oslo, "ride"),
                       FIRN_TRY(CountRows(kLeavingRider)));
  }

  client::Client& client_;
  const wire::TableRef table_;
  const std::string name_;
  const int64_t pause_ms_;
  const bool is_quiet_;
};

}  // namespace

Status Demo(const GlobalOptions& global, const DemoOptions& options) {
  Session session = FIRN_TRY(Session::Open(global, Session::IfNoData::kCreate));
  return session.ShowReply(
      Tour(session.client(), options, global.json).Run(), [&](const Json& tour) {
        return Printable(fmt::format(
                   "{} stays for you to explore. `{}` prints a link to the console.",
                   Text(tour, "table"),
                   session.has_own_server() ? "firn serve --sign-in-link" : "firn ui")) +
               '\n';
      });
}

}  // namespace firn::cli
