#include "query/listings.h"

#include <arrow/builder.h>
#include <arrow/record_batch.h>
#include <arrow/table_builder.h>

#include "base/text.h"
#include "table/read/row_builder.h"

namespace firn::query {
namespace {

using iceberg::DataFile;
using iceberg::Type;
using iceberg::TypeId;
using iceberg::Value;
using table::FromArrow;

const Type kLong{TypeId::kLong};
const Type kText{TypeId::kString};
const Type kTime{TypeId::kTimestampTz};
const Type kTextMap{.id = TypeId::kMap, .fields = {{-1, "key", kText, true}, {-1, "value", kText}}};

constexpr int64_t kBatchRows = 8192;

template <class T>
Value OrNull(const std::optional<T>& value) {
  return value ? Value(int64_t{*value}) : Value();
}

// Rows that are made up front, and held.
class Listing final : public engine::Relation {
 public:
  explicit Listing(std::initializer_list<std::pair<const char*, Type>> columns) {
    for (const auto& [name, type] : columns)
      schema_.fields.push_back({static_cast<int32_t>(schema_.fields.size()) + 1, name, type});
  }

  // `map` is for a last column of that type.
  Status Add(const std::vector<Value>& row, const Properties* map = nullptr) {
    if (!rows_)
      rows_ = FIRN_TRY(FromArrow(
          arrow::RecordBatchBuilder::Make(table::ToArrow(schema_), arrow::default_memory_pool())));
    for (int i = 0; const Value& value : row) {
      FIRN_TRY(table::AppendValue(*rows_->GetField(i), schema_.fields[i].type, value));
      ++i;
    }
    if (map != nullptr) {
      const auto parts =
          FIRN_TRY(table::StartNested(*rows_->GetField(static_cast<int>(row.size()))));
      for (const auto& [key, value] : *map) {
        FIRN_TRY(table::AppendValue(*parts[0], kText, key));
        FIRN_TRY(table::AppendValue(*parts[1], kText, value));
      }
    }
    return rows_->GetField(0)->length() < kBatchRows ? Status() : Flush();
  }

  Status Flush() {
    if (rows_) batches_.push_back(FIRN_TRY(FromArrow(rows_->Flush())));
    return {};
  }

  const iceberg::Schema& schema() const override { return schema_; }
  Result<std::unique_ptr<engine::Reading>> Plan(iceberg::Expression) const override {
    return std::make_unique<Held>(batches_);
  }

 private:
  class Held final : public engine::Reading {
   public:
    explicit Held(std::span<const table::Batch> batches) : batches_(batches) {}

    size_t parts() const override { return batches_.size(); }
    int64_t MostRows() const override {
      return batches_.empty()
                 ? 0
                 : (std::ssize(batches_) - 1) * kBatchRows + batches_.back()->num_rows();
    }
    Result<ReadPart> Open(const std::vector<size_t>& columns, const engine::Hints&) override {
      return [this, picks = std::vector<int>(columns.begin(), columns.end())](
                 size_t part, const table::BatchSink& sink) -> Status {
        return sink(FIRN_TRY(FromArrow(batches_[part]->SelectColumns(picks))));
      };
    }
    Result<engine::Facts> Describe() const override { return {}; }

   private:
    std::span<const table::Batch> batches_;
  };

  iceberg::Schema schema_;
  std::unique_ptr<arrow::RecordBatchBuilder> rows_;
  std::vector<table::Batch> batches_;
};

Result<engine::RelationPtr> Done(Listing listing) {
  FIRN_TRY(listing.Flush());
  return std::make_shared<Listing>(std::move(listing));
}

Result<engine::RelationPtr> Snapshots(const iceberg::TableMetadata& table) {
  Listing listing{{"committed_at", kTime},    {"snapshot_id", kLong}, {"parent_id", kLong},
                  {"sequence_number", kLong}, {"operation", kText},   {"manifest_list", kText},
                  {"summary", kTextMap}};
  for (const auto& each : table.snapshots) {
    FIRN_TRY(
        listing.Add({each->timestamp_ms * 1000, each->id, OrNull(each->parent_id),
                     each->sequence_number, std::string(each->Operation()), each->manifest_list},
                    &each->summary));
  }
  return Done(std::move(listing));
}

Result<engine::RelationPtr> Refs(const iceberg::TableMetadata& table) {
  Listing listing{{"name", kText},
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
  return Done(std::move(listing));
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
  Listing listing{{"content", kLong},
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
  return Done(std::move(listing));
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
  Listing listing{{"partition", kText},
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
  return Done(std::move(listing));
}

Status AddColumns(const Visit& visit, const catalog::TableRecord& record, Listing& listing) {
  // One table that cannot be read does not hide the others.
  const Result<catalog::TablePtr> table = visit.catalog.tables.Load(record);
  if (!table) return {};
  const iceberg::Schema& schema = (*table)->metadata.CurrentSchema();
  const Result<authz::RowAccess> access = visit.authorizer.view().RowsOf(record, schema);
  if (!access) return {};
  for (int64_t position = 0; const iceberg::Field& field : access->Shown(schema).fields) {
    FIRN_TRY(listing.Add({record.name.space.bucket, record.name.space.ToString(), record.name.name,
                          field.name, ++position, field.type.ToString(),
                          field.required ? "NO" : "YES", field.doc ? Value(*field.doc) : Value()}));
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

Result<engine::RelationPtr> ListCatalog(const Visit& visit, const std::string& bucket,
                                        std::string_view listing) {
  Listing schemata{{"catalog_name", kText}, {"schema_name", kText}};
  Listing tables{{"table_catalog", kText},
                 {"table_schema", kText},
                 {"table_name", kText},
                 {"table_type", kText}};
  Listing columns{{"table_catalog", kText}, {"table_schema", kText},     {"table_name", kText},
                  {"column_name", kText},   {"ordinal_position", kLong}, {"data_type", kText},
                  {"is_nullable", kText},   {"column_comment", kText}};
  Listing* wanted = nullptr;
  if (listing == "schemata") wanted = &schemata;
  if (listing == "tables") wanted = &tables;
  if (listing == "columns") wanted = &columns;
  if (wanted == nullptr)
    return NotFound("information_schema has no '{}'; it has schemata, tables and columns", listing);

  authz::VisibleCatalog& view = visit.authorizer.view();
  for (const catalog::NamespaceRecord& each :
       FIRN_TRY(view.Visible(visit.catalog.namespaces.ListAll(bucket)))) {
    const std::string space = each.name.ToString();
    FIRN_TRY(schemata.Add({bucket, space}));
    for (const catalog::TableRecord& record :
         FIRN_TRY(view.Visible(visit.catalog.tables.List(each.name, {})))) {
      FIRN_TRY(tables.Add({bucket, space, record.name.name, "BASE TABLE"}));
      if (wanted == &columns) FIRN_TRY(AddColumns(visit, record, columns));
    }
    for (const catalog::TableRecord& record :
         FIRN_TRY(view.Visible(visit.catalog.tables.List(each.name, {}, catalog::Kind::kView)))) {
      FIRN_TRY(tables.Add({bucket, space, record.name.name, "VIEW"}));
    }
  }
  return Done(std::move(*wanted));
}

}  // namespace firn::query
