#include "table/settings.h"

#include <algorithm>
#include <charconv>
#include <ranges>
#include <set>
#include <span>

#include <fmt/ranges.h>

#include "base/text.h"
#include "base/units.h"
#include "iceberg/expression.h"
#include "iceberg/name_mapping.h"
#include "storage/object_store.h"
#include "table/history/history.h"
#include "table/marks.h"

namespace firn::table {
namespace {

constexpr int64_t kMostLingerMs = 10 * kSecondMs;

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
    {"firn.manifests.min-count", &Settings::min_manifests, 2},
    {"firn.ingest.max-snapshots", &Settings::max_batch_snapshots, 1},
    {"history.expire.max-snapshot-age-ms", &Settings::max_snapshot_age_ms, 0},
    {"history.expire.min-snapshots-to-keep", &Settings::min_snapshots, 1},
    {"history.expire.max-ref-age-ms", &Settings::max_ref_age_ms, 1},
};
template <class T>
using Named = std::pair<std::string_view, T Settings::*>;

constexpr Named<int64_t> kDurations[] = {
    {"firn.compaction.quiet-period", &Settings::quiet_period_ms},
    {"firn.compaction.max-delay", &Settings::max_delay_ms},
    {"firn.compaction.writer-pause", &Settings::writer_pause_ms},
    {"firn.expiry.keep-streams-for", &Settings::keep_streams_ms},
    {"firn.sweep.unreferenced-for", &Settings::unreferenced_ms},
    {"firn.sweep.noncurrent-for", &Settings::noncurrent_ms},
    {"firn.record-expiry.max-age", &Settings::record_age_ms},
    {"firn.tiering.cold-after", &Settings::cold_after_ms},
    {"firn.ingest.linger", &Settings::linger_ms},
    {"firn.ingest.yield-for", &Settings::yield_ms},
};

constexpr Named<bool> kFlags[] = {
    {"gc.enabled", &Settings::gc_enabled},
    {"write.metadata.delete-after-commit.enabled", &Settings::trims_metadata},
    {"firn.commit.blind-appends", &Settings::blind_appends},
    {"firn.compaction.enabled", &Settings::compaction_enabled},
    {"firn.expiry.enabled", &Settings::expiry_enabled},
    {"firn.sweep.enabled", &Settings::sweep_enabled},
    {"firn.record-expiry.enabled", &Settings::record_expiry_enabled},
    {"firn.tiering.enabled", &Settings::tiering_enabled},
    {"firn.mirror.delta", &Settings::mirrors_delta},
};

template <class T>
T Settings::* Lookup(std::span<const Named<T>> known, std::string_view key) {
  const auto found = std::ranges::find(known, key, &Named<T>::first);
  return found == known.end() ? nullptr : found->second;
}

Failure NoSuchProperty() {
  std::set<std::string_view> keys{"firn.compaction.strategy", "firn.compaction.delete-ratio",
                                  "firn.record-expiry.column"};
  for (const Number& number : kNumbers) keys.insert(number.key);
  keys.insert_range(std::views::keys(kDurations));
  keys.insert_range(std::views::keys(kFlags));
  std::erase_if(keys, [](std::string_view key) { return !key.starts_with("firn."); });
  return Invalid("firn has no such property; it has {}", fmt::join(keys, ", "));
}

constexpr std::string_view kCopyOnWrite = "copy-on-write";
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
  const double share = ParseDouble(text).value_or(0);
  if (share > 0 && share <= most) return share;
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

// These properties hold state, and are no settings.
bool IsKeptByFirn(std::string_view key) {
  return key.starts_with(kOffsetsPrefix) || key == kHistoryProperty || key == kBindingProperty;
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
  } else if (key == "write.delete.mode") {
    settings.deletes_rewrite = Lower(Trim(value)) == kCopyOnWrite;
  } else if (key == "write.merge.mode") {
    settings.merges_rewrite = Lower(Trim(value)) == kCopyOnWrite;
  } else if (key == "write.delete.granularity") {
    settings.deletes_per_file = Lower(Trim(value)) == "file";
  } else if (key == "schema.name-mapping.default") {
    FIRN_TRY(iceberg::ParseNameMapping(value));
    settings.name_mapping = value;
  } else if (const auto flag = Lookup<bool>(kFlags, key)) {
    settings.*flag = FIRN_TRY(ParseFlag(value));
  } else if (const auto duration = Lookup<int64_t>(kDurations, key)) {
    settings.*duration = FIRN_TRY(ParseDuration(value));
    if (duration == &Settings::record_age_ms && settings.record_age_ms == 0) {
      return Invalid("no row would be kept; remove the property to keep all");
    }
    if (settings.linger_ms > kMostLingerMs)
      return Invalid("it may be at most {}", FormatDuration(kMostLingerMs));
  } else if (key == "firn.compaction.strategy") {
    const auto* found = std::ranges::find(kStrategies, Lower(Trim(value)));
    if (found == std::end(kStrategies)) {
      return Invalid("'{}' is not one of {}", value, fmt::join(kStrategies, ", "));
    }
    settings.strategy = static_cast<Strategy>(found - kStrategies);
  } else if (key == "firn.compaction.delete-ratio") {
    settings.delete_ratio = FIRN_TRY(ParseShare(value, 1));
  } else if (key == "firn.record-expiry.column") {
    settings.record_column = value;
  } else if (key == kFailoversProperty) {
    FIRN_TRY(ParseFailovers(value));
  } else if (Lower(key).starts_with("firn.") && !IsKeptByFirn(key)) {
    return NoSuchProperty();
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

bool IsInherited(std::string_view key) {
  if (IsKeptByFirn(key) || key == kFailoversProperty) return false;
  return Lower(key).starts_with("firn.") || key.starts_with("history.expire.") ||
         key == "gc.enabled" || key == "write.target-file-size-bytes";
}

bool IsRetention(std::string_view key) {
  return key.starts_with("history.expire.") || key.starts_with("firn.expiry.") ||
         key.starts_with("firn.sweep.") || key.starts_with("firn.tiering.") ||
         key.starts_with("firn.mirror.") || key == "gc.enabled" ||
         key == "firn.ingest.max-snapshots";
}

Result<const iceberg::Field*> RecordColumn(const Settings& settings,
                                           const iceberg::Schema& schema) {
  if (settings.record_column.empty()) {
    return Invalid(
        "no column says how old a row is; set the table property firn.record-expiry.column");
  }
  const iceberg::Field* column = FIRN_TRY(Within(
      "firn.record-expiry.column", iceberg::FindColumn(schema, settings.record_column, true)));
  const std::string type = column->type.ToString();
  if (type == "date" || type.starts_with("timestamp")) return column;
  return Invalid("firn.record-expiry.column must name a date or timestamp, but '{}' is a {}",
                 column->name, type);
}

}  // namespace firn::table
