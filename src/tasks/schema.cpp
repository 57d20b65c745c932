#include "tasks/schema.h"

namespace firn::tasks {
namespace {

constexpr std::string_view kTaskScripts[] = {R"(
CREATE TABLE IF NOT EXISTS servers (
  id TEXT PRIMARY KEY,  -- Of one process.
  seat TEXT NOT NULL,   -- Its host and data folder.
  beats BIGINT NOT NULL
);

CREATE TABLE IF NOT EXISTS leases (
  name TEXT PRIMARY KEY,
  server_id TEXT NOT NULL REFERENCES servers (id) ON DELETE CASCADE,
  token TEXT NOT NULL
);
CREATE INDEX IF NOT EXISTS leases_by_token ON leases (token);

CREATE TABLE IF NOT EXISTS jobs (
  number INTEGER PRIMARY KEY AUTOINCREMENT,
  id TEXT NOT NULL UNIQUE,
  table_id TEXT NOT NULL,
  kind TEXT NOT NULL,
  requested BIGINT NOT NULL,
  state TEXT NOT NULL,
  reason TEXT NOT NULL,
  error TEXT NOT NULL,
  started_ms BIGINT NOT NULL,
  finished_ms BIGINT,
  files_in BIGINT NOT NULL,
  bytes_in BIGINT NOT NULL,
  files_out BIGINT NOT NULL,
  bytes_out BIGINT NOT NULL,
  records BIGINT NOT NULL,
  details TEXT NOT NULL,
  server_id TEXT NOT NULL DEFAULT ''
);
ALTER TABLE jobs ADD COLUMN error_parts TEXT NOT NULL DEFAULT '[]';
CREATE INDEX IF NOT EXISTS jobs_by_table ON jobs (table_id, kind, number);
CREATE INDEX IF NOT EXISTS jobs_by_state ON jobs (state);

-- The columns are explained in task.h.
CREATE TABLE tasks (
  subject TEXT NOT NULL,
  kind TEXT NOT NULL,
  key TEXT NOT NULL,
  quiet_ms BIGINT NOT NULL,
  max_delay_ms BIGINT NOT NULL,
  follows_changes BIGINT NOT NULL,
  look_ms BIGINT NOT NULL,
  wake_ms BIGINT NOT NULL,
  changes BIGINT NOT NULL,
  first_change_ms BIGINT NOT NULL,
  last_change_ms BIGINT NOT NULL,
  failures BIGINT NOT NULL,
  PRIMARY KEY (subject, kind, key)
) WITHOUT ROWID;
CREATE INDEX tasks_by_time ON tasks (kind, look_ms);
)"};

}  // namespace

db::Migrations TaskMigrations() { return {"tasks", kTaskScripts}; }

}  // namespace firn::tasks
