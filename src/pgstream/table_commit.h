#pragma once

#include "load/upsert.h"
#include "pgstream/batch.h"
#include "pgstream/text_rows.h"
#include "table/write/table_writer.h"

namespace firn::pgstream {

// Turns a batch's changes of one table into one snapshot. Its arguments must outlive it.
class TableCommit {
 public:
  TableCommit(const Setting& setting, const Batch& batch, std::string table_id,
              const TableChanges& changes, Resources resources)
      : setting_(setting),
        batch_(batch),
        table_id_(std::move(table_id)),
        changes_(changes),
        resources_(std::move(resources)) {}
  // Removes the files that it has written and that no commit has.
  ~TableCommit();

  const std::string& table_id() const { return table_id_; }
  // Writes all that can be written ahead of the commit queue.
  Status Prepare();
  // If the failure is the table's own, it stops the table or marks it for a copy.
  Status Settle(const Status& outcome) const;
  // The request refers to this object.
  catalog::CommitRequest Request();
  Status Conclude(const Status& committed);

 private:
  bool Replaces() const { return changes_.copy != nullptr || changes_.truncates; }
  Result<std::vector<iceberg::Update>> DefinitionUpdates(const iceberg::TableMetadata& now) const;
  Status StageBase();
  Status ReadChanges();
  Status WriteRows(const table::Manifests& table);
  Result<table::SnapshotChange> ChangeOn(const table::Manifests& table);
  Result<std::vector<iceberg::Update>> Build(const table::Manifests& now);

  const Setting& setting_;
  const Batch& batch_;
  const std::string table_id_;
  const TableChanges& changes_;
  const Resources resources_;
  std::shared_ptr<void> pin_;
  table::IndexCache::Hold index_hold_;
  catalog::TablePtr table_;
  // With the new columns. If the rows are replaced, its head has those of the copy, if any.
  iceberg::TableMetadata metadata_;
  table::Settings settings_;
  std::vector<iceberg::DataFile> copied_;
  table::ReadSchema stored_;
  std::optional<load::Upsert> upsert_;
  std::optional<table::TableWriter> writer_;
  std::optional<table::RowDropper> dropper_;
  table::LiveFiles live_;
  table::RowsByFile replaced_;
  table::SnapshotChange planned_;
  std::set<std::string> listed_;  // The files of the last snapshot that it has built.
  std::set<std::string> kept_;
  int32_t misfit_field_ = 0;
};

}  // namespace firn::pgstream
