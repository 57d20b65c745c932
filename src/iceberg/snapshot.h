#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "base/json.h"
#include "base/result.h"

namespace firn::iceberg {

inline constexpr std::string_view kMainBranch = "main";

struct Snapshot {
  int64_t id = 0;
  std::optional<int64_t> parent_id;
  int64_t sequence_number = 0;  // 0 in format 1.
  int64_t timestamp_ms = 0;
  std::string manifest_list;
  Properties summary;  // Holds "operation" too.
  std::optional<int32_t> schema_id;
  // From format 3 on.
  std::optional<int64_t> first_row_id;
  std::optional<int64_t> added_rows;
  std::optional<std::string> key_id;

  // "append", "replace", "overwrite" or "delete"; empty if the writer did not say.
  std::string_view Operation() const;
};

// A branch or a tag.
struct SnapshotRef {
  int64_t snapshot_id = 0;
  bool is_tag = false;
  std::optional<int32_t> min_snapshots_to_keep;
  std::optional<int64_t> max_snapshot_age_ms;
  std::optional<int64_t> max_ref_age_ms;

  bool operator==(const SnapshotRef&) const = default;
};

// A file of table or partition statistics. firn keeps its description whole.
struct StatisticsFile {
  int64_t snapshot_id = 0;
  std::string path;
  Json json;
};

Result<Snapshot> SnapshotFromJson(const Json& json);
JsonObject ToJson(const Snapshot& snapshot);
Result<SnapshotRef> RefFromJson(const Json& json);
JsonObject ToJson(const SnapshotRef& ref);
Result<StatisticsFile> StatisticsFromJson(const Json& json);
Result<StatisticsFile> PartitionStatisticsFromJson(const Json& json);

}  // namespace firn::iceberg
