#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/json.h"
#include "base/numbers.h"
#include "base/result.h"
#include "iceberg/type.h"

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

enum class Strategy { kAuto, kBinPack, kSort, kZOrder };
inline constexpr std::string_view kStrategies[] = {"auto", "binpack", "sort", "z-order"};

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
  bool trims_metadata = true;
  bool blind_appends = false;
  bool mirrors_delta = false;
  // Copy-on-write, for `delete` and for loads that replace rows.
  bool deletes_rewrite = false;
  bool merges_rewrite = false;
  // A position delete file for each data file, and not one for each partition.
  bool deletes_per_file = false;

  bool compaction_enabled = true;
  Strategy strategy = Strategy::kAuto;
  int64_t min_input_files = 4;
  double delete_ratio = 0.2;
  int64_t quiet_period_ms = 5 * kSecondMs;
  int64_t max_delay_ms = 30 * kSecondMs;
  int64_t writer_pause_ms = kMinuteMs;
  int64_t min_manifests = 32;

  bool gc_enabled = true;
  bool expiry_enabled = true;
  int64_t max_snapshot_age_ms = 120 * kHourMs;
  int64_t min_snapshots = 1;
  int64_t max_ref_age_ms = INT64_MAX;
  int64_t keep_streams_ms = 30 * kDayMs;

  bool sweep_enabled = true;
  int64_t unreferenced_ms = 3 * kDayMs;
  int64_t noncurrent_ms = 10 * kDayMs;

  bool tiering_enabled = true;
  int64_t linger_ms = 10;
  int64_t yield_ms = 20 * kSecondMs;
  int64_t max_batch_snapshots = 100;
  int64_t cold_after_ms = 30 * kDayMs;

  bool record_expiry_enabled = true;
  std::string record_column;
  int64_t record_age_ms = 0;  // 0 for no limit.

  bool ExpiresRecords() const { return record_expiry_enabled && record_age_ms > 0; }
  MetricsMode MetricsFor(const std::string& column) const;
};

// Refuses a value that cannot be used, and any property under "firn." that does not exist.
Result<Settings> ParseSettings(const Properties& properties);

// Whether tables take this property from their namespaces and their bucket.
bool IsInherited(std::string_view key);
// Whether it says how long snapshots and files are kept, or in what forms. A copy has its own.
bool IsRetention(std::string_view key);

// The column by which rows expire, which must hold dates or timestamps.
Result<const iceberg::Field*> RecordColumn(const Settings& settings, const iceberg::Schema& schema);

}  // namespace firn::table
