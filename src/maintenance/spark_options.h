#pragma once

#include <string>
#include <vector>

#include "base/numbers.h"

namespace firn::maintenance {

struct SparkOptions {
  std::string master;  // Empty if there is no cluster.
  std::string home;
  std::vector<std::string> settings;  // As KEY=VALUE.
  int64_t above_bytes = 100 * kGiB;
};

}  // namespace firn::maintenance
