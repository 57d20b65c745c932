#include "catalog/schema.h"

#include <ranges>

#include "access/schema.h"
#include "catalog/attributes.h"
#include "tasks/schema.h"

namespace firn::catalog {
namespace {

constexpr int64_t kFirstScriptVersion = 12;

// A `path` is relative to its table's folder.
constexpr std::string_view kCatalogScripts[] = {R"(
CREATE TABLE buckets (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  created_ms BIGINT NOT NULL
);

CREATE TABLE namespaces (
  id TEXT PRIMARY KEY,
  bucket TEXT NOT NULL REFERENCES buckets (name),
  name TEXT NOT NULL,    -- Its levels, joined by 0x1F.
  parent TEXT NOT NULL,  -- Empty at the top.
  properties TEXT NOT NULL,
  created_ms BIGINT NOT NULL,
  UNIQUE (bucket, name)
);
CREATE INDEX namespaces_by_parent ON namespaces (bucket, parent, name);

CREATE TABLE tables (
  id TEXT PRIMARY KEY,                        -- Names its folder, and is never used again.
  bucket TEXT NOT NULL,
  namespace TEXT NOT NULL,
  name TEXT NOT NULL,
  kind TEXT NOT NULL,                         -- table or view.
  state TEXT NOT NULL,                        -- staged, live, dropped, released or purged.
  version BIGINT NOT NULL DEFAULT 0,
  metadata_path TEXT,                         -- Null until its first commit.
  overwrites BIGINT NOT NULL DEFAULT 0,       -- How often a file in its folder was replaced.
  shrunk_version BIGINT NOT NULL DEFAULT 0,   -- The last version that let go of snapshots.
  pruned_version BIGINT NOT NULL DEFAULT 0,   -- Up to which referenced_files reflects that.
  counted_version BIGINT NOT NULL DEFAULT 0,  -- The version that live_files describes, or minus
  counted_list TEXT,                          -- the one that it will; and its head's list.
  unswept_ms BIGINT,                          -- The first change since the last sweep.
  sweep_ms BIGINT,                            -- When what that sweep left is due.
  created_ms BIGINT NOT NULL,
  modified_ms BIGINT NOT NULL,
  source TEXT NOT NULL DEFAULT '',            -- A replica's ARN, or what an import follows.
  is_tiered BIGINT NOT NULL DEFAULT 0,
  warm_since_ms BIGINT                        -- No warm file was last used before this.
);
CREATE UNIQUE INDEX tables_by_name ON tables (bucket, namespace, name) WHERE state = 'live';
CREATE INDEX tables_by_state ON tables (bucket, state);
CREATE INDEX tables_by_source ON tables (source);

CREATE TABLE attributes (
  owner_id TEXT NOT NULL,  -- Mostly a bucket's or a table's.
  kind TEXT NOT NULL,      -- Such as setting or tag. Features add their own.
  key TEXT NOT NULL,
  value TEXT NOT NULL,
  PRIMARY KEY (owner_id, kind, key)
) WITHOUT ROWID;
CREATE INDEX attributes_by_kind ON attributes (kind, key);

CREATE TABLE replies (
  key TEXT PRIMARY KEY,    -- A hash of the caller and the idempotency key.
  request TEXT NOT NULL,   -- A hash of the request.
  status BIGINT NOT NULL,  -- 0 while the outcome is not known.
  body TEXT NOT NULL,
  at_ms BIGINT NOT NULL
);
CREATE INDEX replies_by_age ON replies (at_ms);

-- The snapshots that maintenance has committed.
CREATE TABLE own_snapshots (
  table_id TEXT NOT NULL,
  snapshot_id BIGINT NOT NULL,
  sequence_number BIGINT NOT NULL,
  parent_id BIGINT NOT NULL,
  parent_list TEXT NOT NULL,
  at_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, snapshot_id)
) WITHOUT ROWID;
CREATE INDEX own_snapshots_by_age ON own_snapshots (table_id, at_ms);

-- Metadata files that have left the metadata log.
CREATE TABLE spent_metadata (
  table_id TEXT NOT NULL,
  path TEXT NOT NULL,
  PRIMARY KEY (table_id, path)
) WITHOUT ROWID;

CREATE TABLE noncurrent_files (
  table_id TEXT NOT NULL,
  path TEXT NOT NULL,
  size BIGINT NOT NULL,
  since_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, path)
) WITHOUT ROWID;

CREATE TABLE receipts (
  table_id TEXT NOT NULL,
  request TEXT NOT NULL,
  at_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, request)
) WITHOUT ROWID;
CREATE INDEX receipts_by_age ON receipts (table_id, at_ms);

CREATE TABLE referenced_files (
  table_id TEXT NOT NULL,
  path TEXT NOT NULL,
  version BIGINT NOT NULL,  -- The last one that added a reference.
  crc64 TEXT,               -- Of a file that firn wrote.
  PRIMARY KEY (table_id, path)
) WITHOUT ROWID;

CREATE TABLE tombstones (
  table_id TEXT NOT NULL,
  path TEXT NOT NULL,       -- Hashed, since a path may spell out an erased value.
  pending BIGINT NOT NULL,  -- How many deletes and overwrites may still be under way.
  at_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, path)
) WITHOUT ROWID;
CREATE INDEX tombstones_by_age ON tombstones (at_ms);

CREATE TABLE objects (
  table_id TEXT NOT NULL,
  path TEXT NOT NULL,
  version TEXT NOT NULL,  -- The store's, of the bytes that this row describes.
  etag TEXT NOT NULL,
  crc64 TEXT NOT NULL,    -- CRC-64/NVME, in hex.
  headers TEXT NOT NULL,
  upload_id TEXT NOT NULL,
  at_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, path)
) WITHOUT ROWID;
CREATE INDEX objects_by_age ON objects (table_id, at_ms);

CREATE TABLE uploads (
  id TEXT PRIMARY KEY,
  table_id TEXT NOT NULL,
  path TEXT NOT NULL,
  store_upload TEXT NOT NULL,
  headers TEXT NOT NULL,
  created_ms BIGINT NOT NULL
);
CREATE INDEX uploads_by_path ON uploads (table_id, path);

CREATE TABLE upload_parts (
  upload_id TEXT NOT NULL REFERENCES uploads (id) ON DELETE CASCADE,
  number BIGINT NOT NULL,
  size BIGINT NOT NULL,
  version TEXT NOT NULL,
  etag TEXT NOT NULL,
  crc64 TEXT NOT NULL,
  headers TEXT NOT NULL,
  created_ms BIGINT NOT NULL,
  PRIMARY KEY (upload_id, number)
) WITHOUT ROWID;

CREATE TABLE live_files (
  table_id TEXT NOT NULL,
  identity TEXT NOT NULL,
  partition_key TEXT NOT NULL,
  is_data BIGINT NOT NULL,
  size BIGINT NOT NULL,
  records BIGINT NOT NULL,
  sequence_number BIGINT NOT NULL,
  arrangement BIGINT NOT NULL,
  problem TEXT,  -- Why it cannot be rewritten.
  targets TEXT,  -- Of a file that deletes by position: how many rows of which data files.
  PRIMARY KEY (table_id, identity)
) WITHOUT ROWID;
CREATE INDEX live_files_by_size ON live_files (table_id, is_data, size);

CREATE TABLE partitions (
  table_id TEXT NOT NULL,
  partition_key TEXT NOT NULL,
  spec_id BIGINT NOT NULL,
  label TEXT NOT NULL,
  data_files BIGINT NOT NULL DEFAULT 0,
  data_bytes BIGINT NOT NULL DEFAULT 0,
  records BIGINT NOT NULL DEFAULT 0,
  delete_files BIGINT NOT NULL DEFAULT 0,
  delete_bytes BIGINT NOT NULL DEFAULT 0,
  deletes BIGINT NOT NULL DEFAULT 0,
  PRIMARY KEY (table_id, partition_key)
) WITHOUT ROWID;

CREATE TABLE snapshot_locks (
  table_id TEXT NOT NULL,
  snapshot_id BIGINT NOT NULL,
  until_ms BIGINT NOT NULL,
  locked_by TEXT NOT NULL,
  reason TEXT NOT NULL,
  fingerprint TEXT NOT NULL,
  PRIMARY KEY (table_id, snapshot_id)
) WITHOUT ROWID;

CREATE TABLE facts (
  table_id TEXT PRIMARY KEY,
  owner TEXT NOT NULL,
  description TEXT NOT NULL,
  columns TEXT NOT NULL
);

-- The numbers of files in the bucket's catalog/ folder.
CREATE TABLE records (
  issued BIGINT NOT NULL,     -- The last that a server has set out to write.
  stored BIGINT NOT NULL,     -- The last file of changes that is known to be there.
  whole BIGINT NOT NULL,      -- The last that holds the whole catalog,
  whole_rows BIGINT NOT NULL  -- and its size.
);
INSERT INTO records VALUES (0, 0, 0, 0);

CREATE TABLE file_tiers (
  table_id TEXT NOT NULL,
  path TEXT NOT NULL,
  read_ms BIGINT NOT NULL,
  is_cold BIGINT NOT NULL,
  PRIMARY KEY (table_id, path)
) WITHOUT ROWID;

-- The snapshots of streamed tables that clients have loaded, or that jobs are reading.
CREATE TABLE snapshot_uses (
  table_id TEXT NOT NULL,
  kind BIGINT NOT NULL,  -- A SnapshotUse.
  snapshot_id BIGINT NOT NULL,
  at_ms BIGINT NOT NULL,
  PRIMARY KEY (table_id, kind, snapshot_id)
) WITHOUT ROWID;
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
)"};

// Those that may have very many rows for a table, each with the second column of its primary key.
constexpr std::pair<std::string_view, std::string_view> kLargePerTable[] = {
    {"referenced_files", "path"}, {"live_files", "identity"},   {"partitions", "partition_key"},
    {"objects", "path"},          {"receipts", "request"},      {"own_snapshots", "snapshot_id"},
    {"spent_metadata", "path"},   {"noncurrent_files", "path"}, {"file_tiers", "path"}};
constexpr std::string_view kSmallPerTable[] = {"snapshot_locks", "snapshot_uses",
                                               "thinned_snapshots", "writer_claims", "facts"};

// Leaves at most one transaction's worth of the table's rows in each of the large ones.
Status ShrinkRowsOf(db::Database& database, const std::string& table_id) {
  const auto limit = static_cast<int64_t>(db::kRowsPerWrite);
  for (const auto& [name, key] : kLargePerTable) {
    const std::string nth = fmt::format(
        "SELECT {1} FROM {0} WHERE table_id = ? ORDER BY {1} LIMIT 1 OFFSET ?", name, key);
    while (const std::optional<db::Row> row = FIRN_TRY(database.QueryOne(nth, {table_id, limit}))) {
      FIRN_TRY(database.ExecuteFor(
          {table_id}, fmt::format("DELETE FROM {} WHERE table_id = ? AND {} < ?", name, key),
          {table_id, row->AsParameters().front()}));
    }
  }
  return {};
}

}  // namespace

Status MigrateAll(db::Database& database, const Features& features) {
  FIRN_TRY(access::MigrateAccess(database));
  FIRN_TRY(db::Migrate(database, tasks::TaskMigrations()));
  FIRN_TRY(db::Migrate(
      database, {"catalog", kCatalogScripts, kFirstScriptVersion, UpgradesOfFirstRelease()}));
  for (const Feature* feature : features) {
    const db::Migrations migrations = feature->Storage().migrations;
    if (!migrations.scripts.empty()) FIRN_TRY(db::Migrate(database, migrations));
  }
  return {};
}

Status ForgetTable(db::Database& database, const Features& features, const std::string& table_id) {
  FIRN_TRY(ShrinkRowsOf(database, table_id));
  std::vector<std::string_view> names(std::from_range, kSmallPerTable);
  names.append_range(std::views::keys(kLargePerTable));
  for (const Feature* feature : features) names.append_range(feature->Storage().per_table);
  return database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(features.Each(&Feature::OnPurge, session, table_id));
    for (const std::string_view name : names)
      FIRN_TRY(session.Send(fmt::format("DELETE FROM {} WHERE table_id = ?", name), {table_id}));
    FIRN_TRY(tasks::Jobs::Forget(session, table_id));
    return ForgetAttributes(session, table_id);
  });
}

}  // namespace firn::catalog
