// Copies tables into files that no snapshot lists yet. The log's later changes are applied to
// those, and only then do they take the place of the table's rows.
#pragma once

#include <future>

#include "pgstream/source.h"
#include "table/read/file_reader.h"

namespace firn::pgstream {

// The code of the error by which a table has been altered or rewritten since a snapshot.
inline constexpr std::string_view kOvertaken = "Overtaken";

// Some of a leaf's pages.
struct PageRange {
  uint32_t leaf = 0;
  int64_t first = 0;
  int64_t end = 0;  // 0 for all that follow.
};

// Reads those rows of `snapshot`, in the binding's columns. It holds the table's lock only
// meanwhile. `on_misfit` hears of the column that has a value which its type cannot hold.
Status ReadSourceRows(Connection& connection, const Snapshot& snapshot, const SourceTable& source,
                      const Binding& binding, const PageRange& range, const table::BatchSink& sink,
                      const std::function<void(int32_t field_id)>& on_misfit);

// A copy as the database has it, part by part, so that it goes on after a crash.
struct StoredCopy {
  // Nothing if the table has none.
  static Result<std::optional<StoredCopy>> Of(db::Database& database, const std::string& table_id);

  bool IsWhole() const { return manifests.size() == ranges.size(); }
  Result<std::vector<iceberg::DataFile>> Files(const iceberg::TableMetadata& table) const;

  std::string id;
  Binding binding;
  std::vector<PageRange> ranges;
  int32_t spec_id = 0;
  // The positions of its first and last snapshots. They differ if it has been resumed.
  Lsn first = 0;
  Lsn last = 0;
  std::map<size_t, std::string> manifests;  // Of the ranges that are done.
  int64_t rows = 0;
};

// Copies some tables from one snapshot, on other threads. A table that cannot be copied is stopped,
// and one that changes its columns meanwhile is left without a whole copy.
class Copier {
 public:
  // `setting` must outlive it.
  Copier(const Setting& setting, std::vector<Member> members);
  ~Copier();

  bool Has(const std::string& table_id) const;
  bool HasEnded() const;
  // Once it has ended.
  Status TakeOutcome() { return outcome_.get(); }
  // What it has read of the parts that are not done.
  int64_t RowsUnderWay(const std::string& table_id) const;
  bool HasSnapshot() const { return has_snapshot_; }

 private:
  struct Job;

  Status Run();
  Status Plan(Job& job, Snapshot& snapshot);
  Status CopyRange(Job& job, const Snapshot& snapshot, size_t range, Connection& connection);
  Status Settle(Job& job, const Status& outcome) const;

  Setting setting_;
  std::list<Job> jobs_;
  std::atomic<bool> is_stopping_ = false;
  std::atomic<bool> has_snapshot_ = false;
  std::future<Status> outcome_;
};

}  // namespace firn::pgstream
