#include "insight/meter.h"

#include "base/log.h"
#include "catalog/attributes.h"
#include "insight/advice.h"
#include "insight/surveyor.h"

namespace firn::insight {
namespace {

constexpr int64_t kFlushPauseMs = 10 * kSecondMs;
// Past this the counts start again, as after a restart, so that dropped tables do not pile up.
constexpr size_t kMostTables = 200'000;
// No honest count comes near it, and no sum of such overflows.
constexpr int64_t kMostCount = int64_t{1} << 40;
constexpr std::string_view kMetricsKind = "metrics";

}  // namespace

Meter::Meter(catalog::Context context, tasks::Queue& queue) : context_(context), queue_(queue) {
  routine_.emplace("saving the counts of requests", kFlushPauseMs, [this](const std::stop_token&) {
    return Flush().transform([] { return kNever; });
  });
}

Meter::~Meter() {
  routine_.reset();
  LogIfFailed("saving the counts of requests", Flush());
}

void Meter::CountRequest(const std::string& table_id, bool reads, bool failed, double seconds,
                         bool is_billed) {
  const std::scoped_lock lock(mutex_);
  if (requests_.size() > kMostTables) requests_.clear();
  Requests& requests = requests_[table_id];
  ++(reads ? requests.reads : requests.writes);
  requests.errors += failed;
  requests.seconds += seconds;
  if (!is_billed) return;
  if (unsaved_.empty()) routine_->Wake();
  ++unsaved_[table_id][reads ? kGets : kPuts];
}

Meter::Requests Meter::RequestsOf(const std::string& table_id) {
  const std::scoped_lock lock(mutex_);
  const auto found = requests_.find(table_id);
  return found == requests_.end() ? Requests() : found->second;
}

void Meter::Add(const std::string& table_id, const Usage::Counts& counts) {
  const std::scoped_lock lock(mutex_);
  if (unsaved_.empty()) routine_->Wake();
  for (const auto& [name, count] : counts) {
    int64_t& total = unsaved_[table_id][name];
    total = After(total, std::clamp<int64_t>(count, 0, kMostCount));
  }
}

// Counts that cannot be written are lost, since a failure may leave it open whether they were.
Status Meter::Flush() {
  const std::scoped_lock one_at_a_time(flushing_);
  std::unique_lock lock(mutex_);
  const Usage::ByTable counts = std::exchange(unsaved_, {});
  lock.unlock();
  if (counts.empty() || !context_.database.CheckWritable()) return {};
  FIRN_TRY(Usage(context_).AddToday(counts));
  for (const auto& [table_id, own] : counts) {
    if (std::ranges::any_of(own, [](const auto& each) { return IsOfScan(each.first); }))
      FIRN_TRY(OutdateSurvey(queue_, table_id));
  }
  return {};
}

Result<std::string> RequestMetricsId(db::Database& database, std::string_view bucket_id) {
  Properties stored = FIRN_TRY(catalog::ReadAttributes(database, bucket_id, kMetricsKind));
  return stored["id"];
}

Status SetRequestMetricsId(db::Database& database, std::string_view bucket_id, std::string id) {
  catalog::PropertyChange change{.unset = {"id"}};
  if (!id.empty()) change.set["id"] = std::move(id);
  return catalog::WriteAttributes(database, bucket_id, kMetricsKind, change);
}

}  // namespace firn::insight
