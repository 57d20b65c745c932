#include "catalog/commit/committer.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <thread>

#include "base/log.h"
#include "base/metrics.h"
#include "catalog/commit/commit_rules.h"

namespace firn::catalog {
namespace {

constexpr int kMaxAttempts = 20;

const metrics::Counter kCommits("firn_commits_total", "Commits, by how they ended.",
                                {{{"outcome", "committed"}},
                                 {{"outcome", "conflict"}},
                                 {{"outcome", "refused"}},
                                 {{"outcome", "failed"}}});
const metrics::Timer kCommitTime("firn_commit_duration_seconds",
                                 "From a commit's arrival to its outcome.", 0.001);

std::string OutcomeOf(ErrorKind kind) {
  if (kind == ErrorKind::kConflict) return "conflict";
  return kind < ErrorKind::kUnavailable ? "refused" : "failed";
}

template <class Work>
auto Measured(const Work& commit) {
  const metrics::Timer::Start start = metrics::Timer::Now();
  auto outcome = commit();
  kCommitTime.Observe({}, start);
  kCommits.Add({{"outcome", outcome ? "committed" : OutcomeOf(outcome.error().kind)}});
  return outcome;
}

template <class T>
bool IsLostSwap(const Result<T>& result) {
  return !result && result.error().code == kLostSwap;
}

// Servers that keep beating each other to a table fall out of step.
void MakeWay(int attempt) {
  std::this_thread::sleep_for(
      std::chrono::milliseconds(RandomIds().PositiveInt64() % (1 + 4 * attempt)));
}

Failure KeptChanging() {
  return Unavailable("the table kept changing during the commit; send it again");
}

}  // namespace

bool AssertsCreate(const CommitRequest& request) {
  return std::ranges::contains(request.requirements, iceberg::Requirement::Kind::kCreate,
                               &iceberg::Requirement::kind);
}

template <class Work>
auto Committer::SearchingAhead(const RequestsByTable& by_table, const Work& commit) const {
  for (const CommitRequest* request : by_table | std::views::values | std::views::join)
    request->duplicates.AllowPostponing();
  while (true) {
    auto outcome = commit();
    if (outcome) return outcome;
    bool has_searched = false;
    for (const auto& [id, requests] : by_table) {
      for (const CommitRequest* request : requests) {
        if (!request->duplicates.IsPostponed()) continue;
        const Result<TablePtr> table =
            tables_.FindById(id).and_then(std::bind_front(&Tables::Load, &tables_));
        if (!table) return decltype(outcome)(Failure(table.error()));
        request->duplicates.Run(tables_.ManifestsOf(**table));
        has_searched = true;
      }
    }
    if (!has_searched) return outcome;
  }
}

Result<TablePtr> Committer::Commit(const std::string& table_id, const CommitRequest& request) {
  const std::shared_ptr<CommitQueue> queue = queues_.Hold(table_id);
  recent_queues_.Put(table_id, queue, 1);
  const CommitQueue::Serve serve = [&](std::span<Waiter* const> batch) {
    const Status done =
        Catching(ErrorKind::kOutcomeUnknown, [&] { return CommitBatch(table_id, batch); });
    for (Waiter* waiter : batch) {
      if (!done) waiter->outcome = Failure(done.error());
    }
  };
  return Measured([&] {
    return SearchingAhead({{table_id, {&request}}}, [&] { return queue->Join(request, serve); });
  });
}

// A failure is that of the whole batch, since a refusal may rest on a commit that then failed.
Status Committer::CommitBatch(const std::string& table_id, std::span<Waiter* const> batch) {
  std::vector<const CommitRequest*> requests;
  for (const Waiter* waiter : batch) requests.push_back(&waiter->request);
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    PendingVersion pending = FIRN_TRY(OpenPending(table_id));
    pending.ReadAhead(requests);
    std::vector<Status> verdicts;
    verdicts.reserve(requests.size());
    for (const CommitRequest* request : requests)
      verdicts.push_back(Catching(ErrorKind::kInternal, [&] { return pending.Add(*request); }));
    const auto published = Publish({&pending, 1});
    if (IsLostSwap(published)) {
      MakeWay(attempt);
      continue;
    }
    if (Is(published, ErrorKind::kTooLarge) && batch.size() > 1) {
      // One commit that is too large must not fail the others.
      for (Waiter* const& waiter : batch) {
        const Status done = CommitBatch(table_id, {&waiter, 1});
        if (!done) waiter->outcome = Failure(done.error());
      }
      return {};
    }
    FIRN_TRY(published);
    for (size_t i = 0; i < batch.size(); ++i) {
      batch[i]->outcome = verdicts[i].transform([&] { return published->front(); });
    }
    return {};
  }
  return KeptChanging();
}

Result<PendingVersion> Committer::OpenPending(const std::string& table_id,
                                              const TableName* new_name) const {
  TableRecord record = FIRN_TRY(backup_.FindForCommit(table_id));
  if (new_name != nullptr) record.name = *new_name;
  // PendingVersion::Add lets only an erasure commit to a dropped table.
  if (record.state > TableState::kDropped || record.kind != Kind::kTable)
    return NoSuchTable(record.name.ToString());
  FIRN_TRY(lost_commits_.CheckTable(record));
  if (record.metadata_path.empty()) return PendingVersion(context_, record, nullptr);
  return PendingVersion(context_, record, FIRN_TRY(tables_.Load(record)));
}

Result<std::vector<TablePtr>> Committer::Publish(std::span<PendingVersion> versions,
                                                 const db::Database::Work& first) {
  std::vector<TablePtr> tables;
  const Status published = [&] -> Status {
    for (PendingVersion& pending : versions) tables.push_back(FIRN_TRY(pending.Write()));
    if (!first && std::ranges::all_of(versions, &PendingVersion::empty)) {
      // A refusal or a resend's answer holds only for the version that it was judged on.
      if (!context_.database.IsShared()) return {};
      return context_.database.Read([&](db::Session& session) -> Status {
        for (const PendingVersion& pending : versions) FIRN_TRY(pending.Confirm(session));
        return {};
      });
    }
    db::Keys keys;
    if (!first && std::ranges::all_of(versions, &PendingVersion::ChangesOnlyItsTable))
      keys.assign_range(std::views::transform(versions, &PendingVersion::table_id));
    return changes_.WriteFor(keys, [&](db::Session& session) -> Status {
      if (first) FIRN_TRY(first(session));
      for (const PendingVersion& pending : versions) {
        FIRN_TRY(pending.Publish(session, changes_, audit_));
        // Recovery would roll each table forward by itself.
        if (versions.size() > 1 || first)
          FIRN_TRY(access::NoteUnsaved(session, pending.table_id()));
      }
      return {};
    });
  }();
  if (!published && !Is(published, ErrorKind::kOutcomeUnknown))
    std::ranges::for_each(versions, &PendingVersion::Discard);
  FIRN_TRY(published);
  std::ranges::for_each(versions, &PendingVersion::ForgetFreshChecksums);
  for (const TablePtr& table : tables) {
    if (!table) continue;
    tables_.Remember(table);
    if (!std::ranges::all_of(versions, &PendingVersion::empty))
      backup_.NoteCommit(table->files.table_id(), table->version);
  }
  return tables;
}

Result<TablePtr> Committer::Commit(const TableName& name, const Result<TableRecord>& found,
                                   CommitRequest request) {
  // A resend may have waited for the request that made the table.
  const std::string id = FIRN_TRY(Permitted(name, found ? found : tables_.Find(name), request));
  return Commit(id, request);
}

Status Committer::CommitAll(std::vector<std::pair<TableName, CommitRequest>> changes) {
  RequestsByTable by_table;
  for (auto& [name, request] : changes)
    by_table[FIRN_TRY(Permitted(name, tables_.Find(name), request))].push_back(&request);
  if (changes.size() == 1) {
    FIRN_TRY(Commit(by_table.begin()->first, changes[0].second));
    return {};
  }
  return Measured(
      [&] { return SearchingAhead(by_table, [&] { return CommitTogether(by_table, {}); }); });
}

Status Committer::Commit(const Transaction& transaction) {
  if (transaction.by_table.size() == 1 && transaction.new_names.empty() && !transaction.first) {
    const auto& [id, request] = *transaction.by_table.begin();
    FIRN_TRY(Commit(id, request));
    return {};
  }
  RequestsByTable by_table;
  for (const auto& [id, request] : transaction.by_table) by_table[id] = {&request};
  return Measured([&] {
    return SearchingAhead(by_table, [&] { return CommitTogether(by_table, transaction); });
  });
}

Status Committer::CommitTogether(const RequestsByTable& by_table, const Transaction& whole) {
  // Taken in the order of their ids, so that two transactions cannot wait for each other.
  std::vector<std::shared_ptr<CommitQueue>> queues;
  std::vector<std::unique_lock<std::mutex>> turns;
  turns.reserve(by_table.size());
  for (const auto& [id, requests] : by_table)
    turns.emplace_back(queues.emplace_back(queues_.Hold(id))->turn());
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    std::vector<PendingVersion> versions;
    for (const auto& [id, requests] : by_table) {
      const TableName* name = whole.new_names.contains(id) ? &whole.new_names.at(id) : nullptr;
      PendingVersion& pending = versions.emplace_back(FIRN_TRY(OpenPending(id, name)));
      for (const CommitRequest* request : requests) FIRN_TRY(pending.Add(*request));
    }
    const auto published = Publish(versions, whole.first);
    if (!IsLostSwap(published)) return published.transform([](const auto&) {});
    MakeWay(attempt);
  }
  return KeptChanging();
}

Result<TablePtr> Committer::Adopt(const TableRecord& record, std::string_view metadata_uri,
                                  const access::Actor& actor) {
  const std::shared_ptr<CommitQueue> queue = queues_.Hold(record.id);
  // The files of a table that is not live may have been deleted, so all are checked.
  const bool has_base = record.state == TableState::kLive && !record.metadata_path.empty();
  FIRN_TRY(backup_.CheckLastCommit());
  if (has_base) FIRN_TRY(lost_commits_.CheckTable(record));
  const Result<TablePtr> base = has_base ? tables_.Load(record) : nullptr;
  // Registering repairs a table whose metadata is missing or damaged, but a passing fault of the
  // store must not waive the checks against that metadata.
  if (!base && base.error().code != kBrokenMetadata) return Failure(base.error());
  const CommitRequest request{.author = {actor}};
  return SearchingAhead({{record.id, {&request}}}, [&] -> Result<TablePtr> {
    const std::scoped_lock turn(queue->turn());
    PendingVersion pending(context_, record, base.value_or(nullptr));
    FIRN_TRY(pending.Adopt(metadata_uri, request));
    return FIRN_TRY(Publish({&pending, 1})).front();
  });
}

Result<std::string> Committer::Permitted(const TableName& name, const Result<TableRecord>& found,
                                         CommitRequest& request) {
  std::string id = FIRN_TRY(Resolve(name, found, request));
  if (request.author.permit) FIRN_TRY(request.author.permit(id));
  return id;
}

Result<std::string> Committer::Resolve(const TableName& name, const Result<TableRecord>& found,
                                       CommitRequest& request) {
  // A resend goes to the table that has its files, even if that has been renamed since.
  for (const iceberg::Update& update : request.updates) {
    const auto* add = std::get_if<iceberg::AddSnapshot>(&update);
    if (add == nullptr) continue;
    const auto place = context_.warehouse.PlaceOf(add->snapshot.manifest_list);
    if (!place || (found && found->id == place->table_id)) continue;
    if (FIRN_TRY(HasReceipt(context_.database, place->table_id, request.receipt)))
      return place->table_id;
  }
  if (Is(found, ErrorKind::kNotFound) && AssertsCreate(request)) return FolderFor(name, request);
  TableRecord record = FIRN_TRY(found);
  if (record.metadata_path.empty()) {
    if (AssertsCreate(request))
      return AlreadyExists("Table already exists: {}",
                           Message::Naming(Mention::Kind::kTable, name.ToString()));
    FIRN_TRY(tables_.Load(record));
  }
  // REPLACE TABLE may ask for a location, as CREATE TABLE may, and is told the table's own.
  const auto removes_main = [](const iceberg::Update& update) {
    const auto* removal = std::get_if<iceberg::RemoveRef>(&update);
    return removal != nullptr && removal->name == iceberg::kMainBranch;
  };
  if (std::ranges::any_of(request.updates, removes_main)) {
    std::erase_if(request.updates, iceberg::IsAnyOf<iceberg::SetLocation>);
  }
  return std::move(record.id);
}

// The folder that was staged for this name, if the request names it. Else a new one, in place of
// whatever location the request asks for.
Result<std::string> Committer::FolderFor(const TableName& name, CommitRequest& request) {
  for (const iceberg::Update& update : request.updates) {
    const auto* set = std::get_if<iceberg::SetLocation>(&update);
    if (set == nullptr) continue;
    const auto place = context_.warehouse.PlaceOf(set->location + "/");
    if (!place) continue;
    const Result<TableRecord> staged = tables_.FindById(place->table_id);
    if (Is(staged, ErrorKind::kNotFound)) continue;
    const TableName staged_name = FIRN_TRY(staged).name;
    if (staged->state == TableState::kStaged && staged_name == name) return staged->id;
    // A resend, to a table that has since been renamed or dropped, or has just been made.
    if (staged->state != TableState::kStaged && !request.receipt.empty()) return staged->id;
  }
  std::erase_if(request.updates, iceberg::IsAnyOf<iceberg::SetLocation>);
  return FIRN_TRY(tables_.Reserve(name, context_.ids.Uuid())).id;
}

// The table that `updates` would make in a fresh folder.
Result<TablePtr> Committer::Preview(std::span<const iceberg::Update> updates) const {
  table::TableFiles files(context_.warehouse, context_.ids.Uuid());
  const iceberg::TableMetadata nothing{.uuid = files.table_id(), .location = files.Location()};
  iceberg::TableMetadata metadata =
      FIRN_TRY(iceberg::ApplyUpdates(nothing, updates, context_.clock.NowMs()));
  FIRN_TRY(CheckCommitRules(nothing, {files, metadata, context_.manifests}, {}, updates));
  std::string json = iceberg::ToJsonText(metadata);
  return std::make_shared<const TableVersion>(std::move(files), 0, "", std::move(metadata),
                                              std::move(json));
}

Result<TablePtr> Committer::StageCreate(const TableName& name,
                                        iceberg::TableDefinition definition) {
  TablePtr staged = FIRN_TRY(Preview(FIRN_TRY(iceberg::UpdatesToCreate(std::move(definition)))));
  FIRN_TRY(tables_.Reserve(name, staged->files.table_id()));
  return staged;
}

Result<TablePtr> Committer::Create(const TableName& name, iceberg::TableDefinition definition,
                                   const access::Actor& actor, const Traits& traits) {
  CommitRequest request{.author = {actor}};
  request.updates = FIRN_TRY(iceberg::UpdatesToCreate(std::move(definition)));
  const std::string id = FIRN_TRY(Preview(request.updates))->files.table_id();
  FIRN_TRY(tables_.Reserve(name, id, TableState::kStaged, Kind::kTable, traits));
  return Commit(id, request);
}

}  // namespace firn::catalog
