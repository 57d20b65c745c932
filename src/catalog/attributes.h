#pragma once

#include <string>
#include <vector>

#include "catalog/buckets.h"
#include "catalog/table_changes.h"
#include "catalog/tables.h"
#include "table/settings.h"

namespace firn::catalog {

inline constexpr int64_t kMaxTags = 50;

inline constexpr std::string_view kTagKind = "tag";
inline constexpr std::string_view kColumnTagKind = "column-tag";
inline constexpr std::string_view kDroppedColumnKind = "dropped-column";
inline constexpr std::string_view kUnreviewedColumnKind = "unreviewed-column";
inline constexpr std::string_view kReviewedNamesKind = "reviewed-names";
inline constexpr std::string_view kInheritedTagKind = "inherited-tag";
inline constexpr std::string_view kInheritedIdKind = "inherited-id";
inline constexpr std::string_view kContractKind = "contract";
// The keys are the ids of tables whose raw rows it holds.
inline constexpr std::string_view kSourceKind = "source";
inline constexpr std::string_view kPolicyKind = "policy";
inline constexpr std::string_view kEncryptionKind = "encryption";
inline constexpr std::string_view kStorageClassKind = "storage-class";
inline constexpr std::string_view kReplicationKind = "replication";

struct PropertyChange {
  Properties set;
  std::vector<std::string> unset;
};

struct Attribute {
  std::string owner_id;
  std::string key;
  std::string value;
};

// Selects attributes of one kind. An empty field allows any value.
struct AttributeFilter {
  std::string_view kind;
  std::string_view owner_id;
  std::optional<std::string_view> key;
  bool of_live_tables = false;
  std::optional<std::string_view> bucket;  // Of those live tables.
};

// What buckets and tables have besides Iceberg's metadata: tags, and settings for maintenance.
// Settings have the names of the table properties that they stand in for.
class Attributes {
 public:
  Attributes(Context context, TableChanges& changes) : context_(context), changes_(changes) {}

  // `owner_id` is a bucket's or a table's.
  Result<Properties> Tags(std::string_view owner_id) const;
  Status ChangeTags(std::string_view owner_id, const PropertyChange& change,
                    const PropertyChange& of_columns = {});

  Result<Properties> Settings(std::string_view owner_id) const;
  Status ChangeSettings(const BucketRecord& bucket, const PropertyChange& change);
  Status ChangeSettings(const TableRecord& table, const PropertyChange& change);

 private:
  Context context_;
  TableChanges& changes_;
};

// Refuses what is no setting, and a value that cannot be used.
Status CheckSettings(const Properties& settings);

// What holds for a table: its bucket's settings, overridden in turn by the properties of its
// namespaces from the top down, by its own settings, and by `properties`.
Result<Properties> EffectiveProperties(db::Database& database, const TableRecord& table,
                                       Properties properties);
Result<table::Settings> SettingsOf(db::Database& database, const TableRecord& table,
                                   Properties properties);

// S3 Tables' rules for their number, keys and values.
Status CheckTags(const Properties& tags);

// Each is a transaction of its own.
Result<Properties> ReadAttributes(db::Database& database, std::string_view owner_id,
                                  std::string_view kind);
Status WriteAttributes(db::Database& database, std::string_view owner_id, std::string_view kind,
                       const PropertyChange& change);
Result<std::vector<Attribute>> FindAttributes(db::Database& database,
                                              const AttributeFilter& filter);

// For use inside another transaction.
Result<Properties> ReadAttributes(db::Session& session, std::string_view owner_id,
                                  std::string_view kind);
// For an owner that may have very many: any `most` of them, and those that have these keys.
Result<Properties> ReadSomeAttributes(db::Session& session, std::string_view owner_id,
                                      std::string_view kind, int64_t most);
Result<Properties> ReadAttributesAt(db::Session& session, std::string_view owner_id,
                                    std::string_view kind, std::span<const std::string> keys);
// By key, then owner. It is one statement.
Result<std::vector<Attribute>> FindAttributes(db::Session& session, const AttributeFilter& filter);
Status WriteAttributes(db::Session& session, std::string_view owner_id, std::string_view kind,
                       const PropertyChange& change);
// Of something that is gone for good, and the grants on it. What limits or denies a table's readers
// stays for as long as a side table holds its raw rows.
Status ForgetAttributes(db::Session& session, std::string_view owner_id);
Status WriteTags(db::Session& session, std::string_view owner_id, const PropertyChange& change);

}  // namespace firn::catalog
