#include "volume/volumes.h"

namespace firn::volume {
namespace {

constexpr std::string_view kScripts[] = {R"(
CREATE TABLE IF NOT EXISTS volumes (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  quota_bytes BIGINT,
  is_deleted BIGINT NOT NULL,  -- It keeps its name until its files are gone.
  created_ms BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS volume_states (
  volume_id TEXT PRIMARY KEY,
  files BIGINT NOT NULL DEFAULT 0,    -- These two are sums over volume_files.
  bytes BIGINT NOT NULL DEFAULT 0,
  changes BIGINT NOT NULL DEFAULT 0,  -- The number of the last,
  saved BIGINT NOT NULL DEFAULT 0,    -- and of the last that the bucket's journal has; or -1.
  counted_ms BIGINT NOT NULL DEFAULT 0
);

-- What an object cannot say of itself. The bucket decides which files there are.
CREATE TABLE IF NOT EXISTS volume_files (
  volume_id TEXT NOT NULL,
  folder TEXT NOT NULL,
  name TEXT NOT NULL,     -- A folder's ends in '/'.
  size BIGINT NOT NULL,
  version TEXT NOT NULL,  -- The store's, of the bytes that modified_ns and facts are about.
  mode BIGINT,
  owner_id BIGINT,
  group_id BIGINT,
  modified_ns BIGINT,
  target TEXT NOT NULL,   -- Of a symbolic link.
  facts TEXT NOT NULL,    -- What an S3 client is to get back.
  PRIMARY KEY (volume_id, folder, name)
) WITHOUT ROWID;

CREATE TABLE IF NOT EXISTS volume_changes (
  volume_id TEXT NOT NULL,
  number BIGINT NOT NULL,
  path TEXT NOT NULL,
  is_deep BIGINT NOT NULL,  -- All that is below it may have changed too.
  origin TEXT NOT NULL,     -- The mount that made it.
  PRIMARY KEY (volume_id, number)
) WITHOUT ROWID;

-- The renames that are under way.
CREATE TABLE IF NOT EXISTS volume_moves (
  id TEXT PRIMARY KEY,
  volume_id TEXT NOT NULL,
  source TEXT NOT NULL,
  target TEXT NOT NULL
);

-- The DELETEs and copies that may still reach the store. Nothing else is written to their keys.
CREATE TABLE volume_requests (
  id TEXT PRIMARY KEY,
  key TEXT NOT NULL,
  version TEXT NOT NULL,  -- Of a copy's source. Empty for a DELETE.
  found TEXT,             -- The version that it is to remove or replace. Null once that tells nothing.
  until_ms BIGINT NOT NULL
);
)"};
constexpr catalog::RecordedTable kRecorded[] = {
    {"volumes", "id,name,quota_bytes,is_deleted,created_ms"}};

}  // namespace

catalog::FeatureStorage Volumes::Storage() const {
  return {.migrations = {"volume", kScripts}, .recorded = kRecorded};
}

}  // namespace firn::volume
