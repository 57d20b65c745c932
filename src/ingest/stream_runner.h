#pragma once

#include "base/routine.h"
#include "ingest/loader.h"
#include "ingest/streams.h"

namespace firn::ingest {

// Runs the streams that are not paused, each on a thread and under a lease. A batch commits only
// on the offsets that it began at, so no crash or second server loses or doubles a record.
class StreamRunner {
 public:
  // The arguments must outlive it.
  StreamRunner(catalog::Catalog& catalog, Loader& loader, const Streams& streams);
  ~StreamRunner();

 private:
  class Run;

  Result<int64_t> Supervise();

  catalog::Catalog& catalog_;
  Loader& loader_;
  const Streams& streams_;
  std::vector<std::unique_ptr<Run>> runs_;
  std::optional<Routine> supervisor_;
  std::shared_ptr<void> listening_;
};

}  // namespace firn::ingest
