#pragma once

#include "db/database.h"
#include "iceberg/table_metadata.h"

// Which files each table has been loaded from. It outlasts the snapshots that say so too.
namespace firn::load {

// In the summary of a snapshot that keeps no row of its parent.
inline constexpr std::string_view kReplacesAll = "firn.load.replaces-all";
struct LoadedFile {
  std::string sha256;
  std::string name;
  int64_t at_ms = 0;
  // Whether a later snapshot of main has removed rows, which may have been this file's.
  bool rows_removed_since = false;
};

// The newest load of a file with that checksum which main still builds on, if there is one: a
// rollback undoes a load, and so does a later snapshot that replaces all rows.
Result<std::optional<LoadedFile>> FindLoaded(db::Database& database, const std::string& table_id,
                                             const iceberg::TableMetadata& table,
                                             std::string_view branch, std::string_view sha256);

// A file's path may spell out an erased value.
Status ForgetLoadedNames(db::Database& database, const std::string& table_id);

// These are part of the transaction that publishes a commit, or that purges the table.
Status NoteLoadedFiles(db::Session& session, const std::string& table_id, int64_t snapshot_id,
                       int64_t at_ms, std::span<const LoadedFile> files);
// Records what the snapshots that a commit removes told of earlier loads. Null if nothing.
db::Database::Work NoteExpiredLoads(const std::string& table_id,
                                    const iceberg::TableMetadata& before,
                                    const iceberg::TableMetadata& after);
Status ForgetLoadedFiles(db::Session& session, const std::string& table_id);

}  // namespace firn::load
