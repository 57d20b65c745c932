#pragma once

#include "query/name_lookup.h"
#include "sql/caller.h"

namespace firn::sql {

inline constexpr size_t kMaxTablesPerTransaction = 1000;

// What only the server knows of a branch's changes.
struct BranchEdit {
  // New rows that are too few for a file of their own, in the columns that the table stores.
  std::vector<table::Batch> held;
  int64_t held_bytes = 0;
  // Whether the changes rest on which rows the branch lacks, so that even an append conflicts.
  bool needs_same_rows = false;
  // For the checks of keys: whether rows are new, and which top-level columns updates have set.
  bool has_inserts = false;
  std::set<std::string> assigned;
  std::vector<query::SnapshotRead> sources;
};

struct TableEdit {
  catalog::TablePtr base;                // As the transaction found it. Null for a new one.
  std::vector<iceberg::Update> updates;  // Of its definition.
  std::map<std::string, BranchEdit> branches;
};

// A change of names, which the commit authorizes again and then makes.
struct NameStep {
  std::function<Status(authz::Authorizer&)> permit;
  db::Database::Work work;
};

// A session's uncommitted work, one transaction after the other, and its temporary tables. Nothing
// of it shows to others before Commit. For one thread at a time.
class Transaction {
 public:
  // A savepoint is a copy of this.
  struct State {
    query::Uncommitted seen;
    std::map<std::string, TableEdit> edits;  // By the table's id.
    std::vector<NameStep> steps;
  };

  explicit Transaction(const Parts& parts) : parts_(parts) {}
  ~Transaction();

  const Parts& parts() const { return parts_; }
  State& state() { return state_; }

  // From now on the transaction sees the table or view as `found` has it. If the last statement has
  // `read` the table, that is the version.
  Result<query::OpenTable*> Open(const query::FoundTable& found,
                                 std::span<const query::SnapshotRead> read);
  Result<query::OpenTable*> Open(const query::SnapshotRead& read);
  // The same without reading its metadata, which may be broken.
  Result<query::OpenTable*> OpenName(const query::FoundTable& found);
  // Notes the version of each of the bucket's tables, unless it has done so.
  Status FixMoment(const std::string& bucket);
  void ForgetMoment() { moment_.clear(); }
  // Notes them anew if a statement has found later ones, unless an opened table has changed too.
  Status AdvanceMoment(const std::string& bucket, std::span<const query::SnapshotRead> read);
  // Whether it sees a table, that others see too, at a fixed version.
  bool HasOpenedTables() const { return !pins_.empty(); }
  // Opens at the noted versions the tables of which a statement has found later ones. False if
  // none.
  Result<bool> GoBackToMoment(std::span<const query::SnapshotRead> read);
  // Gives a new table or view a folder.
  Result<query::OpenTable*> Stage(const catalog::TableName& name, catalog::Kind kind);
  // Changes a table's definition. Its held rows must have been written.
  Status Alter(query::OpenTable& open, std::vector<iceberg::Update> updates);

  // Before the first file is written. The files are removed at the end, unless they are committed.
  Status ExpectFiles(const query::OpenTable& open);
  void Own(const std::string& table_id, const std::string& uri) { written_[table_id].insert(uri); }
  Result<table::Settings> SettingsOf(const query::OpenTable& open) const;

  // With `is_serializable`, it also fails if a table that it has only read has changed. The
  // transaction ends either way.
  Status Commit(const Caller& caller, bool is_serializable);
  void Rollback();
  void DropTemporaryTables();

  // Takes the turn of the table whose rows the last commit was to change, until the result is
  // dropped.
  Result<std::shared_ptr<void>> TakeContestedTurn(const Caller& caller);
  bool HasTurn() const { return !turn_.expired(); }

 private:
  class Publication;

  bool IsPastMoment(const query::SnapshotRead& read) const;
  // Removes the files and folders that the state does not have.
  void Tidy();

  const Parts parts_;
  State state_;
  State temporary_;  // As the last commit left it.
  std::map<std::string, std::set<std::string>> written_;
  std::vector<catalog::TableRecord> staged_;
  std::vector<std::shared_ptr<void>> pins_;
  std::map<std::string, catalog::TableRecord> moment_;  // By id.
  std::optional<catalog::TableName> contested_;
  std::weak_ptr<void> turn_;
};

inline bool IsTemporary(const query::OpenTable& open) {
  return open.IsNew() && open.name.space == query::TemporarySpaceOf(open.name.space.bucket);
}

}  // namespace firn::sql
