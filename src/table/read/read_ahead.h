#pragma once

#include <functional>

#include "base/resources.h"
#include "table/pages/stored_file.h"

namespace firn::table {

using ProduceRows = std::function<Status(size_t source, const RowSink& sink)>;
// A slice without rows ends the source, which succeeded or failed as `outcome` says.
using ConsumeRows = std::function<Status(size_t source, RowSlice rows, const Status& outcome)>;

// Produces sources 0 to count-1 on several threads, and consumes their rows in order on the
// caller's. Producers wait while `resources.memory` bytes of rows do. With no threads, the caller's
// produces too.
Status ReadAhead(size_t count, const Resources& resources, const ProduceRows& produce,
                 const ConsumeRows& consume);

}  // namespace firn::table
