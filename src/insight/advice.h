// What maintenance cannot mend, and what its table's owner can do about it.
#pragma once

#include "catalog/feature.h"
#include "insight/usage.h"
#include "maintenance/compaction_plan.h"

namespace firn::insight {

using catalog::Finding;
JsonObject ToJson(const Finding& finding);

struct Advice {
  std::vector<Finding> findings;
  // When time alone may change them.
  int64_t until_ms = kNever;
};

Result<Advice> Advise(const catalog::Tables& tables, const catalog::TableRecord& record,
                      const catalog::TableVersion& table, const maintenance::CompactionPlan& plan);

// The daily counts by which advice knows of an engine's scan report. They name the columns of its
// filter, and no value.
Usage::Counts CountsOfScan(const Json& filter, const iceberg::Schema& schema, int64_t files_read,
                           int64_t files_skipped);

inline bool IsOfScan(std::string_view count) { return count.starts_with("filter/"); }

}  // namespace firn::insight
