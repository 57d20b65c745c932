#include "table/marks.h"

namespace firn::table {
namespace {

Properties OffsetsOnMain(const iceberg::TableMetadata& table) {
  Properties offsets;
  for (const iceberg::Snapshot* each : table.Ancestry(table.Head())) CopyOffsets(*each, offsets);
  return offsets;
}

}  // namespace

void CopyOffsets(const iceberg::Snapshot& from, Properties& summary) {
  for (auto mark = from.summary.lower_bound(kOffsetsPrefix);
       mark != from.summary.end() && mark->first.starts_with(kOffsetsPrefix); ++mark)
    summary.insert(*mark);
}

std::string OffsetsOf(const iceberg::TableMetadata& table, std::string_view stream) {
  const std::string key = fmt::format("{}{}", kOffsetsPrefix, stream);
  for (const iceberg::Snapshot* each : table.Ancestry(table.Head())) {
    if (const auto mark = each->summary.find(key); mark != each->summary.end()) return mark->second;
  }
  const auto kept = table.properties.find(key);
  return kept == table.properties.end() ? "" : kept->second;
}

Properties OffsetsLost(const iceberg::TableMetadata& before, const iceberg::TableMetadata& after) {
  Properties lost = OffsetsOnMain(before);
  for (const auto& [key, value] : OffsetsOnMain(after)) lost.erase(key);
  return lost;
}

}  // namespace firn::table
