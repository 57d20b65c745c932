#include "catalog/files/copies.h"

#include <algorithm>
#include <ranges>

#include "base/digest.h"
#include "base/text.h"
#include "table/history/history_update.h"
#include "table/settings.h"
#include "table/statistics/sketch_file.h"

namespace firn::catalog {
namespace {

using iceberg::TableMetadata;

template <class Items, class Key>
void KeepOlder(const Items& own, Items& next, Key key) {
  std::set<int64_t> known;
  for (const auto& item : next) known.insert(key(item));
  Items older = own;
  std::erase_if(older, [&](const auto& item) { return known.contains(key(item)); });
  next.insert_range(next.begin(), older);
}

// As when the source has been restored from a backup. The replica may then have the only copy.
Status CheckNotAhead(const TableMetadata& own, const TableMetadata& next) {
  std::map<int64_t, int64_t> ids;
  for (const auto& snapshot : own.snapshots) ids[snapshot->sequence_number] = snapshot->id;
  const auto has_rival = [&](const auto& snapshot) {
    const auto found = ids.find(snapshot->sequence_number);
    return snapshot->sequence_number > 0 && found != ids.end() && found->second != snapshot->id;
  };
  if (own.last_sequence_number <= next.last_sequence_number &&
      std::ranges::none_of(next.snapshots, has_rival))
    return {};
  return Invalid(
      "the replica has commits that its source lacks, and is left as it is; promote it, or drop it "
      "and put the rule or run the import again");
}

}  // namespace

Status GuardedFolder::Put(const std::string& path, const storage::ObjectReader& bytes,
                          const See& see) {
  const table::TablePath place{table_id_, path};
  FileGuard::Write write{.size = bytes.info().size};
  write.commit = [&](storage::IfExists if_exists) {
    Digest crc(DigestKind::kCrc64Nvme);
    auto stored =
        storage::Copy(bytes, store(), place.Key(), if_exists, [&](std::string_view piece) {
          crc.Update(piece);
          return see(piece);
        });
    // Known only now, and recorded next. The suffix says that the ETag is no MD5.
    write.facts.crc64 = Hex(crc.Finish());
    write.facts.etag = Hex(DigestOf(DigestKind::kMd5, write.facts.crc64)) + "-1";
    return stored;
  };
  FIRN_TRY(guard_.Store(place, write));
  return {};
}

std::set<int64_t> SnapshotsToCopy(const TableMetadata& source, const std::set<int64_t>& present) {
  std::set<int64_t> wanted;
  for (const auto& snapshot : std::views::reverse(source.snapshots)) {
    if (present.contains(snapshot->id)) break;
    wanted.insert(snapshot->id);
  }
  for (const auto& [name, ref] : source.refs) wanted.insert(ref.snapshot_id);
  return wanted;
}

Result<TableMetadata> InStepWith(const TableMetadata& own, TableMetadata next) {
  FIRN_TRY(CheckNotAhead(own, next));
  next.uuid = own.uuid;
  next.metadata_log = own.metadata_log;
  next.last_updated_ms = std::max(next.last_updated_ms, own.last_updated_ms);
  std::erase_if(next.properties, [](const auto& each) { return table::IsRetention(each.first); });
  for (const auto& property : own.properties) {
    if (table::IsRetention(property.first)) next.properties.insert(property);
  }
  KeepOlder(own.schemas, next.schemas, [](const auto& schema) { return schema->id; });
  // Those that the source has removed keep their places among the others.
  std::ranges::stable_sort(next.schemas, {}, [](const auto& schema) { return schema->id; });
  KeepOlder(own.specs, next.specs, [](const auto& spec) { return spec.id; });
  KeepOlder(own.sort_orders, next.sort_orders, [](const auto& order) { return order.id; });
  KeepOlder(own.snapshots, next.snapshots, [](const auto& snapshot) { return snapshot->id; });
  std::ranges::stable_sort(next.snapshots, {}, [](const auto& snapshot) {
    return std::pair(snapshot->sequence_number, snapshot->timestamp_ms);
  });
  const auto of_snapshot = [](const auto& each) { return each.snapshot_id; };
  for (const auto files : {&TableMetadata::statistics, &TableMetadata::partition_statistics}) {
    // firn keeps only its newest statistics, and those follow the source's head.
    std::vector<iceberg::StatisticsFile> others = own.*files;
    std::erase_if(others, table::IsFirnsOwn);
    KeepOlder(others, next.*files, of_snapshot);
  }

  auto& log = next.snapshot_log;
  const int64_t first_ms = log.empty() ? kNever : log.front().timestamp_ms;
  log.insert_range(log.begin(), std::views::take_while(own.snapshot_log, [&](const auto& entry) {
                     return entry.timestamp_ms < first_ms;
                   }));
  // A gap would make time travel give an older snapshot, where it should fail.
  std::set<int64_t> ids;
  for (const auto& snapshot : next.snapshots) ids.insert(snapshot->id);
  const auto gap = std::ranges::find_if(std::views::reverse(log), [&](const auto& entry) {
    return !ids.contains(entry.snapshot_id);
  });
  log.erase(log.begin(), gap.base());
  table::MergeHistory(own, next, next.last_updated_ms);
  return next;
}

}  // namespace firn::catalog
