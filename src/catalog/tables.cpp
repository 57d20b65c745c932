#include "catalog/tables.h"

#include <algorithm>

#include "catalog/namespaces.h"

namespace firn::catalog {
namespace {

// In the order of TableState.
constexpr std::string_view kStates[] = {"staged", "live", "dropped", "purged"};

Result<std::vector<TableRecord>> Select(db::Session& session, std::string_view condition,
                                        db::Parameters parameters) {
  constexpr std::string_view kSelect =
      "SELECT id, bucket, namespace, name, state, version, metadata_path, overwrites "
      "FROM tables WHERE ";
  std::vector<TableRecord> records;
  for (const db::Row& row :
       FIRN_TRY(session.Query(std::string(kSelect).append(condition), parameters))) {
    records.push_back({row.Text(0),
                       {NamespaceName::FromJoined(row.Text(1), row.Text(2)), row.Text(3)},
                       static_cast<TableState>(std::ranges::find(kStates, row.Text(4)) - kStates),
                       row.Int(5),
                       row.Text(6),
                       row.Int(7)});
  }
  return records;
}

Result<TableRecord> FindLive(db::Session& session, const TableName& name) {
  if (!CheckName(name)) return NoSuchTable(name.ToString());
  auto records =
      FIRN_TRY(Select(session, "bucket = ? AND namespace = ? AND name = ? AND state = 'live'",
                      {name.space.bucket, name.space.Joined(), name.name}));
  if (records.empty()) return NoSuchTable(name.ToString());
  return std::move(records.front());
}

}  // namespace

Status RequireFreeName(db::Session& session, const TableName& name) {
  FIRN_TRY(ReadNamespace(session, name.space));
  FIRN_TRY(CheckName(name));
  const Result<TableRecord> rival = FindLive(session, name);
  if (rival) return AlreadyExists("Table already exists: {}", name.ToString());
  return Is(rival, ErrorKind::kNotFound) ? Status() : Failure(rival.error());
}

Result<TableRecord> Tables::Find(const TableName& name) const {
  return context_.database.Fetch([&](db::Session& session) { return FindLive(session, name); });
}

Result<TableRecord> Tables::FindById(std::string_view id) const {
  auto records = FIRN_TRY(context_.database.Fetch(
      [&](db::Session& session) { return Select(session, "id = ?", {id}); }));
  if (records.empty()) return NoSuchTable(id);
  return std::move(records.front());
}

Result<std::vector<TableRecord>> Tables::List(const NamespaceName& space, const Page& page) const {
  return context_.database.Fetch([&](db::Session& session) -> Result<std::vector<TableRecord>> {
    FIRN_TRY(ReadNamespace(session, space));
    return Select(
        session,
        "bucket = ? AND namespace = ? AND name > ? AND state = 'live' ORDER BY name LIMIT ?",
        {space.bucket, space.Joined(), page.after, page.limit});
  });
}

Result<std::vector<TableRecord>> Tables::ListBucket(std::string_view bucket) const {
  return context_.database.Fetch([&](db::Session& session) {
    return Select(session, "bucket = ? AND state = 'live' ORDER BY namespace, name", {bucket});
  });
}

Result<TablePtr> Tables::Load(const TableRecord& record) const {
  const TablePtr cached = cache_.Get(record.id);
  table::TableFiles files(context_.warehouse, record.id);
  std::string location = files.Uri(record.metadata_path);
  if (cached && cached->metadata_location == location) return cached;

  // Whatever is wrong with the file, the request is not at fault and the table does exist.
  const auto broken = [&](const Error& error) {
    return Unavailable("cannot load {} from {}: {}", record.name.ToString(), location,
                       error.message);
  };
  Result<std::string> json = files.Read(location, kMaxMetadataBytes + kMiB);
  if (!json) return broken(json.error());
  Result<iceberg::TableMetadata> metadata = iceberg::ParseTableMetadata(*json);
  if (!metadata) return broken(metadata.error());
  auto table =
      std::make_shared<const TableVersion>(std::move(files), record.version, std::move(location),
                                           *std::move(metadata), *std::move(json));
  if (!cached || cached->version < table->version) Remember(table);
  return table;
}

Result<TablePtr> Tables::LoadById(std::string_view id) const {
  const TableRecord record = FIRN_TRY(FindById(id));
  if (record.state != TableState::kLive) return NoSuchTable(record.name.ToString());
  return Load(record);
}

void Tables::Remember(const TablePtr& table) const {
  // The text, each part's own text, and the parts as values.
  cache_.Put(table->files.table_id(), table, 5 * std::ssize(table->json));
}

Result<TableRecord> Tables::Stage(const TableName& name, std::string id) {
  FIRN_TRY(context_.database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(RequireFreeName(session, name));
    const int64_t now_ms = context_.clock.NowMs();
    FIRN_TRY(session.Execute(
        "INSERT INTO tables (id, bucket, namespace, name, state, created_ms, modified_ms) "
        "VALUES (?, ?, ?, ?, 'staged', ?, ?)",
        {id, name.space.bucket, name.space.Joined(), name.name, now_ms, now_ms}));
    return {};
  }));
  return TableRecord{std::move(id), name};
}

Status Tables::Rename(const TableName& from, const TableName& to) {
  FIRN_TRY(context_.database.Write([&](db::Session& session) -> Status {
    const TableRecord record = FIRN_TRY(FindLive(session, from));
    FIRN_TRY(RequireFreeName(session, to));
    FIRN_TRY(
        session.Execute("UPDATE tables SET namespace = ?, name = ?, modified_ms = ? WHERE id = ?",
                        {to.space.Joined(), to.name, context_.clock.NowMs(), record.id}));
    return feed_.Append(session, {0, record.id, record.version, "rename"});
  }));
  feed_.Announce();
  return {};
}

Status Tables::Drop(const TableName& name, bool purge) {
  FIRN_TRY(context_.database.Write([&](db::Session& session) -> Status {
    const TableRecord record = FIRN_TRY(FindLive(session, name));
    FIRN_TRY(session.Execute("UPDATE tables SET state = ?, modified_ms = ? WHERE id = ?",
                             {purge ? "purged" : "dropped", context_.clock.NowMs(), record.id}));
    return feed_.Append(session, {0, record.id, record.version, purge ? "purge" : "drop"});
  }));
  feed_.Announce();
  return {};
}

}  // namespace firn::catalog
