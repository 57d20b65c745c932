#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <string>

#include "maintenance/chores.h"

namespace firn::maintenance {

// Decides which of a table's chores are due, and does and records them. It has no threads.
class Caretaker {
 public:
  using Work = std::function<Status(catalog::Job&)>;
  using OnStart = std::function<void(const catalog::Job&)>;

  // `resources` are those of one job.
  Caretaker(catalog::Catalog& catalog, table::Resources resources, const Spark* spark = nullptr);

  // Does what is due, and returns when time alone will give the table more.
  // While a table is `busy`, compaction is left for the turn that its changes will get.
  Result<int64_t> Tend(const std::string& table_id, JobControl& control, const OnStart& on_start,
                       bool busy = false);

  // Runs one job, whatever it is, and records how it went.
  Status Perform(catalog::Job& job, JobControl& control, const OnStart& on_start, const Work& work);

  Result<Run> Open(const std::string& table_id, const RunOptions& options,
                   JobControl& control) const;
  // As the chore's own outlook, but with the reasons for which it would not run by itself.
  Result<Outlook> Forecast(const Chore& chore, const Run& run);
  catalog::Job NewJob(const std::string& table_id, std::string_view kind) const;

 private:
  Result<int64_t> TendRetired(const catalog::TableRecord& record, JobControl& control,
                              const OnStart& on_start);
  Result<Outlook> HoldOf(const std::string& table_id, std::string_view kind, bool destroys);
  Result<int64_t> TendOne(const Chore& chore, const std::string& table_id, JobControl& control,
                          const OnStart& on_start);
  bool MayYield(const Chore& chore, const Run& run);
  void NoteHeld(const Chore& chore, const std::string& table_id, bool held);
  int64_t NowMs() const { return catalog_.context.clock.NowMs(); }

  catalog::Catalog& catalog_;
  const table::Resources resources_;
  const Spark* const spark_;

  std::mutex mutex_;
  std::map<std::pair<const Chore*, std::string>, int64_t> held_since_ms_;
  int64_t clock_offset_ms_;  // Of the wall clock from the elapsed time.
  int64_t paused_until_elapsed_ms_ = 0;
};

}  // namespace firn::maintenance
