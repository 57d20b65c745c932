#pragma once

#include <map>
#include <memory>
#include <optional>

#include "iceberg/manifest.h"
#include "iceberg/name_mapping.h"
#include "iceberg/table_metadata.h"
#include "table/arrow_bridge.h"

namespace firn::table {

// The shape in which a table's files are read, whatever schema each was written with.
struct ReadSchema {
  iceberg::Schema schema;
  std::shared_ptr<arrow::Schema> arrow;
  std::optional<iceberg::NameMapping> name_mapping;
  std::vector<iceberg::PartitionSpec> specs;

  static Result<ReadSchema> Make(const iceberg::TableMetadata& table, iceberg::Schema schema);
};

// Turns one file's batches into that shape. Columns match by field id; an absent one takes its
// identity partition value, or else null. `target` must outlive it.
class Projection {
 public:
  static Result<Projection> Make(const ReadSchema& target, const iceberg::DataFile& file,
                                 const arrow::Schema& written);

  // Whether a top-level column of the file is needed.
  bool Wants(const arrow::Field& written) const;
  Result<Batch> Apply(const arrow::RecordBatch& batch) const;

 private:
  // Where one level of the file's columns is read from.
  struct Level {
    const arrow::FieldVector& fields;
    const arrow::ArrayVector& columns;
    const iceberg::NameMapping* mapping;
    int64_t length;
    int64_t null_parents;  // A required column may be null that often.
  };

  explicit Projection(const ReadSchema& target) : target_(&target) {}
  Result<arrow::ArrayVector> Pick(std::span<const iceberg::Field> wanted,
                                  const arrow::FieldVector& types, const Level& level) const;
  Result<Column> Conform(const iceberg::Field& wanted, const std::shared_ptr<arrow::DataType>& type,
                         const Column& column, const iceberg::NameMapping* mapping,
                         int64_t null_parents) const;
  Result<Column> ConformNested(const iceberg::Field& wanted,
                               const std::shared_ptr<arrow::DataType>& type, const Column& column,
                               const iceberg::NameMapping* mapping, int64_t null_parents) const;
  Result<Column> Absent(const iceberg::Field& wanted, const std::shared_ptr<arrow::DataType>& type,
                        int64_t length) const;

  const ReadSchema* target_;
  const iceberg::NameMapping* mapping_ = nullptr;  // Set if the file has no ids.
  std::map<int32_t, iceberg::Value> constants_;
};

}  // namespace firn::table
