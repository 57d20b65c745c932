#include "api/firn/handlers.h"
#include "api/firn/reply_stream.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "catalog/files/links.h"
#include "delta/delta_mirror.h"
#include "imports/importer.h"
#include "imports/origin.h"

namespace firn::api::own {
namespace {

constexpr int64_t kImportProgressMs = 100;

Result<imports::Request> RequestOf(const Call& call, const Json& options,
                                   std::vector<std::string_view> known) {
  known.insert(known.end(), {"in_place", "follow", "every", "cut_over", "dry_run", "quick",
                             "convert", "history", "format_version", "with", "timezone"});
  FIRN_TRY(CheckFields(options, known));
  imports::Request request = FIRN_TRY(imports::Request::Parse(options));
  request.is_trusted = call.view().Allows("firn:CallOut", {});
  return request;
}

// With lines of progress, for a client that takes them.
Reply Serve(const Call& call, const imports::Request& request,
            const std::function<Result<JsonObject>(const imports::Caller&)>& work) {
  const bool lines = call.request.headers.Get("accept").contains(kJsonLines);
  ReplyStream reply(call, kJsonLines);
  const Clock& clock = call.context().clock;
  int64_t told_ms = clock.ElapsedMs();
  const auto progress = [&](std::string_view phase, int64_t done, int64_t total) -> Status {
    if (clock.ElapsedMs() < told_ms + kImportProgressMs) return {};
    told_ms = clock.ElapsedMs();
    FIRN_TRY(CheckWanted(call));
    return lines ? reply.TellProgress(phase, done, total) : Status();
  };
  const auto permit = [&](const catalog::TableName& name,
                          const catalog::TableRecord* table) -> Status {
    FIRN_TRY(table == nullptr
                 ? call.authorizer.PermitCreateWithNamespace(name)
                 : call.authorizer.Permit("firn:Import PutTableData GetTableData", *table));
    // The commit writes the record of a new table.
    if (table == nullptr || request.dry_run) std::ignore = call.authorizer.AsAuthor();
    return {};
  };
  if (request.cut_over) call.authorizer.Note("cut_over", true);
  const Result<JsonObject> outcome =
      work({call.authorizer.actor(), permit, progress}).and_then([&](JsonObject report) {
        return SaveRecords(call.services).transform([&] { return std::move(report); });
      });
  if (!outcome) call.authorizer.Finish(&outcome.error());
  if (lines) return std::move(reply).FinishLines(outcome);
  return http::JsonResponse(FIRN_TRY(outcome));
}

}  // namespace

Reply ImportTable(const Call& call) {
  const auto request =
      FIRN_TRY(RequestOf(call, FIRN_TRY(ParseJson(call.body)), {"source", "format", "types"}));
  return Serve(call, request, [&](const imports::Caller& caller) {
    return call.services.importer.ImportTable(call.name, request, caller);
  });
}

Reply ImportCatalog(const Call& call) {
  const Json options = FIRN_TRY(ParseJson(call.body));
  const auto request = FIRN_TRY(RequestOf(call, options, {"catalog", "namespaces"}));
  if (request.catalog.empty()) return Invalid("give the catalog: its URL, or 'glue'");
  const auto only = FIRN_TRY(GetOptionalList(options, "namespaces", As<std::string>));
  FIRN_TRY(call.authorizer.Permit("CreateNamespace", call.space()));
  return Serve(call, request, [&](const imports::Caller& caller) {
    return call.services.importer.ImportCatalog(call.space().bucket, request, only, caller);
  });
}

Reply ListLocations(const Call& call) {
  const std::string id = FIRN_TRY(call.FindBucket()).id;
  const auto folders = FIRN_TRY(catalog::FoldersOf(call.database(), id, catalog::kLocationKind));
  return http::JsonResponse(JsonObject{{"locations", ToJsonArray(folders, RepairUtf8)}});
}

Reply ChangeLocations(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"allow", "remove"}));
  const catalog::BucketRecord bucket = FIRN_TRY(call.FindBucket());
  call.authorizer.Note("bucket", bucket.name);
  for (const auto& [key, change] : {std::pair("allow", &imports::Importer::AllowLocation),
                                    {"remove", &imports::Importer::RemoveLocation}}) {
    const auto folder = FIRN_TRY(GetOptional<std::string>(options, key));
    if (!folder) continue;
    FIRN_TRY((call.services.importer.*change)(bucket, *folder));
    call.authorizer.Note(key, *folder);
  }
  return ListLocations(call);
}

Status AddImportAndMirror(const Call& call, const catalog::TableRecord& table, JsonObject& status) {
  status["import"] = nullptr;
  if (const auto origin = FIRN_TRY(imports::OriginOf(call.database(), table.id))) {
    std::optional<imports::FollowState> state;
    if (table.IsFollower()) {
      state = FIRN_TRY(imports::FollowStateOf(call.database(), table.id))
                  .value_or(imports::FollowState{
                      kNever, "it was recovered; run `firn import --follow` again"});
    }
    status["import"] = JsonObject{{"source", RepairUtf8(origin->source)},
                                  {"format", origin->format},
                                  {"position", origin->position},
                                  {"in_place", origin->in_place},
                                  {"imported_at", FormatIsoTime(origin->imported_ms)},
                                  {"follows", table.IsFollower()},
                                  {"checked_at", DueJson(state ? state->checked_ms : kNever)},
                                  {"error", TextOrNull(state ? state->error : "")}};
  }
  status["delta_mirror"] = nullptr;
  if (const auto mirror = FIRN_TRY(delta::MirrorStateOf(call.database(), table.id))) {
    const char* progress =
        FIRN_TRY(delta::IsMirrorCurrent(call.catalog().queue, table.id)) ? "current" : "pending";
    status["delta_mirror"] =
        JsonObject{{"state", mirror->problem.empty() ? progress : "behind"},
                   {"location", table::TableFiles(call.warehouse(), table.id).Location()},
                   {"version", mirror->version < 0 ? Json() : Json(mirror->version)},
                   {"snapshot_id", OrNull(mirror->snapshot_id)},
                   {"reason", TextOrNull(mirror->problem)}};
  }
  return {};
}

}  // namespace firn::api::own
