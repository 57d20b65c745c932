#pragma once

#include "db/database.h"
#include "iceberg/table_metadata.h"

// Which files each table has been loaded from. It outlasts the snapshots that say so too.
namespace firn::catalog {

// In the summary of a snapshot that keeps no row of its parent.
inline constexpr std::string_view kReplacesAll = "firn.load.replaces-all";

struct LoadedFile {
  std::string sha256;
  std::string name;
  int64_t snapshot_id = 0;
  int64_t at_ms = 0;
};

// The load of a file with that checksum which main still builds on, if there is one: a rollback
// undoes a load, and so does a later snapshot that replaces all rows.
Result<std::optional<LoadedFile>> FindLoaded(db::Database& database, const std::string& table_id,
                                             const iceberg::TableMetadata& table,
                                             std::string_view sha256);

// A file's path may spell out an erased value.
Status ForgetLoadedNames(db::Database& database, const std::string& table_id);

// What a commit means for the record.
class LoadedFilesChange {
 public:
  void NoteLoad(const iceberg::Snapshot& snapshot, std::span<const LoadedFile> files);
  void NoteExpiry(const iceberg::TableMetadata& before, const iceberg::TableMetadata& after);
  // Part of the transaction that publishes it.
  Status Apply(db::Session& session, const std::string& table_id) const;

 private:
  std::vector<LoadedFile> added_;
  std::vector<int64_t> undone_;
  std::optional<int64_t> emptied_ms_;
};

}  // namespace firn::catalog
