#include <ranges>

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "api/firn/handlers.h"
#include "api/firn/reply_stream.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "sql/script.h"
#include "wire/table_ref.h"

namespace firn::api::own {
namespace {

using engine::Format;

constexpr std::string_view kArrowStream = "application/vnd.apache.arrow.stream";
constexpr std::string_view kEndOfArrowStream("\xff\xff\xff\xff\0\0\0\0", 8);

struct FileFormat {
  std::string_view name;
  Format format;
  std::string_view content_type;
};
constexpr FileFormat kFileFormats[] = {
    {"arrow", Format::kArrow, kArrowStream},
    {"csv", Format::kCsv, "text/csv; charset=utf-8"},
    {"parquet", Format::kParquet, "application/vnd.apache.parquet"}};

// An answer that streams is gone before Admit saves the catalog's records.
Result<sql::Done> Saved(const Call& call, Result<sql::Done> done) {
  if (done && !done->command.empty()) FIRN_TRY(SaveRecords(call.services));
  return done;
}

// In the session that the options name, or else in one of its own.
Result<sql::Done> RunRequested(const Call& call, const Json& options,
                               const sql::Statement& script) {
  const auto id = FIRN_TRY(GetOptional<std::string>(options, "session"));
  if (!id) return RunSql(call, script);
  const std::shared_ptr<sql::Session> session =
      FIRN_TRY(call.services.kept_sessions.Take(call.principal(), call.space().bucket, *id));
  return Saved(call, sql::RunScript(*session, CallerOf(call), script));
}

Reply AnswerAsFile(const Call& call, const Json& options, sql::Statement script,
                   const FileFormat& file) {
  ReplyStream reply(call, file.content_type);
  std::vector<query::SnapshotRead> read;
  bool has_schema = false;
  script.on_read = [&](std::span<const query::SnapshotRead> all) { read.assign_range(all); };
  script.query.encoding.format = file.format;
  script.query.start = [&](const auto&, const std::shared_ptr<arrow::Schema>& schema) -> Status {
    has_schema = schema != nullptr;
    if (!has_schema) return {};
    const auto about =
        arrow::key_value_metadata({"firn.snapshots"}, {Serialize(sql::SnapshotsJson(read))});
    return reply.Add(std::string_view(
        *FIRN_TRY(table::FromArrow(arrow::ipc::SerializeSchema(*schema->WithMetadata(about))))));
  };
  script.query.take = [&](std::string_view bytes, int64_t) { return reply.Add(bytes); };
  const Result<sql::Done> done = RunRequested(call, options, script);
  if (!done) return std::move(reply).CutShort(done.error());
  if (!done->command.empty()) return NoContent();
  if (has_schema) reply.held() += kEndOfArrowStream;
  return std::move(reply).Finish();
}

Reply AnswerInJson(const Call& call, const Json& options, sql::Statement script, bool lines) {
  ReplyStream reply(call, lines ? kJsonLines : "application/json");
  std::string& out = reply.held();
  engine::Query& query = script.query;
  query.encoding.before_row = lines ? R"({"row":)" : ",";
  query.encoding.after_row = lines ? "}\n" : "";
  int64_t rows = 0;
  const auto start = [&](std::span<const engine::ResultColumn> columns, const auto&) {
    out += R"({"columns":)" + Serialize(ColumnsJson(columns)) + (lines ? "}\n" : R"(,"rows":[)");
    return Status();
  };
  query.start = start;
  query.take = [&](std::string_view bytes, int64_t count) {
    if (!lines && rows == 0) Consume(bytes, ",");
    rows += count;
    return reply.Add(bytes);
  };
  const Result<JsonObject> end =
      RunRequested(call, options, script).transform([&](const sql::Done& done) {
        if (!done.command.empty()) std::ignore = start({}, nullptr);
        JsonObject json = DoneJson(done);
        json["row_count"] = rows;
        return json;
      });
  if (lines) return std::move(reply).FinishLines(end);
  // A failure cuts the document short, so that no client takes some rows for all.
  out += "]," + Serialize(FIRN_TRY(end)).substr(1);
  return std::move(reply).Finish();
}

}  // namespace

sql::Caller CallerOf(const Call& call) {
  return {call.authorizer, [&call] { return CheckWanted(call); },
          [&call] { call.request.exchange->CutIfStalled(sql::kLeastPatienceMs); }};
}

Result<sql::Done> RunSql(const Call& call, const sql::Statement& script) {
  return Saved(call, sql::RunScript(call.services.Sql(), CallerOf(call), script));
}

Result<sql::Statement> StatementOf(const std::string& bucket, const Json& options) {
  sql::Statement statement{{FIRN_TRY(Get<std::string>(options, "sql"))},
                           FIRN_TRY(ScopeOf(bucket, options))};
  statement.query.parameters = FIRN_TRY(ParametersOf(options));
  return statement;
}

Result<std::vector<engine::Parameter>> ParametersOf(const Json& options) {
  std::vector<engine::Parameter> parameters;
  const Json* given = Find(options, "parameters");
  if (given == nullptr) return parameters;
  if (given->is_object()) {
    for (const auto& [name, value] : given->get_object()) parameters.push_back({name, value});
  } else if (given->is_array()) {
    for (const Json& value : given->get_array())
      parameters.push_back({std::to_string(parameters.size() + 1), value});
  } else {
    return Invalid("give parameters as a list for ? or $1, or as an object for $name");
  }
  return parameters;
}

JsonObject DoneJson(const sql::Done& done) {
  JsonObject json{{"snapshots", sql::SnapshotsJson(done.read)}};
  if (!done.command.empty()) json["command"] = done.command;
  SetIfPresent(json, "rows_changed", done.rows);
  if (!done.notices.empty()) json["notices"] = ToJsonArray(done.notices, RepairUtf8);
  return json;
}

Status CheckWanted(const Call& call) {
  if (!call.request.exchange->IsAbandoned()) return {};
  return Cancelled("it was cancelled, as the client has left or the server is stopping");
}

Result<query::Scope> ScopeOf(const std::string& bucket, const Json& options) {
  query::Scope scope{{bucket}};
  scope.prunes = FIRN_TRY(GetOr(options, "prune", true));
  scope.timeout_ms = FIRN_TRY(DurationOf(options, "timeout"));
  if (const auto space = FIRN_TRY(GetOptional<std::string>(options, "namespace")))
    scope.space.levels = FIRN_TRY(wire::ParseNamespace(*space));
  return scope;
}

JsonArray ColumnsJson(std::span<const engine::ResultColumn> columns) {
  return ToJsonArray(columns, [](const engine::ResultColumn& each) {
    return JsonObject{{"name", each.name}, {"type", each.type}};
  });
}

Reply Sql(const Call& call) {
  const Json options =
      FIRN_TRY(OptionsOf(call, {"sql", "parameters", "namespace", "format", "text", "verbatim",
                                "prune", "timeout", "read_only", "session"}));
  const bool accepts_arrow = call.request.headers.Get("accept").contains(kArrowStream);
  const std::string format =
      FIRN_TRY(GetOr<std::string>(options, "format", accepts_arrow ? "arrow" : "json"));
  sql::Statement script = FIRN_TRY(StatementOf(call.space().bucket, options));
  script.is_read_only = FIRN_TRY(GetOr(options, "read_only", false));
  script.query.encoding.verbatim = FIRN_TRY(GetOr(options, "verbatim", false));
  for (const FileFormat& file : kFileFormats) {
    if (format == file.name) return AnswerAsFile(call, options, std::move(script), file);
  }
  if (format != "json" && format != "jsonl")
    return Invalid("format must be json, jsonl, csv, arrow or parquet");
  script.query.encoding.format =
      FIRN_TRY(GetOr(options, "text", false)) ? Format::kJsonText : Format::kJson;
  return AnswerInJson(call, options, std::move(script), format == "jsonl");
}

}  // namespace firn::api::own
