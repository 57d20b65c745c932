// What a transaction has done and not yet committed, as its later statements are to see it.
#pragma once

#include "catalog/tables.h"
#include "iceberg/positions.h"
#include "iceberg/view.h"

namespace firn::query {

// The namespace of a connection's temporary tables.
inline constexpr std::string_view kTemporarySpace = "pg_temp";
// The code with which a query fails if it needs rows that the server still holds in memory.
inline constexpr std::string_view kRowsAreHeld = "RowsAreHeld";

// How a branch's rows differ from those of its head. It is cheap to copy.
struct RowChanges {
  bool replaces_all = false;
  std::vector<iceberg::DataFile> added;
  // By the URI of a data file, which may be one of those.
  std::map<std::string, std::shared_ptr<const iceberg::Positions>> removed;
  bool has_held_rows = false;
};

// A table or view that the transaction has changed, or reads at a fixed version.
struct OpenTable {
  catalog::TableRecord record;  // As the database has it. That of a new one is staged.
  catalog::TableName name;      // As the transaction has it.
  bool is_dropped = false;
  // One of the two, unless only its name has changed. Of its snapshots a table has just the heads.
  catalog::TablePtr table;
  std::shared_ptr<const iceberg::ViewMetadata> view;
  // A branch that the table lacks starts at main's head.
  std::map<std::string, RowChanges> branches;
  std::map<int32_t, Properties> new_column_tags;  // By field id.

  bool IsNew() const { return record.state == catalog::TableState::kStaged; }
};

struct Uncommitted {
  std::map<std::string, OpenTable> tables;  // By id.
  std::vector<catalog::NamespaceName> made_spaces;
  std::vector<catalog::NamespaceName> dropped_spaces;

  const OpenTable* Find(const std::string& id) const {
    const auto found = tables.find(id);
    return found == tables.end() ? nullptr : &found->second;
  }
};

// A file that no snapshot lists yet, in the form that readers take. No delete reaches it.
inline iceberg::ManifestEntry UncommittedEntry(const iceberg::DataFile& file) {
  return {.sequence_number = INT64_MAX, .file = file};
}

Result<JsonObject> ToJson(const Uncommitted& work);
Result<Uncommitted> UncommittedFromJson(const Json& json, const table::Warehouse& warehouse);

}  // namespace firn::query
