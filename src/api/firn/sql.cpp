#include <ranges>

#include <arrow/array.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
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

using engine::Cells;
using table::FromArrow;

constexpr std::string_view kArrowStream = "application/vnd.apache.arrow.stream";
// With a client that reads nothing, while other queries wait for a turn.
constexpr int64_t kLeastPatienceMs = 5 * kSecondMs;

class TextOutput final : public arrow::io::OutputStream {
 public:
  explicit TextOutput(std::string& text) : text_(text) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    text_.append(static_cast<const char*>(data), size);
    position_ += size;
    return arrow::Status::OK();
  }
  arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return arrow::Status::OK(); }
  bool closed() const override { return false; }

 private:
  std::string& text_;
  int64_t position_ = 0;
};

Reply AnswerInArrow(const Call& call, engine::Query query, const query::Scope& scope) {
  ReplyStream reply(call, kArrowStream);
  TextOutput output(reply.held());
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer;
  std::vector<query::SnapshotRead> read;
  query.start = [&](const auto&, const std::shared_ptr<arrow::Schema>& schema) -> Status {
    const auto about =
        arrow::key_value_metadata({"firn.snapshots"}, {Serialize(SnapshotsJson(read))});
    writer =
        FIRN_TRY(FromArrow(arrow::ipc::MakeStreamWriter(&output, schema->WithMetadata(about))));
    return {};
  };
  query.take = [&](const table::Batch& batch) -> Status {
    FIRN_TRY(FromArrow(writer->WriteRecordBatch(*batch)));
    return reply.FlushIfLong();
  };
  FIRN_TRY(RunQuery(call, query, scope, [&] { return CheckWanted(call); }, read));
  FIRN_TRY(FromArrow(writer->Close()));
  return std::move(reply).Finish();
}

Reply AnswerInJson(const Call& call, engine::Query query, const query::Scope& scope, bool lines) {
  ReplyStream reply(call, lines ? kJsonLines : "application/json");
  std::string& out = reply.held();
  const Cells cells = query.cells;
  int64_t rows = 0;
  query.start = [&](const std::vector<engine::ResultColumn>& columns, const auto&) {
    out += R"({"columns":)" + Serialize(ColumnsJson(columns)) + (lines ? "}\n" : R"(,"rows":[)");
    return Status();
  };
  query.take = [&](const table::Batch& batch) -> Status {
    for (int64_t row = 0; row < batch->num_rows(); ++row, ++rows) {
      if (lines || rows > 0) out += lines ? R"({"row":)" : ",";
      AppendRow(*batch, row, cells, out);
      if (lines) out += "}\n";
      FIRN_TRY(reply.FlushIfLong());
    }
    return {};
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

void AppendRow(const arrow::RecordBatch& batch, int64_t row, Cells cells, std::string& out) {
  const bool as_object = cells == Cells::kJson;
  out += as_object ? '{' : '[';
  for (int i = 0; const table::Column& column : batch.columns()) {
    if (i > 0) out += ',';
    if (as_object) out += Quoted(batch.column_name(i)) + ':';
    const std::string_view cell = static_cast<const arrow::StringArray&>(*column).GetView(row);
    if (column->IsNull(row)) {
      out += "null";
    } else {
      as_object ? out.append(cell) : out.append(Quoted(cell));
    }
    ++i;
  }
  out += as_object ? '}' : ']';
}

Reply Sql(const Call& call) {
  const Json options =
      FIRN_TRY(OptionsOf(call, {"sql", "namespace", "format", "text", "prune", "timeout"}));
  const bool accepts_arrow = call.request.headers.Get("accept").contains(kArrowStream);
  const std::string format =
      FIRN_TRY(GetOr<std::string>(options, "format", accepts_arrow ? "arrow" : "json"));
  const query::Scope scope = FIRN_TRY(ScopeOf(call.space().bucket, options));
  engine::Query query{FIRN_TRY(Get<std::string>(options, "sql"))};

  if (format == "arrow") return AnswerInArrow(call, std::move(query), scope);
  if (format != "json" && format != "jsonl") return Invalid("format must be json, jsonl or arrow");
  query.cells = FIRN_TRY(GetOr(options, "text", false)) ? Cells::kText : Cells::kJson;
  return AnswerInJson(call, std::move(query), scope, format == "jsonl");
}

}  // namespace firn::api::own
