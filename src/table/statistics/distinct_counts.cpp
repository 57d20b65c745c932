#include "table/statistics/distinct_counts.h"

#include <algorithm>

#include "base/text.h"
#include "table/history/history.h"

namespace firn::table {

const iceberg::StatisticsFile* NearestStatistics(const iceberg::TableMetadata& table,
                                                 std::span<const iceberg::StatisticsFile> files,
                                                 const iceberg::Snapshot* snapshot) {
  if (files.empty() || snapshot == nullptr) return nullptr;
  const auto file_of = [&](const iceberg::Snapshot& each) {
    const auto found = std::ranges::find(files, each.id, &iceberg::StatisticsFile::snapshot_id);
    return found == files.end() ? nullptr : &*found;
  };
  // The usual case needs no look at the history.
  if (const iceberg::StatisticsFile* own = file_of(*snapshot)) return own;
  for (const iceberg::Snapshot* ancestor : History(table).Lineage(snapshot)) {
    if (const iceberg::StatisticsFile* file = file_of(*ancestor)) return file;
  }
  return nullptr;
}

std::map<int32_t, const Json*> ThetaBlobsAmong(const Json& blobs) {
  std::map<int32_t, const Json*> found;
  if (!blobs.is_array()) return found;
  for (const Json& blob : blobs.get_array()) {
    if (Get<std::string>(blob, "type").value_or("") != kThetaBlob) continue;
    const Json* fields = Find(blob, "fields");
    if (fields == nullptr || !fields->is_array() || fields->get_array().size() != 1) continue;
    if (const auto id = As<int32_t>(fields->get_array()[0])) found[*id] = &blob;
  }
  return found;
}

std::optional<int64_t> BlobProperty(const Json& blob, std::string_view name) {
  const Json* properties = Find(blob, "properties");
  if (properties == nullptr) return std::nullopt;
  return ParseInt(Get<std::string>(*properties, name).value_or(""));
}

std::map<int32_t, int64_t> DistinctCounts(const iceberg::TableMetadata& table,
                                          const iceberg::Snapshot* snapshot) {
  std::map<int32_t, int64_t> counts;
  const iceberg::StatisticsFile* file = NearestStatistics(table, table.statistics, snapshot);
  if (file == nullptr) return counts;
  for (const auto& [id, blob] : ThetaBlobsAmong(file->json.at("blob-metadata"))) {
    if (const int64_t count = BlobProperty(*blob, "ndv").value_or(-1); count >= 0)
      counts[id] = count;
  }
  return counts;
}

}  // namespace firn::table
