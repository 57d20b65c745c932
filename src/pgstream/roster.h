#pragma once

#include "pgstream/batch.h"

namespace firn::pgstream {

// A member, as far as the stream has read.
struct Followed {
  bool Is(Binding::State state) const { return !member.was_dropped && binding.state == state; }
  // Takes the binding, from here on in the log.
  void Adopt(Binding next);

  // Whether each value of an enum in the row is among its labels.
  bool HasLabelsOf(std::span<const Cell> row) const;

  Member member;
  std::string stored;  // The text of the binding that its table has.
  Binding binding;     // It may be ahead of that.
  int32_t last_id = 0;
  Lsn position = 0;  // It has the transactions that commit before this.
  // A whole copy, which the next commit puts in its place. It counts as following.
  std::shared_ptr<const StoredCopy> copy;
  bool has_new_binding = false;

  // The source's table has been altered before `due_at`, and is to have this binding from there on.
  std::optional<Binding> due;
  Lsn due_at = 0;
  // As of the last look: its leaves, and by a column's number the labels of its enum.
  std::set<uint32_t> leaves;
  std::map<int32_t, ValueType> enums;

  Relation relation;  // The log's last for it.
  Layout layout;      // Null until `relation` has been checked.
};

// A table that the stream's selection matches, and that cannot be followed.
struct LeftOut {
  std::string source;
  Message reason;
};

// A stream's tables, held against the source's catalog. `setting` and `source` must outlive it.
class Roster {
 public:
  Roster(const Setting& setting, Connection& source) : setting_(setting), source_(source) {}

  // `may_land` says whether a table's copy counts, if it is whole.
  Status Load(Lsn position, const std::function<bool(const std::string& table_id)>& may_land);

  // What the selection has that is no member yet. Those that can be followed go to `fit`.
  Result<std::vector<LeftOut>> FindNew(std::span<const TableLabel> all,
                                       std::vector<SourceTable>& fit) const;
  // Makes the table that is to follow it, or takes over that of an earlier stream.
  Status Admit(const SourceTable& source) const;

  // Acts on all that has changed at the source or in the tables. False if the roster is then out
  // of date, and must be loaded again. No batch may be committing meanwhile.
  Result<bool> Look();
  // The same, for a table whose next change has columns that its binding lacks.
  Result<bool> LookFor(Followed& table);

  std::list<Followed>& tables() { return tables_; }
  const std::vector<LeftOut>& left_out() const { return left_out_; }
  bool Any(Binding::State state) const;
  bool IsPublished(const Followed& table) const;  // At the last look.
  // Commits the state and the reason of `marked`.
  Status Mark(const Followed& table, const Binding& marked) const;

 private:
  Result<bool> IsStored(const Followed& table) const;
  Result<Message> ObstacleTo(const SourceTable& source) const;
  Result<bool> Resolve(Followed& table, std::span<const TableLabel> all) const;
  Result<bool> Check(Followed& table, const SourceTable* source);
  void Unpublish() const;

  const Setting& setting_;
  Connection& source_;
  std::list<Followed> tables_;
  SourceTables described_;
  std::vector<LeftOut> left_out_;
};

}  // namespace firn::pgstream
