// A table's statistics file: a Puffin file with a theta sketch of each column.
#pragma once

#include <map>

#include "base/ids.h"
#include "iceberg/table_metadata.h"
#include "table/statistics/theta_sketch.h"
#include "table/table_files.h"

namespace firn::table {

using Sketches = std::map<int32_t, ThetaSketch>;  // By field id.

// What the sketches of a file were made from.
struct SketchSource {
  int64_t snapshot_id = 0;
  int64_t sequence_number = 0;
  // The schema in whose types the values were hashed.
  int32_t schema_id = 0;
  // All rows that have gone into the sketches, those that were removed later among them.
  int64_t rows = 0;

  // Nothing if the metadata does not say.
  static std::optional<SketchSource> Of(const iceberg::TableMetadata& table,
                                        const iceberg::StatisticsFile& file);
};

// The paths of the table and partition statistics that firn writes start with this.
inline constexpr std::string_view kOwnStatisticsPrefix = "metadata/firn-stats-";

// Whether firn wrote these table or partition statistics, going by the file's name.
bool IsFirnsOwn(const iceberg::StatisticsFile& file);

// Also of a file that another engine wrote.
Result<Sketches> ReadSketches(const TableFiles& files, const iceberg::StatisticsFile& file);
Result<iceberg::StatisticsFile> WriteSketches(const TableFiles& files, IdSource& ids,
                                              const SketchSource& source, Sketches sketches);

// The same file, listed for main's head, which must exist, and without the columns that have been
// dropped. Each blob still names the snapshot that was counted.
iceberg::StatisticsFile ListedForHead(iceberg::StatisticsFile file,
                                      const iceberg::TableMetadata& table);

// Spark uses only the statistics of the very snapshot that it scans, and statistics expire with
// their snapshot. So each commit that extends main lists firn's sketches for the new head.
void CarrySketches(const iceberg::TableMetadata& before, iceberg::TableMetadata& next);

}  // namespace firn::table
