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

 private:
  Result<StoredView> Write(const TableRecord& record, iceberg::ViewMetadata metadata);
  Status Publish(const TableRecord& record, const std::string& path);

  Context context_;
  Tables& tables_;
};

}  // namespace firn::catalog
