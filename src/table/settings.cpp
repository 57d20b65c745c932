#include "table/settings.h"

#include <algorithm>
#include <charconv>

#include <fmt/ranges.h>

#include "base/text.h"
#include "base/units.h"
#include "storage/object_store.h"

namespace firn::table {
namespace {

struct Number {
  std::string_view key;
  int64_t Settings::* field;
  int64_t least;
};

constexpr Number kNumbers[] = {
    {"write.target-file-size-bytes", &Settings::target_file_bytes, 1},
    {"write.parquet.row-group-size-bytes", &Settings::row_group_bytes, 1},
    {"write.parquet.row-group-limit", &Settings::row_group_rows, 1},
    {"write.parquet.page-size-bytes", &Settings::page_bytes, 1},
    {"write.parquet.page-row-limit", &Settings::page_rows, 1},
    {"write.parquet.dict-size-bytes", &Settings::dictionary_bytes, 1},
    {"write.metadata.previous-versions-max", &Settings::previous_versions, 0},
    {"firn.compaction.min-input-files", &Settings::min_input_files, 2},
};
constexpr std::string_view kCodecs[] = {"zstd",    "snappy", "gzip",         "lz4",
                                        "lz4_raw", "brotli", "uncompressed", "none"};

Result<int64_t> ParseNumber(std::string_view text, int64_t least, int64_t most = INT64_MAX) {
  const std::optional<int64_t> number = ParseInt(Trim(text));
  if (number && *number >= least && *number <= most) return *number;
  if (most == INT64_MAX) return Invalid("'{}' is not a whole number of {} or more", text, least);
  return Invalid("'{}' is not a whole number from {} to {}", text, least, most);
}

Result<bool> ParseFlag(std::string_view text) {
  const std::string word = Lower(Trim(text));
  if (word == "true" || word == "false") return word == "true";
  return Invalid("'{}' is neither true nor false", text);
}

// Above 0 and up to `most`.
Result<double> ParseShare(std::string_view text, double most) {
  double share = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), share);
  if (error == std::errc() && end == text.end() && share > 0 && share <= most) return share;
  return Invalid("'{}' is not a number above 0 and up to {}", text, most);
}

Result<MetricsMode> ParseMetricsMode(std::string_view text) {
  const std::string mode = Lower(Trim(text));
  if (mode == "none" || mode == "counts") return MetricsMode{mode == "counts", 0};
  if (mode == "full") return MetricsMode{true, SIZE_MAX};
  if (std::string_view length = mode; Consume(length, "truncate(") && length.ends_with(')')) {
    return MetricsMode{true, static_cast<size_t>(FIRN_TRY(ParseNumber(Cut(length, ')').first, 1)))};
  }
  return Invalid("'{}' is not a metrics mode; use none, counts, truncate(N) or full", text);
}

Status Apply(std::string_view key, const std::string& value, Settings& settings) {
  if (const auto* number = std::ranges::find(kNumbers, key, &Number::key);
      number != std::end(kNumbers)) {
    settings.*number->field = FIRN_TRY(ParseNumber(value, number->least));
  } else if (key == "write.parquet.compression-codec") {
    settings.codec = Lower(Trim(value));
    if (!std::ranges::contains(kCodecs, settings.codec)) {
      return Invalid("'{}' is not one of {}", value, fmt::join(kCodecs, ", "));
    }
  } else if (key == "write.parquet.compression-level") {
    settings.codec_level = static_cast<int>(FIRN_TRY(ParseNumber(value, -100, 22)));
  } else if (Consume(key, "write.parquet.bloom-filter-enabled.column.")) {
    settings.bloom_filters[std::string(key)].enabled = FIRN_TRY(ParseFlag(value));
  } else if (Consume(key, "write.parquet.bloom-filter-fpp.column.")) {
    settings.bloom_filters[std::string(key)].false_positives = FIRN_TRY(ParseShare(value, 0.99));
  } else if (Consume(key, "write.parquet.bloom-filter-ndv.column.")) {
    settings.bloom_filters[std::string(key)].distinct_values = FIRN_TRY(ParseNumber(value, 1));
  } else if (key == "write.metadata.metrics.default") {
    settings.default_metrics = FIRN_TRY(ParseMetricsMode(value));
  } else if (Consume(key, "write.metadata.metrics.column.")) {
    settings.column_metrics[std::string(key)] = FIRN_TRY(ParseMetricsMode(value));
  } else if (key == "schema.name-mapping.default") {
    settings.name_mapping = value;
  } else if (key == "firn.compaction.enabled") {
    settings.compaction_enabled = FIRN_TRY(ParseFlag(value));
  } else if (key == "firn.compaction.quiet-period") {
    settings.quiet_period_ms = FIRN_TRY(ParseDuration(value));
  } else if (key == "firn.compaction.max-delay") {
    settings.max_delay_ms = FIRN_TRY(ParseDuration(value));
  } else if (Lower(key).starts_with("firn.")) {
    return Invalid(
        "firn has no such property; it has firn.compaction.enabled, .min-input-files, "
        ".quiet-period and .max-delay");
  }
  return {};
}

}  // namespace

MetricsMode Settings::MetricsFor(const std::string& column) const {
  const auto found = column_metrics.find(column);
  return found == column_metrics.end() ? default_metrics : found->second;
}

Result<Settings> ParseSettings(const Properties& properties) {
  Settings settings;
  for (const auto& [key, value] : properties) {
    const Status applied = Apply(key, value, settings);
    if (!applied) return Within(fmt::format("table property '{}'", key), applied.error());
  }
  std::erase_if(settings.bloom_filters, [](const auto& each) { return !each.second.enabled; });
  // Leaves room for the row group that takes a file past its target.
  settings.target_file_bytes = std::min(settings.target_file_bytes, storage::kMaxWriteBytes - kGiB);
  settings.row_group_bytes = std::min(settings.row_group_bytes, 512 * kMiB);
  return settings;
}

}  // namespace firn::table
