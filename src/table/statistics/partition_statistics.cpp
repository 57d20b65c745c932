#include "table/statistics/partition_statistics.h"

#include <algorithm>
#include <array>
#include <ranges>

#include <arrow/io/memory.h>
#include <arrow/record_batch.h>
#include <arrow/table.h>
#include <parquet/arrow/writer.h>

#include "table/batches/column_view.h"
#include "table/read/row_builder.h"
#include "table/statistics/sketch_file.h"

namespace firn::table {
namespace {

using iceberg::Field;
using iceberg::TypeId;

// The field ids of the file's columns.
enum PartitionColumn : int32_t {
  kPartition = 1,
  kSpecId,
  kDataRecords,
  kDataFiles,
  kDataBytes,
  kPositionRecords,
  kPositionFiles,
  kEqualityRecords,
  kEqualityFiles,
  kTotalRecords,
  kUpdatedAt,
  kUpdatedBy,
  kVectors,
};

// These three are optional, and stay null.
bool IsLeftOut(int32_t id) { return id == kTotalRecords || id == kUpdatedAt || id == kUpdatedBy; }

// The fields of all specs whose columns the table still has, by their ids. Empty if one of those
// columns was widened from a date.
std::vector<Field> UnifiedFields(const iceberg::TableMetadata& table) {
  std::map<int32_t, Field> by_id;
  for (const iceberg::PartitionSpec& spec : table.specs) {
    const Result<iceberg::BoundSpec> bound = table.BindSpec(spec.id);
    if (!bound || !bound->widened.empty()) return {};
    for (const auto& [field, type] : std::views::zip(spec.fields, bound->types)) {
      if (field.transform.kind != iceberg::Transform::Kind::kVoid && type.IsOrdered() &&
          table.CurrentSchema().Find(field.source_id) != nullptr)
        by_id[field.field_id] = {field.field_id, field.name, type};
    }
  }
  std::vector<Field> fields;
  for (auto& [id, field] : by_id) {
    if (std::ranges::contains(fields, field.name, &Field::name))
      field.name += fmt::format("_{}", id);
    fields.push_back(std::move(field));
  }
  return fields;
}

iceberg::Schema PartitionStatisticsSchema(const iceberg::TableMetadata& table) {
  const bool is_v3 = table.format_version >= 3;
  iceberg::Schema schema{
      0,
      {{kPartition, "partition", {.id = TypeId::kStruct, .fields = UnifiedFields(table)}, true},
       {kSpecId, "spec_id", {TypeId::kInt}, true},
       {kDataRecords, "data_record_count", {TypeId::kLong}, true},
       {kDataFiles, "data_file_count", {TypeId::kInt}, true},
       {kDataBytes, "total_data_file_size_in_bytes", {TypeId::kLong}, true},
       {kPositionRecords, "position_delete_record_count", {TypeId::kLong}, is_v3},
       {kPositionFiles, "position_delete_file_count", {TypeId::kInt}, is_v3},
       {kEqualityRecords, "equality_delete_record_count", {TypeId::kLong}, is_v3},
       {kEqualityFiles, "equality_delete_file_count", {TypeId::kInt}, is_v3},
       {kTotalRecords, "total_record_count", {TypeId::kLong}},
       {kUpdatedAt, "last_updated_at", {TypeId::kLong}},
       {kUpdatedBy, "last_updated_snapshot_id", {TypeId::kLong}}}};
  if (is_v3) schema.fields.push_back({kVectors, "dv_count", {TypeId::kInt}, true});
  return schema;
}

class PartitionTally {
 public:
  explicit PartitionTally(const Manifests& table)
      : table_(table), schema_(PartitionStatisticsSchema(table.metadata())) {}

  // Starts from the figures in a file. A failure changes nothing.
  Status Load(const iceberg::StatisticsFile& file) {
    const ReadSchema target = FIRN_TRY(ReadSchema::Make(table_.metadata(), schema_));
    const auto object = FIRN_TRY(table_.files().Open(file.path));
    const iceberg::DataFile entry{.path = file.path,
                                  .spec_id = -1,
                                  .size = FIRN_TRY(Get<int64_t>(file.json, "file-size-in-bytes"))};
    const BatchSink add = [&](const Batch& batch) { return AddRows(*batch); };
    Status loaded = Catching(ErrorKind::kInvalid, [&] {
      return ReadParquet({*object, entry, target, {1, 16 * kMiB}, add, {}}, std::nullopt);
    });
    if (!loaded) rows_.clear();
    return loaded;
  }

  // `sign` is -1 to take the manifests' files away.
  Status Count(const ManifestList& manifests, int64_t sign) {
    return table_.ForEachLive(manifests, [&](const iceberg::ManifestEntry& entry) {
      const iceberg::DataFile& file = entry.file;
      Figures& figures = FiguresOf(Unified(file), file.spec_id);
      const auto count = [&](PartitionColumn records, PartitionColumn files) {
        figures[records] += sign * file.record_count;
        figures[files] += sign;
      };
      if (file.content == iceberg::Content::kData) {
        count(kDataRecords, kDataFiles);
        figures[kDataBytes] += sign * file.size;
      } else if (file.content == iceberg::Content::kEqualityDeletes) {
        count(kEqualityRecords, kEqualityFiles);
      } else {
        count(kPositionRecords, file.IsVector() ? kVectors : kPositionFiles);
      }
      return Status();
    });
  }

  Result<std::shared_ptr<arrow::Buffer>> ToParquet() const {
    const iceberg::Type type{.id = TypeId::kStruct, .fields = schema_.fields};
    const auto builder = FIRN_TRY(BuilderFor(type));
    for (const Row& row : std::views::values(rows_)) {
      const Figures& figures = row.figures;
      if (figures[kDataFiles] + figures[kPositionFiles] + figures[kEqualityFiles] +
              figures[kVectors] >
          0)
        FIRN_TRY(Append(row, *builder));
    }
    const Column rows = Retyped(*FIRN_TRY(FromArrow(builder->Finish())), ToArrow(type));
    const Batch batch = FIRN_TRY(FromArrow(arrow::RecordBatch::FromStructArray(rows)));
    const auto out = FIRN_TRY(FromArrow(arrow::io::BufferOutputStream::Create()));
    FIRN_TRY(FromArrow(parquet::arrow::WriteTable(
        *FIRN_TRY(FromArrow(arrow::Table::FromRecordBatches({batch}))),
        arrow::default_memory_pool(), out, parquet::DEFAULT_MAX_ROW_GROUP_LENGTH,
        parquet::WriterProperties::Builder().compression(arrow::Compression::ZSTD)->build())));
    return FromArrow(out->Finish());
  }

 private:
  using Figures = std::array<int64_t, kVectors + 1>;  // By PartitionColumn.
  struct Row {
    iceberg::Partition partition;
    Figures figures{};
  };

  const std::vector<Field>& partition_fields() const { return schema_.fields[0].type.fields; }
  std::span<const Field> figure_fields() const { return std::span(schema_.fields).subspan(1); }

  iceberg::Partition Unified(const iceberg::DataFile& file) const {
    const auto& own = table_.metadata().FindSpec(file.spec_id)->fields;
    iceberg::Partition partition;
    for (const Field& field : partition_fields()) {
      const auto at = std::ranges::find(own, field.id, &iceberg::PartitionField::field_id);
      partition.push_back(at == own.end() ? iceberg::Value() : file.partition[at - own.begin()]);
    }
    return partition;
  }

  Figures& FiguresOf(const iceberg::Partition& partition, int64_t spec_id) {
    std::string key;
    for (const iceberg::Value& value : partition) AppendKey(value, false, true, key);
    AppendKey(spec_id, false, true, key);
    Figures& figures = rows_.try_emplace(key, partition).first->second.figures;
    figures[kSpecId] = spec_id;
    return figures;
  }

  Status AddRows(const arrow::RecordBatch& batch) {
    std::map<int32_t, ColumnView> columns;
    for (const std::span<const Field> fields : {std::span(partition_fields()), figure_fields()}) {
      for (const Field& field : fields)
        columns.emplace(field.id, FIRN_TRY(ColumnView::Of(batch, schema_, field.id)));
    }
    for (int64_t row = 0; row < batch.num_rows(); ++row) {
      iceberg::Partition partition;
      for (const Field& field : partition_fields())
        partition.push_back(columns.at(field.id).At(row));
      Figures& figures = FiguresOf(partition, columns.at(kSpecId).As<int64_t>(row));
      for (const Field& field : figure_fields().subspan(1))
        figures[field.id] += columns.at(field.id).As<int64_t>(row);
    }
    return {};
  }

  Status Append(const Row& row, arrow::ArrayBuilder& builder) const {
    const std::vector<arrow::ArrayBuilder*> columns = FIRN_TRY(StartNested(builder));
    const std::vector<arrow::ArrayBuilder*> parts = FIRN_TRY(StartNested(*columns[0]));
    for (size_t i = 0; i < parts.size(); ++i) {
      const iceberg::Type& type = partition_fields()[i].type;
      FIRN_TRY(AppendValue(*parts[i],
                           type.id == TypeId::kUuid ? iceberg::Type{TypeId::kFixed, 16} : type,
                           row.partition[i]));
    }
    for (size_t i = 1; i < columns.size(); ++i) {
      const Field& field = schema_.fields[i];
      FIRN_TRY(AppendValue(*columns[i], field.type,
                           IsLeftOut(field.id) ? iceberg::Value() : row.figures[field.id]));
    }
    return {};
  }

  const Manifests& table_;
  const iceberg::Schema schema_;
  std::map<std::string, Row> rows_;  // In the file's order: by partition, with nulls first.
};

// Those of `list` that `other` lacks.
ManifestList OnlyIn(ManifestList list, const ManifestList& other) {
  const std::set<std::string_view> paths(
      std::from_range, std::views::transform(other, &iceberg::ManifestFile::path));
  std::erase_if(list, [&](const auto& manifest) { return paths.contains(manifest.path); });
  return list;
}

}  // namespace

bool CanHavePartitionStatistics(const iceberg::TableMetadata& table) {
  return !UnifiedFields(table).empty();
}

Result<iceberg::StatisticsFile> WritePartitionStatistics(const Manifests& table,
                                                         const iceberg::Snapshot& snapshot,
                                                         IdSource& ids) {
  const iceberg::TableMetadata& metadata = table.metadata();
  PartitionTally tally(table);
  const auto last = std::ranges::find_if(metadata.partition_statistics, IsFirnsOwn);
  const iceberg::Snapshot* counted = last == metadata.partition_statistics.end()
                                         ? nullptr
                                         : metadata.FindSnapshot(last->snapshot_id);
  // A file that cannot be read costs only a count of all manifests.
  if (counted != nullptr && !tally.Load(*last)) counted = nullptr;
  const auto before = FIRN_TRY(table.List(counted));
  const auto after = FIRN_TRY(table.List(&snapshot));
  FIRN_TRY(tally.Count(OnlyIn(*before, *after), -1));
  FIRN_TRY(tally.Count(OnlyIn(*after, *before), 1));
  const auto bytes = FIRN_TRY(tally.ToParquet());
  const std::string uri = FIRN_TRY(table.files().Create(
      fmt::format("{}{}.parquet", kOwnStatisticsPrefix, ids.Uuid()), std::string_view(*bytes)));
  return iceberg::PartitionStatisticsFromJson(JsonObject{{"snapshot-id", snapshot.id},
                                                         {"statistics-path", uri},
                                                         {"file-size-in-bytes", bytes->size()}});
}

}  // namespace firn::table
