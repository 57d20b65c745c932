#include "server/heartbeat.h"

#include "base/log.h"

namespace firn::server {
namespace {

constexpr int64_t kRecordPauseMs = 500;
constexpr int64_t kBeatsPerCheck = 5;

}  // namespace

Heartbeat::Heartbeat(catalog::Catalog& catalog)
    : catalog_(catalog),
      recorder_("recording the catalog in the bucket", kRecordPauseMs,
                [this](const std::stop_token&) { return Record(); }),
      listening_(catalog.queue.Listen([this] { recorder_.Wake(); })) {
  if (catalog.context.database.IsShared())
    heart_.emplace("keeping in step with the other servers", tasks::kBeatMs,
                   [this](const std::stop_token&) { return Beat(); });
}

Heartbeat::~Heartbeat() {
  if (catalog_.context.database.CheckWritable())
    LogIfFailed("recording the catalog in the bucket",
                catalog_.backup.Save(access::Save::kSoon).transform([](bool) {}));
}

Result<int64_t> Heartbeat::Record() {
  const bool has_saved = FIRN_TRY(catalog_.backup.Save(access::Save::kSoon));
  FIRN_TRY(catalog_.backup.Condense());
  if (!catalog_.context.database.IsShared()) return kNever;
  // PostgreSQL may be restored, or fail over to a copy that lags, under a running server. A save
  // has made this check already.
  if (!has_saved) FIRN_TRY(catalog_.backup.CheckCurrent());
  return kBeatsPerCheck * tasks::kBeatMs;
}

Result<int64_t> Heartbeat::Beat() {
  FIRN_TRY(catalog_.backup.CheckLastCommit());
  const tasks::Cluster::Heartbeat found = FIRN_TRY(catalog_.cluster.Beat());
  has_lost_server_ = has_lost_server_ || found.found_dead_server || found.was_dismissed;
  if (found.was_dismissed) {
    Log(LogLevel::kWarning,
        "this server was silent for so long that the others took over its jobs");
    catalog_.runner.CancelRunning();
  }
  FIRN_TRY(catalog_.jobs.SaveLate());
  FIRN_TRY(catalog_.snapshot_uses.Flush());
  if (has_lost_server_)
    FIRN_TRY(catalog_.context.features.Each(&catalog::Feature::AfterServerLoss));
  has_lost_server_ = false;
  return 0;
}

}  // namespace firn::server
