#pragma once

#include <string>
#include <vector>

#include "catalog/buckets.h"
#include "catalog/feed.h"
#include "catalog/tables.h"
#include "table/settings.h"

namespace firn::catalog {

inline constexpr int64_t kMaxTags = 50;

struct PropertyChange {
  Properties set;
  std::vector<std::string> unset;
};

// What buckets and tables have besides Iceberg's metadata: tags, and settings for maintenance.
// Settings have the names of the table properties that they stand in for.
class Attributes {
 public:
  Attributes(Context context, Feed& feed) : context_(context), feed_(feed) {}

  // `owner_id` is a bucket's or a table's.
  Result<Properties> Tags(std::string_view owner_id) const;
  Status ChangeTags(std::string_view owner_id, const PropertyChange& change);

  Result<Properties> Settings(std::string_view owner_id) const;
  Status ChangeSettings(const BucketRecord& bucket, const PropertyChange& change);
  Status ChangeSettings(const TableRecord& table, const PropertyChange& change);

 private:
  Context context_;
  Feed& feed_;
};

// Refuses what is no setting, and a value that cannot be used.
Status CheckSettings(const Properties& settings);

// What holds for a table: its bucket's settings, overridden in turn by the properties of its
// namespaces from the top down, by its own settings, and by `properties`.
Result<Properties> EffectiveProperties(db::Database& database, const TableRecord& table,
                                       Properties properties);
Result<table::Settings> SettingsOf(db::Database& database, const TableRecord& table,
                                   Properties properties);

// For use inside another transaction.
Status WriteTags(db::Session& session, std::string_view owner_id, const PropertyChange& change);

}  // namespace firn::catalog
