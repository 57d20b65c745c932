#include "streams/stream_runner.h"

namespace firn::streams {
namespace {

constexpr std::string_view kScripts[] = {R"(
CREATE TABLE IF NOT EXISTS stream_states (
  table_id TEXT NOT NULL,
  name TEXT NOT NULL,
  lag BIGINT,
  error TEXT NOT NULL,
  since_ms BIGINT NOT NULL,  -- When it began to fail, or to run.
  PRIMARY KEY (table_id, name)
) WITHOUT ROWID;
)",
                                         R"(
ALTER TABLE stream_states ADD COLUMN rate BIGINT NOT NULL DEFAULT 0;
CREATE TABLE stream_files (
  table_id TEXT NOT NULL,
  name TEXT NOT NULL,
  identity TEXT NOT NULL,  -- A hash of the file's URI.
  version TEXT NOT NULL,
  is_loaded BIGINT NOT NULL,
  uri TEXT NOT NULL,  -- These two are empty unless the file has been set aside.
  fault TEXT NOT NULL,
  PRIMARY KEY (table_id, name, identity)
) WITHOUT ROWID;
CREATE INDEX stream_files_set_aside ON stream_files (table_id, name) WHERE fault <> '';
)"};
constexpr std::string_view kPerTable[] = {"stream_states", "stream_files"};

}  // namespace

catalog::FeatureStorage StreamRunner::Storage() const {
  return {.migrations = {"streams", kScripts}, .per_table = kPerTable};
}

}  // namespace firn::streams
