#include "catalog/commit/pending_version.h"

#include <algorithm>
#include <ranges>

#include "base/log.h"
#include "base/parallel.h"
#include "base/units.h"
#include "catalog/commit/commit_audit.h"
#include "catalog/commit/commit_rules.h"
#include "catalog/commit/locks.h"
#include "catalog/commit/metadata_path.h"
#include "catalog/commit/snapshot_uses.h"
#include "table/history/history_update.h"
#include "table/marks.h"
#include "table/settings.h"
#include "table/snapshot/verify_snapshot.h"

namespace firn::catalog {
namespace {

template <class... Kinds>
bool HasAny(std::span<const iceberg::Update> updates) {
  return std::ranges::any_of(updates, iceberg::IsAnyOf<Kinds...>);
}

constexpr int kReadsAhead = 16;

Failure ReadOnly(const TableRecord& replica) {
  if (replica.IsFollower()) {
    return Invalid(
        "{} follows {}, and is read-only; write to that, or run `firn import {} --cut-over`",
        replica.name.ToString(), replica.source, replica.name.ToString());
  }
  return Invalid("{} is a read-only replica of {}; write to that, or run `firn replica promote`",
                 replica.name.ToString(), replica.source);
}

// A replica's retention is its own.
bool IsAllowedOnReplica(const CommitRequest& request, const iceberg::Update& update) {
  if (const auto* set = std::get_if<iceberg::SetProperties>(&update))
    return std::ranges::all_of(std::views::keys(set->updates), table::IsRetention);
  if (const auto* removal = std::get_if<iceberg::RemoveProperties>(&update))
    return std::ranges::all_of(removal->keys, table::IsRetention);
  // An erasure rewrites a replica's heads only once no source does.
  if (request.forgets_history) return true;
  return request.origin == kFromMaintenance &&
         iceberg::IsAnyOf<iceberg::RemoveSnapshots, iceberg::RemoveRef, iceberg::RemoveStatistics,
                          iceberg::RemoveSchemas, iceberg::RemoveSpecs>(update);
}

Properties SettingsIn(const Properties& properties) {
  return {std::from_range, std::views::filter(properties, [](const auto& property) {
            return table::IsInherited(property.first);
          })};
}

// The snapshots and statistics that `next` has and `before` lacks, as if a commit had added them.
std::vector<iceberg::Update> Additions(const iceberg::TableMetadata& before,
                                       const iceberg::TableMetadata& next) {
  std::set<std::string_view> known;
  for (const auto& snapshot : before.snapshots) known.insert(snapshot->manifest_list);
  std::vector<iceberg::Update> updates;
  for (const auto& snapshot : next.snapshots) {
    if (!known.contains(snapshot->manifest_list))
      updates.emplace_back(iceberg::AddSnapshot{*snapshot});
  }
  for (const auto* files : {&next.statistics, &next.partition_statistics}) {
    for (const auto& file : *files) updates.emplace_back(iceberg::SetStatistics{file, false});
  }
  return updates;
}

}  // namespace

PendingVersion::PendingVersion(Context context, TableRecord record, TablePtr base)
    : context_(context),
      record_(std::move(record)),
      base_(std::move(base)),
      files_(context.warehouse, record_.id),
      version_(record_.version + 1) {
  if (files_.store().IsRemote()) seen_ = std::make_unique<table::SeenFiles>();
  if (base_) {
    metadata_ = base_->metadata;
    table::CorrectFutureTimes(metadata_, context_.clock.NowMs());
  } else {
    metadata_.uuid = record_.id;
    metadata_.location = files_.Location();
  }
}

Result<bool> HasReceipt(db::Database& database, std::string_view table_id,
                        std::string_view receipt) {
  if (receipt.empty()) return false;
  return FIRN_TRY(database.QueryOne("SELECT 1 FROM receipts WHERE table_id = ? AND request = ?",
                                    {table_id, receipt}))
      .has_value();
}

void PendingVersion::ReadAhead(std::span<const CommitRequest* const> requests) const {
  if (!seen_ || requests.size() < 2) return;
  const table::TableFiles files = files_.Remembering(seen_.get());
  const table::Manifests manifests(files, metadata_, context_.manifests);
  // Add meets each failure again, and reports it.
  std::ignore = ParallelFor(requests.size(), kReadsAhead, [&](size_t i) {
    for (const iceberg::Update& update : requests[i]->updates) {
      const auto* add = std::get_if<iceberg::AddSnapshot>(&update);
      if (add == nullptr || metadata_.FindSnapshot(add->snapshot.parent_id) == nullptr) continue;
      std::ignore = table::VerifySnapshot(manifests, add->snapshot, [](auto) { return false; });
    }
    return Status();
  });
}

Status PendingVersion::Add(const CommitRequest& request) {
  if (record_.state == TableState::kDropped && !request.forgets_history)
    return NoSuchTable(record_.name.ToString());
  if (receipts_.contains(request.receipt) ||
      FIRN_TRY(HasReceipt(context_.database, record_.id, request.receipt)))
    return {};
  const tasks::Lease& lease = request.author.lease;
  if (!lease.token.empty()) {
    FIRN_TRY(
        context_.database.ReadOnce([&](db::Session& session) { return lease.CheckHeld(session); }));
    leases_.push_back(lease);
  }
  if (request.replace_metadata) return ReplaceMetadata(request);
  // What builds a commit may read the table's files by any way.
  if (request.build) FIRN_TRY(files_.Store(held_));
  const size_t held = held_.size();
  Status applied = Apply(request);
  if (!applied) held_.resize(held);
  return applied;
}

Status PendingVersion::Apply(const CommitRequest& request) {
  std::vector<iceberg::Update> updates = request.updates;
  if (request.build) updates = FIRN_TRY(request.build({files_, metadata_, context_.manifests}));
  if (record_.IsReplica() &&
      !std::ranges::all_of(updates, std::bind_front(IsAllowedOnReplica, std::cref(request))))
    return ReadOnly(record_);
  const table::TableFiles holding = files_.Holding(held_).Remembering(seen_.get());
  const table::Manifests now(holding, metadata_, context_.manifests);
  if (!metadata_.schemas.empty()) {
    updates = FIRN_TRY(Reconcile({context_, record_, now, own_snapshots_}, request.requirements,
                                 std::move(updates)));
  } else if (std::ranges::any_of(request.requirements, [](const iceberg::Requirement& each) {
               return each.kind != iceberg::Requirement::Kind::kCreate;
             })) {
    return Invalid("a commit that creates a table can require nothing but assert-create");
  }
  if (updates.empty() && base_ && !request.forgets_history) return {};

  iceberg::TableMetadata next =
      FIRN_TRY(iceberg::ApplyUpdates(metadata_, updates, context_.clock.NowMs()));
  Paths paths = FIRN_TRY(VerifyFiles(now.Of(next), updates, request.duplicates));
  FIRN_TRY(CheckCommitRules(metadata_, now.Of(next), request.requirements, updates));
  CheckedCommit commit{record_, request, metadata_, next, &updates};
  FIRN_TRY(context_.features.Each(&Feature::OnCommit, commit));
  table::RecordHistory(metadata_, next, context_.clock.NowMs());
  FIRN_TRY(RefuseTombstoned(paths));
  std::vector<int64_t> unlocked;
  if (HasAny<iceberg::RemoveSnapshots, iceberg::RemoveSchemas>(updates))
    unlocked = FIRN_TRY(CheckLocks(next, request.overrides_locks));

  for (const iceberg::Update& update : updates) {
    const auto* add = std::get_if<iceberg::AddSnapshot>(&update);
    if (add == nullptr || request.origin != kFromMaintenance) continue;
    if (const iceberg::Snapshot* parent = next.FindSnapshot(add->snapshot.parent_id)) {
      own_snapshots_.push_back(
          {add->snapshot.id, add->snapshot.sequence_number, parent->id, parent->manifest_list});
    }
  }
  Accept(commit, std::move(paths), unlocked);
  forgets_history_ = forgets_history_ || request.forgets_history;
  if (!request.receipt.empty()) receipts_.insert(request.receipt);
  shrinks_ = shrinks_ || forgets_history_ ||
             HasAny<iceberg::RemoveSnapshots, iceberg::RemoveSchemas, iceberg::SetStatistics,
                    iceberg::RemoveStatistics>(updates);
  return {};
}

void PendingVersion::Accept(CheckedCommit& commit, Paths paths, std::span<const int64_t> unlocked) {
  const CommitRequest& request = commit.request;
  audit_entries_.push_back(
      AuditEntryOfCommit(record_, request.author.actor, metadata_, commit.next));
  if (!unlocked.empty()) audit_entries_.back().detail["locks_overridden"] = ToJsonArray(unlocked);
  ended_locks_.append_range(unlocked);
  for (const access::Actor& other : request.author.others) {
    audit_entries_.push_back(audit_entries_.back());
    audit_entries_.back().actor = other;
  }
  if (request.also) also_.push_back(request.also);
  also_.append_range(std::views::as_rvalue(commit.also));
  follow_ups_.append_range(std::views::as_rvalue(commit.follow_ups));
  new_paths_.merge(paths);
  metadata_ = std::move(commit.next);
}

// Checks metadata that no updates have led to, and takes it.
Status PendingVersion::Replace(iceberg::TableMetadata next, const CommitRequest& request) {
  const table::Manifests manifests(files_, next, context_.manifests);
  iceberg::TableMetadata before = metadata_;
  // The source has checked each step, and several together need not pass as one.
  if (request.replace_metadata) before.schemas.clear();
  FIRN_TRY(CheckAdoptionRules(before, manifests));
  FIRN_TRY(CheckLocks(next, false));
  CheckedCommit commit{record_, request, metadata_, next};
  FIRN_TRY(context_.features.Each(&Feature::OnCommit, commit));
  Paths paths = FIRN_TRY(VerifyFiles(manifests, Additions(metadata_, next), request.duplicates));
  FIRN_TRY(RefuseTombstoned(paths));
  Accept(commit, std::move(paths));
  shrinks_ = true;
  return {};
}

Status PendingVersion::ReplaceMetadata(const CommitRequest& request) {
  if (!record_.IsReplica()) return Invalid("{} is not a replica", record_.name.ToString());
  return Replace(
      FIRN_TRY(request.replace_metadata(metadata_, empty() ? record_.version : version_)), request);
}

Status PendingVersion::Adopt(std::string_view uri, const CommitRequest& request) {
  if (record_.IsReplica() && record_.state == TableState::kLive) return ReadOnly(record_);
  metadata_path_ = FIRN_TRY(files_.PathOf(uri));
  Result<std::string> json = files_.ReadUnzipped(uri, kMaxMetadataBytes);
  if (Is(json, ErrorKind::kNotFound)) return Invalid("{} does not exist; upload it first", uri);
  adopted_json_ = FIRN_TRY(std::move(json));
  FIRN_TRY(RefuseTombstoned({metadata_path_}));
  version_ = std::max(version_, MetadataFileNumber(metadata_path_).value_or(0) + 1);
  FIRN_TRY(Within(
      uri, iceberg::ParseTableMetadata(*adopted_json_).and_then([&](iceberg::TableMetadata next) {
        return Replace(std::move(next), request);
      })));
  if (base_) {
    also_.emplace_back([base = base_, after = metadata_,
                        now_ms = context_.clock.NowMs()](db::Session& session) {
      return NoteSupersededHeads(session, base->files.table_id(), base->metadata, after, now_ms);
    });
  }
  new_paths_.insert(metadata_path_);
  for (const iceberg::MetadataLogEntry& entry : metadata_.metadata_log) {
    const Result<std::string> path = files_.PathOf(entry.file);
    if (path && RefuseTombstoned({*path})) new_paths_.insert(*path);
  }
  return {};
}

// Returns the snapshots whose locks it overrides.
Result<std::vector<int64_t>> PendingVersion::CheckLocks(const iceberg::TableMetadata& next,
                                                        bool overrides) const {
  std::vector<int64_t> ids;
  for (const SnapshotLock& lock : FIRN_TRY(LocksBrokenBy(context_, record_.id, next))) {
    if (std::ranges::contains(ended_locks_, lock.snapshot_id)) continue;
    if (!overrides) return Locked(lock, "no commit can remove it or its schema");
    ids.push_back(lock.snapshot_id);
  }
  return ids;
}

Status PendingVersion::RefuseTombstoned(const Paths& paths) const {
  if (paths.empty()) return {};
  // Publish looks again, so the statements need no common view.
  const auto tombstoned = FIRN_TRY(context_.database.FetchOnce(
      [&](db::Session& session) { return FirstTombstoned(session, record_.id, paths); }));
  if (!tombstoned) return {};
  return Coded(table::kUnreadableFile,
               Invalid("{} is being deleted or replaced; write it again under a new name",
                       files_.Uri(*tombstoned)));
}

Result<Paths> PendingVersion::VerifyFiles(const table::Manifests& manifests,
                                          std::span<const iceberg::Update> updates,
                                          table::DuplicateSearch& duplicates) const {
  const iceberg::TableMetadata& next = manifests.metadata();
  Paths paths;
  const auto may_be_known = [&](std::span<const std::string> added) -> Result<bool> {
    for (const std::string& path : added) {
      // The ledger has not yet heard of what this pending version adds.
      if (new_paths_.contains(path) || paths.contains(path)) return true;
    }
    if (!base_) return false;
    const auto referenced = [&](db::Session& session) {
      return ReferencedAmong(session, record_.id, db::ValuesOf(added));
    };
    return !FIRN_TRY(context_.database.FetchOnce(referenced)).empty();
  };
  std::set<int64_t> unverified;
  for (const iceberg::Update& update : updates) {
    if (const auto* add = std::get_if<iceberg::AddSnapshot>(&update))
      unverified.insert(add->snapshot.id);
  }
  for (const iceberg::Update& update : updates) {
    if (const auto* add = std::get_if<iceberg::AddSnapshot>(&update)) {
      const iceberg::Snapshot* snapshot = next.FindSnapshot(add->snapshot.id);
      if (snapshot == nullptr) continue;  // The same commit removes it.
      if (snapshot->parent_id && unverified.contains(*snapshot->parent_id) &&
          next.FindSnapshot(snapshot->parent_id) != nullptr) {
        return Invalid("snapshot {} must be added after its parent", snapshot->id);
      }
      paths.insert_range(FIRN_TRY(table::VerifySnapshot(manifests, *snapshot, may_be_known,
                                                        base_ ? &duplicates : nullptr)));
      unverified.erase(snapshot->id);
    } else if (const auto* set = std::get_if<iceberg::SetStatistics>(&update)) {
      if (files_.IsForeign(set->file.path)) continue;
      const int64_t size = FIRN_TRY(Get<int64_t>(set->file.json, "file-size-in-bytes"));
      paths.insert(FIRN_TRY(table::VerifyFile(files_, set->file.path, size)));
    }
  }
  if (duplicates.IsPostponed()) return Unavailable("the search for duplicate files is not done");
  return paths;
}

Status PendingVersion::TrimLog() {
  auto& log = metadata_.metadata_log;
  log.push_back({std::min(base_->metadata.last_updated_ms, metadata_.last_updated_ms),
                 base_->metadata_location});
  // Each batch writes the whole log again, and a hundred entries would be a third of its bytes.
  constexpr int64_t kStreamLogEntries = 10;
  const bool is_batch = !metadata_.snapshots.empty() && table::IsBatch(*metadata_.snapshots.back());
  const int64_t most =
      is_batch && !metadata_.properties.contains("write.metadata.previous-versions-max")
          ? kStreamLogEntries
          : FIRN_TRY(table::ParseSettings(metadata_.properties)).previous_versions;
  const int64_t keep = forgets_history_ ? 0 : std::max<int64_t>(1, most);
  const auto first_kept = log.end() - std::min(keep, std::ssize(log));
  for (auto entry = log.begin(); entry != first_kept; ++entry) {
    if (auto path = files_.PathOf(entry->file)) forgotten_metadata_.push_back(*std::move(path));
  }
  log.erase(log.begin(), first_kept);
  return {};
}

// A huge commit refers to its files in several transactions, so that the one that publishes it is
// short. The references carry the next version, so nothing prunes them while the swap can still
// succeed. If it fails, they only keep their files until the sweep after the table's next commit.
Status PendingVersion::AddReferencesAhead() {
  if (new_paths_.size() <= db::kRowsPerWrite) return {};
  for (const auto some : std::views::chunk(new_paths_, db::kRowsPerWrite)) {
    const Paths paths(std::from_range, some);
    FIRN_TRY(context_.database.WriteFor({record_.id}, [&](db::Session& session) -> Status {
      FIRN_TRY(Confirm(session));
      return AddReferences(session, files_, paths, record_.version + 1);
    }));
  }
  referenced_ahead_ = std::exchange(new_paths_, {});
  return {};
}

Result<TablePtr> PendingVersion::Write() {
  if (empty()) return base_;
  for (const CommitRequest& request : std::exchange(follow_ups_, {}))
    LogIfFailed("following up a commit", Add(request));
  if (const Status added = AddReferencesAhead(); !added) {
    // Whatever has become of the references, the commit has not been applied.
    return Is(added, ErrorKind::kOutcomeUnknown) ? Unavailable("{}", added.error())
                                                 : Failure(added.error());
  }
  changes_settings_ =
      !base_ || SettingsIn(metadata_.properties) != SettingsIn(base_->metadata.properties);
  if (Facts facts = Facts::Of(metadata_); !base_ || facts != Facts::Of(base_->metadata))
    new_facts_ = std::move(facts);
  const Features& features = context_.features;
  if (!base_) {
    also_.emplace_back([&features, record = record_,
                        outline = TableOutline::Of(metadata_)](db::Session& session) {
      return features.Each(&Feature::OnTableName, session, record, outline, nullptr, &record.name);
    });
  } else if (const iceberg::Schema& before = base_->metadata.CurrentSchema();
             &before != &metadata_.CurrentSchema()) {
    also_.emplace_back([&features, id = record_.id, before,
                        after = metadata_.CurrentSchema()](db::Session& session) {
      return features.Each(&Feature::OnSchemaChange, session, id, before, after);
    });
  }
  if (adopted_json_) {
    return std::make_shared<const TableVersion>(files_, version_, files_.Uri(metadata_path_),
                                                std::move(metadata_), *adopted_json_);
  }
  if (base_) FIRN_TRY(TrimLog());
  std::string json = iceberg::ToJsonText(metadata_);
  const bool has_shrunk = base_ && json.size() <= base_->json.size();
  if (std::ssize(json) > kMaxMetadataBytes && !has_shrunk) {
    return TooLarge(
        "the table's metadata would pass the limit of {}; expire some snapshots, which removes "
        "their schemas too",
        FormatSize(kMaxMetadataBytes));
  }
  metadata_path_ = NewMetadataPath(record_.version, context_.ids);
  new_paths_.insert(metadata_path_);
  std::string location = FIRN_TRY(files_.Holding(held_).Create(metadata_path_, json));
  FIRN_TRY(files_.Store(held_));
  return std::make_shared<const TableVersion>(files_, version_, std::move(location),
                                              std::move(metadata_), std::move(json));
}

Status PendingVersion::Confirm(db::Session& session) const {
  const auto row =
      FIRN_TRY(session.QueryOne("SELECT 1 FROM tables WHERE id = ? AND version = ? AND state = ?",
                                {record_.id, record_.version, NameOf(record_.state)}));
  return row ? Status() : LostSwap();
}

Status PendingVersion::Publish(db::Session& session, const TableChanges& changes,
                               access::AuditLog& audit) const {
  if (empty()) return Confirm(session);
  for (const tasks::Lease& lease : leases_) {
    // The next attempt refuses that commit alone.
    const Status held = lease.CheckHeld(session);
    FIRN_TRY(Is(held, ErrorKind::kCancelled) ? LostSwap() : held);
  }
  const int64_t now_ms = context_.clock.NowMs();
  FIRN_TRY(SwapVersion(session, record_,
                       {.name = record_.name,
                        .state = base_ ? record_.state : TableState::kLive,
                        .version = version_,
                        .metadata_path = metadata_path_,
                        .modified_ms = now_ms},
                       // Recovery finds firn's own files without a record.
                       adopted_json_ ? access::Save::kBeforeAnswer : access::Save::kSoon));
  if (shrinks_) {
    FIRN_TRY(session.Send("UPDATE tables SET shrunk_version = version WHERE id = ?", {record_.id}));
  }
  FIRN_TRY(DeletePaths(session, "referenced_files", record_.id, db::ValuesOf(forgotten_metadata_)));
  std::vector<db::Parameter> spent;
  for (const std::string& path : forgotten_metadata_) spent.insert(spent.end(), {record_.id, path});
  const db::Bulk note_spent{.sql = "INSERT INTO spent_metadata VALUES {} ON CONFLICT DO NOTHING",
                            .row = "(?, ?)"};
  FIRN_TRY(note_spent.Send(session, spent));
  FIRN_TRY(AddReferences(session, files_, new_paths_, version_));
  for (const db::Database::Work& work : also_) FIRN_TRY(work(session));
  FIRN_TRY(RecordOwnSnapshots(session, record_.id, own_snapshots_, now_ms));
  if (!receipts_.empty()) {
    FIRN_TRY(session.Send("DELETE FROM receipts WHERE table_id = ? AND at_ms < ?",
                          {record_.id, now_ms - kHistoryMs}));
  }
  for (const std::string& receipt : receipts_) {
    FIRN_TRY(session.Send("INSERT INTO receipts VALUES (?, ?, ?)", {record_.id, receipt, now_ms}));
  }
  FIRN_TRY(changes_settings_ ? changes.NoteSettings(session, record_.id)
                             : changes.NoteChange(session, record_.id));
  for (const int64_t id : ended_locks_) FIRN_TRY(RemoveLock(session, record_.id, id));
  if (new_facts_)
    FIRN_TRY(
        WriteFacts(session, record_.id, base_ ? Facts::Of(base_->metadata) : Facts(), *new_facts_));
  for (const access::AuditEntry& entry : audit_entries_) FIRN_TRY(audit.Append(session, entry));
  return {};
}

void PendingVersion::ForgetFreshChecksums() const {
  for (const Paths* paths : {&new_paths_, &referenced_ahead_}) {
    for (const std::string& path : *paths) files_.checksums().Forget(files_.Key(path));
  }
}

void PendingVersion::Discard() const {
  if (adopted_json_ || metadata_path_.empty()) return;
  LogIfFailed("removing unused metadata", files_.store().Delete(files_.Key(metadata_path_)));
}

}  // namespace firn::catalog
