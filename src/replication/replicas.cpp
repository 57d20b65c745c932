#include "replication/replicas.h"

#include <algorithm>
#include <ranges>

namespace firn::replication {
namespace {

using catalog::TableRecord;
using catalog::TableState;
using iceberg::TableMetadata;

Result<TableRecord> BySource(catalog::Catalog& catalog, const catalog::TableName& name,
                             const std::string& source) {
  // Either end may have been renamed.
  if (const auto known = FIRN_TRY(catalog.context.database.QueryOne(
          "SELECT id FROM tables WHERE source = ? AND bucket = ? AND (state = 'live' OR (state = "
          "'staged' AND namespace = ? AND name = ?)) ORDER BY state",
          {source, name.space.bucket, name.space.Joined(), name.name})))
    return catalog.tables.FindById(known->Text(0));
  const Result<TableRecord> live = catalog.tables.Find(name);
  if (!Is(live, ErrorKind::kNotFound)) {
    FIRN_TRY(live);
    return Invalid(
        "the destination has another table named {}; rename or drop it, and put the rule again",
        name.ToString());
  }
  const Status created = catalog.namespaces.Create(name.space, {});
  if (!Is(created, ErrorKind::kAlreadyExists)) FIRN_TRY(created);
  return catalog.tables.Reserve(name, catalog.context.ids.Uuid(), TableState::kStaged,
                                catalog::Kind::kTable, {.source = source});
}

Result<TableRecord> Find(catalog::Catalog& catalog, const catalog::TableName& name,
                         const std::string& source, const std::string& known_id) {
  const Result<TableRecord> known = catalog.tables.FindById(known_id);
  // One that never got its first commit has nothing to lose.
  if (Is(known, ErrorKind::kNotFound) || FIRN_TRY(known).metadata_path.empty() ||
      known->name.space.bucket != name.space.bucket)
    return BySource(catalog, name, source);
  if (known->state != TableState::kLive)
    return Invalid("the replica was dropped; put the rule again to make a new one");
  if (known->source != source)
    return Invalid("the replica was promoted; remove its bucket from the rule");
  return known;
}

template <class Items, class Key>
void KeepOlder(const Items& own, Items& next, Key key) {
  std::set<int64_t> known;
  for (const auto& item : next) known.insert(key(item));
  Items older = own;
  std::erase_if(older, [&](const auto& item) { return known.contains(key(item)); });
  next.insert_range(next.begin(), older);
}

// As when the source has been restored from a backup. The replica may then have the only copy.
Status CheckNotAhead(const TableMetadata& own, const TableMetadata& next) {
  std::map<int64_t, int64_t> ids;
  for (const auto& snapshot : own.snapshots) ids[snapshot->sequence_number] = snapshot->id;
  const auto has_rival = [&](const auto& snapshot) {
    const auto found = ids.find(snapshot->sequence_number);
    return snapshot->sequence_number > 0 && found != ids.end() && found->second != snapshot->id;
  };
  if (own.last_sequence_number <= next.last_sequence_number &&
      std::ranges::none_of(next.snapshots, has_rival))
    return {};
  return Invalid(
      "the replica has commits that its source lacks, and is left as it is; promote it, or drop it "
      "and put the rule again");
}

TableMetadata Merged(const TableMetadata& own, TableMetadata next) {
  next.uuid = own.uuid;
  next.metadata_log = own.metadata_log;
  next.last_updated_ms = std::max(next.last_updated_ms, own.last_updated_ms);
  std::erase_if(next.properties, [](const auto& each) { return table::IsRetention(each.first); });
  for (const auto& property : own.properties) {
    if (table::IsRetention(property.first)) next.properties.insert(property);
  }
  KeepOlder(own.schemas, next.schemas, [](const auto& schema) { return schema->id; });
  KeepOlder(own.specs, next.specs, [](const auto& spec) { return spec.id; });
  KeepOlder(own.sort_orders, next.sort_orders, [](const auto& order) { return order.id; });
  KeepOlder(own.snapshots, next.snapshots, [](const auto& snapshot) { return snapshot->id; });
  std::ranges::stable_sort(next.snapshots, {}, [](const auto& snapshot) {
    return std::pair(snapshot->sequence_number, snapshot->timestamp_ms);
  });
  const auto of_snapshot = [](const auto& each) { return each.snapshot_id; };
  KeepOlder(own.statistics, next.statistics, of_snapshot);
  KeepOlder(own.partition_statistics, next.partition_statistics, of_snapshot);

  auto& log = next.snapshot_log;
  const int64_t first_ms = log.empty() ? kNever : log.front().timestamp_ms;
  log.insert_range(log.begin(), std::views::take_while(own.snapshot_log, [&](const auto& entry) {
                     return entry.timestamp_ms < first_ms;
                   }));
  // A gap would make time travel give an older snapshot, where it should fail.
  std::set<int64_t> ids;
  for (const auto& snapshot : next.snapshots) ids.insert(snapshot->id);
  const auto gap = std::ranges::find_if(std::views::reverse(log), [&](const auto& entry) {
    return !ids.contains(entry.snapshot_id);
  });
  log.erase(log.begin(), gap.base());
  return next;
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

Result<Replica> OpenReplica(catalog::Catalog& catalog, const catalog::TableName& name,
                            const std::string& source, const std::string& known_id) {
  if (!source.starts_with("arn:")) return Invalid("a replica's source must be a table's ARN");
  const TableRecord record = FIRN_TRY(Find(catalog, name, source, known_id));
  Replica replica{record.id, table::TableFiles(catalog.context.warehouse, record.id).Location(),
                  record.version};
  if (record.metadata_path.empty()) return replica;
  const catalog::TablePtr table = FIRN_TRY(catalog.tables.Load(record));
  for (const auto& snapshot : table->metadata.snapshots) replica.snapshots.insert(snapshot->id);
  return replica;
}

Status UpdateReplica(catalog::Catalog& catalog, const Replica& opened,
                     const TableMetadata& incoming, const catalog::Author& author) {
  const auto mirror = [&](const TableMetadata& own, int64_t version) -> Result<TableMetadata> {
    // So that a source's server that has stalled cannot take it back in time.
    if (version != opened.version) return Conflict("the replica changed during the copy");
    FIRN_TRY(CheckNotAhead(own, incoming));
    return Merged(own, incoming);
  };
  FIRN_TRY(catalog.committer.Commit(opened.id, {.mirror = mirror, .author = author}));
  return {};
}

std::set<int64_t> SnapshotsToCopy(const TableMetadata& source, const Replica& replica) {
  std::set<int64_t> wanted;
  for (const auto& snapshot : std::views::reverse(source.snapshots)) {
    if (replica.snapshots.contains(snapshot->id)) break;
    wanted.insert(snapshot->id);
  }
  for (const auto& [name, ref] : source.refs) wanted.insert(ref.snapshot_id);
  return wanted;
}

}  // namespace firn::replication
