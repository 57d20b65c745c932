#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "catalog/tables.h"
#include "iceberg/requirement.h"
#include "iceberg/update.h"

namespace firn::catalog {

struct CommitRequest {
  std::vector<iceberg::Requirement> requirements;
  std::vector<iceberg::Update> updates;
  // In place of `updates`, for firn's own changes: makes them from the table as it is when the
  // commit's turn comes, so they are never stale. May be called more than once.
  std::function<Result<std::vector<iceberg::Update>>(const table::Manifests&)> build;
  // If not empty, a later request with the same receipt succeeds without being applied.
  std::string receipt;
  std::string_view origin = kFromClient;
};

// The next version of one table, as commits are added to it.
class Draft {
 public:
  // `base` is null if the table is only staged.
  Draft(Context context, TableRecord record, TablePtr base);

  // Checks a commit against the draft and its files, and applies it. A failure changes nothing.
  Status Add(const CommitRequest& request);
  bool empty() const { return feed_entries_.empty(); }
  const TablePtr& base() const { return base_; }

  // Stores the metadata file, to which nothing refers until Publish.
  Result<TablePtr> Write();
  // Makes it the table's version, as part of the caller's transaction. Fails with kLostSwap as
  // its code if something that the checks relied on has changed.
  Status Publish(db::Session& session, const Feed& feed) const;
  // Removes the metadata file, after a Publish that is known to have failed.
  void Discard() const;

  static constexpr std::string_view kLostSwap = "LostSwap";

 private:
  Result<bool> HasReceipt(const std::string& receipt) const;
  Result<std::vector<std::string>> VerifyFiles(const iceberg::TableMetadata& next,
                                               std::span<const iceberg::Update> updates) const;
  Status RecordReferences(db::Session& session) const;

  Context context_;
  TableRecord record_;
  TablePtr base_;
  table::TableFiles files_;
  iceberg::TableMetadata metadata_;
  std::string metadata_path_;
  std::set<std::string> new_paths_;
  std::vector<std::string> forgotten_metadata_;
  std::set<std::string> receipts_;
  std::vector<FeedEntry> feed_entries_;
  bool shrinks_ = false;
};

}  // namespace firn::catalog
