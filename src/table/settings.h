#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/result.h"

namespace firn::table {

// Which statistics a manifest keeps for a column.
struct MetricsMode {
  bool counts = true;
  size_t bound_length = 16;  // 0 for no bounds.
};

struct BloomFilter {
  bool enabled = false;
  double false_positives = 0.01;
  std::optional<int64_t> distinct_values;
};

// Every table property that firn honours, with its default.
struct Settings {
  int64_t target_file_bytes = 512 * kMiB;
  int64_t row_group_bytes = 128 * kMiB;
  int64_t row_group_rows = 1 << 20;
  int64_t page_bytes = 1 * kMiB;
  int64_t page_rows = 20'000;
  int64_t dictionary_bytes = 2 * kMiB;
  std::string codec = "zstd";
  std::optional<int> codec_level;
  std::map<std::string, BloomFilter> bloom_filters;  // By column.
  MetricsMode default_metrics;
  std::map<std::string, MetricsMode> column_metrics;
  std::optional<std::string> name_mapping;
  int64_t previous_versions = 100;

  bool compaction_enabled = true;
  int64_t min_input_files = 4;
  int64_t quiet_period_ms = 5 * kSecondMs;
  int64_t max_delay_ms = 30 * kSecondMs;

  MetricsMode MetricsFor(const std::string& column) const;
};

// Refuses a value that cannot be used, and any property under "firn." that does not exist.
Result<Settings> ParseSettings(const Properties& properties);

}  // namespace firn::table
