#include <ranges>

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>
#include <arrow/type.h>
#include <arrow/util/key_value_metadata.h>

#include "api/firn/handlers.h"
#include "api/firn/reply_stream.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "base/log.h"
#include "query/redact.h"
#include "wire/table_ref.h"

namespace firn::api::own {
namespace {

using engine::Format;

constexpr std::string_view kArrowStream = "application/vnd.apache.arrow.stream";
constexpr std::string_view kEndOfArrowStream("\xff\xff\xff\xff\0\0\0\0", 8);
// With a client that reads nothing, while other queries wait for a turn.
constexpr int64_t kLeastPatienceMs = 5 * kSecondMs;

struct FileFormat {
  std::string_view name;
  Format format;
  std::string_view content_type;
};
constexpr FileFormat kFileFormats[] = {
    {"arrow", Format::kArrow, kArrowStream},
    {"csv", Format::kCsv, "text/csv; charset=utf-8"},
    {"parquet", Format::kParquet, "application/vnd.apache.parquet"}};

Reply AnswerAsFile(const Call& call, engine::Query query, const query::Scope& scope,
                   const FileFormat& file) {
  ReplyStream reply(call, file.content_type);
  std::vector<query::SnapshotRead> read;
  query.encoding.format = file.format;
  query.start = [&](const auto&, const std::shared_ptr<arrow::Schema>& schema) -> Status {
    if (!schema) return {};
    const auto about =
        arrow::key_value_metadata({"firn.snapshots"}, {Serialize(SnapshotsJson(read))});
    return reply.Add(std::string_view(
        *FIRN_TRY(table::FromArrow(arrow::ipc::SerializeSchema(*schema->WithMetadata(about))))));
  };
  query.take = [&](std::string_view bytes, int64_t) { return reply.Add(bytes); };
  const Status ran = RunQuery(call, query, scope, [&] { return CheckWanted(call); }, read);
  if (!ran) return std::move(reply).CutShort(ran.error());
  if (file.format == Format::kArrow) reply.held() += kEndOfArrowStream;
  return std::move(reply).Finish();
}

Reply AnswerInJson(const Call& call, engine::Query query, const query::Scope& scope, bool lines) {
  ReplyStream reply(call, lines ? kJsonLines : "application/json");
  std::string& out = reply.held();
  query.encoding.before_row = lines ? R"({"row":)" : ",";
  query.encoding.after_row = lines ? "}\n" : "";
  int64_t rows = 0;
  query.start = [&](const std::vector<engine::ResultColumn>& columns, const auto&) {
    out += R"({"columns":)" + Serialize(ColumnsJson(columns)) + (lines ? "}\n" : R"(,"rows":[)");
    return Status();
  };
  query.take = [&](std::string_view bytes, int64_t count) {
    if (!lines && rows == 0) Consume(bytes, ",");
    rows += count;
    return reply.Add(bytes);
  };
  std::vector<query::SnapshotRead> read;
  const auto end = RunQuery(
                       call, query, scope, [&] { return CheckWanted(call); }, read)
                       .transform([&] {
                         return JsonObject{{"row_count", rows}, {"snapshots", SnapshotsJson(read)}};
                       });
  if (lines) return std::move(reply).FinishLines(end);
  // A failure cuts the document short, so that no client takes some rows for all.
  out += "]," + Serialize(FIRN_TRY(end)).substr(1);
  return std::move(reply).Finish();
}

// A record for each table. An error's message is left out, as it may quote values; and so is SQL
// that did not run, where a misquoted value would pass for a name.
void AuditQuery(const Call& call, std::string_view sql, std::span<const query::SnapshotRead> read,
                const Status& outcome) {
  constexpr size_t kMostCharacters = 8000;
  access::AuditEntry entry{call.authorizer.actor(), "firn:Query"};
  if (outcome) entry.detail["sql"] = Utf8Prefix(query::WithoutLiterals(sql), kMostCharacters);
  if (!outcome) entry.outcome = access::kFailed;
  if (Is(outcome, ErrorKind::kForbidden)) {
    entry.outcome = access::kDenied;
    if (!read.empty()) entry.detail["reason"] = outcome.error().message;
  }
  std::vector<access::AuditEntry> entries(std::max<size_t>(1, read.size()), entry);
  for (const auto& [each, table] : std::views::zip(entries, read)) {
    each.bucket = table.table.space.bucket;
    each.space = table.table.space.ToString();
    each.table = table.table.name;
    each.table_id = table.table_id;
    each.snapshot_id = table.snapshot_id;
  }
  call.catalog().audit.Record(entries);
}

}  // namespace

Status RunQuery(const Call& call, engine::Query query, query::Scope scope,
                const std::function<Status()>& wanted, std::vector<query::SnapshotRead>& read) {
  // Its process sees only what has reached the database.
  if (Lower(query.sql).contains("audit"))
    LogIfFailed("writing the audit log", call.catalog().audit.Flush());
  scope.principal = call.principal();
  scope.hurry = [&call] { call.request.exchange->CutIfStalled(kLeastPatienceMs); };
  bool is_recorded = false;
  query.start = [&, start = query.start](const auto& columns, const auto& schema) {
    AuditQuery(call, query.sql, read, {});
    is_recorded = true;
    return start(columns, schema);
  };
  Status outcome = call.services.queries.Run(query, scope, wanted, read);
  if (!is_recorded || (!outcome && !Is(outcome, ErrorKind::kCancelled)))
    AuditQuery(call, query.sql, read, outcome);
  // So that the refusal is not recorded again.
  if (!outcome) call.authorizer.Forget();
  return outcome;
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

JsonArray SnapshotsJson(std::span<const query::SnapshotRead> read) {
  return ToJsonArray(read, [](const query::SnapshotRead& each) {
    return JsonObject{{"bucket", each.table.space.bucket},
                      {"table", each.table.AsWritten()},
                      {"snapshot_id", OrNull(each.snapshot_id)}};
  });
}

Reply Sql(const Call& call) {
  const Json options = FIRN_TRY(
      OptionsOf(call, {"sql", "namespace", "format", "text", "verbatim", "prune", "timeout"}));
  const bool accepts_arrow = call.request.headers.Get("accept").contains(kArrowStream);
  const std::string format =
      FIRN_TRY(GetOr<std::string>(options, "format", accepts_arrow ? "arrow" : "json"));
  const query::Scope scope = FIRN_TRY(ScopeOf(call.space().bucket, options));
  engine::Query query{FIRN_TRY(Get<std::string>(options, "sql"))};

  query.encoding.verbatim = FIRN_TRY(GetOr(options, "verbatim", false));
  for (const FileFormat& file : kFileFormats) {
    if (format == file.name) return AnswerAsFile(call, std::move(query), scope, file);
  }
  if (format != "json" && format != "jsonl")
    return Invalid("format must be json, jsonl, csv, arrow or parquet");
  query.encoding.format =
      FIRN_TRY(GetOr(options, "text", false)) ? Format::kJsonText : Format::kJson;
  return AnswerInJson(call, std::move(query), scope, format == "jsonl");
}

}  // namespace firn::api::own
