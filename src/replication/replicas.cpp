#include "replication/replicas.h"

#include "catalog/files/copies.h"
#include "wire/arn.h"

namespace firn::replication {
namespace {

using catalog::TableRecord;
using catalog::TableState;
using iceberg::TableMetadata;

// The replica that an earlier copy went to. Nothing if there is none yet.
Result<std::optional<TableRecord>> KnownReplica(const catalog::Tables& tables,
                                                const catalog::TableName& name,
                                                const std::string& source,
                                                const std::string& known_id) {
  const Result<TableRecord> known = tables.FindById(known_id);
  // A replica that never got its first commit has nothing to lose.
  if (Is(known, ErrorKind::kNotFound) || FIRN_TRY(known).metadata_path.empty() ||
      known->name.space.bucket != name.space.bucket)
    return tables.FindReplica(source, name);  // Either end may have been renamed.
  if (known->state != TableState::kLive)
    return Invalid("the replica was dropped; put the rule again to make a new one");
  if (known->source != source)
    return Invalid("the replica was promoted; remove its bucket from the rule");
  return *known;
}

}  // namespace

JsonObject ToJson(const Replica& replica) {
  return {{"id", replica.id},
          {"location", replica.location},
          {"version", replica.version},
          {"snapshots", ToJsonArray(replica.snapshots)}};
}

Result<Replica> ReplicaFromJson(const Json& json) {
  Replica replica{FIRN_TRY(Get<std::string>(json, "id"))};
  replica.location = FIRN_TRY(Get<std::string>(json, "location"));
  replica.version = FIRN_TRY(Get<int64_t>(json, "version"));
  replica.snapshots.insert_range(FIRN_TRY(GetList(json, "snapshots", As<int64_t>)));
  return replica;
}

Result<Replica> OpenReplica(const catalog::Context& context, catalog::Namespaces& namespaces,
                            catalog::Tables& tables, const catalog::TableName& name,
                            const std::string& source, const std::string& known_id) {
  if (!wire::Arn::IsMeant(source)) return Invalid("a replica's source must be a table's ARN");
  std::optional<TableRecord> record = FIRN_TRY(KnownReplica(tables, name, source, known_id));
  if (!record) {
    if (const Result<TableRecord> live = tables.Find(name); !Is(live, ErrorKind::kNotFound)) {
      FIRN_TRY(live);
      return Invalid(
          "the destination has another table named {}; rename or drop it, and put the rule again",
          name.ToString());
    }
    FIRN_TRY(namespaces.CreateIfMissing(name.space));
    record = FIRN_TRY(tables.Reserve(name, context.ids.Uuid(), TableState::kStaged,
                                     catalog::Kind::kTable, {.source = source}));
  }
  Replica replica{record->id, table::TableFiles(context.warehouse, record->id).Location(),
                  record->version};
  if (record->metadata_path.empty()) return replica;
  const catalog::TablePtr table = FIRN_TRY(tables.Load(*record));
  for (const auto& snapshot : table->metadata.snapshots) replica.snapshots.insert(snapshot->id);
  return replica;
}

Status UpdateReplica(catalog::Committer& committer, const Replica& opened,
                     const TableMetadata& incoming, const catalog::Author& author) {
  const auto mirror = [&](const TableMetadata& own, int64_t version) -> Result<TableMetadata> {
    // So that a source's server that has stalled cannot take it back in time.
    if (version != opened.version) return Conflict("the replica changed during the copy");
    return catalog::InStepWith(own, incoming);
  };
  FIRN_TRY(committer.Commit(opened.id, {.replace_metadata = mirror, .author = author}));
  return {};
}

}  // namespace firn::replication
