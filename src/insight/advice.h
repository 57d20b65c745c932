// What maintenance cannot mend, and what its table's owner can do about it.
#pragma once

#include "maintenance/compaction_plan.h"

namespace firn::insight {

// A piece of advice, or a problem.
struct Finding {
  std::string kind;
  std::string text;
};
JsonObject ToJson(const Finding& finding);

struct Advice {
  std::vector<Finding> findings;
  // When time alone may change them.
  int64_t until_ms = kNever;
};

Result<Advice> Advise(const catalog::Catalog& catalog, const catalog::TableRecord& record,
                      const catalog::TableVersion& table, const maintenance::CompactionPlan& plan);

// The daily counts by which advice knows of an engine's scan report. They name the columns of its
// filter, and no value.
catalog::Usage::Counts CountsOfScan(const Json& filter, const iceberg::Schema& schema,
                                    int64_t files_read, int64_t files_skipped);

inline bool IsOfScan(std::string_view count) { return count.starts_with("filter/"); }

}  // namespace firn::insight
