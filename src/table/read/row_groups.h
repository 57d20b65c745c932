#pragma once

#include <map>

#include "iceberg/expression.h"
#include "iceberg/manifest.h"

namespace parquet {
class ColumnDescriptor;
class RowGroupMetaData;
namespace arrow {
struct SchemaManifest;
}
}  // namespace parquet

// What a Parquet footer says of a row group.
namespace firn::table {

int64_t StartOf(const parquet::RowGroupMetaData& group);

// The leaf column with that field id, if its stored values mean the same as those of `type`.
std::optional<int> LeafStoring(const parquet::arrow::SchemaManifest& columns, int32_t field_id,
                               const iceberg::Type& type);

// Turns a value in Parquet's plain encoding into Iceberg's binary form. The two differ only for
// decimals that are stored as integers.
std::string ToBound(std::string plain, const parquet::ColumnDescriptor& column,
                    const iceberg::Type& type);

// Its statistics of these columns, in the form that a manifest has them.
iceberg::DataFile MetricsOf(const parquet::RowGroupMetaData& group,
                            const parquet::arrow::SchemaManifest& columns,
                            const std::map<int32_t, iceberg::Type>& types);

// False only if its statistics show that no row can match.
bool MayMatch(const parquet::RowGroupMetaData& group, const parquet::arrow::SchemaManifest& columns,
              const iceberg::Expression& filter);

}  // namespace firn::table
