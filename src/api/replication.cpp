#include "api/replication.h"

#include <algorithm>

#include "wire/arn.h"

namespace firn::api {
namespace {

Status PermitDestination(const AdmittedCall& call, const catalog::BucketRecord& source,
                         const std::string& text) {
  const wire::Arn arn = FIRN_TRY(wire::Arn::ParseBucket(text));
  if (arn.region != call.services.identity.region) {
    // The peer's keys are the server's, so only its admins may send data with them.
    FIRN_TRY(call.authorizer.Permit("firn:ManagePeers"));
    const auto peer = call.services.peers.Find(arn.region);
    if (Is(peer, ErrorKind::kNotFound))
      return Invalid("{} is in another region, and {}", text, peer.error());
    return peer.transform([](const auto&) {});
  }
  if (text != call.services.BucketArn(arn.Bucket()))
    return Invalid(
        "{} is of another account; a bucket on another server has its peer's name as its region",
        text);
  if (arn.Bucket() == source.name)
    return Invalid("a replica has its source's name, so it needs another bucket");
  FIRN_TRY(call.authorizer.Permit("firn:HoldReplicas", catalog::NamespaceName{arn.Bucket()}));
  return call.catalog().buckets.Find(arn.Bucket()).transform([](const auto&) {});
}

}  // namespace

Result<std::string> PutRule(const AdmittedCall& call, const catalog::BucketRecord& bucket,
                            const catalog::TableRecord* table, replication::ReplicationRule rule,
                            std::string_view token) {
  const std::set<std::string> distinct(std::from_range, rule.destinations);
  if (distinct.size() > replication::kMaxDestinations || distinct.size() < rule.destinations.size())
    return Invalid("a rule may have up to {} destinations, all different",
                   replication::kMaxDestinations);
  if (table != nullptr && !distinct.empty()) {
    if (table->IsReplica())
      return Invalid("a replica cannot be replicated; add the destination to its source's rule");
    FIRN_TRY(call.authorizer.Permit(access::kToRead, *table));
  }
  const auto before =
      FIRN_TRY(call.services.replications.RuleOf(table == nullptr ? bucket.id : table->id));
  for (const std::string& destination : distinct) {
    if (!before || !std::ranges::contains(before->destinations, destination))
      FIRN_TRY(PermitDestination(call, bucket, destination));
  }
  call.authorizer.Note("destinations", ToJsonArray(rule.destinations));
  return call.services.replications.SetRule(bucket, table, std::move(rule), token);
}

Result<std::vector<ReplicationProgress>> ProgressOf(const AdmittedCall& call,
                                                    const catalog::TableRecord& table) {
  std::vector<ReplicationProgress> progress;
  const std::vector<replication::Replication> known =
      FIRN_TRY(call.services.replications.Of(table.id));
  for (const std::string& destination : FIRN_TRY(call.database().Fetch(
           [&](db::Session& session) { return replication::DestinationsOf(session, table); }))) {
    const auto found =
        std::ranges::find(known, destination, &replication::Replication::destination);
    const replication::Replication copy =
        found == known.end() ? replication::Replication{table.id, destination} : *found;
    progress.push_back({copy, FIRN_TRY(call.services.replications.BehindSince(table, copy))});
  }
  return progress;
}

}  // namespace firn::api
