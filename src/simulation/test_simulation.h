#pragma once

#include <array>
#include <random>

#include "simulation/test_model.h"

namespace firn::simulation {

// Two servers, their clients and their faults, in an order that a seed decides. All runs on one
// thread: two things happen at once when one server stalls within a step, and the other takes whole
// steps meanwhile.
class Simulation {
 public:
  // `session` is in a transaction on a migrated, empty database, and must have a savepoint "empty".
  Simulation(db::Session& session, const Disk& disk, uint64_t seed);

  // Returns the first rule that was broken, or else nothing.
  std::string Play();
  // What happened, for people.
  const std::string& steps() const { return steps_; }

 private:
  // A write whose files are stored, and whose commit is yet to be sent or answered.
  struct Write {
    TableModel* table = nullptr;
    int64_t snapshot_id = 0;
    int64_t made_ms = 0;
    catalog::CommitRequest request;
    std::vector<std::string> uris;
  };
  // Rows that are posted with an idempotency key, which is also the id of their run.
  struct Post {
    TableModel* table = nullptr;
    int64_t made_ms = 0;
    std::string key;
    JsonObject options;
    std::string body;
  };
  struct Erasure {
    const TableModel* table = nullptr;
    int64_t row_id = 0;
    std::string value;
  };
  using Step = void (Simulation::*)(Server&, TableModel&);
  struct StepKind {
    Step step;
    int64_t weight;
    bool is_client;  // It cannot make a job fail.
  };

  // The course of a run, in test_simulation.cpp.
  void SetUp();
  void TakeStep();
  void TakeStepOn(Server& server);
  void InjectFaults(Server& server);
  void StallAt(Server& server, std::optional<Call> call, int64_t calls_before,
               const std::function<void(Server& other)>& meanwhile);
  void Meanwhile(Server& other);
  void EndStep(std::unique_ptr<Server>& server);
  void Settle();
  std::unique_ptr<Server> Boot(const std::string& seat);
  void Recover();
  // For what the product calls, since the product catches exceptions.
  void Guarded(const std::function<void()>& work);

  // What engines do, in test_client_steps.cpp.
  void WriteOne(Server& server, TableModel& table);
  void Resend(Server& server, TableModel& table);
  void WriteBatch(Server& server, TableModel& table);
  void WriteTransaction(Server& server, TableModel& table);
  void MoveRef(Server& server, TableModel& table);
  void Alter(Server& server, TableModel& table);
  void DropOrUndrop(Server& server, TableModel& table);
  void Create(Server& server);
  Write Prepare(TableModel& table);
  table::SnapshotChange Change(const TableModel& table, const TableModel::Known& seen, Rows& rows);
  iceberg::DataFile NewFile(const TableModel& table, int64_t id, Rows& rows);
  void Send(Server& server, const Write& write);
  void TakeReply(Server& server, const Write& write, const Status& reply);

  // Loads and streams, in test_load_steps.cpp.
  void LoadFile(Server& server, TableModel& table);
  void PostRows(Server& server, TableModel& table);
  void RunStream(Server& server, TableModel& table);
  void RollBackStream(Server& server, TableModel& table);
  // Loses, damages or swaps the server's key indexes, and then loads rows.
  void HarmIndexes(Server& server, TableModel& table);
  void ResumeStream(Server& server, const TableModel& table);
  // Makes up a load, and tells the model of it.
  std::pair<JsonObject, Rows> NewLoad(TableModel& table);

  // Background work, in test_task_steps.cpp.
  void RunTasks(Server& server, TableModel& table);
  void RequestJob(Server& server, TableModel& table);
  void Compact(Server& server, TableModel& table);
  void ChangeRowsDuringCompaction(Server& server, TableModel& table);
  void MergeDeletes(Server& server, TableModel& table);
  void Sweep(Server& server, TableModel& table);
  void DeleteRow(Server& server, TableModel& table);
  void EraseRow(Server& server, TableModel& table);
  void Beat(Server& server, TableModel& table);
  // Beats for so long that each server which is silent loses its leases.
  void TakeOver(Server& server);
  void StartErasure(Server& server, const Erasure& erasure);
  void RunTask(Server& server, const tasks::TaskId& id);
  // Whether it ran and did not fail.
  bool DoJob(Server& server, const TableModel& table, const maintenance::JobRequest& request,
             std::optional<int64_t> removes = std::nullopt);
  bool DoJob(Server& server, const TableModel& table, const maintenance::JobKind& kind,
             std::optional<int64_t> grace_ms);
  void CheckNoWorkLost(Server& server, const TableModel& table);

  int64_t Below(int64_t end) { return static_cast<int64_t>(random_() % end); }
  bool Chance(int percent) { return Below(100) < percent; }
  template <class Items>
  decltype(auto) AnyOf(Items&& items) {
    return *std::next(items.begin(), Below(std::ssize(items)));
  }
  int64_t NowMs() const { return world_.clock.NowMs(); }
  std::string NewValue() { return fmt::format("<row {}>", ++serial_); }
  void Note(std::string_view text) { steps_.append("\n  ").append(text); }
  template <class T>
  void Note(std::string_view text, const Result<T>& outcome) {
    Note(fmt::format("{}: {}", text, outcome ? "ok" : outcome.error().message));
  }

  std::mt19937_64 random_;
  World world_;
  Model model_{world_};
  std::array<std::unique_ptr<Server>, 2> servers_;
  std::vector<StepKind> kinds_;
  Properties properties_;  // Of each table.

  // Of the step that is under way.
  Actor actor_;
  TableModel* focus_ = nullptr;
  bool was_stalled_ = false;
  bool may_fail_jobs_ = false;
  bool is_meanwhile_ = false;

  std::vector<Write> writes_;
  std::vector<Post> posts_;
  std::map<std::string, Erasure> erasures_;  // By the ids of their jobs.
  std::vector<Erasure> failed_erasures_;
  // Tables on which a requested job has met faults. Nothing is meant to take up its sweep again.
  std::set<std::string> cut_off_;
  TableModel* streamed_ = nullptr;
  int64_t serial_ = 0;
  std::string steps_;
  std::string broken_;
};

}  // namespace firn::simulation
