#pragma once

#include <cstdint>

#include "base/numbers.h"

namespace firn::table {

// What a piece of work may use.
struct Resources {
  int threads = 1;
  int64_t memory = 256 * kMiB;
};

}  // namespace firn::table
