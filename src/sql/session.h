#pragma once

#include "sql/commands.h"
#include "sql/sessions.h"
#include "sql/settings.h"

namespace firn::sql {

inline constexpr size_t kMaxSavepoints = 1000;

struct Statement {
  engine::Query query;
  // Its bucket is the session's. Its namespace, if it has one, comes before the search path.
  query::Scope scope;
  bool is_read_only = false;
  // In place of the rows that an INSERT gives.
  const CommandRows* rows = nullptr;
  // If set, it is told the tables of a query just before its start.
  std::function<void(std::span<const query::SnapshotRead>)> on_read;
};

// One client's statements, with the transaction, the settings and the temporary tables between
// them. For one thread at a time.
class Session {
 public:
  enum class Phase {
    kIdle,
    kGroup,   // Statements that came together, and are to be committed together.
    kBlock,   // After BEGIN.
    kFailed,  // A block that takes only its end, or a return to a savepoint.
  };

  // Only one that outlasts a request has an entry.
  Session(const Parts& parts, std::string bucket, std::unique_ptr<Sessions::Entry> entry = nullptr)
      : entry_(std::move(entry)), bucket_(std::move(bucket)), transaction_(parts) {}

  Sessions::Entry& entry() const { return *entry_; }
  const std::string& bucket() const { return bucket_; }
  Phase phase() const { return phase_; }
  Settings& settings() { return settings_; }
  // Goes up whenever a transaction ends.
  int64_t transactions() const { return transactions_; }

  // A statement outside any transaction is committed, and run again if it loses a race. A failure
  // inside one fails that too.
  Result<Done> Run(const Caller& caller, const Statement& statement);
  // These two do nothing in a block.
  void BeginGroup();
  Status EndGroup(const Caller& caller);
  // For a failure that Run has not seen.
  void Fail();
  Status CheckNotFailed() const;

 private:
  struct Savepoint {
    std::string name;
    Transaction::State state;
    Settings settings;
  };

  Result<Done> Dispatch(const Caller& caller, const Statement& statement);
  // These give the name of the command, or nothing if the statement is of another kind.
  Result<std::optional<std::string>> Control(const Caller& caller, engine::SqlReader reader);
  Result<std::optional<std::string>> Configure(engine::SqlReader reader);
  Status ReturnToSavepoint(engine::SqlReader& reader, bool keeps_work);

  Result<Done> RunAlone(const Caller& caller, const Statement& statement);
  Result<Done> Execute(const Caller& caller, const Statement& statement);
  Result<Done> ExecuteOne(const Caller& caller, const Statement& statement, std::string sql);
  query::SearchPath PathFor(const Statement& statement) const;
  Properties SettingsFor(const Caller& caller, const query::SearchPath& path) const;

  void ShowState(bool is_running);
  void HoldCopiedRows(const engine::Command& command, std::span<const query::SnapshotRead> read);

  void Begin(Phase phase);
  Status Commit(const Caller& caller);
  void Rollback();
  void End(bool is_committed);

  const std::unique_ptr<Sessions::Entry> entry_;
  std::set<std::shared_ptr<void>> holds_;  // On the tables whose rows it has copied.
  const std::string bucket_;
  Transaction transaction_;
  Phase phase_ = Phase::kIdle;
  int64_t transactions_ = 0;
  Settings settings_;
  Settings settings_before_;  // The transaction's start.
  std::vector<Savepoint> savepoints_;
};

}  // namespace firn::sql
