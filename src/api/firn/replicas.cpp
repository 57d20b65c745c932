// Rules of replication, its receiving end, and peers.

#include "replication/replicas.h"

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "api/replication.h"
#include "wire/arn.h"

namespace firn::api::own {
namespace {

// From BUCKET, PEER/BUCKET or an ARN.
std::string ArnOf(const Services& services, std::string_view destination) {
  if (wire::Arn::IsMeant(destination)) return std::string(destination);
  if (!destination.contains('/')) return services.BucketArn(destination);
  const auto [peer, bucket] = Cut(destination, '/');
  return wire::Arn::InS3Tables(peer, services.identity.account, bucket).ToString();
}

}  // namespace

Reply ChangeReplication(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"add", "remove"}));
  const catalog::BucketRecord bucket = FIRN_TRY(call.FindBucket());
  const catalog::TableRecord* table = call.record ? &*call.record : nullptr;
  replication::ReplicationRule rule =
      FIRN_TRY(call.services.replications.RuleOf(table == nullptr ? bucket.id : table->id))
          .value_or(replication::ReplicationRule{
              wire::Arn{"iam", "", call.services.identity.account, "role/firn"}.ToString()});
  for (const std::string& each : FIRN_TRY(GetOptionalList(options, "remove", As<std::string>))) {
    if (std::erase(rule.destinations, ArnOf(call.services, each)) == 0)
      return Invalid("the {}'s own rule has no destination {}",
                     table == nullptr ? "bucket" : "table", each);
  }
  // A table's first rule takes the place of its bucket's, so it starts with those destinations.
  if (table != nullptr && rule.token.empty() && Find(options, "add") != nullptr)
    rule.destinations = FIRN_TRY(call.database().Fetch(
        [&](db::Session& session) { return replication::DestinationsOf(session, *table); }));
  for (const std::string& each : FIRN_TRY(GetOptionalList(options, "add", As<std::string>))) {
    const std::string arn = ArnOf(call.services, each);
    if (!std::ranges::contains(rule.destinations, arn)) rule.destinations.push_back(arn);
  }
  FIRN_TRY(PutRule(call, bucket, table, rule, rule.token));
  return http::JsonResponse(JsonObject{{"destinations", ToJsonArray(rule.destinations)}});
}

Reply Promote(const Call& call) {
  FIRN_TRY(call.catalog().tables.Promote(FIRN_TRY(call.record)));
  return http::JsonResponse(TableJson(call.warehouse(), *call.record));
}

Reply OpenReplica(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"namespace", "name", "source", "id"}));
  catalog::TableName name{{call.space().bucket}};
  name.space.levels = FIRN_TRY(GetList(options, "namespace", As<std::string>));
  name.name = FIRN_TRY(Get<std::string>(options, "name"));
  const std::string source = FIRN_TRY(Get<std::string>(options, "source"));
  const replication::Replica replica = FIRN_TRY(replication::OpenReplica(
      call.catalog().context, call.catalog().namespaces, call.catalog().tables, name, source,
      FIRN_TRY(GetOr<std::string>(options, "id", ""))));
  call.authorizer.Note("source", source);
  if (replica.version > 0) call.authorizer.Forget();  // It has only been looked at.
  return http::JsonResponse(ToJson(replica));
}

Reply UpdateReplica(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"version", "incoming"}));
  const catalog::TableRecord record = FIRN_TRY(call.catalog().tables.FindById(call.id));
  if (record.name.space.bucket != call.space().bucket) return catalog::NoSuchTable(call.id);
  FIRN_TRY(call.authorizer.Permit(access::kToWrite, record));
  if (!record.IsReplica()) return Invalid("{} is not a replica", record.name.ToString());
  const table::TableFiles files(call.warehouse(), record.id);
  const std::string uri = FIRN_TRY(Get<std::string>(options, "incoming"));
  const auto incoming =
      FIRN_TRY(iceberg::ParseTableMetadata(FIRN_TRY(files.Read(uri, catalog::kMaxMetadataBytes))));
  call.catalog().guard.Discard(files, {&uri, 1});
  const int64_t version = FIRN_TRY(Get<int64_t>(options, "version"));
  FIRN_TRY(replication::UpdateReplica(call.catalog().committer,
                                      {.id = record.id, .version = version}, incoming,
                                      call.authorizer.AsAuthor()));
  return http::JsonResponse(JsonObject());
}

Reply ListPeers(const Call& call) {
  const auto peer_json = [](const replication::Peer& peer) {
    return JsonObject{
        {"name", peer.name}, {"url", peer.endpoint.url}, {"access_key", peer.endpoint.access_key}};
  };
  return http::JsonResponse(
      JsonObject{{"peers", ToJsonArray(FIRN_TRY(call.services.peers.List()), peer_json)}});
}

Reply PutPeer(const Call& call) {
  const Json options =
      FIRN_TRY(OptionsOf(call, {"name", "url", "access_key", "secret_key", "allow_plain_http"}));
  replication::Peer peer{FIRN_TRY(Get<std::string>(options, "name"))};
  const std::string& url = peer.endpoint.url = FIRN_TRY(Get<std::string>(options, "url"));
  peer.endpoint.access_key = FIRN_TRY(Get<std::string>(options, "access_key"));
  peer.endpoint.secret_key = FIRN_TRY(Get<std::string>(options, "secret_key"));
  if (peer.name == call.services.identity.region)
    return Invalid("{} is this server's own region; pick another name", peer.name);
  const bool may_be_plain =
      FIRN_TRY(GetOr(options, "allow_plain_http", false)) || http::IsLocalUrl(url);
  if (!url.starts_with("https://") && (!may_be_plain || !url.starts_with("http://")))
    return Invalid(
        "a peer's URL must start with https://, or with --allow-plain-http with http://");
  call.authorizer.Note("peer", peer.name);
  call.authorizer.Note("url", url);
  FIRN_TRY(call.services.peers.Put(peer));
  FIRN_TRY(call.services.replications.Restart(peer.name));
  return ListPeers(call);
}

Reply RemovePeer(const Call& call) {
  call.authorizer.Note("peer", call.id);
  FIRN_TRY(call.services.peers.Remove(call.id));
  return ListPeers(call);
}

}  // namespace firn::api::own
