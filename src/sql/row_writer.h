#pragma once

#include "formats/options.h"
#include "sql/transaction.h"
#include "table/batches/batch_spool.h"
#include "table/write/table_writer.h"

namespace firn::sql {

// The rows that a query has worked out for a command.
struct CommandRows {
  explicit CommandRows(const Budget& budget)
      : batches(budget.all().scratch, budget.all().memory / 32) {}
  Status Add(const table::Batch& batch);

  std::shared_ptr<arrow::Schema> schema;
  table::BatchSpool batches;
  int64_t count = 0;
  int64_t bytes = 0;
  // Of text in columns that are to be times with a zone. Null for UTC.
  const std::chrono::time_zone* zone = nullptr;
};

// The batch in the columns of `schema`. It fails at the first value that does not fit.
Result<table::Batch> ConformRows(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                                 const std::chrono::time_zone* zone = nullptr);
Failure RefuseRow(const formats::Fault& fault);

// What work on so many bytes of rows may use.
Result<Budget::Share> ShareFor(const Parts& parts, const Caller& caller, int64_t bytes);

// Adds rows to one branch of a table in a transaction. It holds few rows in memory, so that many
// small statements make one file. Its arguments must outlive it.
class RowWriter {
 public:
  RowWriter(Transaction& transaction, query::OpenTable& open, const std::string& branch,
            const Caller& caller, Resources resources);
  ~RowWriter();

  Status Start();
  // The columns that batches must have.
  const table::ReadSchema& stored() const { return stored_; }
  Status Add(const table::Batch& batch);
  // With `all`, it writes the held rows however few they are.
  Status Finish(bool all);

 private:
  Status WriteHeld();

  Transaction& transaction_;
  query::OpenTable& open_;
  query::RowChanges& changes_;
  BranchEdit& edit_;
  const Caller& caller_;
  const Resources resources_;
  table::ReadSchema stored_;
  table::Settings settings_;
  std::optional<table::TableWriter> writer_;
};

// Puts into files all the rows that are held for the table.
Status WriteHeldRows(Transaction& transaction, query::OpenTable& open, const Caller& caller);

}  // namespace firn::sql
