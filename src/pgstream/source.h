// The source as a whole: what it must allow, its slot and publication, and its snapshots.
#pragma once

#include "base/budget.h"
#include "pgstream/definition.h"

namespace firn::pgstream {

// What all work for one stream needs. Its references must outlive that work.
struct Setting {
  Result<Connection> Connect(Connection::Kind kind = Connection::Kind::kPlain) const {
    return Connection::Open(connection, kind, wanted);
  }
  catalog::Author author() const { return stream.AuthorWith(lease); }
  db::Database& database() const { return catalog.context.database; }
  // The columns that --tables lists for it.
  std::span<const std::string> ColumnsOf(const TableLabel& table) const;

  catalog::Catalog& catalog;
  Budget& budget;
  Definition stream;
  Properties connection;
  Selection selection;
  Wanted wanted;
  tasks::Lease lease;
};

// Fails with all that must change at the source. It returns what had better change.
Result<std::vector<Message>> CheckSource(const Setting& setting, Connection& source);

struct Slot {
  // Nothing if there is none.
  static Result<std::optional<Slot>> Of(Connection& source, const Definition& stream);

  Lsn confirmed = 0;
  bool is_lost = false;  // The source has removed log that it needs.
  int64_t retained_bytes = 0;
  Lsn end = 0;                         // Of the source's log.
  std::optional<int64_t> spare_bytes;  // Until it is lost, if the source has such a limit.
};

// These do nothing if it is so already.
Status CreatePublication(Connection& source, const Definition& stream);
Status DropSlot(Connection& source, const Definition& stream);
Status DropPublication(Connection& source, const Definition& stream);
// It waits only briefly for the table's lock.
Status SetPublished(Connection& source, const Definition& stream, const SourceTable& table,
                    bool is_published);

// Puts a record in the log, and returns a position that is past all that has been committed and
// that replication will reach.
Result<Lsn> MarkLog(Connection& source);

// Why the source's log does not go on from `progress`, or empty if it does. It also sets the
// system and the timeline of `progress` to the source's.
Result<std::string> BreakInLog(Connection& replication, Progress& progress);

// The source's rows with just the transactions that commit before a position.
class Snapshot {
 public:
  // It waits for the source's open transactions that have written.
  static Result<Snapshot> Take(const Setting& setting);

  Lsn position() const { return position_; }
  // In the snapshot, for its catalog.
  Connection& connection() { return holder_; }
  // Begins a transaction that reads the snapshot.
  Status Enter(Connection& other) const;

 private:
  Snapshot(Connection holder, Lsn position) : holder_(std::move(holder)), position_(position) {}

  Connection holder_;
  Lsn position_;
  std::string name_;
};

}  // namespace firn::pgstream
