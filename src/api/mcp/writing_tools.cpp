#include "api/firn/views.h"
#include "api/firn/work.h"
#include "api/mcp/tools.h"
#include "api/mcp/volume_tools.h"
#include "api/s3tables/call.h"
#include "wire/table_ref.h"

namespace firn::api::mcp {
namespace {

Result<std::string> CreateBucket(const ToolCall& tool) {
  const std::string name = FIRN_TRY(tool.Text("name"));
  FIRN_TRY(tool.authorizer().Permit("CreateTableBucket"));
  tool.authorizer().Note("bucket", name);
  FIRN_TRY(s3tables::CheckBucketName(name));
  FIRN_TRY(tool.catalog().buckets.Create(name, {}));
  return Serialize(JsonObject{{"bucket", name}, {"arn", tool.call.services.BucketArn(name)}});
}

Result<std::string> CreateNamespace(const ToolCall& tool) {
  const std::string name = FIRN_TRY(tool.Text("namespace"));
  catalog::NamespaceName space{tool.bucket};
  space.levels = FIRN_TRY(wire::ParseNamespace(name));
  FIRN_TRY(tool.authorizer().PermitCreate(space));
  FIRN_TRY(tool.catalog().namespaces.Create(space, {}));
  return Serialize(JsonObject{{"bucket", tool.bucket}, {"namespace", name}});
}

Result<std::string> CreateTable(const ToolCall& tool) {
  return Serialize(
      FIRN_TRY(own::CreateEmptyTable(tool.call, FIRN_TRY(tool.TableIn("table")), tool.arguments)));
}

Result<std::string> RenameTable(const ToolCall& tool) {
  const catalog::TableName to = FIRN_TRY(tool.TableIn("to"));
  return Serialize(FIRN_TRY(own::MoveTable(tool.call, FIRN_TRY(tool.Table("RenameTable")), to)));
}

Result<std::string> SetMetadataLocation(const ToolCall& tool) {
  const catalog::TableRecord record = FIRN_TRY(tool.Table(access::kToWrite));
  const std::string current =
      record.metadata_path.empty()
          ? ""
          : table::TableFiles(tool.call.warehouse(), record.id).Uri(record.metadata_path);
  if (FIRN_TRY(tool.Text("replaces")) != current)
    return Conflict("the table's metadata is now at '{}'; look at it again", current);
  FIRN_TRY(tool.catalog().committer.Adopt(record, FIRN_TRY(tool.Text("metadata_location")),
                                          tool.authorizer().AsAuthor().actor));
  return Serialize(FIRN_TRY(own::DescribeNamed(tool.call, record.name)));
}

Result<std::string> LoadText(const ToolCall& tool, const Json& options, std::string name,
                             const std::optional<std::string>& text) {
  formats::Spool spool(tool.call.services.loader.scratch());
  if (text) {
    FIRN_TRY(spool.Start(std::move(name)));
    FIRN_TRY(spool.Append(*text));
  }
  const auto check = [&](const load::Progress&) { return own::CheckWanted(tool.call); };
  JsonObject outcome = FIRN_TRY(own::RunLoad(tool.call, FIRN_TRY(tool.TableIn("table")), options,
                                             std::move(spool).Finish(), check));
  formats::WordNoticesForJson(outcome);
  return Serialize(outcome);
}

// Boost would write 1.5 as 1.5E0, which a column of text would keep.
Result<std::string> PlainJson(const Json& value) {
  if (value.is_double() && std::abs(value.get_double()) >= 1e15)
    return Invalid("{} may have lost digits as a JSON number; give it as a string",
                   value.get_double());
  if (value.is_double()) return fmt::format("{}", value.get_double());
  if (!value.is_structured()) return Serialize(value);
  std::string items;
  const auto add = [&](const std::string& item) { items += (items.empty() ? "" : ",") + item; };
  if (value.is_array()) {
    for (const Json& item : value.get_array()) add(FIRN_TRY(PlainJson(item)));
    return '[' + items + ']';
  }
  for (const auto& member : value.get_object())
    add(Quoted(member.key()) + ':' + FIRN_TRY(PlainJson(member.value())));
  return '{' + items + '}';
}

Result<std::string> AppendRows(const ToolCall& tool) {
  FIRN_TRY(tool.Table(access::kToWrite));
  std::string lines;
  for (const std::string& row : FIRN_TRY(GetList(tool.arguments, "rows", PlainJson)))
    lines += row + '\n';
  // The same rows again are more rows.
  return LoadText(tool,
                  JsonObject{{"format", "jsonl"},
                             {"force", true},
                             {"evolve", FIRN_TRY(GetOr(tool.arguments, "evolve", false))}},
                  "rows", lines);
}

Result<std::string> Load(const ToolCall& tool) {
  JsonObject options = tool.arguments.as_object();
  // The content is text already, so an encoding could only garble it.
  for (const char* key : {"table", "bucket", "content", "encoding"}) options.erase(key);
  return LoadText(tool, options, "content",
                  FIRN_TRY(GetOptional<std::string>(tool.arguments, "content")));
}

Result<std::string> Execute(const ToolCall& tool) {
  tool.authorizer().PermitAnyone();  // Each statement is authorized as it runs.
  sql::Statement script = FIRN_TRY(own::StatementOf(tool.bucket, tool.arguments));
  script.query.start = [](const auto&, const auto&) -> Status {
    return Invalid("the last statement is a query, so none was committed; use the tool `query`");
  };
  return Serialize(own::DoneJson(FIRN_TRY(own::RunSql(tool.call, script))));
}

constexpr Tool kWritingTools[] = {
    {"execute",
     "Runs SQL that changes something, in DuckDB's dialect: INSERT, UPDATE, DELETE, MERGE, CREATE, "
     "ALTER or DROP. Several statements are one transaction.",
     R"({"sql": {"type": "string"},
         "parameters": {"type": ["array", "object"], "description": "Values for ? or for $name"},
         "namespace": {"type": "string", "description": "For tables that are named without one"}})",
     "sql", Execute, true},
    {"create_bucket", "Creates a table bucket.", R"({"name": {"type": "string"}})", "name",
     CreateBucket},
    {"create_namespace", "Creates a namespace.", R"({"namespace": {"type": "string"}})",
     "namespace", CreateNamespace},
    {"create_table", "Creates an empty table, and its namespace if that is missing.",
     R"json({"table": {"type": "string", "description": "namespace.table"},
         "columns": {"type": "array", "items": {"type": "object", "required": ["name", "type"], "properties": {
           "name": {"type": "string"}, "required": {"type": "boolean"}, "doc": {"type": "string"},
           "type": {"type": "string", "description": "Such as long, double, decimal(12,2), string, boolean, date, timestamptz"}}}},
         "partition_by": {"type": "string", "description": "As in day(ts), bucket(16, id)"},
         "sort_by": {"type": "string"}, "comment": {"type": "string"},
         "format_version": {"type": "integer", "enum": [1, 2, 3], "default": 2}})json",
     "table columns", CreateTable},
    {"rename_table", "Gives a table another name or namespace.",
     R"({"table": {"type": "string"}, "to": {"type": "string", "description": "namespace.table"}})",
     "table to", RenameTable, true},
    {"update_metadata_location",
     "Makes a metadata file that is already in the table's folder its current one.",
     R"({"table": {"type": "string"}, "metadata_location": {"type": "string"},
         "replaces": {"type": "string", "description": "The current metadata_location, from describe_table"}})",
     "table metadata_location replaces", SetMetadataLocation, true},
    {"append_rows",
     "Adds rows to a table, in one commit. Give a number of more than 15 digits as a string.",
     R"({"table": {"type": "string"}, "rows": {"type": "array", "items": {"type": "object"}},
         "evolve": {"type": "boolean", "description": "Allow new columns and wider types"}})",
     "table rows", AppendRows},
    {"load",
     "Loads CSV or JSON text, or a query's result, in one commit. Creates the table if it is "
     "missing. An append skips content that was loaded before.",
     R"json({"table": {"type": "string", "description": "namespace.table"},
         "content": {"type": "string", "description": "The text of a CSV, TSV or JSON file"}})json",
     "table", Load, true, true},
    {"write_file", "Writes a whole file of a volume, with the folders above it.",
     R"({"volume": {"type": "string"}, "path": {"type": "string"}, "content": {"type": "string"},
         "encoding": {"type": "string", "enum": ["text", "base64"], "default": "text"},
         "replaces": {"type": "string", "description": "The version from read_file, or empty for a new file. The write fails if another is there"}})",
     "volume path content", WriteVolumeFile, true},
};

}  // namespace

std::span<const Tool> WritingTools() { return kWritingTools; }

}  // namespace firn::api::mcp
