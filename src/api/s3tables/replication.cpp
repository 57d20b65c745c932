#include "api/replication.h"

#include "api/s3tables/call.h"

namespace firn::api::s3tables {
namespace {

struct Owner {
  catalog::BucketRecord bucket;
  const catalog::TableRecord* table = nullptr;
  std::optional<replication::ReplicationRule> rule;

  static Result<Owner> Of(const Call& call) {
    Owner owner{FIRN_TRY(call.table ? call.catalog().buckets.Find(call.table->name.space.bucket)
                                    : call.Bucket())};
    if (call.table) owner.table = &*call.table;
    owner.rule =
        FIRN_TRY(call.services.replications.RuleOf(call.table ? call.table->id : owner.bucket.id));
    return owner;
  }

  Result<std::string> Put(const Call& call, replication::ReplicationRule next) const {
    const std::string token = FIRN_TRY(GetOr<std::string>(call.input, "versionToken", ""));
    if (rule && token.empty()) return Invalid("there is a rule already; give its versionToken");
    return PutRule(call, bucket, table, std::move(next), token);
  }
};

Failure NoRule(const Call& call) {
  return NotFound("the {} has no replication rule", call.table ? "table" : "bucket");
}

Result<std::string> DestinationFromJson(const Json& json) {
  const Json* metrics = Find(json, "metrics");
  if (metrics != nullptr && Get<std::string>(*metrics, "status").value_or("") != "disabled")
    return Unsupported(
        "firn sends no replication metrics to CloudWatch; `firn status` shows the lag");
  return Get<std::string>(json, "destinationTableBucketARN");
}

Result<replication::ReplicationRule> RuleFromJson(const Json& json) {
  replication::ReplicationRule rule{FIRN_TRY(Get<std::string>(json, "role"))};
  const auto rules = FIRN_TRY(GetList(json, "rules", [](const Json& each) {
    return GetList(each, "destinations", DestinationFromJson);
  }));
  if (rules.size() != 1 || rules[0].empty())
    return Invalid("give exactly one rule, with at least one destination");
  if (rule.role.size() > 2048) return Invalid("the role may have at most 2,048 characters");
  rule.destinations = rules[0];
  return rule;
}

}  // namespace

Reply PutReplication(const Call& call) {
  const Owner owner = FIRN_TRY(Owner::Of(call));
  const std::string token =
      FIRN_TRY(owner.Put(call, FIRN_TRY(Get(call.input, "configuration", RuleFromJson))));
  return http::JsonResponse(JsonObject{{"versionToken", token}, {"status", "success"}});
}

Reply GetReplication(const Call& call) {
  const std::optional<replication::ReplicationRule> rule = FIRN_TRY(Owner::Of(call)).rule;
  if (!rule) return NoRule(call);
  const auto destination_json = [](const std::string& arn) {
    return JsonObject{{"destinationTableBucketARN", arn}};
  };
  JsonObject configuration{{"role", rule->role}};
  configuration["rules"].emplace_array().emplace_back(
      JsonObject{{"destinations", ToJsonArray(rule->destinations, destination_json)}});
  return http::JsonResponse(
      JsonObject{{"versionToken", rule->token}, {"configuration", std::move(configuration)}});
}

Reply DeleteReplication(const Call& call) {
  const Owner owner = FIRN_TRY(Owner::Of(call));
  if (!owner.rule) return NoRule(call);
  FIRN_TRY(owner.Put(call, {}));
  return NoContent();
}

Reply GetTableReplicationStatus(const Call& call) {
  const auto progress = FIRN_TRY(ProgressOf(call, *call.table));
  if (progress.empty()) return NoRule(call);
  const auto destination_json = [](const ReplicationProgress& each) {
    const replication::Replication& copy = each.copy;
    JsonObject json{{"replicationStatus", each.State()},
                    {"destinationTableBucketArn", copy.destination}};
    if (copy.copied_ms) {
      json["destinationTableArn"] = copy.ReplicaArn();
      json["lastSuccessfulReplicatedUpdate"] =
          JsonObject{{"metadataLocation", copy.metadata_location},
                     {"timestamp", FormatIsoTime(*copy.copied_ms)}};
    }
    if (!copy.error.text.empty()) json["failureMessage"] = copy.error.text;
    return json;
  };
  return http::JsonResponse(JsonObject{{"sourceTableArn", call.ArnOf(*call.table)},
                                       {"destinations", ToJsonArray(progress, destination_json)}});
}

Reply DisassociateTableReplication(const Call& call) {
  FIRN_TRY(call.catalog().tables.Promote(*call.table));
  return http::JsonResponse(JsonObject());
}

}  // namespace firn::api::s3tables
