#pragma once

#include "maintenance/run.h"

// Removes what a stream's commits have superseded as soon as no client can be using it: old
// metadata files, and the lists, manifests and data files that only thinned-out states needed. A
// sweep would list the table's folder, and wait for days.
namespace firn::maintenance {

inline constexpr const char* kReclaimTask = "reclaim";

// What a commit that thins out `thinned` from `table` must add to its transaction.
db::Database::Work RecordingOfThinned(catalog::Catalog& catalog, const std::string& table_id,
                                      const iceberg::TableMetadata& table,
                                      const table::Settings& settings,
                                      std::span<const int64_t> thinned);

Status ScheduleReclaim(catalog::Catalog& catalog, db::Session& session,
                       const std::string& table_id);

Result<tasks::Next> RunReclaimTask(catalog::Catalog& catalog, const tasks::Task& task,
                                   tasks::JobControl& control);

}  // namespace firn::maintenance
