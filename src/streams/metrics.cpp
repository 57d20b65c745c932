#include "streams/metrics.h"

#include "base/clock.h"
#include "base/metrics.h"

namespace firn::streams {
namespace {

constexpr int64_t kRateWindowMs = 10 * kSecondMs;

const metrics::Counter kRecords("firn_stream_records_total",
                                "Records, changes or files' rows that streams have committed.");

}  // namespace

void CountRecords(const std::string& stream, int64_t count) {
  kRecords.Add({{"stream", stream}}, count);
}

int64_t Rate::At(int64_t ms, int64_t count) {
  samples_.emplace_back(ms, count);
  while (samples_.size() > 2 && samples_[1].first <= ms - kRateWindowMs) samples_.pop_front();
  const auto [first_ms, first_count] = samples_.front();
  return ms == first_ms ? 0 : (count - first_count) * kSecondMs / (ms - first_ms);
}

}  // namespace firn::streams
