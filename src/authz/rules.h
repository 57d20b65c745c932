#pragma once

#include <unordered_set>

#include "access/authorize.h"
#include "catalog/attributes.h"

// The tags and policies of buckets and tables, as `Authorize` is given them.
namespace firn::authz {

// `owner_id` is a bucket's or a table's. Empty text is no policy.
Result<std::string> ReadPolicy(db::Database& database, std::string_view owner_id);
Status WritePolicy(db::Database& database, const access::Directory& directory,
                   std::string_view owner_id, const access::PolicyHome& home,
                   std::string_view text);

// These three are for use inside another transaction.
Result<access::Rules> ReadRules(db::Session& session, std::string_view owner_id);
// The Deny statements of a table's policy, in a form for AddDenials. Null if it has none.
Result<Json> ReadDenials(db::Session& session, std::string_view table_id);
// Adds the denials that were read from the table `from_id` to the policy of another table.
Status AddDenials(db::Session& session, std::string_view table_id, const Json& denials,
                  std::string_view from_id);

// The key under which kColumnTagKind has a column's tag.
std::string ColumnTagKey(int32_t field_id, std::string_view key);

Result<bool> AnyColumnHasTag(db::Database& database, std::string_view tag);

// Turns names and records into resources. It remembers buckets and namespaces, so it is for one
// request.
class Resolver {
 public:
  // The ids of namespaces are looked up only if they are `wanted`.
  Resolver(db::Database& database, const catalog::Tables& tables, bool wants_namespaces)
      : database_(database), tables_(tables), wants_namespaces_(wants_namespaces) {}

  // A bucket, if it has no levels. A namespace need not exist.
  Result<access::Resource> Of(const catalog::NamespaceName& space);
  Result<access::Resource> Of(const catalog::TableRecord& table);
  // One that does not exist.
  Result<access::Resource> Of(const catalog::TableName& table) {
    return Of(catalog::TableRecord{.name = table});
  }

 private:
  struct Place {
    access::Resource resource;
    std::vector<int64_t> created_ms;  // Of each of its namespace_ids.
  };

  // `rows` are the bucket's attributes.
  Result<Place> ReadPlace(db::Session& session, const catalog::NamespaceName& space,
                          std::span<const db::Row> rows) const;
  // Adds the namespace to `places_`, and returns the rules of the table, which may be none.
  Result<access::Rules> ReadPlaceAndRules(const catalog::NamespaceName& space,
                                          std::string_view table_id);
  Result<access::Resource> WithoutSources(const catalog::TableRecord& table);
  Result<bool> MayHaveRules(const std::string& table_id);

  db::Database& database_;
  const catalog::Tables& tables_;
  const bool wants_namespaces_;
  std::map<std::pair<std::string, std::string>, Place> places_;
  // For a listing: the ids of all that have any.
  std::optional<std::unordered_set<std::string>> with_rules_;
  int tables_read_ = 0;
};

}  // namespace firn::authz
