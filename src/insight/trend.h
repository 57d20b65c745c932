// A table's files and deletes over time.
#pragma once

#include "insight/survey.h"

namespace firn::insight {

struct Sample {
  int64_t at_ms = 0;
  int64_t data_files = 0;
  int64_t delete_files = 0;
  int64_t records = 0;
  int64_t deletes = 0;
};

// For use inside another transaction. Each hour keeps its last.
Status SaveSample(db::Session& session, std::string_view table_id, int64_t at_ms,
                  const Figures& figures);

// Oldest first: hourly samples from before the retained snapshots, and then the totals of each that
// has been main's head. A long one is thinned, but keeps its peaks.
Result<std::vector<Sample>> TrendOf(db::Database& database, const catalog::TableVersion& table);

}  // namespace firn::insight
