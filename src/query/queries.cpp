#include "query/queries.h"

#include "base/units.h"
#include "query/catalog_names.h"
#include "table/merge.h"

namespace firn::query {

Status Queries::Run(engine::Query query, const Scope& scope, std::vector<SnapshotRead>& read) {
  const Clock& clock = catalog_.context.clock;
  const int64_t timeout_ms = std::min(limits_.timeout_ms, scope.timeout_ms.value_or(kNever));
  query.check = [&, wanted = query.check,
                 deadline_ms = After(clock.ElapsedMs(), timeout_ms)]() -> Status {
    if (clock.ElapsedMs() < deadline_ms) return wanted();
    return TooLarge(
        "the query passed its limit of {}; narrow it, or raise {}", FormatDuration(timeout_ms),
        timeout_ms < limits_.timeout_ms ? "its timeout" : "the server's --query-timeout");
  };
  const auto slot = FIRN_TRY(slots_.Take(query.check));
  query.resources = limits_.resources;
  // For each thread's reader of files, beside DuckDB's own.
  table::Resources reading = limits_.resources;
  reading.memory = std::max(reading.memory / 4 / reading.threads, 16 * kMiB);
  Visit visit{catalog_, std::move(reading), scope.prunes, read};
  const Status done = engine::Run(query, *NamesIn(visit, scope.space));
  table::ReleaseFreedMemory();
  return done;
}

}  // namespace firn::query
