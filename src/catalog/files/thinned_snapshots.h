#pragma once

#include <span>
#include <string>
#include <vector>

#include "db/database.h"

// The states of streams that have left their table's metadata, and whose files are still stored.
namespace firn::catalog {

struct ThinnedSnapshot {
  int64_t id = 0;
  int64_t committed_ms = 0;
  int64_t sequence_number = 0;
  std::string manifest_list;
  // Until when a client may be reading it.
  int64_t needed_until_ms = 0;
};

// Part of the transaction that removes the snapshots from the metadata.
Status RecordThinned(db::Session& session, std::string_view table_id,
                     std::span<const ThinnedSnapshot> snapshots);
// Oldest first. The times take account of the loads that SnapshotUses has stored.
Result<std::vector<ThinnedSnapshot>> ThinnedSnapshotsOf(db::Database& database,
                                                        std::string_view table_id);
Status ForgetThinned(db::Session& session, std::string_view table_id,
                     std::span<const db::Parameter> snapshot_ids);

}  // namespace firn::catalog
