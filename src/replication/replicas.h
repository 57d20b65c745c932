#pragma once

#include <set>
#include <string>

#include "catalog/catalog.h"

// The receiving end, for sources on this server and on others.
namespace firn::replication {

struct Replica {
  std::string id;
  std::string location;
  int64_t version = 0;
  std::set<int64_t> snapshots;
};
JsonObject ToJson(const Replica& replica);
Result<Replica> ReplicaFromJson(const Json& json);

// The replica of `source`, an ARN. Without `known_id` it goes by the name, and is staged there,
// with its namespace, if there is none.
Result<Replica> OpenReplica(const catalog::Context& context, catalog::Namespaces& namespaces,
                            catalog::Tables& tables, const catalog::TableName& name,
                            const std::string& source, const std::string& known_id);

// Makes it as `incoming`, whose files it has, but for its own retention and older snapshots.
// kConflict unless it is still as it was opened.
Status UpdateReplica(catalog::Committer& committer, const Replica& opened,
                     const iceberg::TableMetadata& incoming, const catalog::Author& author);

}  // namespace firn::replication
