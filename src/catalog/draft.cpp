#include "catalog/draft.h"

#include <algorithm>

#include "base/log.h"
#include "base/units.h"
#include "catalog/commit_rules.h"
#include "table/settings.h"
#include "table/verify_snapshot.h"

namespace firn::catalog {
namespace {

template <class... Kinds>
bool HasAny(std::span<const iceberg::Update> updates) {
  return std::ranges::any_of(
      updates, [](const auto& update) { return (std::holds_alternative<Kinds>(update) || ...); });
}

// The first of `paths` that `select` finds, if any.
template <class Paths>
Result<std::optional<std::string>> FirstMatch(db::Session& session, std::string_view select,
                                              std::string_view table_id, const Paths& paths) {
  for (const std::string& path : paths) {
    if (FIRN_TRY(session.QueryOne(select, {table_id, path}))) return path;
  }
  return std::nullopt;
}

constexpr std::string_view kSelectTombstone =
    "SELECT 1 FROM tombstones WHERE table_id = ? AND path = ?";

Failure LostSwap() { return Coded(Draft::kLostSwap, Conflict("the table changed meanwhile")); }

}  // namespace

Draft::Draft(Context context, TableRecord record, TablePtr base)
    : context_(context),
      record_(std::move(record)),
      base_(std::move(base)),
      files_(context.warehouse, record_.id) {
  if (base_) {
    metadata_ = base_->metadata;
  } else {
    metadata_.uuid = record_.id;
    metadata_.location = files_.Location();
  }
}

Result<bool> Draft::HasReceipt(const std::string& receipt) const {
  if (receipt.empty() || receipts_.contains(receipt)) return !receipt.empty();
  return FIRN_TRY(
             context_.database.QueryOne("SELECT 1 FROM receipts WHERE table_id = ? AND request = ?",
                                        {record_.id, receipt}))
      .has_value();
}

Status Draft::Add(const CommitRequest& request) {
  if (FIRN_TRY(HasReceipt(request.receipt))) return {};
  for (const iceberg::Requirement& requirement : request.requirements) {
    if (!metadata_.schemas.empty()) {
      FIRN_TRY(iceberg::CheckRequirement(requirement, metadata_));
    } else if (requirement.kind != iceberg::Requirement::Kind::kCreate) {
      return Invalid("a commit that creates a table can require nothing but assert-create");
    }
  }
  std::vector<iceberg::Update> built;
  if (request.build) built = FIRN_TRY(request.build({files_, metadata_, context_.manifests}));
  const std::vector<iceberg::Update>& updates = request.build ? built : request.updates;
  if (updates.empty() && base_) return {};

  iceberg::TableMetadata next =
      FIRN_TRY(iceberg::ApplyUpdates(metadata_, updates, context_.clock.NowMs()));
  const std::vector<std::string> paths = FIRN_TRY(VerifyFiles(next, updates));
  FIRN_TRY(CheckCommitRules(metadata_, {files_, next, context_.manifests}, request.requirements,
                            updates));
  const auto buried = FIRN_TRY(context_.database.Fetch([&](db::Session& session) {
    return FirstMatch(session, kSelectTombstone, record_.id, paths);
  }));
  if (buried) {
    return Invalid("{} is being deleted or replaced; write it again under a new name",
                   files_.Uri(*buried));
  }

  FeedEntry entry{0, record_.id, record_.version + 1, "commit", std::string(request.origin)};
  if (HasAny<iceberg::AddSnapshot>(updates) && !next.snapshots.empty()) {
    entry.snapshot_id = next.snapshots.back()->id;
  }
  feed_entries_.push_back(std::move(entry));
  metadata_ = std::move(next);
  new_paths_.insert(paths.begin(), paths.end());
  if (!request.receipt.empty()) receipts_.insert(request.receipt);
  shrinks_ =
      shrinks_ ||
      HasAny<iceberg::RemoveSnapshots, iceberg::SetStatistics, iceberg::RemoveStatistics>(updates);
  return {};
}

Result<std::vector<std::string>> Draft::VerifyFiles(
    const iceberg::TableMetadata& next, std::span<const iceberg::Update> updates) const {
  std::vector<std::string> paths;
  const auto may_be_known = [&](std::span<const std::string> added) -> Result<bool> {
    // The ledger has not yet heard of what this draft adds.
    const std::set<std::string_view> earlier(paths.begin(), paths.end());
    for (const std::string& path : added) {
      if (new_paths_.contains(path) || earlier.contains(path)) return true;
    }
    return FIRN_TRY(context_.database.Fetch([&](db::Session& session) {
             return FirstMatch(session,
                               "SELECT 1 FROM referenced_files WHERE table_id = ? AND path = ?",
                               record_.id, added);
           }))
        .has_value();
  };
  std::set<int64_t> unverified;
  for (const iceberg::Update& update : updates) {
    if (const auto* add = std::get_if<iceberg::AddSnapshot>(&update))
      unverified.insert(add->snapshot.id);
  }
  const table::Manifests manifests(files_, next, context_.manifests);
  for (const iceberg::Update& update : updates) {
    if (const auto* add = std::get_if<iceberg::AddSnapshot>(&update)) {
      const iceberg::Snapshot* snapshot = next.FindSnapshot(add->snapshot.id);
      if (snapshot == nullptr) continue;  // The same commit removes it.
      if (snapshot->parent_id && unverified.contains(*snapshot->parent_id) &&
          next.FindSnapshot(snapshot->parent_id) != nullptr) {
        return Invalid("snapshot {} must be added after its parent", snapshot->id);
      }
      std::ranges::move(FIRN_TRY(table::VerifySnapshot(manifests, *snapshot, may_be_known)),
                        std::back_inserter(paths));
      unverified.erase(snapshot->id);
    } else if (const auto* set = std::get_if<iceberg::SetStatistics>(&update)) {
      if (files_.IsForeign(set->file.path)) continue;
      const int64_t size = FIRN_TRY(Get<int64_t>(set->file.json, "file-size-in-bytes"));
      paths.push_back(FIRN_TRY(table::VerifyFile(files_, set->file.path, size)));
    }
  }
  return paths;
}

Result<TablePtr> Draft::Write() {
  if (base_) {
    auto& log = metadata_.metadata_log;
    log.push_back({base_->metadata.last_updated_ms, base_->metadata_location});
    const int64_t keep = std::max<int64_t>(
        1, FIRN_TRY(table::ParseSettings(metadata_.properties)).previous_versions);
    const auto first_kept = log.end() - std::min(keep, std::ssize(log));
    for (auto entry = log.begin(); entry != first_kept; ++entry) {
      if (auto path = files_.PathOf(entry->file)) forgotten_metadata_.push_back(*std::move(path));
    }
    log.erase(log.begin(), first_kept);
  }
  std::string json = iceberg::ToJsonText(metadata_);
  const bool has_shrunk = base_ && json.size() <= base_->json.size();
  if (std::ssize(json) > kMaxMetadataBytes && !has_shrunk) {
    return TooLarge("the table's metadata would pass the limit of {}; expire some snapshots",
                    FormatSize(kMaxMetadataBytes));
  }
  metadata_path_ =
      fmt::format("metadata/{:05}-{}.metadata.json", record_.version, context_.ids.Uuid());
  new_paths_.insert(metadata_path_);
  std::string location = FIRN_TRY(files_.Create(metadata_path_, json));
  return std::make_shared<const TableVersion>(files_, record_.version + 1, std::move(location),
                                              std::move(metadata_), std::move(json));
}

Status Draft::Publish(db::Session& session, const Feed& feed) const {
  const int64_t version = record_.version + 1;
  const int64_t now_ms = context_.clock.NowMs();
  const int64_t swapped = FIRN_TRY(session.Execute(
      "UPDATE tables SET version = ?, metadata_path = ?, modified_ms = ?, "
      "shrunk_version = COALESCE(?, shrunk_version) "
      "WHERE id = ? AND version = ? AND overwrites = ? AND state = ?",
      {version, metadata_path_, now_ms, shrinks_ ? std::optional(version) : std::nullopt,
       record_.id, record_.version, record_.overwrites, base_ ? "live" : "staged"}));
  if (swapped == 0) return LostSwap();
  if (!base_) {
    FIRN_TRY(RequireFreeName(session, record_.name));
    FIRN_TRY(session.Execute("UPDATE tables SET state = 'live' WHERE id = ?", {record_.id}));
  }
  FIRN_TRY(RecordReferences(session));
  FIRN_TRY(session.Execute("DELETE FROM receipts WHERE table_id = ? AND at_ms < ?",
                           {record_.id, now_ms - kHistoryMs}));
  for (const std::string& receipt : receipts_) {
    FIRN_TRY(
        session.Execute("INSERT INTO receipts VALUES (?, ?, ?)", {record_.id, receipt, now_ms}));
  }
  for (const FeedEntry& entry : feed_entries_) FIRN_TRY(feed.Append(session, entry));
  return {};
}

// A removal writes its tombstone only while the path is not referenced, and this adds references
// only where there is no tombstone. So of a commit and a removal, one at most wins.
Status Draft::RecordReferences(db::Session& session) const {
  if (FIRN_TRY(FirstMatch(session, kSelectTombstone, record_.id, new_paths_))) return LostSwap();
  for (const std::string& path : forgotten_metadata_) {
    FIRN_TRY(session.Execute("DELETE FROM referenced_files WHERE table_id = ? AND path = ?",
                             {record_.id, path}));
  }
  for (const std::string& path : new_paths_) {
    FIRN_TRY(
        session.Execute("INSERT INTO referenced_files VALUES (?, ?, ?) "
                        "ON CONFLICT (table_id, path) DO UPDATE SET version = excluded.version",
                        {record_.id, path, record_.version + 1}));
  }
  return {};
}

void Draft::Discard() const {
  LogIfFailed("removing unused metadata", files_.store().Delete(files_.Key(metadata_path_)));
}

}  // namespace firn::catalog
