#include "catalog/attributes.h"

#include <ranges>

#include "access/grants.h"
#include "access/unsaved.h"
#include "base/text.h"
#include "catalog/drops.h"
#include "catalog/namespaces.h"

namespace firn::catalog {
namespace {

Status WriteSettings(db::Session& session, std::string_view owner_id,
                     const PropertyChange& change) {
  FIRN_TRY(CheckSettings(change.set));
  return WriteAttributes(session, owner_id, "setting", change);
}

Properties AttributesIn(const std::vector<db::Row>& rows) {
  Properties found;
  for (const db::Row& row : rows) found[row.Text(0)] = row.Text(1);
  return found;
}

}  // namespace

Result<Properties> ReadAttributes(db::Session& session, std::string_view owner_id,
                                  std::string_view kind) {
  return session
      .Query("SELECT key, value FROM attributes WHERE owner_id = ? AND kind = ?", {owner_id, kind})
      .transform(AttributesIn);
}

Result<Properties> ReadSomeAttributes(db::Session& session, std::string_view owner_id,
                                      std::string_view kind, int64_t most) {
  return session
      .Query("SELECT key, value FROM attributes WHERE owner_id = ? AND kind = ? LIMIT ?",
             {owner_id, kind, most})
      .transform(AttributesIn);
}

Result<Properties> ReadAttributesAt(db::Session& session, std::string_view owner_id,
                                    std::string_view kind, std::span<const std::string> keys) {
  const db::Bulk select{
      "SELECT key, value FROM attributes WHERE owner_id = ? AND kind = ? AND key IN ({})",
      {owner_id, kind}};
  return select.Query(session, db::ValuesOf(keys)).transform(AttributesIn);
}

Result<std::vector<Attribute>> FindAttributes(db::Session& session, const AttributeFilter& filter) {
  std::string sql =
      fmt::format("SELECT owner_id, key, value FROM attributes {} WHERE attributes.kind = ?",
                  filter.of_live_tables ? "JOIN tables ON id = owner_id AND state = 'live'" : "");
  std::vector<db::Parameter> parameters{filter.kind};
  const auto require = [&](std::string_view column, std::string_view value) {
    sql += fmt::format(" AND {} = ?", column);
    parameters.emplace_back(value);
  };
  if (!filter.owner_id.empty()) require("owner_id", filter.owner_id);
  if (filter.key) require("key", *filter.key);
  if (filter.bucket) require("bucket", *filter.bucket);
  std::vector<Attribute> found;
  for (const db::Row& row : FIRN_TRY(session.Query(sql + " ORDER BY key, owner_id", parameters)))
    found.push_back({row.Text(0), row.Text(1), row.Text(2)});
  return found;
}

Result<Properties> ReadAttributes(db::Database& database, std::string_view owner_id,
                                  std::string_view kind) {
  return database.Fetch(
      [&](db::Session& session) { return ReadAttributes(session, owner_id, kind); });
}

Status WriteAttributes(db::Database& database, std::string_view owner_id, std::string_view kind,
                       const PropertyChange& change) {
  return database.Write(
      [&](db::Session& session) { return WriteAttributes(session, owner_id, kind, change); });
}

Result<std::vector<Attribute>> FindAttributes(db::Database& database,
                                              const AttributeFilter& filter) {
  return database.FetchOnce([&](db::Session& session) { return FindAttributes(session, filter); });
}

Status WriteAttributes(db::Session& session, std::string_view owner_id, std::string_view kind,
                       const PropertyChange& change) {
  const db::Bulk remove{"DELETE FROM attributes WHERE owner_id = ? AND kind = ? AND key IN ({})",
                        {owner_id, kind}};
  FIRN_TRY(remove.Send(session, db::ValuesOf(change.unset)));
  std::vector<db::Parameter> values;
  for (const auto& [key, value] : change.set)
    values.insert(values.end(), {owner_id, kind, key, value});
  const db::Bulk insert{
      .sql =
          "INSERT INTO attributes VALUES {} "
          "ON CONFLICT (owner_id, kind, key) DO UPDATE SET value = excluded.value",
      .row = "(?, ?, ?, ?)"};
  FIRN_TRY(insert.Send(session, values));
  if (change.set.empty() && change.unset.empty()) return {};
  return access::NoteUnsaved(session, owner_id);
}

Status ForgetAttributes(db::Session& session, std::string_view owner_id) {
  FIRN_TRY(access::NoteUnsaved(session, owner_id));
  if (FIRN_TRY(session.QueryOne("SELECT 1 FROM attributes WHERE kind = ? AND key = ?",
                                {kSourceKind, owner_id}))) {
    FIRN_TRY(session.Execute(
        "DELETE FROM attributes WHERE owner_id = ? AND kind NOT IN (?, ?, ?, ?, ?, ?, ?)",
        {owner_id, kTagKind, kColumnTagKind, kUnreviewedColumnKind, kPolicyKind, kInheritedTagKind,
         kInheritedIdKind, kFormerNameKind}));
    return {};
  }
  const std::vector<db::Row> purged_sources =
      FIRN_TRY(session.Query("SELECT id FROM attributes JOIN tables ON id = key "
                             "WHERE owner_id = ? AND attributes.kind = ? AND state = 'purged'",
                             {owner_id, kSourceKind}));
  FIRN_TRY(session.Execute("DELETE FROM attributes WHERE owner_id = ? AND kind <> ?",
                           {owner_id, kFormerNameKind}));
  for (const db::Row& source : purged_sources) FIRN_TRY(ForgetAttributes(session, source.Text(0)));
  return access::ForgetGrantsOn(session, owner_id);
}

Status CheckTags(const Properties& tags) {
  if (std::ssize(tags) > kMaxTags) return Invalid("a resource may have at most {} tags", kMaxTags);
  for (const auto& [key, value] : tags) {
    if (key.empty() || Utf8Prefix(key, 128) != key || Utf8Prefix(value, 256) != value ||
        key.starts_with("aws:")) {
      return Invalid(
          "a tag's key needs 1 to 128 characters and cannot start with aws:, and its value may "
          "have 256");
    }
  }
  return {};
}

Status CheckSettings(const Properties& settings) {
  for (const auto& [key, value] : settings) {
    if (!table::IsInherited(key))
      return Invalid("tables do not inherit '{}'; set it on each table", key);
  }
  FIRN_TRY(table::ParseSettings(settings));
  return {};
}

Status WriteTags(db::Session& session, std::string_view owner_id, const PropertyChange& change) {
  FIRN_TRY(WriteAttributes(session, owner_id, kTagKind, change));
  PropertyChange overruled{.unset = change.unset};
  overruled.unset.append_range(std::views::keys(change.set));
  FIRN_TRY(WriteAttributes(session, owner_id, kInheritedTagKind, overruled));
  if (std::ssize(FIRN_TRY(ReadAttributes(session, owner_id, kTagKind))) <= kMaxTags) return {};
  return Invalid("a resource may have at most {} tags; remove some first", kMaxTags);
}

Result<Properties> Attributes::Tags(std::string_view owner_id) const {
  return ReadAttributes(context_.database, owner_id, kTagKind);
}

Status Attributes::ChangeTags(std::string_view owner_id, const PropertyChange& change,
                              const PropertyChange& of_columns) {
  return context_.database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(WriteAttributes(session, owner_id, kColumnTagKind, of_columns));
    return WriteTags(session, owner_id, change);
  });
}

Result<Properties> Attributes::Settings(std::string_view owner_id) const {
  return ReadAttributes(context_.database, owner_id, "setting");
}

Status Attributes::ChangeSettings(const BucketRecord& bucket, const PropertyChange& change) {
  return changes_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(WriteSettings(session, bucket.id, change));
    return changes_.NoteSettingsBelow(session, {bucket.name});
  });
}

Status Attributes::ChangeSettings(const TableRecord& table, const PropertyChange& change) {
  return changes_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(WriteSettings(session, table.id, change));
    return changes_.NoteSettings(session, table.id);
  });
}

Result<Properties> EffectiveProperties(db::Database& database, const TableRecord& table,
                                       Properties properties) {
  // A dropped table may have outlived its namespace and its bucket.
  FIRN_TRY(database.Read([&](db::Session& session) -> Status {
    properties.merge(FIRN_TRY(ReadAttributes(session, table.id, "setting")));
    for (NamespaceName above = table.name.space; !above.levels.empty(); above = above.Parent()) {
      Result<NamespaceRecord> space = ReadNamespace(session, above);
      if (Is(space, ErrorKind::kNotFound)) continue;
      for (const auto& property : FIRN_TRY(std::move(space)).properties) {
        if (table::IsInherited(property.first)) properties.insert(property);
      }
    }
    const auto bucket = FIRN_TRY(
        session.QueryOne("SELECT id FROM buckets WHERE name = ?", {table.name.space.bucket}));
    properties.merge(FIRN_TRY(
        ReadAttributes(session, bucket ? bucket->Text(0) : table.name.space.bucket, "setting")));
    return {};
  }));
  return properties;
}

Result<table::Settings> SettingsOf(db::Database& database, const TableRecord& table,
                                   Properties properties) {
  return table::ParseSettings(
      FIRN_TRY(EffectiveProperties(database, table, std::move(properties))));
}

}  // namespace firn::catalog
