// Where a table's rows came from, as its snapshots and those of its inputs say.

#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/views.h"
#include "table/history/time_travel.h"
#include "table/marks.h"
#include "wire/table_ref.h"

namespace firn::api::own {
namespace {

using iceberg::Snapshot;

constexpr int64_t kUsualSnapshots = 10;
constexpr int kMostDepth = 20;
constexpr int64_t kMostSnapshots = 10'000;

// Any writer can put anything in a summary, so what is not of the right form counts as absent.
Json Mark(const Snapshot& snapshot, std::string_view key, bool is_json = false) {
  const auto found = snapshot.summary.find(key);
  if (found == snapshot.summary.end()) return {};
  return is_json ? ParseJson(found->second).value_or(Json()) : Json(found->second);
}

JsonArray Listed(const Snapshot& snapshot, std::string_view key) {
  const Json list = Mark(snapshot, key, true);
  return list.is_array() ? list.get_array() : JsonArray();
}

class Walk {
 public:
  Walk(const Call& call, int64_t limit) : call_(call), limit_(limit) {}

  Result<JsonObject> From(const catalog::TableRecord& record, const iceberg::TableMetadata& table,
                          const Snapshot* start, int depth) {
    JsonObject json{{"bucket", record.name.space.bucket},
                    {"table", record.name.AsWritten()},
                    {"snapshot_id", IdOrNull(start)}};
    JsonArray steps;
    const char* end = nullptr;
    for (const Snapshot* each : table.Ancestry(start)) {
      end = each->parent_id ? "expired" : nullptr;
      if (each->Operation() == "replace") continue;
      if (std::ssize(steps) == limit_ || std::ssize(seen_) >= kMostSnapshots ||
          depth == kMostDepth) {
        end = "limit";
        break;
      }
      if (!seen_.emplace(record.id, each->id).second) {
        end = "shown";
        break;
      }
      steps.emplace_back(FIRN_TRY(Step(*each, depth)));
      if (!each->summary.contains(load::kReplacesAll)) continue;
      end = nullptr;
      break;
    }
    json["snapshots"] = std::move(steps);
    json["ends"] = end == nullptr ? Json() : Json(end);
    return json;
  }

 private:
  Result<JsonObject> Step(const Snapshot& snapshot, int depth) {
    JsonObject step{{"id", snapshot.id},
                    {"committed_at", FormatIsoTime(snapshot.timestamp_ms)},
                    {"operation", snapshot.Operation()},
                    {"engine", Mark(snapshot, "engine-name")},
                    {"run_id", Mark(snapshot, table::kRunIdMark)},
                    {"rows_added", Mark(snapshot, "added-records", true)},
                    {"files", Listed(snapshot, "firn.load.sources")},
                    {"file_count", Mark(snapshot, "firn.load.source-count", true)},
                    {"stream", Mark(snapshot, "firn.load.stream", true)}};
    const JsonArray ids = Listed(snapshot, "firn.load.read-ids");
    JsonArray inputs;
    for (const Json& read : Listed(snapshot, "firn.load.read")) {
      const size_t index = inputs.size();
      inputs.emplace_back(FIRN_TRY(
          Input(read, index < ids.size() ? As<std::string>(ids[index]).value_or("") : "", depth)));
    }
    step["requests"] = step["stream"].is_null() && inputs.empty()
                           ? Mark(snapshot, table::kBatchMark, true)
                           : Json();
    step["inputs"] = std::move(inputs);
    return step;
  }

  Result<JsonObject> Input(const Json& read, const std::string& table_id, int depth) {
    const std::optional<int64_t> snapshot_id =
        GetOptional<int64_t>(read, "snapshot_id").value_or(std::nullopt);
    const std::string bucket = Get<std::string>(read, "bucket").value_or("");
    const std::string name = Get<std::string>(read, "table").value_or("");
    const auto cut = [&](const char* why) {
      return JsonObject{{"bucket", bucket},
                        {"table", name},
                        {"snapshot_id", OrNull(snapshot_id)},
                        {"snapshots", JsonArray()},
                        {"ends", why}};
    };
    const wire::TableRef ref = wire::TableRef::Parse(name).value_or(wire::TableRef());
    const catalog::Tables& tables = call_.catalog().tables;
    const Result<catalog::TableRecord> found = table_id.empty()
                                                   ? tables.Find({{bucket, ref.levels}, ref.name})
                                                   : tables.FindById(table_id);
    if (Is(found, ErrorKind::kNotFound) || FIRN_TRY(found).state != catalog::TableState::kLive ||
        found->kind != catalog::Kind::kTable)
      return cut("hidden");
    if (!FIRN_TRY(MayInspect(call_, *found))) return cut("hidden");
    const catalog::TablePtr table = FIRN_TRY(tables.Load(*found));
    const Snapshot* start = table->metadata.FindSnapshot(snapshot_id);
    if (snapshot_id && start == nullptr) return cut("expired");
    return From(*found, table->metadata, start, depth + 1);
  }

  const Call& call_;
  const int64_t limit_;
  std::set<std::pair<std::string, int64_t>> seen_;
};

}  // namespace

Reply Lineage(const Call& call) {
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const http::Fields& query = call.request.query;
  const int64_t limit =
      query.Has("limit") ? ParseInt(query.Get("limit")).value_or(0) : kUsualSnapshots;
  if (limit < 1) return Invalid("limit must be a whole number of 1 or more");
  const Snapshot* start = query.Has("at")
                              ? FIRN_TRY(table::FindSnapshotAt(table->metadata, query.Get("at")))
                              : table->metadata.Head();
  return http::JsonResponse(
      FIRN_TRY(Walk(call, limit).From(*call.record, table->metadata, start, 0)));
}

}  // namespace firn::api::own
