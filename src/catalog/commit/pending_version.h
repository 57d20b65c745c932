#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "catalog/commit/reconcile.h"
#include "catalog/feature.h"
#include "catalog/files/references.h"
#include "catalog/tables.h"

namespace firn::catalog {

Result<bool> HasReceipt(db::Database& database, std::string_view table_id,
                        std::string_view receipt);

// The next version of one table, as commits are added to it.
class PendingVersion {
 public:
  // `base` is null unless the table is live and has metadata. One that is not live becomes so,
  // under the record's name.
  PendingVersion(Context context, TableRecord record, TablePtr base);

  // On a remote store, fetches side by side what Add would fetch for them one after the other.
  void ReadAhead(std::span<const CommitRequest* const> requests) const;
  // Checks a commit against the pending version and its files, and applies it. A failure changes
  // nothing.
  Status Add(const CommitRequest& request);
  // In place of any commit: checks a metadata file that someone else wrote, and takes it as it is.
  Status Adopt(std::string_view uri, const CommitRequest& request);
  bool empty() const { return audit_entries_.empty(); }
  const std::string& table_id() const { return record_.id; }

  // Adds the commits that features have asked for, and stores the metadata file. Nothing refers to
  // that file until Publish.
  Result<TablePtr> Write();
  // Whether Publish changes only this table. Else it also gives the table its name.
  bool ChangesOnlyItsTable() const { return base_ != nullptr; }
  // Makes it the table's version, as part of the caller's transaction. Fails with kLostSwap as
  // its code if something that the checks relied on has changed.
  Status Publish(db::Session& session, const TableChanges& changes, access::AuditLog& audit) const;
  // Fails in the same way unless the table is still as the pending version found it.
  Status Confirm(db::Session& session) const;
  // After a Publish that has succeeded.
  void ForgetFreshChecksums() const;
  // Removes the metadata file, after a Publish that is known to have failed.
  void Discard() const;

 private:
  Status Apply(const CommitRequest& request);
  Status ReplaceMetadata(const CommitRequest& request);
  Status Replace(iceberg::TableMetadata next, const CommitRequest& request);
  // Takes a commit that has passed every check.
  void Accept(CheckedCommit& commit, Paths paths, std::span<const int64_t> unlocked = {});
  Result<Paths> VerifyFiles(const table::Manifests& manifests,
                            std::span<const iceberg::Update> updates,
                            table::DuplicateSearch& duplicates) const;
  Status RefuseTombstoned(const Paths& paths) const;
  Result<std::vector<int64_t>> CheckLocks(const iceberg::TableMetadata& next, bool overrides) const;
  Status TrimLog();
  Status AddReferencesAhead();

  Context context_;
  TableRecord record_;
  TablePtr base_;
  table::TableFiles files_;
  // What rebasing has written. It is stored with the metadata file.
  table::HeldFiles held_;
  // Null on a folder. Publish fails if a file has been replaced or deleted since `record_` was
  // read.
  std::unique_ptr<table::SeenFiles> seen_;
  iceberg::TableMetadata metadata_;
  int64_t version_;
  std::string metadata_path_;
  std::optional<std::string> adopted_json_;
  Paths new_paths_;
  Paths referenced_ahead_;  // New paths that Publish need not refer to.
  std::vector<OwnSnapshot> own_snapshots_;
  std::vector<std::string> forgotten_metadata_;
  std::set<std::string> receipts_;
  std::vector<access::AuditEntry> audit_entries_;
  std::vector<tasks::Lease> leases_;
  std::vector<db::Database::Work> also_;
  std::vector<int64_t> ended_locks_;
  std::optional<Facts> new_facts_;
  std::vector<CommitRequest> follow_ups_;
  bool changes_settings_ = false;
  bool shrinks_ = false;
  bool forgets_history_ = false;
};

}  // namespace firn::catalog
