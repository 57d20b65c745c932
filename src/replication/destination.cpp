#include "replication/destination.h"

#include "catalog/files/copies.h"
#include "storage/s3_store.h"

namespace firn::replication {
namespace {

class Own final : public DestinationBucket {
 public:
  Own(catalog::Catalog& catalog, std::string bucket, tasks::Lease lease)
      : catalog_(catalog), bucket_(std::move(bucket)), lease_(std::move(lease)) {}

  Result<Replica> Open(const catalog::TableName& name, const std::string& source,
                       const std::string& known_id) override {
    Replica replica =
        FIRN_TRY(OpenReplica(catalog_.context, catalog_.namespaces, catalog_.tables,
                             {{bucket_, name.space.levels}, name.name}, source, known_id));
    folder_.emplace(catalog_.guard, table::TableFiles(catalog_.context.warehouse, replica.id));
    return replica;
  }

  table::MoveTarget& folder() override { return *folder_; }

  Status Update(const Replica& opened, const iceberg::TableMetadata& incoming) override {
    return UpdateReplica(catalog_.committer, opened, incoming,
                         {.actor = {"firn:replication"}, .lease = lease_});
  }

 private:
  catalog::Catalog& catalog_;
  const std::string bucket_;
  const tasks::Lease lease_;
  std::optional<catalog::GuardedFolder> folder_;
};

class Remote final : public DestinationBucket {
 public:
  Remote(const Peer& peer, std::string_view bucket, Path scratch)
      : client_(peer.endpoint, bucket), scratch_(std::move(scratch)) {}

  Result<Replica> Open(const catalog::TableName& name, const std::string& source,
                       const std::string& known_id) override {
    const JsonObject request{{"namespace", ToJsonArray(name.space.levels)},
                             {"name", name.name},
                             {"source", source},
                             {"id", known_id}};
    Replica replica = FIRN_TRY(ReplicaFromJson(FIRN_TRY(Call("/replicas", request))));
    const auto uri = storage::S3Uri::Parse(replica.location);
    if (!uri) return Invalid("the peer gave '{}' as the replica's location", replica.location);
    const client::Endpoint& peer = client_.endpoint();
    store_ = storage::S3Bucket(uri->bucket, "",
                               {.scratch = scratch_,
                                .endpoint = peer.url,
                                .access_key = peer.access_key,
                                .secret_key = peer.secret_key,
                                .ca_file = peer.trust.ca_file});
    folder_.emplace(*store_, uri->key, replica.location);
    return replica;
  }

  table::MoveTarget& folder() override { return *folder_; }

  // As a file, since it may be larger than a request can be.
  Status Update(const Replica& opened, const iceberg::TableMetadata& incoming) override {
    const std::string path = fmt::format("metadata/incoming-{}.json", RandomIds().Uuid());
    FIRN_TRY(folder_->Put(path, *storage::ObjectInMemory(iceberg::ToJsonText(incoming)),
                          [](std::string_view) { return Status(); }));
    FIRN_TRY(Call("/replicas/" + PercentEncode(opened.id),
                  {{"version", opened.version}, {"incoming", folder_->Uri(path)}}));
    return {};
  }

 private:
  Result<Json> Call(const std::string& path, const JsonObject& request) {
    Result<Json> reply = client_.OfBucket("POST", path, request);
    if (!Is(reply, ErrorKind::kUnauthenticated)) return reply;
    return Invalid("firn at {} refused the keys; give new ones with `firn peer add`",
                   client_.endpoint().url);
  }

  client::Client client_;
  const Path scratch_;
  std::unique_ptr<storage::ObjectStore> store_;
  std::optional<table::MoveTarget> folder_;
};

}  // namespace

std::unique_ptr<DestinationBucket> OwnBucket(catalog::Catalog& catalog, std::string bucket,
                                             tasks::Lease lease) {
  return std::make_unique<Own>(catalog, std::move(bucket), std::move(lease));
}

std::unique_ptr<DestinationBucket> PeersBucket(const Peer& peer, std::string_view bucket,
                                               Path scratch) {
  return std::make_unique<Remote>(peer, bucket, std::move(scratch));
}

}  // namespace firn::replication
