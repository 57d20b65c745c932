#include "catalog/backup/record_file.h"

#include <ranges>

#include "access/unsaved.h"
#include "base/digest.h"
#include "base/json.h"
#include "base/text.h"

namespace firn::catalog {
namespace {

// A reader of format 1 would pass over inherited limits and unreviewed columns, and so lift them.
constexpr int32_t kFormat = 2;
constexpr int64_t kMostHeadBytes = 1024;

constexpr RecordedTable kTables[] = {
    {"buckets", "id,name,created_ms"},
    {"namespaces", "id,bucket,name,parent,properties,created_ms"},
    {"tables",
     "id,bucket,namespace,name,kind,state,version,metadata_path,created_ms,modified_ms,source,"
     "is_tiered"},
    {"attributes", "owner_id,kind,key,value"},
    {"snapshot_locks", "table_id,snapshot_id,until_ms,locked_by,reason,fingerprint"},
    {"accounts", "id,name,kind,created_ms"},
    {"members", "user_id,group_id"},
    {"grants", "account_id,scope,target_id,tag,level,limits,created_ms,created_by"},
};

JsonObject RowJson(const RecordedTable& table, const db::Row& row) {
  JsonObject json;
  for (const auto& [name, cell] : std::views::zip(Split(table.columns, ','), row.AsParameters())) {
    if (const auto* number = std::get_if<int64_t>(&cell.value)) json[name] = *number;
    if (const auto* text = std::get_if<std::string_view>(&cell.value))
      json[name] = RepairUtf8(*text);
  }
  return json;
}

db::Row RowOf(const RecordedTable& table, const Json& json) {
  std::vector<db::Row::Cell> cells;
  for (const std::string_view name : Split(table.columns, ',')) {
    db::Row::Cell& cell = cells.emplace_back();
    const Json* value = Find(json, name);
    if (value != nullptr && value->is_string()) cell = std::string(value->get_string());
    if (value != nullptr && value->is_int64()) cell = value->get_int64();
  }
  return db::Row(std::move(cells));
}

}  // namespace

std::string RecordKey(int64_t number) {
  return fmt::format("{}{:016}.jsonl", kRecordsFolder, number);
}

std::optional<int64_t> RecordNumber(std::string_view key) {
  const std::optional<int64_t> number = ParseInt(Cut(Cut(key, '/').second, '.').first);
  return number && RecordKey(*number) == key ? number : std::nullopt;
}

std::span<const RecordedTable> CatalogRecordedTables() { return kTables; }

Result<RecordFile> RecordFile::Read(db::Session& session, std::span<const RecordedTable> tables,
                                    bool whole) {
  RecordFile file{whole};
  const std::string unsaved =
      fmt::format("SELECT substr(id, 1, {}) FROM unsaved", access::kMostIdBytes);
  if (!whole) {
    for (const db::Row& row : FIRN_TRY(session.Query(unsaved))) file.resources[row.Text(0)];
  }
  for (const auto& [name, columns, is_optional] : tables) {
    std::string sql = fmt::format("SELECT {} FROM {}", columns, name);
    if (!whole) sql += fmt::format(" WHERE {} IN ({})", Cut(columns, ',').first, unsaved);
    for (db::Row& row : FIRN_TRY(session.Query(sql))) {
      auto& rows = file.resources[row.Text(0)];
      rows.emplace(name, std::move(row));
    }
  }
  return file;
}

std::string RecordFile::Encode(std::span<const RecordedTable> tables) const {
  std::string lines;
  for (const auto& [id, rows] : resources) {
    JsonObject line{{"id", id}};
    for (const auto& [name, row] : rows) {
      if (!line.contains(name)) line[name].emplace_array();
      line[name].as_array().emplace_back(
          RowJson(*std::ranges::find(tables, name, &RecordedTable::name), row));
    }
    lines += Serialize(line) + '\n';
  }
  return Serialize(JsonObject{{"format", kFormat},
                              {"whole", is_whole},
                              {"follows", follows},
                              {"sha256", Sha256Hex(lines)}}) +
         '\n' + lines;
}

Result<RecordFile> RecordFile::Decode(std::string_view text,
                                      std::span<const RecordedTable> tables) {
  const auto [first, lines] = Cut(text, '\n');
  const Json head = ParseJson(first).value_or(Json());
  if (Get<int32_t>(head, "format").value_or(0) > kFormat)
    return Unsupported("a newer firn wrote it; upgrade firn");
  if (Get<std::string>(head, "sha256").value_or("") != Sha256Hex(lines))
    return Invalid("it is damaged; restore it from a backup or an older version of the object");
  RecordFile file{FIRN_TRY(Get<bool>(head, "whole"))};
  file.follows = FIRN_TRY(Get<int64_t>(head, "follows"));
  for (const std::string_view line : Split(lines, '\n')) {
    if (line.empty()) continue;
    const Json json = FIRN_TRY(ParseJson(line));
    auto& rows = file.resources[FIRN_TRY(Get<std::string>(json, "id"))];
    for (const RecordedTable& table : tables) {
      const auto decode = [&](const Json& row) -> Result<db::Row> { return RowOf(table, row); };
      for (db::Row& row : FIRN_TRY(GetOptionalList(json, table.name, decode)))
        rows.emplace(table.name, std::move(row));
    }
  }
  return file;
}

Status CheckRecordFormat(db::Database& database, storage::ObjectStore& store) {
  const auto numbers = FIRN_TRY(database.QueryOne("SELECT stored, whole FROM records"));
  const std::string key = RecordKey(std::max(numbers->Int(0), numbers->Int(1)));
  auto opened = store.Open(key);
  if (Is(opened, ErrorKind::kNotFound)) return {};
  const auto object = FIRN_TRY(std::move(opened));
  std::string head(std::min(object->info().size, kMostHeadBytes), '\0');
  FIRN_TRY(object->ReadAt(0, head));
  const Result<RecordFile> file = RecordFile::Decode(head, {});
  if (Is(file, ErrorKind::kUnsupported)) return Unsupported("{}: {}", key, file.error());
  return {};
}

}  // namespace firn::catalog
