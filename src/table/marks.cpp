#include "table/marks.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/clock.h"
#include "base/text.h"
#include "iceberg/value_text.h"

namespace firn::table {
namespace {

constexpr int64_t kNoSnapshot = 0;

bool IsOffsets(const Properties::value_type& property) {
  return property.first.starts_with(kOffsetsPrefix);
}

void CopyKept(const iceberg::TableMetadata& table, int64_t snapshot_id, Properties& offsets) {
  const std::string end = fmt::format("@{}", snapshot_id);
  for (auto kept = table.properties.lower_bound(kOffsetsPrefix);
       kept != table.properties.end() && kept->first.starts_with(kOffsetsPrefix); ++kept) {
    if (kept->first.ends_with(end))
      offsets.emplace(kept->first.substr(0, kept->first.size() - end.size()), kept->second);
  }
}

Properties OffsetsAt(const iceberg::TableMetadata& table, const iceberg::Snapshot* snapshot) {
  Properties offsets;
  const std::vector<const iceberg::Snapshot*> line = table.Ancestry(snapshot);
  for (const iceberg::Snapshot* each : line) CopyOffsets(*each, offsets);
  if (!line.empty()) CopyKept(table, line.back()->id, offsets);
  // A metadata file that an engine wrote itself may have given main its first snapshot.
  if (line.empty() || (!line.back()->parent_id && table.IsAncestor(line.back()->id, table.Head())))
    CopyKept(table, kNoSnapshot, offsets);
  return offsets;
}

}  // namespace

Result<std::vector<int64_t>> ParseFailovers(std::string_view text) {
  std::vector<int64_t> times_ms;
  for (const std::string_view each : Split(text, ','))
    times_ms.push_back(FIRN_TRY(iceberg::ParseTimeMs(Trim(each))));
  return times_ms;
}

void CopyOffsets(const iceberg::Snapshot& from, Properties& summary) {
  for (auto mark = from.summary.lower_bound(kOffsetsPrefix);
       mark != from.summary.end() && mark->first.starts_with(kOffsetsPrefix); ++mark)
    summary.insert(*mark);
}

bool IsStreaming(const iceberg::TableMetadata& table, int64_t now_ms) {
  // Few other commits come between two batches, and a table without a stream may have many.
  constexpr size_t kSnapshotsLookedAt = 16;
  return std::ranges::any_of(
      table.snapshots | std::views::reverse | std::views::take(kSnapshotsLookedAt),
      [&](const auto& each) { return each->timestamp_ms > now_ms - kMinuteMs && IsBatch(*each); });
}

Properties OffsetsOnMain(const iceberg::TableMetadata& table) {
  return OffsetsAt(table, table.Head());
}

std::string OffsetsOf(const iceberg::TableMetadata& table, std::string_view stream) {
  return OffsetsOnMain(table)[fmt::format("{}{}", kOffsetsPrefix, stream)];
}

void RestoreOffsets(const iceberg::TableMetadata& before, iceberg::TableMetadata& next) {
  std::erase_if(next.properties, IsOffsets);
  next.properties.insert_range(std::views::filter(before.properties, IsOffsets));
}

void KeepOffsets(const iceberg::TableMetadata& before, iceberg::TableMetadata& next) {
  std::erase_if(next.properties, IsOffsets);
  const auto keep = [&](const Properties& offsets, const iceberg::Snapshot* oldest) {
    for (const auto& [key, value] : offsets) {
      if (oldest == nullptr || !oldest->summary.contains(key))
        next.properties[fmt::format("{}@{}", key, oldest ? oldest->id : kNoSnapshot)] = value;
    }
  };
  if (next.Head() == nullptr) keep(OffsetsOnMain(before), nullptr);
  std::unordered_set<int64_t> left;
  for (const auto& each : next.snapshots) left.insert(each->id);
  for (const auto& each : next.snapshots) {
    if (each->parent_id && left.contains(*each->parent_id)) continue;
    const iceberg::Snapshot* known = before.FindSnapshot(each->id);
    if (known == nullptr) known = before.FindSnapshot(each->parent_id);
    if (known != nullptr) {
      keep(OffsetsAt(before, known), &*each);
    } else if (next.IsAncestor(each->id, next.Head())) {
      // A table that is replaced does not want the records again.
      keep(OffsetsOnMain(before), &*each);
    }
  }
}

}  // namespace firn::table
