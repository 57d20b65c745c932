#pragma once

#include "pgstream/roster.h"

namespace firn::pgstream {

// What a stream's task has last seen, for every server to show.
struct Report {
  struct Copying {
    int64_t rows = 0;
    int64_t parts_done = 0;
    int64_t parts = 0;
  };

  // Nothing before its task has run.
  static Result<std::optional<Report>> Of(db::Database& database, const Definition& stream);
  std::string Encode() const;
  Status Save(db::Database& database, const Definition& stream) const;

  Message error;
  int64_t since_ms = 0;  // When it began to fail, or to run.
  std::string waits_for;
  int64_t lag_records = 0;  // Those that it has read and not committed.
  int64_t lag_ms = 0;       // The age of the oldest of them.
  int64_t lag_bytes = 0;    // Of log.
  int64_t rate = 0;         // Changes a second.
  int64_t retained_bytes = 0;
  std::optional<int64_t> spare_bytes;
  // These two are by a table's id.
  Properties stopped;
  std::map<std::string, Copying> copying;
  std::vector<LeftOut> left_out;
};

}  // namespace firn::pgstream
