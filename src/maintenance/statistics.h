// Keeps a table's distinct counts and partition statistics close to its rows, for query planners.
#pragma once

#include "maintenance/run.h"

namespace firn::maintenance {

inline constexpr std::string_view kStatistics = "statistics";

Result<DueStatus> StatisticsDueStatus(const Run& run);
Status WriteStatistics(Run& run, tasks::Job& job);

}  // namespace firn::maintenance
