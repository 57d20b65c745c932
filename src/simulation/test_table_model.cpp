#include "simulation/test_table_model.h"

#include <stdexcept>

#include "base/test_support.h"
#include "simulation/test_topic.h"
#include "table/history/history.h"
#include "table/marks.h"
#include "table/read/projection.h"

namespace firn::simulation {
namespace {

using iceberg::Snapshot;

std::string KeyOf(const table::TableFiles& files, std::string_view uri) {
  return files.Key(Must(files.PathOf(uri)));
}

Rows Without(Rows rows, std::optional<int64_t> id) {
  if (id) rows.erase(*id);
  return rows;
}

// The offset of the next record, in what a stream writes in a summary.
int64_t OffsetIn(std::string_view mark) {
  return mark.empty() ? 0 : J(mark).at("offsets").at("0").as_int64();
}

}  // namespace

void Require(bool holds, std::string_view rule) {
  if (!holds) throw std::runtime_error(std::string(rule));
}

iceberg::Schema ModelSchema() {
  using iceberg::TypeId;
  return {0, {{1, "id", {TypeId::kLong}}, {2, "p", {TypeId::kLong}}, {3, "v", {TypeId::kString}}}};
}

const TableModel::Known& TableModel::Of(const Snapshot* snapshot) const {
  static const Known nothing;
  return snapshot == nullptr ? nothing : known_.at(snapshot->id);
}

void TableModel::CheckWrite(const iceberg::TableMetadata& table, const Snapshot& snapshot,
                            const Rows& parent, const Rows& rows) {
  auto [seen, meant] = writes_.at(snapshot.id);
  if (parent != seen && snapshot.Operation() == "append" &&
      table.properties.contains(kBlindAppends)) {
    Require(std::ranges::includes(parent, seen), "a blind append lands only on other appends");
    seen = parent;
    meant.insert_range(parent);
    ++blind_landings_;
  }
  Require(parent == seen, "a commit lands only on the rows that its writer saw");
  Require(rows == meant, "a commit holds what its writer meant");
}

void TableModel::Learn(const table::Manifests& table, const Snapshot& snapshot,
                       const Actor& actor) {
  const Known& parent = snapshot.parent_id ? known_.at(*snapshot.parent_id) : Of(nullptr);
  Known known;
  iceberg::Schema schema = ModelSchema();
  schema.fields.push_back({table::kRowIdId, "_row_id", {iceberg::TypeId::kLong}});
  known.found = catalog::ReadSnapshot(table, &snapshot, schema);
  std::set<iceberg::Value> row_ids;
  for (const catalog::FoundRow& row : known.found) {
    const auto& value = std::get<std::string>(row.values[2]);
    Require(known.rows.emplace(std::get<int64_t>(row.values[0]), value).second,
            "no row is there twice");
    const iceberg::Value& row_id = known.row_ids[value] = row.values[3];
    if (table.metadata().format_version < 3) continue;
    Require(!iceberg::IsNull(row_id) && row_ids.insert(row_id).second, "row ids are unique");
    Require(!parent.row_ids.contains(value) || parent.row_ids.at(value) == row_id,
            "rows keep their ids");
  }
  known.offset = parent.offset;
  const auto run = snapshot.summary.find(table::kRunIdMark);
  if (writes_.contains(snapshot.id)) {
    CheckWrite(table.metadata(), snapshot, parent.rows, known.rows);
  } else if (run != snapshot.summary.end() && loads_.contains(run->second)) {
    Require(landed_loads_.insert(run->second).second, "a load lands at most once");
    Rows meant = loads_.at(run->second);
    meant.insert_range(parent.rows);
    Require(known.rows == meant, "a load adds or replaces its rows, and changes no others");
  } else if (snapshot.summary.contains("firn.load.stream")) {
    known.offset =
        OffsetIn(snapshot.summary.at(fmt::format("{}{}", table::kOffsetsPrefix, kStreamName)));
    Rows others = known.rows;
    for (int64_t offset = parent.offset; offset < known.offset; ++offset)
      Require(others.erase(kFirstRecordId + offset) == 1, "a stream loses no record");
    Require(others == parent.rows && known.offset > parent.offset,
            "a stream's batch lands only on the offsets that it began at");
  } else if (snapshot.Operation() != "replace" && actor.recovers) {
    Require(std::ranges::includes(parent.rows, known.rows), "a job adds no rows");
  } else {
    Require(known.rows == (snapshot.Operation() == "replace" ? parent.rows
                                                             : Without(parent.rows, actor.removes)),
            "a job changes only the rows that it is to");
  }

  known.keys.insert(KeyOf(table.files(), snapshot.manifest_list));
  const auto list = Must(table.List(&snapshot));
  for (const iceberg::ManifestFile& manifest : *list)
    known.keys.insert(KeyOf(table.files(), manifest.path));
  Must(table.ForEachLive(*list, [&](const iceberg::ManifestEntry& entry) {
    known.keys.insert(KeyOf(table.files(), entry.file.path));
    return Status();
  }));
  known_[snapshot.id] = std::move(known);
}

void TableModel::CheckMaintenance(const iceberg::TableMetadata& now, const Actor& actor,
                                  int64_t now_ms) const {
  const iceberg::TableMetadata& before = table_->metadata;
  for (const auto& [name, ref] : before.refs) {
    Require(now.refs.contains(name) && now.refs.at(name).is_tag == ref.is_tag,
            "a job keeps every ref");
    const Rows& rows = Of(before.Head(name)).rows;
    const Rows& kept = Of(now.Head(name)).rows;
    Require(
        kept == rows || ((actor.erases || name == "main") && kept == Without(rows, actor.removes)),
        "a job keeps the rows of every ref");
  }
  if (before.properties.contains(kMostBatchSnapshots)) return;
  for (const auto& snapshot : before.snapshots) {
    const auto was_head = last_head_ms_.find(snapshot->id);
    // A writer's time for its snapshot is taken if it is nearly right.
    const int64_t since_ms = was_head == last_head_ms_.end()
                                 ? snapshot->timestamp_ms
                                 : was_head->second - table::kClockSkewMs;
    const bool old = since_ms + kModelSnapshotAgeMs < now_ms;
    Require(actor.erases || old || now.FindSnapshot(snapshot->id) != nullptr,
            "a snapshot outlasts its time as a head by the retention period");
  }
}

void TableModel::Observe(const catalog::Catalog& catalog, const catalog::TablePtr& table,
                         const Actor& actor) {
  const iceberg::TableMetadata& now = table->metadata;
  for (const auto& snapshot : now.snapshots) {
    if (!HasSeen(snapshot->id)) Learn(catalog.tables.ManifestsOf(*table), *snapshot, actor);
  }
  Require(OffsetIn(table::OffsetsOf(now, kStreamName)) == Of(now.Head()).offset,
          "a table's offsets are those of its records");
  if (table_) {
    const int64_t now_ms = catalog.context.clock.NowMs();
    for (const auto& [name, ref] : table_->metadata.refs) last_head_ms_[ref.snapshot_id] = now_ms;
    if (!actor.is_client && !actor.recovers) CheckMaintenance(now, actor, now_ms);
  }
  table_ = table;
  needed_keys_ = {KeyOf(table->files, table->metadata_location)};
  for (const auto& entry : now.metadata_log) needed_keys_.insert(KeyOf(table->files, entry.file));
  for (const auto* files : {&now.statistics, &now.partition_statistics}) {
    for (const auto& file : *files) needed_keys_.insert(KeyOf(table->files, file.path));
  }
  for (const auto& snapshot : now.snapshots) needed_keys_.insert_range(Of(&*snapshot).keys);
}

}  // namespace firn::simulation
