#pragma once

#include "base/metrics.h"
#include "insight/health.h"
#include "insight/meter.h"

namespace firn::insight {

// Only so many tables get series of their own: those that fail or may lag, those with warnings, and
// then the largest.
inline constexpr size_t kMostTablesInMetrics = 500;

// Adds totals over `tables`, and the series of each.
Status AddGauges(const catalog::Context& context, const catalog::Buckets& buckets, Meter& meter,
                 std::vector<TableHealth> tables, metrics::Page& page);

}  // namespace firn::insight
