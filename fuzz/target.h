#pragma once

#include <stdexcept>
#include <string>
#include <vector>

#include "base/file.h"
#include "base/result.h"
#include "iceberg/table_metadata.h"

namespace firn::fuzz {

using Seeds = std::vector<std::string>;

// A parser under test. `run` may fail in any way that a Result can say, and in no other.
struct Target {
  Status (*run)(std::string_view input);
  // Valid inputs, from which the search starts.
  Seeds (*seeds)();
};

Target Manifests();
Target Vectors();
Target Metadata();
Target Expressions();
Target Signatures();
Target Policies();
Target Csv();
Target DeltaLogs();
Target PageMerge();
Target Postgres();

// Of a step that cannot fail with a valid input.
template <class T>
T Must(Result<T> result) {
  if (!result) throw std::logic_error(result.error().message);
  if constexpr (!std::is_void_v<T>) return *std::move(result);
}

// Has a column of each kind, and partitions by several transforms.
const iceberg::TableMetadata& SampleTable();
// An empty folder for this run.
Path Scratch();

}  // namespace firn::fuzz
