#include <ranges>

#include "api/firn/views.h"
#include "api/firn/work.h"
#include "api/mcp/tools.h"
#include "api/mcp/volume_tools.h"
#include "query/quoting.h"
#include "wire/table_ref.h"

namespace firn::api::mcp {
namespace {

constexpr int64_t kMaxRows = 1000;
constexpr int64_t kMaxRowBytes = 64 * kKiB;
constexpr size_t kMaxNames = 500;

// A page of names, in order.
Result<std::string> Listed(const ToolCall& tool, std::string_view key,
                           std::vector<std::string> names) {
  const std::string after = FIRN_TRY(tool.TextOr("after"));
  std::erase_if(names, [&](const std::string& name) { return name <= after; });
  std::ranges::sort(names);
  JsonObject page;
  if (names.size() > kMaxNames) page["more_after"] = names[kMaxNames - 1];
  page[key] = ToJsonArray(std::span(names).first(std::min(names.size(), kMaxNames)));
  return Serialize(page);
}

Result<std::string> ListBuckets(const ToolCall& tool) {
  tool.authorizer().PermitAnyone();
  std::vector<std::string> names;
  for (const catalog::BucketRecord& bucket : FIRN_TRY(tool.call.view().Buckets({})))
    names.push_back(bucket.name);
  return Listed(tool, "buckets", std::move(names));
}

Result<std::string> ListNamespaces(const ToolCall& tool) {
  FIRN_TRY(tool.authorizer().Permit("ListNamespaces", catalog::NamespaceName{tool.bucket}));
  std::vector<std::string> names;
  for (const catalog::NamespaceRecord& each :
       FIRN_TRY(tool.call.view().Visible(tool.catalog().namespaces.ListAll(tool.bucket)))) {
    names.push_back(wire::TableRef{each.name.Parent().levels, each.name.levels.back()}.ToString());
  }
  return Listed(tool, "namespaces", std::move(names));
}

Result<std::string> ListTables(const ToolCall& tool) {
  const catalog::NamespaceName space = FIRN_TRY(own::ScopeOf(tool.bucket, tool.arguments)).space;
  FIRN_TRY(tool.authorizer().Permit("ListTables", space));
  authz::VisibleCatalog& view = tool.call.view();
  std::vector<std::string> names;
  for (const catalog::TableRecord& each : FIRN_TRY(
           space.levels.empty() ? view.TablesOfBucket(tool.bucket) : view.TablesIn(space, {}))) {
    names.push_back(each.name.AsWritten());
  }
  return Listed(tool, "tables", std::move(names));
}

Result<std::string> SearchTables(const ToolCall& tool) {
  FIRN_TRY(tool.authorizer().Permit("ListTables", catalog::NamespaceName{tool.bucket}));
  own::SearchTerms terms;
  terms.words = FIRN_TRY(tool.TextOr("words"));
  terms.tag = FIRN_TRY(tool.TextOr("tag"));
  terms.owner = FIRN_TRY(tool.TextOr("owner"));
  return Serialize(FIRN_TRY(own::SearchTables(tool.call, tool.bucket, terms)));
}

Result<std::string> Select(const ToolCall& tool, std::string text, int64_t most_rows) {
  std::string columns;
  std::string rows;
  int64_t count = 0;
  bool truncated = false;
  engine::Query query{std::move(text), {engine::Format::kJson}};
  query.parameters = FIRN_TRY(own::ParametersOf(tool.arguments));
  query.start = [&](const std::vector<engine::ResultColumn>& found, const auto&) {
    columns = Serialize(own::ColumnsJson(found));
    return Status();
  };
  query.take = [&](std::string_view lines, int64_t) -> Status {
    for (std::string_view row; !lines.empty(); ++count) {
      std::tie(row, lines) = Cut(lines, '\n');
      const std::string item = std::string(count == 0 ? "" : ",").append(row);
      truncated = count == most_rows || std::ssize(rows) + std::ssize(item) > kMaxRowBytes;
      if (truncated) return Cancelled("that is enough");
      rows += item;
    }
    return {};
  };
  std::vector<query::SnapshotRead> read;
  const Result<query::Ending> ran =
      sql::RunAudited(tool.call.services.Sql(), own::CallerOf(tool.call), query,
                      FIRN_TRY(own::ScopeOf(tool.bucket, tool.arguments)), read);
  if (!truncated) FIRN_TRY(ran);
  JsonObject end{
      {"row_count", count}, {"truncated", truncated}, {"snapshots", sql::SnapshotsJson(read)}};
  if (truncated)
    end["note"] = count == most_rows
                      ? "there are more rows than max_rows; aggregate or filter"
                      : "more rows would pass 64 KB; select fewer or shorter columns";
  return fmt::format(R"({{"columns":{},"rows":[{}],{})", columns, rows, Serialize(end).substr(1));
}

Result<std::string> Query(const ToolCall& tool) {
  tool.authorizer().PermitAnyone();  // The query's process authorizes each table that it reads.
  return Select(tool, FIRN_TRY(tool.Text("sql")),
                FIRN_TRY(tool.Whole("max_rows", 100, 0, kMaxRows)));
}

using query::SqlName;

void AddFreshness(const iceberg::TableMetadata& table, JsonObject& json) {
  const iceberg::Snapshot* head = table.Head();
  // Compaction is no news.
  const std::vector<const iceberg::Snapshot*> line = table.Ancestry(head);
  const auto changed = std::ranges::find_if(
      line, [](const iceberg::Snapshot* each) { return each->Operation() != "replace"; });
  json["rows_changed_at"] =
      changed == line.end() ? Json() : Json(FormatIsoTime((*changed)->timestamp_ms));
  const auto total =
      head == nullptr
          ? std::optional<int64_t>(0)
          : ParseInt(Get<std::string>(ToJson(head->summary), "total-records").value_or(""));
  json["rows_before_deletes"] = own::OrNull(total);
}

Result<std::string> DescribeTable(const ToolCall& tool) {
  const catalog::TableName name = FIRN_TRY(tool.TableIn("table"));
  if (const auto view = tool.catalog().tables.Find(name, catalog::Kind::kView)) {
    FIRN_TRY(tool.authorizer().Permit("firn:ReadRows", *view));
    return Invalid("{0} is a view; the query DESCRIBE {0} gives its columns", name.ToString());
  }
  const catalog::TableRecord record = FIRN_TRY(tool.Table("firn:ReadRows"));
  const catalog::TablePtr table = FIRN_TRY(tool.catalog().tables.Load(record));
  JsonObject json = FIRN_TRY(own::DescriptionJson(tool.call, record, *table));
  if (json["limited"] == false) AddFreshness(table->metadata, json);

  const int64_t rows = FIRN_TRY(tool.Whole("sample_rows", 5, 0, 100));
  if (rows == 0 || table->metadata.Head() == nullptr) return Serialize(json);
  const std::string sql =
      fmt::format("FROM {}.{}.{} LIMIT {}", SqlName(record.name.space.bucket),
                  SqlName(record.name.space.ToString()), SqlName(record.name.name), rows);
  const Result<std::string> sample = Select(tool, sql, rows);
  std::string text = Serialize(json);
  text.pop_back();
  return text +
         (sample ? R"(,"sample":)" + *sample
                 : R"(,"sample_error":)" + Quoted(sample.error().message)) +
         '}';
}

Result<std::string> TableHistory(const ToolCall& tool) {
  const catalog::TableRecord record = FIRN_TRY(tool.Table("firn:Inspect"));
  JsonObject json = own::HistoryJson(own::TableJson(tool.call.warehouse(), record),
                                     *FIRN_TRY(tool.catalog().tables.Load(record)));
  const int64_t limit = FIRN_TRY(tool.Whole("limit", 20, 0, 100));
  const JsonArray all = json["snapshots"].as_array();
  json["snapshot_count"] = all.size();
  json["snapshots"] =
      ToJsonArray(all | std::views::reverse | std::views::take(limit), std::identity());
  return Serialize(json);
}

Result<std::string> MaintenanceStatus(const ToolCall& tool) {
  const catalog::TableRecord record = FIRN_TRY(tool.Table("firn:Inspect"));
  const maintenance::TableStatus status =
      FIRN_TRY(tool.call.services.maintenance.StatusOf(record.id));
  JsonObject json = FIRN_TRY(own::StatusJson(tool.call, record, status));
  const table::Settings settings = FIRN_TRY(
      catalog::SettingsOf(tool.call.database(), record, status.table->metadata.properties));
  json["settings"] = JsonObject{
      {"target_file_bytes", settings.target_file_bytes},
      {"strategy", table::kStrategies[static_cast<size_t>(settings.strategy)]},
      {"max_snapshot_age_ms", settings.max_snapshot_age_ms},
      {"min_snapshots", settings.min_snapshots},
      {"unreferenced_ms", settings.unreferenced_ms},
      {"noncurrent_ms", settings.noncurrent_ms},
      {"record_age_ms", settings.ExpiresRecords() ? Json(settings.record_age_ms) : Json()}};
  return Serialize(json);
}

constexpr std::string_view kPaged =
    R"({"after": {"type": "string", "description": "more_after of the page before"}})";

constexpr Tool kReadingTools[] = {
    {"list_buckets", "Lists the table buckets.", kPaged, "", ListBuckets},
    {"list_namespaces", "Lists a bucket's namespaces.", kPaged, "", ListNamespaces},
    {"list_tables",
     "Lists the tables of a bucket, or of one namespace. The query SHOW TABLES lists views too.",
     R"({"namespace": {"type": "string"}, "after": {"type": "string", "description": "more_after of the page before"}})",
     "", ListTables},
    {"search_tables",
     "Finds tables by words in their names, descriptions, tags, and their columns' names and docs.",
     R"({"words": {"type": "string"}, "tag": {"type": "string", "description": "KEY or KEY=VALUE"}, "owner": {"type": "string"}})",
     "", SearchTables},
    {"describe_table",
     "Gives a table's columns with their types and docs, its partitioning, properties and metadata "
     "location, when its rows last changed, and a few of them.",
     R"({"table": {"type": "string", "description": "namespace.table"},
         "sample_rows": {"type": "integer", "minimum": 0, "maximum": 100, "default": 5}})",
     "table", DescribeTable},
    {"query",
     "Runs one read-only SQL statement in DuckDB's dialect, and names the snapshots that it read. "
     "Tables are namespace.table, or bucket.namespace.table. "
     "The past is t AT (VERSION => id or 'tag') or t AT (TIMESTAMP => '2026-01-31 12:00'); what "
     "changed is changes('namespace.table', from, to); "
     "and t$snapshots, t$files, t$partitions and t$refs describe a table. At most 64 KB of rows "
     "come back.",
     R"({"sql": {"type": "string"}, "namespace": {"type": "string", "description": "For tables named without one"},
         "parameters": {"type": ["array", "object"], "description": "Values for ? or for $name"},
         "max_rows": {"type": "integer", "minimum": 0, "maximum": 1000, "default": 100}})",
     "sql", Query},
    {"table_history",
     "Lists a table's snapshots, newest first, with what each changed and the files that it was "
     "loaded from.",
     R"({"table": {"type": "string", "description": "namespace.table"},
         "limit": {"type": "integer", "minimum": 0, "maximum": 100, "default": 20}})",
     "table", TableHistory},
    {"maintenance_status",
     "Gives a table's file counts and sizes, its maintenance settings, and its last and next jobs.",
     R"({"table": {"type": "string", "description": "namespace.table"}})", "table",
     MaintenanceStatus},
    {"list_volumes", "Lists the volumes, which hold files rather than tables.", "{}", "",
     ListVolumes},
    {"list_files", "Lists the files and folders directly in a folder of a volume.",
     R"({"volume": {"type": "string"}, "path": {"type": "string", "description": "The folder; without it, the top"},
         "after": {"type": "string", "description": "The next_after of the page before"},
         "limit": {"type": "integer", "minimum": 1, "maximum": 500, "default": 200}})",
     "volume", ListFiles},
    {"read_file",
     "Reads up to 64 KB of a volume's file, as text, or as base64 if it is none. Go on from "
     "next_offset.",
     R"({"volume": {"type": "string"}, "path": {"type": "string"},
         "offset": {"type": "integer", "minimum": 0, "default": 0},
         "length": {"type": "integer", "minimum": 1, "maximum": 65536, "default": 65536}})",
     "volume path", ReadVolumeFile},
};

}  // namespace

std::span<const Tool> ReadingTools() { return kReadingTools; }

}  // namespace firn::api::mcp
