#include "table/snapshot/snapshot_writer.h"

#include <algorithm>
#include <bit>
#include <map>
#include <ranges>

#include "base/text.h"
#include "table/marks.h"

namespace firn::table {
namespace {

using iceberg::Content;
using iceberg::DataFile;
using iceberg::EntryStatus;
using iceberg::ManifestEntry;
using iceberg::ManifestFile;

constexpr size_t kMostDeletedMetrics = 100'000;

int64_t CapacityOf(bool has_deletes) {
  return has_deletes ? kEntriesPerDeleteManifest : kEntriesPerManifest;
}

// Manifests are merged eight at a time, with others of about their size. So a list stays short, and
// an entry is written only a few times.
std::set<std::string> ManifestsToMerge(const ManifestList& list) {
  constexpr int kMergeBits = 3;
  constexpr size_t kMergedAtOnce = size_t{1} << kMergeBits;
  std::map<std::tuple<int32_t, bool, int>, std::vector<const ManifestFile*>> tiers;
  for (const ManifestFile& manifest : list) {
    if (!manifest.MayHaveLiveFiles() || manifest.key_metadata || !IsSmallManifest(manifest))
      continue;
    const int bits = std::bit_width(static_cast<uint64_t>(LiveEntriesOf(manifest)));
    tiers[{manifest.spec_id, manifest.has_deletes, (bits - 1) / kMergeBits}].push_back(&manifest);
  }
  std::set<std::string> paths;
  for (const auto& [tier, manifests] : tiers) {
    if (manifests.size() < kMergedAtOnce) continue;
    for (const ManifestFile* each : manifests | std::views::take(4 * kMergedAtOnce))
      paths.insert(each->path);
  }
  return paths;
}

// The counts in a snapshot's summary.
class Summary {
 public:
  void Count(const DataFile& file, bool added) {
    const auto count = [&](std::string_view name, int64_t amount) {
      changes_[std::string(name)][added ? 1 : 0] += amount;
    };
    count("files-size", file.content_size.value_or(file.size));
    count(file.content == Content::kData ? "data-files" : "delete-files", 1);
    constexpr std::string_view kRows[] = {"records", "position-deletes", "equality-deletes"};
    count(kRows[static_cast<size_t>(file.content)], file.record_count);
    partitions_.emplace(file.spec_id, iceberg::PartitionKey(file.partition));
  }

  void WriteTo(Properties& summary, const iceberg::Snapshot* parent) {
    for (const std::string name : {"data-files", "records", "files-size", "delete-files",
                                   "position-deletes", "equality-deletes"}) {
      const auto [removed, added] = changes_[name];
      const bool deleted = name == "data-files" || name == "records";  // The spec's two words.
      if (added > 0) summary["added-" + name] = std::to_string(added);
      if (removed > 0)
        summary[(deleted ? "deleted-" : "removed-") + name] = std::to_string(removed);
      // A total that the parent lacks stays unknown.
      std::optional<int64_t> total = 0;
      if (parent != nullptr) {
        const auto found = parent->summary.find("total-" + name);
        total = found == parent->summary.end() ? std::nullopt : ParseInt(found->second);
      }
      if (total && *total < INT64_MAX / 2 && *total >= removed - added) {
        summary["total-" + name] = std::to_string(*total + added - removed);
      }
    }
    summary["changed-partition-count"] = std::to_string(partitions_.size());
  }

 private:
  std::map<std::string, std::array<int64_t, 2>> changes_;
  std::set<std::pair<int32_t, std::string>> partitions_;
};

class SnapshotWriter {
 public:
  SnapshotWriter(const Manifests& manifests, const SnapshotChange& change, IdSource& ids)
      : manifests_(manifests),
        table_(manifests.metadata()),
        change_(change),
        name_(ids.Uuid()),
        snapshot_{.id = change.snapshot_id.value_or(ids.PositiveInt64()),
                  .summary = change.summary} {
    std::erase_if(snapshot_.summary,
                  [](const auto& item) { return item.first.starts_with("total-"); });
  }

  Result<iceberg::Snapshot> Write(const iceberg::Snapshot* parent, int64_t now_ms) && {
    if (parent != nullptr) snapshot_.parent_id = parent->id;
    if (table_.format_version >= 2) snapshot_.sequence_number = table_.last_sequence_number + 1;
    snapshot_.timestamp_ms = std::max(now_ms, table_.last_updated_ms);
    snapshot_.schema_id = table_.current_schema_id;

    const std::shared_ptr<const ManifestList> before = FIRN_TRY(manifests_.List(parent));
    std::set<std::string> missing = change_.removed;
    list_ = change_.listed_in;
    ManifestList kept;
    kept.reserve(before->size());
    if (IsBatch(snapshot_)) rewritten_ = ManifestsToMerge(*before);
    rewritten_.insert_range(change_.regrouped);
    FIRN_TRY(FindRemoved(*before));
    for (const ManifestFile& manifest : *before) FIRN_TRY(Carry(manifest, missing, kept));
    if (!missing.empty()) {
      return Conflict("{} has left the table since it was read", *missing.begin());
    }
    for (const DataFile& file : change_.added) {
      summary_.Count(file, true);
      if (!change_.listed_in.empty()) continue;
      FIRN_TRY(Add({EntryStatus::kAdded, snapshot_.id, change_.data_sequence_number, {}, file}));
    }
    for (auto& [group, entries] : pending_) FIRN_TRY(Flush(entries));
    list_.append_range(std::views::as_rvalue(kept));
    AssignRowIds();

    snapshot_.summary["operation"] = change_.operation;
    summary_.WriteTo(snapshot_.summary, parent);
    snapshot_.manifest_list = FIRN_TRY(manifests_.files().Create(
        fmt::format("metadata/snap-{}-{}.avro", snapshot_.id, name_),
        iceberg::EncodeManifestList(list_, snapshot_, table_.format_version)));
    return std::move(snapshot_);
  }

 private:
  // Notes the manifests that lose a file. Those of deletes come first, so that a change which only
  // replaces delete files reads no manifest of data files.
  Status FindRemoved(const ManifestList& list) {
    std::set<std::string> unfound = change_.removed;
    for (const bool has_deletes : {true, false}) {
      for (const ManifestFile& manifest : list) {
        if (unfound.empty()) return {};
        if (manifest.has_deletes != has_deletes || !manifest.MayHaveLiveFiles() ||
            change_.untouched.contains(manifest.path))
          continue;
        FIRN_TRY(manifests_.ForEachLive({&manifest, 1}, [&](const ManifestEntry& entry) {
          if (unfound.erase(entry.file.Identity()) > 0) rewritten_.insert(manifest.path);
          return Status();
        }));
      }
    }
    return {};
  }

  // Keeps a manifest of the parent, or lists its files anew.
  Status Carry(const ManifestFile& described, std::set<std::string>& missing, ManifestList& kept) {
    if (!described.MayHaveLiveFiles()) return {};
    // A format 1 list may lack the counts that later formats demand.
    const auto absent = [](const auto& count) { return !count.has_value(); };
    const bool rewrite =
        std::ranges::any_of(described.files, absent) ||
        std::ranges::any_of(described.rows, absent) || rewritten_.contains(described.path) ||
        (change_.traceless && described.files[static_cast<size_t>(EntryStatus::kDeleted)] > 0);
    if (!rewrite) {
      kept.push_back(described);
      return {};
    }
    return manifests_.ForEachLive({&described, 1}, [&](ManifestEntry entry) {
      entry.status = EntryStatus::kExisting;
      if (missing.erase(entry.file.Identity()) > 0) {
        entry.status = EntryStatus::kDeleted;
        entry.snapshot_id = snapshot_.id;
        summary_.Count(entry.file, false);
        if (change_.traceless) return Status();
      }
      return Add(std::move(entry));
    });
  }

  // Deleted entries get manifests of their own, which no later snapshot needs to carry or read.
  Status Add(ManifestEntry entry) {
    auto& entries =
        pending_[{entry.file.spec_id, entry.file.content == Content::kData, entry.IsLive()}];
    entries.push_back(std::move(entry));
    // An entry of a wide table takes hundreds of KB, and no reader gains from deleted ones in bulk.
    const bool is_heavy =
        !entries.back().IsLive() &&
        entries.size() * entries.back().file.value_counts.size() > kMostDeletedMetrics;
    const bool can_wait =
        !is_heavy && (std::ssize(entries) < kEntriesPerManifest || !change_.regrouped.empty());
    return can_wait ? Status() : Flush(entries);
  }

  Status Flush(std::vector<ManifestEntry>& entries) {
    std::ranges::stable_sort(entries, [](const ManifestEntry& a, const ManifestEntry& b) {
      return std::lexicographical_compare_three_way(
                 a.file.partition.begin(), a.file.partition.end(), b.file.partition.begin(),
                 b.file.partition.end(), iceberg::Compare) < 0;
    });
    const bool has_deletes = !entries.empty() && entries.front().file.content != Content::kData;
    for (const auto part : std::views::chunk(entries, CapacityOf(has_deletes)))
      FIRN_TRY(WriteManifest(part));
    entries.clear();
    return {};
  }

  Status WriteManifest(std::span<const ManifestEntry> entries) {
    const iceberg::BoundSpec spec = FIRN_TRY(table_.BindSpec(entries.front().file.spec_id));
    const std::string bytes = FIRN_TRY(
        iceberg::EncodeManifest(entries, table_.CurrentSchema(), spec, table_.format_version));
    ManifestFile manifest = iceberg::DescribeManifest(entries, spec, snapshot_);
    manifest.length = std::ssize(bytes);
    manifest.path = FIRN_TRY(
        manifests_.files().Create(fmt::format("metadata/{}-m{}.avro", name_, list_.size()), bytes));
    list_.push_back(std::move(manifest));
    return {};
  }

  void AssignRowIds() {
    if (table_.format_version < 3) return;
    int64_t next = table_.next_row_id;
    for (ManifestFile& manifest : list_) {
      if (manifest.has_deletes || manifest.first_row_id) continue;
      manifest.first_row_id = next;
      next += *manifest.rows[0] + *manifest.rows[1];
    }
    snapshot_.first_row_id = table_.next_row_id;
    snapshot_.added_rows = next - table_.next_row_id;
  }

  const Manifests& manifests_;
  const iceberg::TableMetadata& table_;
  const SnapshotChange& change_;
  const std::string name_;
  iceberg::Snapshot snapshot_;
  Summary summary_;
  std::set<std::string> rewritten_;  // The parent's manifests whose files are listed anew.
  std::map<std::tuple<int32_t, bool, bool>, std::vector<ManifestEntry>> pending_;
  ManifestList list_;
};

}  // namespace

int64_t LiveEntriesOf(const ManifestFile& manifest) {
  return manifest.files[0].value_or(0) + manifest.files[1].value_or(0);
}

bool IsSmallManifest(const ManifestFile& manifest) {
  return LiveEntriesOf(manifest) < CapacityOf(manifest.has_deletes) / 2;
}

Result<iceberg::Snapshot> WriteSnapshot(const Manifests& manifests, const iceberg::Snapshot* parent,
                                        const SnapshotChange& change, IdSource& ids,
                                        int64_t now_ms) {
  return SnapshotWriter(manifests, change, ids).Write(parent, now_ms);
}

Result<std::vector<iceberg::Update>> ExtendBranch(const Manifests& table,
                                                  const SnapshotChange& change, IdSource& ids,
                                                  int64_t now_ms, std::string_view branch) {
  const iceberg::Snapshot* head = table.metadata().BaseOf(branch);
  iceberg::Snapshot snapshot = FIRN_TRY(WriteSnapshot(table, head, change, ids, now_ms));
  snapshot.summary["engine-name"] = "firn";
  snapshot.summary.emplace(kRunIdMark, ids.Uuid());
  // So that they are still right after a rollback to it, when its ancestors have expired.
  if (head != nullptr) CopyOffsets(*head, snapshot.summary);
  // With its retention.
  const auto known = table.metadata().refs.find(branch);
  iceberg::SnapshotRef ref =
      known == table.metadata().refs.end() ? iceberg::SnapshotRef() : known->second;
  if (ref.is_tag) return Invalid("'{}' is a tag, whose rows cannot change; name a branch", branch);
  ref.snapshot_id = snapshot.id;
  return std::vector<iceberg::Update>{iceberg::AddSnapshot{std::move(snapshot)},
                                      iceberg::SetRef{std::string(branch), ref}};
}

}  // namespace firn::table
