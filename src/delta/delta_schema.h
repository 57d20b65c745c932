#pragma once

#include <set>

#include "iceberg/manifest.h"
#include "table/read/file_columns.h"

namespace firn::delta {

// An Iceberg table's columns as Delta has to name them, so that its readers find in each file what
// Iceberg's do. It asks no more of them than that takes.
struct DeltaSchema {
  enum class Mapping { kNone, kName, kId };

  // `layouts` has a footer for each kind of live file. kUnsupported for a type that Delta lacks.
  static Result<DeltaSchema> Of(const iceberg::Schema& schema, const iceberg::NameMapping& names,
                                std::span<const table::Footer* const> layouts);

  Json type;  // A struct.
  Mapping mapping = Mapping::kNone;
  std::map<int32_t, std::string> physical;  // Each field's name, in files and statistics.
  std::set<std::string> features;           // That readers need, besides column mapping.
  // Why the files of a layout cannot be shown until they are rewritten.
  std::map<const table::Footer*, std::string> obstacles;
};

// As the field `stats` of an add action.
std::string DeltaStatistics(const iceberg::DataFile& file, const iceberg::Schema& schema,
                            const DeltaSchema& delta, std::span<const int32_t> partitioned,
                            bool has_deletes);
// Nothing for a value that a Delta partition cannot have.
std::optional<Json> DeltaPartitionValue(const iceberg::Type& type, const iceberg::Value& value);

}  // namespace firn::delta
