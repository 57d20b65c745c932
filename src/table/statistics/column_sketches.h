// Feeds a table's rows to the sketches of its columns.
#pragma once

#include <functional>

#include "base/resources.h"
#include "table/settings.h"
#include "table/snapshot/scan.h"
#include "table/statistics/sketch_file.h"

namespace firn::table {

// The first 100 top-level columns of plain types, but for those that are set to have no metrics.
std::set<int32_t> ColumnsToSketch(const iceberg::Schema& schema, const Settings& settings);

// Adds the live rows of `tasks` to each column's sketch, and returns how many they were.
// `progress` hears of the bytes that are read, on several threads, and may stop the work.
Result<int64_t> AddToSketches(const Manifests& table, std::span<const ScanTask> tasks,
                              const Resources& resources,
                              const std::function<Status(int64_t)>& progress, Sketches& sketches);

}  // namespace firn::table
