#include "query/listings.h"

#include "base/text.h"
#include "query/held_rows.h"

namespace firn::query {
namespace {

using iceberg::DataFile;
using iceberg::Type;
using iceberg::TypeId;
using iceberg::Value;

const Type kTime{TypeId::kTimestampTz};
const Type kTextMap{.id = TypeId::kMap, .fields = {{-1, "key", kText, true}, {-1, "value", kText}}};

template <class T>
Value OrNull(const std::optional<T>& value) {
  return value ? Value(int64_t{*value}) : Value();
}

Result<engine::RelationPtr> Snapshots(const iceberg::TableMetadata& table) {
  HeldRows listing{{"committed_at", kTime},    {"snapshot_id", kLong}, {"parent_id", kLong},
                   {"sequence_number", kLong}, {"operation", kText},   {"manifest_list", kText},
                   {"summary", kTextMap}};
  for (const auto& each : table.snapshots) {
    FIRN_TRY(
        listing.Add({each->timestamp_ms * 1000, each->id, OrNull(each->parent_id),
                     each->sequence_number, std::string(each->Operation()), each->manifest_list},
                    &each->summary));
  }
  return std::move(listing).Finish();
}

Result<engine::RelationPtr> Refs(const iceberg::TableMetadata& table) {
  HeldRows listing{{"name", kText},
                   {"type", kText},
                   {"snapshot_id", kLong},
                   {"max_reference_age_in_ms", kLong},
                   {"min_snapshots_to_keep", kLong},
                   {"max_snapshot_age_in_ms", kLong}};
  for (const auto& [name, ref] : table.refs) {
    FIRN_TRY(listing.Add({name, ref.is_tag ? "TAG" : "BRANCH", ref.snapshot_id,
                          OrNull(ref.max_ref_age_ms), OrNull(ref.min_snapshots_to_keep),
                          OrNull(ref.max_snapshot_age_ms)}));
  }
  return std::move(listing).Finish();
}

// With the label of each one's partition.
Status ForEachFile(const table::Manifests& manifests, const iceberg::Snapshot* snapshot,
                   const std::function<Status(const iceberg::ManifestEntry&, std::string)>& visit) {
  const auto list = FIRN_TRY(manifests.List(snapshot));
  for (const iceberg::ManifestFile& manifest : *list) {
    const iceberg::BoundSpec spec = FIRN_TRY(manifests.metadata().BindSpec(manifest.spec_id));
    FIRN_TRY(manifests.ForEachLive({&manifest, 1}, [&](const iceberg::ManifestEntry& entry) {
      return visit(entry, RepairUtf8(iceberg::PartitionLabel(spec, entry.file.partition)));
    }));
  }
  return {};
}

Result<engine::RelationPtr> Files(const table::Manifests& manifests,
                                  const iceberg::Snapshot* snapshot) {
  HeldRows listing{{"content", kLong},
                   {"file_path", kText},
                   {"file_format", kText},
                   {"spec_id", kLong},
                   {"partition", kText},
                   {"record_count", kLong},
                   {"file_size_in_bytes", kLong},
                   {"snapshot_id", kLong},
                   {"sequence_number", kLong}};
  FIRN_TRY(
      ForEachFile(manifests, snapshot, [&](const iceberg::ManifestEntry& entry, std::string label) {
        const DataFile& file = entry.file;
        return listing.Add({static_cast<int64_t>(file.content), RepairUtf8(file.path), file.format,
                            int64_t{file.spec_id}, std::move(label), file.record_count, file.size,
                            OrNull(entry.snapshot_id), OrNull(entry.sequence_number)});
      }));
  return std::move(listing).Finish();
}

Result<engine::RelationPtr> Partitions(const table::Manifests& manifests,
                                       const iceberg::Snapshot* snapshot) {
  std::map<std::tuple<std::string, int64_t, std::string>, catalog::FileCounts> partitions;
  FIRN_TRY(
      ForEachFile(manifests, snapshot, [&](const iceberg::ManifestEntry& entry, std::string label) {
        const DataFile& file = entry.file;
        catalog::FileCounts& counts =
            partitions[{std::move(label), file.spec_id, file.PartitionId()}];
        const bool data = file.content == iceberg::Content::kData;
        (data ? counts.records : counts.deletes) += file.record_count;
        ++(data ? counts.data_files : counts.delete_files);
        if (data) counts.data_bytes += file.size;
        return Status();
      }));
  HeldRows listing{{"partition", kText},
                   {"spec_id", kLong},
                   {"record_count", kLong},
                   {"file_count", kLong},
                   {"total_data_file_size_in_bytes", kLong},
                   {"delete_record_count", kLong},
                   {"delete_file_count", kLong}};
  for (const auto& [key, counts] : partitions) {
    FIRN_TRY(listing.Add({std::get<0>(key), std::get<1>(key), counts.records, counts.data_files,
                          counts.data_bytes, counts.deletes, counts.delete_files}));
  }
  return std::move(listing).Finish();
}

Status AddColumns(const Visit& visit, const FoundTable& table, HeldRows& listing) {
  const catalog::TableName& name = table.name;
  const Result<Outline> outline = OutlineOf(visit, table);
  if (!outline) return {};  // One table that cannot be read does not hide the others.
  for (int64_t position = 0; const iceberg::Field& field : outline->schema.fields) {
    FIRN_TRY(listing.Add({name.space.bucket, name.space.ToString(), name.name, field.name,
                          ++position, field.type.ToString(), field.required ? "NO" : "YES",
                          field.doc ? Value(*field.doc) : Value()}));
  }
  return {};
}

}  // namespace

Result<engine::RelationPtr> ListTable(const catalog::Tables& tables, const TableAt& table,
                                      std::string_view listing) {
  if (listing == "snapshots") return Snapshots(table.table->metadata);
  if (listing == "refs") return Refs(table.table->metadata);
  if (listing == "files") return Files(tables.ManifestsOf(*table.table), table.snapshot);
  if (listing == "partitions") return Partitions(tables.ManifestsOf(*table.table), table.snapshot);
  return NotFound("{} has no metadata table '{}'; it has snapshots, files, partitions and refs",
                  table.name.ToString(), listing);
}

Result<Outline> OutlineOf(const Visit& visit, const FoundTable& found) {
  const bool is_new = found.open != nullptr && found.open->IsNew();
  authz::VisibleCatalog& view = visit.authorizer.view();
  if (found.record.kind == catalog::Kind::kView) {
    if (!is_new && !view.Allows("firn:ReadRows", FIRN_TRY(view.Resolve(found.record))))
      return Forbidden("the view cannot be read");
    const iceberg::ViewMetadata metadata = FIRN_TRY(ViewMetadataOf(visit.catalog, found));
    const iceberg::ViewVersion& version = *metadata.FindVersion(metadata.current_version_id);
    return Outline{*std::ranges::find(metadata.schemas, version.schema_id, &iceberg::Schema::id),
                   metadata.properties,
                   version.representations.empty()
                       ? ""
                       : Get<std::string>(version.representations[0], "sql").value_or("")};
  }
  const catalog::TablePtr table = found.open != nullptr && found.open->table
                                      ? found.open->table
                                      : FIRN_TRY(visit.catalog.tables.Load(found.record));
  const iceberg::Schema& schema = table->metadata.CurrentSchema();
  const authz::RowAccess access =
      is_new ? authz::RowAccess() : FIRN_TRY(view.RowsOf(found.record, schema));
  Outline outline{access.Shown(schema), table->metadata.properties};
  if (access.is_limited) return outline;
  outline.schema.identifier_field_ids = schema.identifier_field_ids;
  if (const iceberg::Snapshot* head = table->metadata.Head()) outline.summary = head->summary;
  return outline;
}

Result<engine::RelationPtr> ListCatalog(const Visit& visit, const NameLookup& lookup,
                                        std::string_view listing) {
  HeldRows schemata{{"catalog_name", kText}, {"schema_name", kText}};
  HeldRows tables{{"table_catalog", kText},
                  {"table_schema", kText},
                  {"table_name", kText},
                  {"table_type", kText}};
  HeldRows columns{{"table_catalog", kText}, {"table_schema", kText},     {"table_name", kText},
                   {"column_name", kText},   {"ordinal_position", kLong}, {"data_type", kText},
                   {"is_nullable", kText},   {"column_comment", kText}};
  HeldRows* wanted = nullptr;
  if (listing == "schemata") wanted = &schemata;
  if (listing == "tables") wanted = &tables;
  if (listing == "columns") wanted = &columns;
  if (wanted == nullptr)
    return NotFound("information_schema has no '{}'; it has schemata, tables and columns", listing);

  const std::string& bucket = lookup.path().bucket;
  for (const catalog::NamespaceRecord& each : FIRN_TRY(lookup.ListSpaces(bucket))) {
    const std::string space = each.name.ToString();
    FIRN_TRY(schemata.Add({bucket, space}));
    for (const FoundTable& table : FIRN_TRY(lookup.ListTables(each.name))) {
      const bool is_view = table.record.kind == catalog::Kind::kView;
      FIRN_TRY(tables.Add({bucket, space, table.name.name, is_view ? "VIEW" : "BASE TABLE"}));
      if (wanted == &columns) FIRN_TRY(AddColumns(visit, table, columns));
    }
  }
  return std::move(*wanted).Finish();
}

}  // namespace firn::query
