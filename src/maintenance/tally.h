#pragma once

#include "base/metrics.h"
#include "catalog/catalog.h"

namespace firn::maintenance {

// Adds a job that has ended to the metrics, and to its table's usage.
Status TallyJob(catalog::Catalog& catalog, const catalog::Job& job, metrics::Timer::Start start);

}  // namespace firn::maintenance
