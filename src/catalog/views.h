#pragma once

#include <optional>
#include <span>
#include <string>

#include "catalog/tables.h"
#include "iceberg/view.h"

namespace firn::catalog {

struct StoredView {
  std::string metadata_location;
  iceberg::ViewMetadata metadata;
};

// The content of views. Tables finds, renames and drops them.
class Views {
 public:
  Views(Context context, Tables& tables) : context_(context), tables_(tables) {}

  Result<StoredView> Create(const TableName& name, std::span<const iceberg::ViewUpdate> updates);
  Result<StoredView> Load(const TableRecord& record) const;
  // With `uuid`, kConflict unless it is the view's.
  Result<StoredView> Commit(std::string_view view_id, const std::optional<std::string>& uuid,
                            std::span<const iceberg::ViewUpdate> updates);
  Result<StoredView> Register(const TableName& name, std::string_view metadata_uri);
  // Stores the metadata, and returns the part of a transaction that makes it the record's next
  // version. A staged view then takes the record's name.
  Result<db::Database::Work> Prepare(const TableRecord& record, iceberg::ViewMetadata metadata);

 private:
  // Returns the file's path.
  Result<std::string> Store(const TableRecord& record, iceberg::ViewMetadata& metadata);
  Result<StoredView> Write(const TableRecord& record, iceberg::ViewMetadata metadata);
  db::Database::Work Publishing(const TableRecord& record, const std::string& path);

  Context context_;
  Tables& tables_;
};

}  // namespace firn::catalog
