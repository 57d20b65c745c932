#pragma once

#include <functional>
#include <set>
#include <string>
#include <vector>

#include "iceberg/expression.h"
#include "replication/replications.h"

// Which tables an erasure reaches. That is settled when it is asked for, by the caller's rights.
namespace firn::erasure {

// A table from which rows are to go, with its side tables.
struct ErasureTarget {
  std::string table_id;
  // In which the condition names its columns. Without one, the newest schema that has them.
  std::optional<int32_t> schema_id;
  // Further names by which the condition may mean a column, each with that column's id.
  std::vector<std::pair<std::string, int32_t>> aliases;
  // Roles by id.
  Properties sides;
  // Only its side tables lose rows.
  bool is_spared = false;
  // A replica that no longer follows its source, and so must rewrite its own branches and tags.
  bool is_detached = false;
  // It is refused if it has been promoted.
  bool must_be_replica = false;
};
JsonObject ToJson(const ErasureTarget& target);
Result<ErasureTarget> ErasureTargetFromJson(const Json& json);

using Compute = std::function<Result<iceberg::Expression>(const iceberg::Schema&)>;
// The condition on the target's columns.
// Without `compute`, a computed condition is only checked.
Result<iceberg::Expression> BindCondition(const iceberg::TableMetadata& table,
                                          const ErasureTarget& target, std::string_view where,
                                          const Compute& compute = {});

struct ErasureScope {
  // The table that has the job and its receipt.
  std::string anchor_id;
  std::vector<ErasureTarget> targets;
  // Set if the targets are those of a tag.
  std::string tag;
  // The targets are dropped tables, which go whole.
  bool is_whole = false;
  // Ids of replicas that the caller may erase from even if they have been promoted.
  std::set<std::string> replicas_in_reach;
  // Ids of all the tables on this server that may change.
  std::set<std::string> tables;
  // As in a receipt.
  JsonArray left;
  JsonArray survives;
};
JsonObject ToJson(const ErasureScope& scope);
Result<ErasureScope> ErasureScopeFromJson(const Json& json);

// An entry of a receipt's `left` or `survives`.
JsonObject PlaceJson(std::string_view location, std::string_view why);

struct ScopeRequest {
  const catalog::Tables& tables;
  const replication::Replications& replications;
  std::string own_region;
  std::function<Result<bool>(const catalog::TableRecord&)> may_erase;
  bool may_manage_peers = false;
  std::string where;
};

// The table, and those that had its name.
Result<ErasureScope> ScopeOfTable(const ScopeRequest& request, const catalog::TableRecord& table);
// The same for each table of the bucket that has the tag, KEY or KEY=VALUE, on itself or a column.
// In the condition, the tag's key or value can stand for the columns that have it.
Result<ErasureScope> ScopeOfTag(const ScopeRequest& request, const std::string& bucket,
                                const std::string& tag);
Result<ErasureScope> ScopeOfDrops(const ScopeRequest& request,
                                  std::span<const catalog::TableRecord> dropped);
// As its source's server has asked.
Result<ErasureScope> ScopeOfReplica(const ScopeRequest& request, ErasureTarget replica);

// The bucket's ARN and the table's id in a replica's ARN.
std::pair<std::string, std::string> SplitReplicaArn(std::string_view arn);

}  // namespace firn::erasure
