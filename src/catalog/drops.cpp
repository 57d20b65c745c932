#include "catalog/drops.h"

#include <algorithm>

#include "base/text.h"
#include "catalog/backup/record_file.h"
#include "catalog/side_tables.h"

namespace firn::catalog {
namespace {

// Kinds of a dropped table's attributes. The last two have a parent's name as their key, and its
// rows as their value.
constexpr std::string_view kPurgeKind = "purge";
constexpr std::string_view kDroppedBucketKind = "dropped-bucket";
constexpr std::string_view kDroppedNamespaceKind = "dropped-namespace";
constexpr const char* kRequestedKey = "requested-ms";

// A client that drops everything may come to a side table before its table.
constexpr int64_t kDroppedTogetherMs = kHourMs;

// `condition` has `parameters`, and can use the column `bucket_name`.
Result<std::vector<Drop>> SelectDrops(const Tables& tables, std::string_view bucket,
                                      std::string_view condition, db::Parameters parameters,
                                      int64_t limit) {
  std::vector<db::Parameter> all{bucket, kDroppedBucketKind};
  all.append_range(parameters);
  all.emplace_back(limit);
  const std::string sql = fmt::format(
      "SELECT id, bucket_name FROM (SELECT id, bucket AS bucket_name, namespace, name, modified_ms "
      "FROM tables WHERE bucket = ? AND state = 'dropped' UNION ALL "
      "SELECT id, key, namespace, name, modified_ms FROM attributes JOIN tables ON id = owner_id "
      "WHERE attributes.kind = ? AND key <> bucket AND state = 'dropped') AS drops "
      "WHERE {} ORDER BY modified_ms DESC, id LIMIT ?",
      condition);
  std::vector<Drop> drops;
  for (const db::Row& row : FIRN_TRY(tables.context().database.Query(sql, all))) {
    TableRecord record = FIRN_TRY(tables.FindById(row.Text(0)));
    if (record.state == TableState::kDropped) drops.push_back({std::move(record), row.Text(1)});
  }
  return drops;
}

std::string_view RecordedColumns(std::string_view table) {
  return std::ranges::find(CatalogRecordedTables(), table, &RecordedTable::name)->columns;
}

// Returns the parent's id; empty if the table has not saved that parent.
Result<std::string> RestoreParent(db::Session& session, std::string_view table_id,
                                  std::string_view kind, const std::string& name) {
  const Properties saved = FIRN_TRY(ReadAttributes(session, table_id, kind));
  if (!saved.contains(name)) return "";
  const RecordFile file = FIRN_TRY(RecordFile::Decode(saved.at(name), CatalogRecordedTables()));
  const auto& [id, rows] = *file.resources.begin();
  for (const auto& [table, row] : rows) {
    const std::string owner_id = row.Text(0);
    // The grant's user or group may have been removed since.
    if (table == "grants" &&
        !FIRN_TRY(session.QueryOne("SELECT 1 FROM accounts WHERE id = ?", {owner_id})))
      continue;
    FIRN_TRY(
        db::InsertAll(session, fmt::format("{} ({})", table, RecordedColumns(table)), {&row, 1}));
    FIRN_TRY(access::NoteUnsaved(session, owner_id));
  }
  return id;
}

Status RestoreBucket(db::Session& session, const Drop& drop) {
  const std::string id =
      FIRN_TRY(RestoreParent(session, drop.record.id, kDroppedBucketKind, drop.bucket));
  FIRN_TRY(access::NoteUnsavedAll(session, "SELECT id FROM tables WHERE bucket = ?", {id}));
  FIRN_TRY(session.Execute("UPDATE tables SET bucket = ? WHERE bucket = ?", {drop.bucket, id}));
  return {};
}

Status Revive(Catalog& catalog, TableRecord record, const TableName& name,
              const access::Actor& actor) {
  const std::string uri =
      table::TableFiles(catalog.context.warehouse, record.id).Uri(record.metadata_path);
  if (record.kind == Kind::kView)
    return catalog.views.Register(name, uri).transform([](const auto&) {});
  record.name = name;
  return catalog.committer.Adopt(record, uri, actor).transform([](const auto&) {});
}

// For each role in which the table has no live side table, the one that was dropped last.
Result<std::map<std::string, TableRecord>> SideTablesDroppedWith(const Tables& tables,
                                                                 const TableRecord& table) {
  std::map<std::string, TableRecord> dropped;
  std::set<std::string> live;
  for (const auto& [side, role] : FIRN_TRY(AllSideTablesOf(tables, table.id))) {
    if (side.state == TableState::kLive) live.insert(role);
    if (side.state == TableState::kDropped && !side.metadata_path.empty() &&
        side.modified_ms >= table.modified_ms - kDroppedTogetherMs &&
        side.modified_ms > dropped[role].modified_ms)
      dropped[role] = side;
  }
  for (const std::string& role : live) dropped.erase(role);
  return dropped;
}

}  // namespace

Result<std::vector<Drop>> ListDrops(const Tables& tables, std::string_view bucket, int64_t limit) {
  if (bucket == kDefaultBucket) return SelectDrops(tables, bucket, "TRUE", {}, limit);
  return SelectDrops(tables, bucket, "bucket_name = ?", {bucket}, limit);
}

Result<std::vector<Drop>> DropsNamed(const Tables& tables, const TableName& name) {
  return SelectDrops(tables, name.space.bucket, "bucket_name = ? AND namespace = ? AND name = ?",
                     {name.space.bucket, name.space.Joined(), name.name}, INT64_MAX);
}

Status NoteFormerName(db::Session& session, const TableRecord& table) {
  return WriteAttributes(session, table.id, kFormerNameKind, {{{Tables::PageKey(table.name), ""}}});
}

Result<std::vector<TableRecord>> NamesakesOf(const Tables& tables, const TableRecord& table) {
  const TableName& name = table.name;
  const std::string space = Lower(name.space.Joined());
  const std::string own = Lower(name.name);
  const std::string key = Lower(Tables::PageKey(name));
  db::Database& database = tables.context().database;
  // The names are compared here, since PostgreSQL has no lower() for bytes.
  std::set<std::string> ids;
  for (const db::Row& row : FIRN_TRY(
           database.Query("SELECT id, namespace, name FROM tables WHERE bucket = ? UNION ALL "
                          "SELECT id, namespace, name FROM attributes JOIN tables ON id = owner_id "
                          "WHERE attributes.kind = ? AND key = ? AND state = 'dropped'",
                          {name.space.bucket, kDroppedBucketKind, name.space.bucket}))) {
    const std::string other = Lower(row.Text(2));
    if (Lower(row.Text(1)) == space && (other == own || other.starts_with(own + "__dbt_")))
      ids.insert(row.Text(0));
  }
  for (const db::Row& row :
       FIRN_TRY(database.Query("SELECT id, key FROM attributes JOIN tables ON id = owner_id "
                               "WHERE attributes.kind = ? AND bucket = ?",
                               {kFormerNameKind, name.space.bucket}))) {
    if (Lower(row.Text(1)) == key) ids.insert(row.Text(0));
  }
  ids.erase(table.id);
  std::vector<TableRecord> others;
  for (const std::string& id : ids) {
    TableRecord other = FIRN_TRY(tables.FindById(id));
    if (other.kind == Kind::kTable) others.push_back(std::move(other));
  }
  return others;
}

Status RequestPurge(const Context& context, TableChanges& changes, const std::string& table_id) {
  return changes.Write([&](db::Session& session) -> Status {
    const auto table = FIRN_TRY(session.QueryOne(
        "SELECT modified_ms FROM tables WHERE id = ? AND state = 'dropped'", {table_id}));
    if (!table) return {};
    const int64_t now_ms = std::max(context.clock.NowMs(), table->Int(0));
    FIRN_TRY(WriteAttributes(session, table_id, kPurgeKind,
                             {{{kRequestedKey, std::to_string(now_ms)}}}));
    return changes.NoteSettings(session, table_id);
  });
}

Result<std::optional<int64_t>> PurgeRequestTime(db::Database& database, const TableRecord& table) {
  Properties saved = FIRN_TRY(ReadAttributes(database, table.id, kPurgeKind));
  const std::optional<int64_t> at_ms = ParseInt(saved[kRequestedKey]);
  // An older request went with a drop that has been undone.
  return at_ms >= table.modified_ms ? at_ms : std::nullopt;
}

Status SaveWithDrops(db::Session& session, const NamespaceName& space, const std::string& id,
                     int64_t created_ms) {
  const bool is_bucket = space.levels.empty();
  RecordFile file;
  for (const auto& [table, column] :
       {std::pair(is_bucket ? "buckets" : "namespaces", "id"), {"grants", "target_id"}}) {
    for (db::Row& row : FIRN_TRY(session.Query(
             fmt::format("SELECT {} FROM {} WHERE {} = ?", RecordedColumns(table), table, column),
             {id})))
      file.resources[id].emplace(table, std::move(row));
  }
  const PropertyChange saved{
      {{is_bucket ? space.bucket : space.Joined(), file.Encode(CatalogRecordedTables())}}};
  const std::string below = is_bucket ? "" : space.Joined() + kLevelSeparator;
  // A table that was dropped before the namespace was made was in an earlier one of that name.
  for (const db::Row& table : FIRN_TRY(session.Query(
           "SELECT id FROM tables WHERE bucket = ? AND state = 'dropped' AND modified_ms >= ? "
           "AND (namespace = ? OR substr(namespace, 1, length(?)) = ?)",
           {space.bucket, created_ms, space.Joined(), below, below}))) {
    FIRN_TRY(WriteAttributes(session, table.Text(0),
                             is_bucket ? kDroppedBucketKind : kDroppedNamespaceKind, saved));
  }
  return {};
}

Status RestoreParents(Catalog& catalog, const Drop& drop, const NamespaceName& space) {
  FIRN_TRY(CheckName(space));
  NamespaceName above{space.bucket};
  for (const std::string& level : space.levels) {
    above.levels.push_back(level);
    FIRN_TRY(catalog.context.database.Write([&](db::Session& session) -> Status {
      if (Is(ReadBucket(session, space.bucket), ErrorKind::kNotFound))
        FIRN_TRY(RestoreBucket(session, drop));
      if (Is(ReadNamespace(session, above), ErrorKind::kNotFound))
        FIRN_TRY(RestoreParent(session, drop.record.id, kDroppedNamespaceKind, above.Joined()));
      return {};
    }));
    FIRN_TRY(catalog.namespaces.CreateIfMissing(above));
  }
  return {};
}

Status Undrop(Catalog& catalog, const Drop& drop, const TableName& name,
              const access::Actor& actor) {
  FIRN_TRY(catalog.context.database.Read(
      [&](db::Session& session) { return RequireFreeName(session, name, drop.record.kind); }));
  // Side tables come first, so that a stream never finds the table without its deleted keys.
  for (const auto& [role, side] : FIRN_TRY(SideTablesDroppedWith(catalog.tables, drop.record))) {
    const std::string usual = fmt::format("{}_{}", name.name, role);
    TableName free{name.space, usual};
    for (int number = 2; catalog.tables.Find(free); ++number)
      free.name = fmt::format("{}_{}", usual, number);
    FIRN_TRY(Within(side.name.ToString(), Revive(catalog, side, free, actor)));
  }
  return Revive(catalog, drop.record, name, actor);
}

}  // namespace firn::catalog
