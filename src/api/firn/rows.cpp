// Rows that come one request at a time, and rows from the quarantine.

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "base/digest.h"
#include "catalog/side_tables.h"
#include "formats/debezium/debezium.h"
#include "http/form.h"
#include "load/replay.h"
#include "load/row_buffer.h"

namespace firn::api::own {
namespace {

constexpr size_t kMaxKeyBytes = 1024;

Result<Json> OptionsInQuery(const http::Request& request) {
  // In order, so that requests which differ in nothing else share a commit.
  std::map<std::string, Json> options;
  const std::span<const formats::OptionSpec> all = formats::AllOptions();
  for (const auto& [name, value] : request.query.items()) {
    const auto option =
        std::ranges::find_if(all, [&](const auto& each) { return name == each.name; });
    const bool is_known = option != all.end() && (option->uses & formats::kForRows) != 0;
    if (is_known && option->type == formats::OptionType::kNames) {
      options[name] = ToJsonArray(Split(value, ','));
    } else if (is_known && option->IsBoolean()) {
      if (value != "true" && value != "false") return Invalid("{} must be true or false", name);
      options[name] = value == "true";
    } else if (!name.starts_with("X-Amz-")) {
      options[RepairUtf8(name)] = RepairUtf8(value);
    }
  }
  return JsonObject(options.begin(), options.end());
}

Result<load::RowBatch> RowBatchOf(const Call& call, const formats::Options& options) {
  const std::string type = Lower(Trim(Cut(call.request.headers.Get("content-type"), ';').first));
  if (type.contains("arrow")) return load::RowBatch::OfArrow(call.body);
  if (http::IsForm(call.request) || type.contains("csv") || type.contains("parquet"))
    return Invalid(
        "send rows as application/x-ndjson or application/vnd.apache.arrow.stream; files go to the "
        "route load");
  return load::RowBatch::OfJson(call.body, options, call.services.loader.scratch());
}

bool WasLastUpserted(const iceberg::TableMetadata& table) {
  for (const iceberg::Snapshot* each : table.Ancestry(table.Head())) {
    if (const auto mode = each->summary.find(formats::kModeMark); mode != each->summary.end())
      return mode->second == "upsert";
  }
  return false;
}

Result<bool> QuarantinesPartialRows(const Call& call) {
  return !FIRN_TRY(
              catalog::ReadAttributes(call.database(), call.record->id, formats::kPartialRowsKind))
              .empty();
}

// A repeat may be another run.
std::string FingerprintOf(Json options, std::string_view body) {
  options.get_object().erase("run_id");
  return Sha256Hex(Serialize(options) + Sha256Hex(body));
}

}  // namespace

Reply PostRows(const Call& call) {
  if (!call.record)
    return Coded("NoSuchTable", NotFound("{}; create it first, with `firn load` or any engine",
                                         call.record.error()));
  load::IngestRequest ingest{*call.record, FIRN_TRY(OptionsInQuery(call.request))};
  const formats::Options options = FIRN_TRY(LoadOptionsOf(ingest.options, formats::kForRows));
  ingest.actor = call.authorizer.AsAuthor().actor;
  if (options.quarantine) FIRN_TRY(call.authorizer.PermitLoad(load::QuarantineOf(call.name)));
  // The commit writes the record.
  call.authorizer.Forget();
  const std::string_view key = call.request.headers.Get("idempotency-key");
  if (key.size() > kMaxKeyBytes)
    return Invalid("an Idempotency-Key may have {} bytes", kMaxKeyBytes);
  if (!key.empty()) {
    ingest.key = Sha256Hex(fmt::format("{}*{}", call.principal().name, key));
    ingest.fingerprint = FingerprintOf(ingest.options, call.body);
  }
  ingest.row_batch = FIRN_TRY(RowBatchOf(call, options));
  ingest.row_batch.source = "http:" + call.principal().name;
  const Result<load::Posted> posted = call.services.rows.Post(ingest);
  if (Is(posted, ErrorKind::kInvalid) && posted.error().code.empty())
    return Invalid("{}. No row of this request was written", posted.error());
  // A client takes any 4xx to mean that its rows are bad.
  if (Is(posted, ErrorKind::kConflict) || Is(posted, ErrorKind::kAlreadyExists))
    return Unavailable("{}. No row of this request was written", posted.error());
  FIRN_TRY(posted);
  return http::JsonResponse(
      JsonObject{{"snapshot_id", OrNull(posted->snapshot_id)},
                 {"run_id", posted->snapshot_id ? Json(posted->run_id) : Json()},
                 {"rows", posted->rows},
                 {"rows_quarantined", posted->rows_quarantined},
                 {"repeated", posted->is_repeat}});
}

Reply Replay(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  Json json = FIRN_TRY(ParseJson(call.body.empty() ? "{}" : call.body));
  const std::optional<std::string> where = FIRN_TRY(GetOptional<std::string>(json, "where"));
  if (where && Trim(*where).empty())
    return Invalid("--where is empty; give a condition, or leave it out for all rows");
  if (json.is_object()) {
    json.get_object().erase("where");
    if (std::ranges::contains(table->metadata.CurrentSchema().fields, formats::kPositionColumn,
                              &iceberg::Field::name))
      json.get_object().emplace("mode", "cdc");
    if (!json.get_object().contains("mode") && WasLastUpserted(table->metadata))
      return Invalid(
          "the table was last loaded by key; give --mode=upsert to replace each row's key, or "
          "--mode=append");
    if (!json.get_object().contains("missing") &&
        GetOr<std::string>(json, "mode", "") == "upsert" && FIRN_TRY(QuarantinesPartialRows(call)))
      return Invalid(
          "some rows were set aside by a load with --missing=keep; give --missing=keep or "
          "--missing=null");
  }
  load::Request request{call.name, FIRN_TRY(LoadOptionsOf(json, formats::kForReplay, {"where"}))};
  const catalog::TableName name = load::QuarantineOf(call.name);
  const Result<catalog::TableRecord> quarantine = call.authorizer.Find(access::kToWrite, name);
  if (Is(quarantine, ErrorKind::kNotFound)) {
    const auto others = FIRN_TRY(
        catalog::SideTablesOf(call.catalog().tables, call.record->id, catalog::kQuarantine));
    if (!others.empty())
      return Invalid("the table's bad rows are in {}; rename that to {}, and replay again",
                     others.front().name.ToString(), name.ToString());
  }
  request.table_id = call.record->id;
  request.author = call.authorizer.AsAuthor();
  request.progress = [&](const load::Progress&) { return CheckWanted(call); };
  load::Replayed replayed;
  if (!Is(quarantine, ErrorKind::kNotFound)) {
    const catalog::TablePtr side = FIRN_TRY(call.catalog().tables.Load(FIRN_TRY(quarantine)));
    const iceberg::Snapshot* head = side->metadata.Head();
    const query::SnapshotRead read{name, head == nullptr ? std::nullopt : std::optional(head->id),
                                   quarantine->id};
    request.summary = sql::ReadMarks({&read, 1});
    replayed = FIRN_TRY(load::Replay(call.catalog(), call.services.loader, std::move(request),
                                     *quarantine, where.value_or("")));
  }
  JsonObject reply = TableJson(call.warehouse(), *call.record);
  reply.insert({{"rows", replayed.rows},
                {"rows_left", replayed.rows_left},
                {"snapshot_id", OrNull(replayed.snapshot_id)}});
  return http::JsonResponse(reply);
}

}  // namespace firn::api::own
