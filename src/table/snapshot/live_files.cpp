#include "table/snapshot/live_files.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "base/parallel.h"

namespace firn::table {
namespace {

constexpr size_t kManifestsPerThread = 8;

size_t HashOfIdentity(const iceberg::DataFile& file) {
  // Most identities are paths, which need no copy.
  return file.content_offset ? HashIndex::HashOf(file.Identity()) : HashIndex::HashOf(file.path);
}

}  // namespace

Result<LiveFiles> LiveFiles::Of(const Manifests& table, const iceberg::Snapshot* snapshot) {
  LiveFiles live;
  FIRN_TRY(live.MoveTo(table, snapshot));
  return live;
}

Status LiveFiles::MoveTo(const Manifests& table, const iceberg::Snapshot* snapshot) {
  std::unordered_multimap<std::string_view, std::shared_ptr<const Listing>> dropped;
  for (const auto& listing : listings_) dropped.emplace(listing->manifest.path, listing);
  std::vector<std::shared_ptr<const Listing>> next;
  std::vector<std::shared_ptr<Listing>> fresh;
  const std::shared_ptr<const ManifestList> list = FIRN_TRY(table.List(snapshot));
  for (const iceberg::ManifestFile& manifest : *list) {
    if (!manifest.MayHaveLiveFiles()) continue;
    // Entries inherit from the description, so all of it must be the same.
    const auto known = dropped.find(manifest.path);
    if (known != dropped.end() && known->second->manifest == manifest) {
      next.push_back(std::move(dropped.extract(known).mapped()));
    } else {
      fresh.push_back(std::make_shared<Listing>(Listing{.manifest = manifest, .move = moves_ + 1}));
      next.push_back(fresh.back());
    }
  }
  const int threads =
      std::min(UsableCores(), static_cast<int>(fresh.size() / kManifestsPerThread) + 1);
  FIRN_TRY(ParallelFor(fresh.size(), threads, [&](size_t i) -> Status {
    Listing& listing = *fresh[i];
    listing.read = FIRN_TRY(table.Read(listing.manifest));
    for (const iceberg::ManifestEntry& entry : listing.read->entries) {
      if (!entry.IsLive()) continue;
      listing.entries.push_back(&entry);
      listing.hashes.push_back(HashOfIdentity(entry.file));
    }
    return {};
  }));

  listings_ = std::move(next);
  table_ = &table.metadata();
  ++moves_;
  if (deletes_ && fresh.empty() && dropped.empty()) {
    deletes_->Follow(*table_);
  } else {
    Index();
  }
  return {};
}

void LiveFiles::Index() {
  size_t count = 0;
  for (const auto& listing : listings_) count += listing->entries.size();
  files_.clear();
  files_.reserve(count);
  by_identity_ = {};
  by_identity_.Reserve(count);
  deletes_.emplace(*table_);
  for (const auto& listing : listings_) {
    for (const size_t hash : listing->hashes) by_identity_.Add(hash);
    for (const iceberg::ManifestEntry* entry : listing->entries) {
      files_.push_back({entry, listing.get()});
      if (listing->manifest.has_deletes) deletes_->Add(listing->Share(entry));
    }
  }
}

std::vector<LiveFiles::Listed> LiveFiles::ListedAs(const std::string& identity) const {
  std::vector<Listed> found;
  by_identity_.ForEach(HashIndex::HashOf(identity), [&](size_t i) {
    if (files_[i].entry->file.Identity() == identity) found.push_back(files_[i]);
  });
  return found;
}

ScanTask LiveFiles::TaskOf(const Listed& data) const {
  ScanTask task{data.in->Share(data.entry), deletes_->For(*data.entry)};
  // A rewrite's output has an older data sequence number, but no earlier file can name its path.
  if (!task.deletes.empty() && IsRewritten(data.entry->file.path)) {
    std::erase_if(task.deletes, [&](const EntryPtr& each) {
      // A carried delete has the output's data sequence number, and a writer may drop its other
      // one.
      return each->file_sequence_number < data.entry->file_sequence_number &&
             each->sequence_number != data.entry->sequence_number &&
             each->file.content == iceberg::Content::kPositionDeletes &&
             TargetOf(each->file) == nullptr;
    });
  }
  return task;
}

std::optional<ScanTask> LiveFiles::Find(const std::string& identity) const {
  for (const Listed& listed : ListedAs(identity)) {
    if (!listed.in->manifest.has_deletes) return TaskOf(listed);
  }
  return std::nullopt;
}

std::vector<ScanTask> LiveFiles::All() const {
  std::vector<ScanTask> tasks;
  for (const Listed& listed : files_) {
    if (!listed.in->manifest.has_deletes) tasks.push_back(TaskOf(listed));
  }
  return tasks;
}

Result<std::vector<ScanTask>> LiveFiles::Matching(const iceberg::Expression& filter,
                                                  int64_t after) const {
  std::map<int32_t, iceberg::Pruner> pruners;  // By spec.
  std::vector<ScanTask> tasks;
  for (const auto& listing : listings_) {
    const iceberg::ManifestFile& manifest = listing->manifest;
    if (manifest.has_deletes || listing->move <= after) continue;
    if (!pruners.contains(manifest.spec_id))
      pruners.try_emplace(manifest.spec_id, filter, FIRN_TRY(table_->BindSpec(manifest.spec_id)));
    const iceberg::Pruner& pruner = pruners.at(manifest.spec_id);
    if (!pruner.MayMatch(manifest)) continue;
    for (const iceberg::ManifestEntry* entry : listing->entries) {
      if (pruner.MayMatch(entry->file)) tasks.push_back(TaskOf({entry, listing.get()}));
    }
  }
  return tasks;
}

std::vector<EntryPtr> LiveFiles::SpentDeletes(const SnapshotChange& change) const {
  std::unordered_set<const iceberg::ManifestEntry*> unneeded;
  for (const EntryPtr& each : delete_files()) unneeded.insert(each.get());
  const auto is_unneeded = [&](const EntryPtr& each) { return unneeded.contains(each.get()); };
  const auto keep_deletes_of = [&](const Listed& listed) {
    if (listed.in->manifest.has_deletes || change.removed.contains(listed.entry->file.Identity()))
      return;
    for (const EntryPtr& each : TaskOf(listed).deletes) unneeded.erase(each.get());
  };
  for (const iceberg::DataFile& file : change.added) {
    if (file.content != iceberg::Content::kData) continue;
    const int64_t number = change.data_sequence_number.value_or(INT64_MAX);
    for (const EntryPtr& each : deletes_->For({.sequence_number = number, .file = file})) {
      if (each->file.content == iceberg::Content::kEqualityDeletes) unneeded.erase(each.get());
    }
  }
  // The entry of a position delete file names one or two of its data files, which mostly settles
  // it. Only the delete files that are then still in doubt are tried against every data file.
  DeleteIndex doubtful(*table_);
  for (const EntryPtr& each : delete_files()) {
    const iceberg::DataFile& file = each->file;
    const std::string* target = TargetOf(file);
    for (const std::string* path : {target, iceberg::FindMetric(file.lower_bounds, kDeletedPathId),
                                    iceberg::FindMetric(file.upper_bounds, kDeletedPathId)}) {
      if (path != nullptr && is_unneeded(each))
        std::ranges::for_each(ListedAs(*path), keep_deletes_of);
    }
    if (target == nullptr && is_unneeded(each) && !change.removed.contains(file.Identity()))
      doubtful.Add(each);
  }
  for (const Listed& listed : files_) {
    if (doubtful.all().empty() || unneeded.empty()) break;
    if (std::ranges::any_of(doubtful.For(*listed.entry), is_unneeded)) keep_deletes_of(listed);
  }
  std::vector<EntryPtr> spent;
  std::ranges::copy_if(delete_files(), std::back_inserter(spent), is_unneeded);
  return spent;
}

int64_t LiveFiles::Complete(SnapshotChange& change) const {
  int64_t spent = 0;
  for (const EntryPtr& each : SpentDeletes(change))
    spent += change.removed.insert(each->file.Identity()).second;
  NoteUntouched(change);
  return spent;
}

void LiveFiles::RemoveAll(SnapshotChange& change) const {
  for (const Listed& each : files_) change.removed.insert(each.entry->file.Identity());
}

void LiveFiles::NoteUntouched(SnapshotChange& change) const {
  for (const auto& listing : listings_) change.untouched.insert(listing->manifest.path);
  for (const std::string& identity : change.removed) {
    for (const Listed& listed : ListedAs(identity))
      change.untouched.erase(listed.in->manifest.path);
  }
}

}  // namespace firn::table
