#include "access/schema.h"

#include "db/migrations.h"

namespace firn::access {
namespace {

constexpr std::string_view kKeyTables = R"(
CREATE TABLE access_keys (
  access_key TEXT PRIMARY KEY,
  principal TEXT NOT NULL,
  sealed_secret TEXT NOT NULL,
  created_ms BIGINT NOT NULL
);
)";

constexpr std::string_view kGovernance = R"(
ALTER TABLE access_keys ADD COLUMN expires_ms BIGINT;
CREATE INDEX access_keys_by_principal ON access_keys (principal);

CREATE TABLE accounts (
  id TEXT PRIMARY KEY,
  name TEXT NOT NULL UNIQUE,
  kind TEXT NOT NULL,  -- user, oidc or group.
  created_ms BIGINT NOT NULL
);
INSERT INTO accounts SELECT 'root', 'root', 'user', COALESCE(MIN(created_ms), 0) FROM access_keys;

CREATE TABLE members (
  user_id TEXT NOT NULL REFERENCES accounts (id) ON DELETE CASCADE,
  group_id TEXT NOT NULL REFERENCES accounts (id) ON DELETE CASCADE,
  PRIMARY KEY (user_id, group_id)
) WITHOUT ROWID;

CREATE TABLE grants (
  account_id TEXT NOT NULL REFERENCES accounts (id) ON DELETE CASCADE,
  scope TEXT NOT NULL,      -- all, audit, bucket, namespace, table or tag.
  target_id TEXT NOT NULL,  -- For a tag, the bucket's.
  tag TEXT NOT NULL,
  level TEXT NOT NULL,
  limits TEXT NOT NULL,
  created_ms BIGINT NOT NULL,
  created_by TEXT NOT NULL,
  PRIMARY KEY (account_id, scope, target_id, tag, level)
) WITHOUT ROWID;
CREATE INDEX grants_by_target ON grants (target_id);

-- Records of the audit log that are not yet in the bucket.
CREATE TABLE audit_pending (
  number INTEGER PRIMARY KEY,
  record TEXT NOT NULL
);

-- The last one that is.
CREATE TABLE audit_head (
  seq BIGINT NOT NULL,
  hash TEXT NOT NULL
);
INSERT INTO audit_head VALUES (0, '');

-- Those that were found in the bucket, and that this database did not write.
CREATE TABLE audit_adopted (
  first_seq BIGINT PRIMARY KEY,
  last_seq BIGINT NOT NULL
);
)";

constexpr std::string_view kRecovery = R"(
-- What has changed since the bucket's records were written.
CREATE TABLE unsaved (
  id TEXT PRIMARY KEY,
  is_urgent BIGINT NOT NULL,
  taken_by BIGINT NOT NULL  -- The number of a record file that is being written with it, or 0.
) WITHOUT ROWID;
)";

constexpr std::string_view kSignInCodes = R"(
CREATE TABLE sign_in_codes (
  sha256 TEXT PRIMARY KEY,
  access_key TEXT NOT NULL,
  expires_ms BIGINT NOT NULL
);
)";

constexpr std::string_view kEndedSessions = R"(
-- Sessions whose tokens have been revoked. A row is kept for as long as its key.
CREATE TABLE ended_sessions (
  id TEXT PRIMARY KEY,
  access_key TEXT NOT NULL
) WITHOUT ROWID;
)";

constexpr std::string_view kAuditSums = R"(
-- Records of a fast stream's commits, of which those that are alike become one in audit_pending.
CREATE TABLE audit_unsummed (
  number INTEGER PRIMARY KEY,
  record TEXT NOT NULL,  -- Without the two columns below.
  at_ms BIGINT NOT NULL,
  snapshot_id BIGINT NOT NULL
);
)";

constexpr std::string_view kMigrations[] = {kKeyTables,   kGovernance,    kRecovery,
                                            kSignInCodes, kEndedSessions, kAuditSums};

}  // namespace

Status MigrateAccess(db::Database& database) {
  return db::Migrate(database, {"access", kMigrations});
}

}  // namespace firn::access
