#pragma once

#include "sql/transaction.h"

namespace firn::sql {

// Turns a transaction's changes of one table into a commit, with one snapshot for each branch, on
// top of whatever the table has become. Its arguments must outlive it.
class TableCommit {
 public:
  // `written` are the table's files that the transaction is to remove when it ends.
  TableCommit(Transaction& transaction, query::OpenTable& open, TableEdit& edit,
              const Caller& caller, std::set<std::string>& written);
  ~TableCommit();

  // False if it only has to confirm what the transaction has read.
  bool Writes() const;
  // Writes all that can be written ahead of the commit queue. The request refers to this object.
  Result<catalog::CommitRequest> Prepare();
  // Adds its own files to `written`, and after a commit takes out those that the table has.
  void HandOverFiles(bool is_committed) const;

 private:
  class Branch;

  Status SettleOwnFiles(const std::string& branch, query::RowChanges& changes);
  Status FindUniqueKeys();
  // With `is_final`, it also writes the snapshots.
  Result<std::vector<iceberg::Update>> Build(const table::Manifests& now, bool is_final);
  Status CheckDefinition(const iceberg::TableMetadata& now,
                         const iceberg::TableMetadata& next) const;

  Transaction& transaction_;
  query::OpenTable& open_;
  TableEdit& edit_;
  const Caller& caller_;
  std::set<std::string>& written_;
  table::Settings settings_;
  Resources resources_;
  std::vector<std::vector<int32_t>> unique_keys_;
  std::vector<std::unique_ptr<Branch>> branches_;
  std::set<std::string> listed_;  // The files of the last snapshots that it has built.
};

}  // namespace firn::sql
