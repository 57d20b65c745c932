#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>

#include "iceberg/manifest.h"
#include "iceberg/name_mapping.h"
#include "iceberg/table_metadata.h"
#include "table/batches/arrow_bridge.h"

namespace firn::table {

// The columns of row lineage.
inline constexpr int32_t kRowIdId = 2147483540;
inline constexpr int32_t kLastUpdatedId = 2147483539;
// A row's position in its file.
inline constexpr int32_t kPositionId = 2147483645;

// The shape in which a table's files are read, whatever schema each was written with.
struct ReadSchema {
  iceberg::Schema schema;
  std::shared_ptr<arrow::Schema> arrow;
  std::optional<iceberg::NameMapping> name_mapping;
  std::vector<iceberg::PartitionSpec> specs;
  // The partitions' sources that were dates, and are timestamps.
  std::set<int32_t> widened_dates;
  // Also reads integers as doubles or decimals, which Delta allows and Iceberg does not.
  bool converts = false;

  static Result<ReadSchema> Make(const iceberg::TableMetadata& table, iceberg::Schema schema);
  // What a data file stores: the current schema without columns of type unknown, and from format 3
  // on with the lineage.
  static Result<ReadSchema> OfStored(const iceberg::TableMetadata& table);
  // Just these columns, dropped ones too, each in the structs that hold it.
  static Result<ReadSchema> OfColumns(const iceberg::TableMetadata& table,
                                      const std::set<int32_t>& ids);
};

// Whether a ReadSchema that converts can read a column of one type as the other. Of nested types
// it compares only the kind.
bool CanConvert(const iceberg::Type& stored, const iceberg::Type& wanted);

// Turns one file's batches into that shape. Columns match by field id; an absent one takes its
// identity partition value, its initial default, or else null. `target` must outlive it.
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
