// In firn 0.1 the catalog's migrations made the features' tables too, so these scripts change them.
// That is why each feature's first script makes its tables only if they do not exist.

#include "catalog/schema.h"

namespace firn::catalog {
namespace {

constexpr std::string_view kLoadedFileRemovals = R"(
ALTER TABLE loaded_files ADD COLUMN removed_ms BIGINT NOT NULL DEFAULT 9223372036854775807;
ALTER TABLE loaded_files ADD COLUMN undone_ms BIGINT NOT NULL DEFAULT 9223372036854775807;
)";

constexpr std::string_view kRecordedLoadedFiles = R"(
ALTER TABLE loaded_files RENAME COLUMN name TO required_name;
ALTER TABLE loaded_files ADD COLUMN name TEXT NOT NULL DEFAULT '';
UPDATE loaded_files SET name = required_name;
ALTER TABLE loaded_files DROP COLUMN required_name;
CREATE INDEX loaded_files_by_checksum ON loaded_files (sha256);
INSERT INTO unsaved SELECT DISTINCT sha256, 0, 0 FROM loaded_files;
)";

constexpr std::string_view kSnapshotUses = R"(
-- The snapshots of streamed tables that clients have loaded, or that jobs are reading.
CREATE TABLE snapshot_uses (
  table_id TEXT NOT NULL,
  kind BIGINT NOT NULL,  -- A SnapshotUse.
  snapshot_id BIGINT NOT NULL,
  at_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, kind, snapshot_id)
) WITHOUT ROWID;
)";

// The task queue takes the place of the feed, and of the features' own times. Every table that may
// have work gets a plan, from which its other tasks follow.
constexpr std::string_view kTaskQueue = R"(
INSERT INTO tasks SELECT id, 'plan', '', 0, 0, 0, 0, 0, 0, 9223372036854775807, 0, 0 FROM tables
  WHERE state <> 'purged' OR wake_ms IS NOT NULL OR id IN (SELECT table_id FROM feed WHERE position >
    COALESCE((SELECT position FROM feed_cursors WHERE follower = 'maintenance'), 0));
DELETE FROM jobs WHERE kind NOT IN ('erase', 'purge')
  AND table_id IN (SELECT id FROM tables WHERE state = 'purged');
DROP TABLE feed;
DROP TABLE feed_cursors;
DROP INDEX tables_by_wake;
ALTER TABLE tables DROP COLUMN wake_ms;

CREATE INDEX snapshot_uses_by_age ON snapshot_uses (table_id, kind, at_ms);

-- Long reads by firn itself, which keep the files of thinned-out states.
CREATE TABLE read_pins (
  scope TEXT NOT NULL,  -- A table's id, or empty for every table.
  since_ms BIGINT NOT NULL,
  renewed_ms BIGINT NOT NULL
);

-- The states of streams that have left the metadata, until their files are removed.
CREATE TABLE thinned_snapshots (
  table_id TEXT NOT NULL,
  committed_ms BIGINT NOT NULL,
  sequence_number BIGINT NOT NULL,
  snapshot_id BIGINT NOT NULL,
  manifest_list TEXT NOT NULL,
  needed_until_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, committed_ms, sequence_number, snapshot_id)
) WITHOUT ROWID;

-- The other engines that a table's streams wait for.
CREATE TABLE writer_claims (
  table_id TEXT NOT NULL,
  client TEXT NOT NULL,
  reason BIGINT NOT NULL,
  base TEXT NOT NULL,  -- What the client's last stale commit was made on.
  since_ms BIGINT NOT NULL,
  until_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, client)
) WITHOUT ROWID;

DROP INDEX replications_by_due;
ALTER TABLE replications DROP COLUMN due_ms;
ALTER TABLE replications DROP COLUMN failures;

DROP INDEX quality_by_due;
ALTER TABLE quality DROP COLUMN due_ms;
ALTER TABLE quality DROP COLUMN changes;

DROP INDEX alerts_by_due;
ALTER TABLE alerts DROP COLUMN attempts;
ALTER TABLE alerts RENAME COLUMN due_ms TO raised_ms;

UPDATE surveys SET seen_changes = -1;
ALTER TABLE surveys DROP COLUMN changes;

DROP INDEX follows_by_due;
ALTER TABLE follows DROP COLUMN due_ms;

-- A log whose version is not known is begun anew.
UPDATE mirrors SET version = -1 WHERE restarts_asked > restarts_done;
DROP INDEX mirrors_by_due;
ALTER TABLE mirrors DROP COLUMN due_ms;
ALTER TABLE mirrors DROP COLUMN changes;
ALTER TABLE mirrors DROP COLUMN restarts_asked;
ALTER TABLE mirrors DROP COLUMN restarts_done;

-- The ledger counts the delete files anew, with their targets.
ALTER TABLE live_files ADD COLUMN targets TEXT;
UPDATE tables SET counted_version = 0, counted_list = NULL
  WHERE id IN (SELECT table_id FROM partitions WHERE delete_files > 0);
DELETE FROM live_files WHERE is_data = 0;
DELETE FROM partitions WHERE data_files = 0;
UPDATE partitions SET delete_files = 0, delete_bytes = 0, deletes = 0;
)";

constexpr std::string_view kUpgrades[] = {kLoadedFileRemovals, kSnapshotUses, kRecordedLoadedFiles,
                                          kTaskQueue};

}  // namespace

std::span<const std::string_view> UpgradesOfFirstRelease() { return kUpgrades; }

}  // namespace firn::catalog
