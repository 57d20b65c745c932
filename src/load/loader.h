#pragma once

#include "base/budget.h"
#include "formats/spool.h"
#include "load/batch_result.h"
#include "load/row_batch.h"
#include "load/side_table.h"
#include "load/turns.h"

namespace firn::load {

struct Progress {
  // "waiting", "checking", "loading" or "writing". The last counts rows, and the others bytes.
  std::string_view phase;
  int64_t done = 0;
  int64_t total = 0;
};

struct Outcome;

struct Request {
  catalog::TableName table;
  formats::Options options;
  std::vector<formats::Input> files;
  // Either in place of files.
  formats::TypedRows rows;
  // Each is taken or refused by itself, and the table must be the one of `table_id`.
  std::vector<const RowBatch*> row_batches;
  std::string table_id;
  // For the snapshot's summary.
  Properties summary;
  catalog::Author author;
  // Called often, one call at a time. An error from it stops the load.
  std::function<Status(const Progress&)> progress = [](const Progress&) { return Status(); };

  // Asked in the commit queue, with the table as it is then.
  std::function<Status(const iceberg::TableMetadata&)> confirm;
  // Part of the commit's transaction.
  std::function<Status(db::Session&, const Outcome&)> also;
  // For rows from the quarantine. Bad ones are only counted, and this gives what takes the others
  // out.
  std::function<Result<NamedCommit>(const Outcome&)> release;
  // Gives a change of another table, which is committed together with the load.
  std::function<NamedCommit(const Outcome&)> beside;
};

struct FileOutcome {
  const formats::Input* file = nullptr;
  int64_t rows = 0;
  bool skipped = false;
};

struct Outcome {
  bool created = false;
  // None if there was nothing to commit.
  std::optional<int64_t> snapshot_id;
  TableLoad::Figures figures;
  int64_t rows_quarantined = 0;
  catalog::TableName quarantine;
  std::vector<FileOutcome> files;
  std::vector<BatchResult> row_batches;
  std::string run_id;
  std::vector<Message> notices;
};

// Loads rows into tables, each load as one commit. Safe to share between threads.
class Loader : public catalog::Feature {
 public:
  // The arguments must outlive it.
  Loader(catalog::Catalog& catalog, Budget& budget) : catalog_(catalog), budget_(budget) {}

  Budget& budget() const { return budget_; }
  const Path& scratch() const { return budget_.all().scratch; }

  // After any failure but kOutcomeUnknown, nothing has changed. The result points into `request`.
  Result<Outcome> Load(const Request& request);

  // While it is held, this server's loads and streams do not commit to the table. A holder of a
  // share of the budget must not wait for it.
  Result<std::shared_ptr<void>> TakeTurn(const catalog::TableName& table,
                                         const std::function<Status()>& waiting) {
    return commits_.Take(table.ToString(), waiting);
  }

  catalog::FeatureStorage Storage() const override;
  Status OnCommit(catalog::CheckedCommit& commit) override;
  Status OnPurge(db::Session& session, const std::string& table_id) override;
  Status AfterErasure(const catalog::TableRecord& table, tasks::JobControl& control) override;

 private:
  struct Tries;

  Result<Outcome> TryOnce(const Request& request, Tries& tries);

  catalog::Catalog& catalog_;
  Budget& budget_;
  // A load never waits for its table while it holds a share, which other tables need. It takes
  // these in order: a place among the table's loads of files, the table's turn to commit, a share.
  Turns file_loads_{budget_.MostRunning(Budget::Use::kRequested) / 2};
  Turns commits_{1};
};

}  // namespace firn::load
