#include "table/read/row_groups.h"

#include <arrow/type.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include "iceberg/pruning.h"
#include "table/batches/arrow_bridge.h"

namespace firn::table {
namespace {

using iceberg::TypeId;

void CollectTypes(const iceberg::Expression& filter, std::map<int32_t, iceberg::Type>& types) {
  if (filter.IsTest()) types[filter.field_id] = filter.type;
  for (const iceberg::Expression& child : filter.children) CollectTypes(child, types);
}

// Whether the stored values mean the same as `type`'s, in the same units.
bool IsStoredAs(const arrow::DataType& stored, const iceberg::Type& type) {
  if (stored.id() == arrow::Type::DECIMAL128 && type.id == TypeId::kDecimal) {
    return static_cast<const arrow::DecimalType&>(stored).scale() == type.scale;
  }
  return type.IsOrdered() && (stored.Equals(ToArrow(type)) ||
                              (stored.id() == arrow::Type::INT32 && type.id == TypeId::kLong));
}

}  // namespace

std::string ToBound(std::string plain, const parquet::ColumnDescriptor& column,
                    const iceberg::Type& type) {
  const parquet::Type::type stored = column.physical_type();
  if (type.id == TypeId::kDecimal &&
      (stored == parquet::Type::INT32 || stored == parquet::Type::INT64))
    std::ranges::reverse(plain);
  return plain;
}

std::optional<int> LeafStoring(const parquet::arrow::SchemaManifest& columns, int32_t field_id,
                               const iceberg::Type& type) {
  for (int leaf = 0; leaf < columns.descr->num_columns(); ++leaf) {
    if (columns.descr->Column(leaf)->schema_node()->field_id() != field_id) continue;
    const auto found = columns.column_index_to_field.find(leaf);
    if (found != columns.column_index_to_field.end() &&
        IsStoredAs(*found->second->field->type(), type))
      return leaf;
  }
  return std::nullopt;
}

int64_t StartOf(const parquet::RowGroupMetaData& group) {
  return group.num_columns() == 0 ? 0
                                  : std::max<int64_t>(0, group.ColumnChunk(0)->data_page_offset());
}

iceberg::DataFile MetricsOf(const parquet::RowGroupMetaData& group,
                            const parquet::arrow::SchemaManifest& columns,
                            const std::map<int32_t, iceberg::Type>& types) {
  iceberg::DataFile metrics{.split_offsets = {StartOf(group)}};
  for (const auto& [id, type] : types) {
    const std::optional<int> leaf = LeafStoring(columns, id, type);
    if (!leaf) continue;
    const auto chunk = group.ColumnChunk(*leaf);
    const auto stats = chunk->statistics();
    if (!stats) continue;
    metrics.value_counts.emplace_back(id, chunk->num_values());
    if (stats->HasNullCount()) metrics.null_counts.emplace_back(id, stats->null_count());
    if (!stats->HasMinMax()) continue;
    metrics.lower_bounds.emplace_back(id, ToBound(stats->EncodeMin(), *stats->descr(), type));
    metrics.upper_bounds.emplace_back(id, ToBound(stats->EncodeMax(), *stats->descr(), type));
  }
  return metrics;
}

bool MayMatch(const parquet::RowGroupMetaData& group, const parquet::arrow::SchemaManifest& columns,
              const iceberg::Expression& filter) {
  std::map<int32_t, iceberg::Type> types;
  CollectTypes(filter, types);
  return iceberg::Pruner(filter, {}).MayMatch(MetricsOf(group, columns, types));
}

}  // namespace firn::table
