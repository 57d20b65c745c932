#pragma once

#include "catalog/commit/author.h"
#include "iceberg/requirement.h"
#include "iceberg/update.h"
#include "table/snapshot/verify_snapshot.h"

namespace firn::catalog {

// How long a commit's receipt is kept, and the record that maintenance made a snapshot.
inline constexpr int64_t kHistoryMs = 7 * kDayMs;

inline constexpr std::string_view kFromClient = "client";
inline constexpr std::string_view kFromMaintenance = "maintenance";

struct CommitRequest {
  std::vector<iceberg::Requirement> requirements;
  std::vector<iceberg::Update> updates;
  // In place of `updates`, for firn's own changes: makes them from the table as it is when the
  // commit's turn comes, so they are never stale. May be called more than once.
  std::function<Result<std::vector<iceberg::Update>>(const table::Manifests&)> build;
  // In place of both, for a replica or an import: makes its next metadata from what it has, at that
  // version.
  std::function<Result<iceberg::TableMetadata>(const iceberg::TableMetadata&, int64_t)>
      replace_metadata;
  // If not empty, a later request with the same receipt succeeds without being applied.
  std::string receipt;
  // Writers' commits are rebased over the snapshots of maintenance.
  std::string_view origin = kFromClient;
  // Empties the metadata log, so that older metadata files can be removed.
  bool forgets_history = false;
  // The schema that checks are to compare the new one with, if not the table's own. A load gives
  // one when it replaces columns that never had a value.
  std::optional<iceberg::Schema> baseline_schema;
  Author author;
  // Lets it remove locked snapshots, whose locks then end.
  bool overrides_locks = false;
  // Part of the transaction that publishes it. After LostSwap() the commit is built again. It
  // locks only this table.
  db::Database::Work also;
  // The Committer's own notes, which it keeps here between two turns in the queue.
  mutable table::DuplicateSearch duplicates;
};

}  // namespace firn::catalog
