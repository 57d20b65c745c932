// Maintenance configuration, which is stored as firn's own settings, and job status.

#include <algorithm>

#include "api/s3tables/call.h"
#include "base/text.h"
#include "maintenance/row_removal.h"

namespace firn::api::s3tables {
namespace {

using catalog::TableRecord;
using table::Settings;

constexpr std::string_view kCompaction = "icebergCompaction";
constexpr std::string_view kSnapshots = "icebergSnapshotManagement";
constexpr std::string_view kRemoval = "icebergUnreferencedFileRemoval";
constexpr std::string_view kRecords = "recordExpiration";  // Has no type at AWS.

struct JobType {
  std::string_view name;
  std::string_view kind;
  std::string_view enabled_key;
  bool Settings::* enabled;
};

constexpr JobType kTypes[] = {
    {kCompaction, "compact", "firn.compaction.enabled", &Settings::compaction_enabled},
    {kSnapshots, "expire", "firn.expiry.enabled", &Settings::expiry_enabled},
    {kRemoval, "sweep", "firn.sweep.enabled", &Settings::sweep_enabled},
    {kRecords, maintenance::kExpireRecords, "firn.record-expiry.enabled",
     &Settings::record_expiry_enabled},
};

struct Number {
  std::string_view type;
  std::string_view name;
  std::string_view key;
  int64_t Settings::* field;
  int64_t unit;
  int64_t least = 1;
  int64_t most = INT32_MAX;
};

constexpr Number kNumbers[] = {
    {kCompaction, "targetFileSizeMB", "write.target-file-size-bytes", &Settings::target_file_bytes,
     kMiB, 64, 512},
    {kSnapshots, "minSnapshotsToKeep", "history.expire.min-snapshots-to-keep",
     &Settings::min_snapshots, 1},
    {kSnapshots, "maxSnapshotAgeHours", "history.expire.max-snapshot-age-ms",
     &Settings::max_snapshot_age_ms, kHourMs},
    {kRemoval, "unreferencedDays", "firn.sweep.unreferenced-for", &Settings::unreferenced_ms,
     kDayMs},
    {kRemoval, "nonCurrentDays", "firn.sweep.noncurrent-for", &Settings::noncurrent_ms, kDayMs},
    {kRecords, "days", "firn.record-expiry.max-age", &Settings::record_age_ms, kDayMs},
};

const JobType& TypeOf(std::string_view name) {
  return *std::ranges::find(kTypes, name, &JobType::name);
}

bool IsOn(const Settings& settings, std::string_view type) {
  return type == kRecords ? settings.ExpiresRecords() : settings.*TypeOf(type).enabled;
}

// A value that was set in finer units is rounded up.
JsonObject ValueJson(const Settings& settings, std::string_view type) {
  JsonObject fields;
  for (const Number& number : kNumbers) {
    if (number.type != type || (type == kRecords && settings.record_age_ms == 0)) continue;
    fields[number.name] =
        std::clamp<int64_t>((settings.*number.field - 1) / number.unit + 1, 1, INT32_MAX);
  }
  if (type == kCompaction)
    fields["strategy"] = table::kStrategies[static_cast<size_t>(settings.strategy)];
  JsonObject value{{"status", IsOn(settings, type) ? "enabled" : "disabled"}};
  if (type == kRecords) {
    if (!fields.empty()) value["settings"] = std::move(fields);
  } else {
    value["settings"].emplace_object()[type] = std::move(fields);
  }
  return value;
}

// As at AWS, what is left out stays as it is.
Result<Properties> SettingsFromJson(const Call& call, std::string_view type) {
  const Json& value = *FIRN_TRY(Member(call.input, "value"));
  Properties set;
  if (const auto status = FIRN_TRY(GetOptional<std::string>(value, "status"))) {
    if (status != "enabled" && status != "disabled")
      return Invalid("status must be enabled or disabled");
    set.emplace(TypeOf(type).enabled_key, status == "enabled" ? "true" : "false");
  }
  const Json* fields = Find(value, "settings");
  if (fields != nullptr && type != kRecords) fields = Find(*fields, type);
  if (fields == nullptr) return set;
  for (const Number& number : kNumbers) {
    const auto given = FIRN_TRY(GetOptional<int64_t>(*fields, number.name));
    if (number.type != type || !given) continue;
    if (*given < number.least || *given > number.most)
      return Invalid("{} must be from {} to {}", number.name, number.least, number.most);
    set.emplace(number.key, number.unit == kDayMs ? fmt::format("{}d", *given)
                                                  : std::to_string(*given * number.unit));
  }
  if (type == kCompaction && Find(*fields, "strategy") != nullptr) {
    set["firn.compaction.strategy"] = FIRN_TRY(Get<std::string>(*fields, "strategy"));
  }
  return set;
}

// A table, which may have no metadata yet, with what holds for it.
struct Configured {
  TableRecord record;
  catalog::TablePtr table;
  Properties own;
  Settings settings;

  static Result<Configured> Of(const Call& call) {
    Configured found{*call.table};
    if (!found.record.metadata_path.empty()) {
      found.table = FIRN_TRY(call.catalog().tables.Load(found.record));
      found.own = found.table->metadata.properties;
    }
    found.settings = FIRN_TRY(catalog::SettingsOf(call.database(), found.record, found.own));
    return found;
  }

  Reply Store(const Call& call, const Properties& set) const {
    for (const auto& [key, value] : set) {
      const auto property = own.find(key);
      if (property == own.end() || property->second == value) continue;
      return Invalid("the table property {}={} would override this; change or remove that instead",
                     key, property->second);
    }
    FIRN_TRY(call.catalog().attributes.ChangeSettings(record, {set}));
    return NoContent();
  }
};

Result<JsonObject> StatusJson(const Call& call, const Configured& table, std::string_view type) {
  JsonObject json{{"status", type == kRecords ? "NotYetRun" : "Not_Yet_Run"}};
  const auto jobs = FIRN_TRY(call.catalog().jobs.Finished(table.record.id, TypeOf(type).kind, 1));
  if (!jobs.empty()) {
    const tasks::Job& job = jobs[0];
    json["status"] = job.error.empty() ? "Successful" : "Failed";
    json["lastRunTimestamp"] = FormatIsoTime(*job.finished_ms);
    if (!job.error.empty()) json["failureMessage"] = job.error;
    if (type == kRecords) {
      json["metrics"] =
          JsonObject{{"deletedDataFiles", job.files_in},
                     {"deletedRecords", Get<int64_t>(job.details, "rows_deleted").value_or(0)},
                     {"removedFilesSize", job.bytes_in}};
    }
  }
  const bool needs_gc = type == kSnapshots || type == kRemoval;
  if (!IsOn(table.settings, type) || (needs_gc && !table.settings.gc_enabled))
    json["status"] = "Disabled";
  return json;
}

}  // namespace

Reply GetTableBucketMaintenanceConfiguration(const Call& call) {
  const catalog::BucketRecord bucket = FIRN_TRY(call.Bucket());
  const Settings settings =
      FIRN_TRY(table::ParseSettings(FIRN_TRY(call.catalog().attributes.Settings(bucket.id))));
  JsonObject reply{{"tableBucketARN", call.services.BucketArn(bucket.name)}};
  reply["configuration"].emplace_object()[kRemoval] = ValueJson(settings, kRemoval);
  return http::JsonResponse(reply);
}

Reply PutTableBucketMaintenanceConfiguration(const Call& call) {
  if (FIRN_TRY(call.Text("type")) != kRemoval) return Invalid("type must be {}", kRemoval);
  const Properties set = FIRN_TRY(SettingsFromJson(call, kRemoval));
  FIRN_TRY(call.catalog().attributes.ChangeSettings(FIRN_TRY(call.Bucket()), {set}));
  return NoContent();
}

Reply GetTableMaintenanceConfiguration(const Call& call) {
  const Configured table = FIRN_TRY(Configured::Of(call));
  JsonObject types;
  for (const std::string_view type : {kCompaction, kSnapshots})
    types[type] = ValueJson(table.settings, type);
  return http::JsonResponse(
      JsonObject{{"tableARN", call.ArnOf(table.record)}, {"configuration", std::move(types)}});
}

Reply PutTableMaintenanceConfiguration(const Call& call) {
  const std::string type = FIRN_TRY(call.Text("type"));
  if (type != kCompaction && type != kSnapshots)
    return Invalid("type must be {} or {}", kCompaction, kSnapshots);
  const Properties set = FIRN_TRY(SettingsFromJson(call, type));
  const Configured table = FIRN_TRY(Configured::Of(call));
  const bool sorts = FIRN_TRY(table::ParseSettings(set)).strategy >= table::Strategy::kSort;
  if (sorts && (!table.table || table.table->metadata.default_sort_order_id == 0)) {
    return Invalid(
        "that strategy needs a sort order, and the table has none; `firn table alter --sort-by` "
        "gives it one");
  }
  return table.Store(call, set);
}

Reply GetTableMaintenanceJobStatus(const Call& call) {
  const Configured table = FIRN_TRY(Configured::Of(call));
  JsonObject types;
  for (const std::string_view type : {kCompaction, kSnapshots, kRemoval})
    types[type] = FIRN_TRY(StatusJson(call, table, type));
  return http::JsonResponse(
      JsonObject{{"tableARN", call.ArnOf(table.record)}, {"status", std::move(types)}});
}

Reply GetTableRecordExpirationConfiguration(const Call& call) {
  JsonObject reply;
  reply["configuration"] = ValueJson(FIRN_TRY(Configured::Of(call)).settings, kRecords);
  return http::JsonResponse(reply);
}

Reply PutTableRecordExpirationConfiguration(const Call& call) {
  const Properties set = FIRN_TRY(SettingsFromJson(call, kRecords));
  const Configured table = FIRN_TRY(Configured::Of(call));
  const Settings wanted = FIRN_TRY(table::ParseSettings(set));
  if (wanted.record_expiry_enabled) {
    if (wanted.record_age_ms == 0 && table.settings.record_age_ms == 0)
      return Invalid("give the days for which rows are kept");
    FIRN_TRY(table::RecordColumn(
        table.settings, table.table ? table.table->metadata.CurrentSchema() : iceberg::Schema()));
  }
  return table.Store(call, set);
}

Reply GetTableRecordExpirationJobStatus(const Call& call) {
  return http::JsonResponse(FIRN_TRY(StatusJson(call, FIRN_TRY(Configured::Of(call)), kRecords)));
}

}  // namespace firn::api::s3tables
