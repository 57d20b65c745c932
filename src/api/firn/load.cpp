#include "api/firn/handlers.h"
#include "api/firn/reply_stream.h"
#include "api/firn/work.h"
#include "base/message_parts.h"
#include "formats/shared_files.h"
#include "http/form.h"
#include "table/batches/batch_spool.h"

namespace firn::api::own {
namespace {

constexpr int64_t kProgressIntervalMs = 200;

class HeldBody final : public http::BodyReader {
 public:
  explicit HeldBody(std::string_view bytes) : bytes_(bytes) {}
  Result<std::string_view> Next() override { return std::exchange(bytes_, {}); }

 private:
  std::string_view bytes_;
};

struct Form {
  Json options = JsonObject();
  std::vector<formats::Input> files;
};

Result<Form> ReadLoadForm(const Call& call) {
  Form form;
  formats::Spool spool(call.services.loader.scratch());
  std::optional<std::string> options;
  std::optional<Json> ticket;
  // Before the files where they come first, so that a wrong option wastes no upload.
  const auto end_options = [&]() -> Status {
    if (!options) return {};
    form.options = FIRN_TRY(ParseJson(*std::exchange(options, std::nullopt)));
    if (const Json* given = Find(form.options, formats::kSharedFilesField)) {
      ticket = *given;
      form.options.as_object().erase(formats::kSharedFilesField);
    }
    FIRN_TRY(LoadOptionsOf(form.options, formats::kForLoad));
    return {};
  };
  const auto start = [&](std::string_view field,
                         const std::optional<std::string>& file_name) -> Status {
    FIRN_TRY(end_options());
    if (field == "file") return spool.Start(RepairUtf8(file_name.value_or("the upload")));
    if (field != "options")
      return Invalid("the form has a field '{}'; it takes options and file", field);
    options.emplace();
    return {};
  };
  const auto take = [&](std::string_view bytes) -> Status {
    if (!options) return spool.Append(bytes);
    return std::ssize(options->append(bytes)) <= kMaxJsonBodyBytes
               ? Status()
               : TooLarge("the options are too long");
  };
  HeldBody held(call.body);
  FIRN_TRY(http::ReadForm(call.request.headers.Get("content-type"),
                          call.body.empty() ? *call.request.body : held, {start, take}));
  FIRN_TRY(end_options());
  form.files = std::move(spool).Finish();
  if (ticket) FIRN_TRY(formats::TakeSharedFiles(*ticket, form.files));
  return form;
}

// The result waits on disk, so that the load can be tried again and holds up no other query.
Status TakeQueryResult(const Call& call, const std::string& text, const Json& options,
                       load::Request& request) {
  const auto spool = std::make_shared<table::BatchSpool>(call.services.loader.scratch());
  engine::Query query{text};
  sql::Caller caller = CallerOf(call);
  caller.wanted = [&] { return request.progress({"querying"}); };
  std::shared_ptr<arrow::Schema> schema;
  query.start = [&](const auto&, const std::shared_ptr<arrow::Schema>& found) -> Status {
    schema = found;
    return spool->Add(FIRN_TRY(table::EmptyBatch(schema)));
  };
  query.take = [&](std::string_view bytes, int64_t) {
    return engine::ReadBatches(bytes, schema,
                               [&](const table::Batch& batch) { return spool->Add(batch); });
  };
  std::vector<query::SnapshotRead> read;
  FIRN_TRY(sql::RunAudited(call.services.Sql(), caller, query,
                           FIRN_TRY(ScopeOf(request.table.space.bucket, options)), read));
  request.rows = [spool](const table::BatchSink& sink) { return spool->Replay(sink); };
  request.summary = sql::ReadMarks(read);
  return {};
}

JsonObject OutcomeJson(const load::Request& request, const load::Outcome& outcome) {
  const auto file_json = [](const load::FileOutcome& each) {
    return JsonObject{{"name", each.file->name},
                      {"sha256", each.file->sha256.get().value_or("")},
                      {"bytes", each.file->bytes->info().size},
                      {"rows", each.rows},
                      {"skipped", each.skipped}};
  };
  const auto read = request.summary.find("firn.load.read");
  return {
      {"bucket", request.table.space.bucket},
      {"table", request.table.AsWritten()},
      {"mode", formats::kModes[static_cast<size_t>(request.options.mode)]},
      {"created", outcome.created},
      {"run_id", outcome.run_id},
      {"snapshot_id", outcome.snapshot_id ? Json(*outcome.snapshot_id) : Json()},
      {"rows_added", outcome.figures.rows_added},
      {"rows_removed", outcome.figures.rows_removed},
      {"rows_superseded", outcome.figures.rows_superseded},
      {"rows_quarantined", outcome.rows_quarantined},
      {"quarantine_table",
       outcome.rows_quarantined > 0 ? Json(outcome.quarantine.AsWritten()) : Json()},
      {"files_written", outcome.figures.files_written},
      {"bytes_written", outcome.figures.bytes_written},
      {"sources", ToJsonArray(outcome.files, file_json)},
      {"snapshots", read == request.summary.end() ? Json(JsonArray()) : *ParseJson(read->second)},
      {"notices",
       ToJsonArray(outcome.notices, [](const Message& each) { return RepairUtf8(each.text); })},
      {"notice_parts", ToJsonArray(outcome.notices, PartsOf)}};
}

}  // namespace

Result<formats::Options> LoadOptionsOf(const Json& json, formats::OptionUse use,
                                       std::initializer_list<std::string_view> more) {
  std::vector<std::string_view> known;
  for (const formats::OptionSpec& option : formats::OptionsFor(use))
    known.emplace_back(option.name);
  known.append_range(more);
  FIRN_TRY(CheckFields(json, known));
  formats::Options options = FIRN_TRY(formats::ParseOptions(json));
  if (use == formats::kForLoad || options.mode != formats::Mode::kOverwrite) return options;
  return Invalid("the mode may be append, upsert or cdc; only `firn load` overwrites");
}

Result<JsonObject> RunLoad(const Call& call, const catalog::TableName& table, const Json& options,
                           std::vector<formats::Input> files,
                           const std::function<Status(const load::Progress&)>& progress) {
  load::Request request{table, FIRN_TRY(LoadOptionsOf(options, formats::kForLoad)),
                        std::move(files)};
  request.progress = progress;
  FIRN_TRY(call.authorizer.PermitLoad(table));
  if (request.options.quarantine) FIRN_TRY(call.authorizer.PermitLoad(load::QuarantineOf(table)));
  request.author = call.authorizer.AsAuthor();
  const auto sql = FIRN_TRY(GetOptional<std::string>(options, "query"));
  if (sql.has_value() != request.files.empty())
    return Invalid("give the rows either as files (in MCP, content) or as a query");
  if (sql) FIRN_TRY(TakeQueryResult(call, *sql, options, request));
  const load::Outcome outcome = FIRN_TRY(call.services.loader.Load(request));
  FIRN_TRY(SaveRecords(call.services));
  return OutcomeJson(request, outcome);
}

Reply Load(const Call& call) {
  // Before the upload, too.
  FIRN_TRY(call.authorizer.PermitLoad(call.name));
  Form form;
  if (http::IsForm(call.request)) {
    form = FIRN_TRY(ReadLoadForm(call));
  } else {
    form.options = FIRN_TRY(Within("send files as multipart/form-data", ParseJson(call.body)));
  }
  const bool lines = call.request.headers.Get("accept").contains(kJsonLines);
  ReplyStream reply(call, kJsonLines);
  const Clock& clock = call.catalog().context.clock;
  int64_t told_ms = clock.ElapsedMs();
  const auto progress = [&](const load::Progress& now) -> Status {
    FIRN_TRY(CheckWanted(call));
    if (!lines || clock.ElapsedMs() < told_ms + kProgressIntervalMs) return {};
    told_ms = clock.ElapsedMs();
    return reply.TellProgress(now.phase, now.done, now.total);
  };
  const Result<JsonObject> outcome =
      RunLoad(call, call.name, form.options, std::move(form.files), progress);
  if (!outcome) call.authorizer.Finish(&outcome.error());
  if (lines) return std::move(reply).FinishLines(outcome);
  return http::JsonResponse(FIRN_TRY(outcome));
}

}  // namespace firn::api::own
