#pragma once

#include <unordered_map>

#include "base/routine.h"
#include "catalog/context.h"
#include "insight/usage.h"
#include "tasks/queue.h"

namespace firn::insight {

// Counts what is asked of each table, in memory, and writes it to the database a little later. Safe
// to share between threads.
class Meter {
 public:
  // Since this server started.
  struct Requests {
    int64_t reads = 0;
    int64_t writes = 0;
    int64_t errors = 0;
    double seconds = 0;
  };

  // `queue` must outlive it.
  Meter(catalog::Context context, tasks::Queue& queue);
  ~Meter();

  // A request that S3 Tables would bill also goes into the daily counts.
  void CountRequest(const std::string& table_id, bool reads, bool failed, double seconds,
                    bool is_billed);
  Requests RequestsOf(const std::string& table_id);

  // As Usage::AddToday.
  void Add(const std::string& table_id, const Usage::Counts& counts);
  Status Flush();

 private:
  const catalog::Context context_;
  tasks::Queue& queue_;
  std::mutex mutex_;
  std::mutex flushing_;
  std::unordered_map<std::string, Requests> requests_;
  Usage::ByTable unsaved_;
  std::optional<Routine> routine_;
};

// Whether `/metrics` has the requests of each of the bucket's tables. The id is empty if not.
Result<std::string> RequestMetricsId(db::Database& database, std::string_view bucket_id);
Status SetRequestMetricsId(db::Database& database, std::string_view bucket_id, std::string id);

}  // namespace firn::insight
