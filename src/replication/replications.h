#pragma once

#include <optional>
#include <string>
#include <vector>

#include "catalog/catalog.h"

namespace firn::replication {

inline constexpr size_t kMaxDestinations = 5;
// The kind of the task that copies a table. Its key is the destination.
inline constexpr const char* kReplicateTask = "replicate";

// Where a table, or each table of a bucket, is copied to.
struct ReplicationRule {
  std::string role;                       // S3 Tables asks for one. firn only keeps it.
  std::vector<std::string> destinations;  // Buckets' ARNs.
  std::string token;                      // Changes with each Put.
};

// How far a table has been copied to one destination.
struct Replication {
  std::string table_id;
  std::string destination;
  bool is_wanted = true;  // Else its rule has gone, and the replica is left as it is.
  std::string replica_id;
  int64_t version = 0;
  std::string metadata_location;
  int64_t newest_ms = 0;
  std::optional<int64_t> copied_ms;
  Message error;

  std::string ReplicaArn() const { return destination + "/table/" + replica_id; }
};

// Of the rule that holds for the table: its own, or else its bucket's.
Result<std::vector<std::string>> DestinationsOf(db::Session& session,
                                                const catalog::TableRecord& table);

// The rules of replication, and its progress. Safe to share between threads.
class Replications {
 public:
  Replications(catalog::Context context, const tasks::Queue& queue,
               const catalog::TableChanges& changes)
      : context_(context), queue_(queue), changes_(changes) {}

  // `owner_id` is a bucket's or a table's.
  Result<std::optional<ReplicationRule>> RuleOf(std::string_view owner_id) const;
  // Of the table, or without one of the bucket. No destinations remove the rule. kConflict unless
  // `token` is that of the rule that it replaces, or empty for none. Returns the new one.
  Result<std::string> SetRule(const catalog::BucketRecord& bucket,
                              const catalog::TableRecord* table, ReplicationRule rule,
                              std::string_view token);

  // Looks afresh for the replicas on a peer, which may be another server now.
  Status Restart(std::string_view region);
  // Their ARNs are the keys. These outlast the rule and the database, so that `erase` can name
  // them.
  Status NoteReplica(const Replication& replication);
  Result<Properties> ReplicasEverMade(std::string_view table_id) const;

  // Brings the table's rows in line with its destinations, and returns those.
  Result<std::vector<std::string>> Plan(const catalog::TableRecord& table);
  Result<std::vector<Replication>> Of(std::string_view table_id) const;
  Result<std::vector<Replication>> AllWanted() const;
  Status Save(const Replication& replication, const tasks::Lease& lease);
  // The time of the oldest commit that has not been copied, if there is one.
  Result<std::optional<int64_t>> BehindSince(const catalog::TableRecord& table,
                                             const Replication& replication) const;

 private:
  catalog::Context context_;
  const tasks::Queue& queue_;
  const catalog::TableChanges& changes_;
};

}  // namespace firn::replication
