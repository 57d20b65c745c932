#include "catalog/committer.h"

#include <algorithm>

#include "catalog/commit_rules.h"

namespace firn::catalog {
namespace {

constexpr int kMaxAttempts = 10;

bool AssertsCreate(const CommitRequest& request) {
  return std::ranges::contains(request.requirements, iceberg::Requirement::Kind::kCreate,
                               &iceberg::Requirement::kind);
}

}  // namespace

Result<TablePtr> Committer::Commit(const std::string& table_id, const CommitRequest& request) {
  const std::shared_ptr<Queue> queue = queues_.Hold(table_id);
  Waiter mine{request};
  {
    const std::scoped_lock lock(queue->mutex);
    queue->waiting.push_back(&mine);
  }
  const std::scoped_lock turn(queue->turn);
  if (mine.outcome) return *std::move(mine.outcome);

  std::vector<Waiter*> batch;
  {
    const std::scoped_lock lock(queue->mutex);
    batch.swap(queue->waiting);
  }
  const Status done =
      Catching(ErrorKind::kOutcomeUnknown, [&] { return CommitBatch(table_id, batch); });
  for (Waiter* waiter : batch) {
    if (!done) waiter->outcome = Failure(done.error());
  }
  return *std::move(mine.outcome);
}

// A failure is that of the whole batch, since a refusal may rest on a commit that then failed.
Status Committer::CommitBatch(const std::string& table_id, std::span<Waiter* const> batch) {
  for (int attempt = 0; attempt < kMaxAttempts; ++attempt) {
    const TableRecord record = FIRN_TRY(tables_.FindById(table_id));
    if (record.state > TableState::kLive) return NoSuchTable(record.name.ToString());
    const TablePtr base =
        record.state == TableState::kLive ? FIRN_TRY(tables_.Load(record)) : nullptr;
    Draft draft(context_, record, base);
    std::vector<Status> verdicts;
    for (const Waiter* waiter : batch) {
      verdicts.push_back(
          Catching(ErrorKind::kInternal, [&] { return draft.Add(waiter->request); }));
    }
    const Result<TablePtr> published = draft.empty() ? base : Publish(draft);
    if (!published && published.error().code == Draft::kLostSwap) continue;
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
      batch[i]->outcome = verdicts[i] ? published : Failure(verdicts[i].error());
    }
    return {};
  }
  return Unavailable("the table's files kept changing during the commit; send it again");
}

Result<TablePtr> Committer::Publish(Draft& draft) {
  TablePtr table = FIRN_TRY(draft.Write());
  const Status published =
      context_.database.Write([&](db::Session& session) { return draft.Publish(session, feed_); });
  if (!published && !Is(published, ErrorKind::kOutcomeUnknown)) draft.Discard();
  FIRN_TRY(published);
  tables_.Remember(table);
  feed_.Announce();
  return table;
}

Result<TablePtr> Committer::Commit(const TableName& name, CommitRequest request) {
  const Result<TableRecord> record = tables_.Find(name);
  if (!Is(record, ErrorKind::kNotFound) || !AssertsCreate(request)) {
    return Commit(FIRN_TRY(record).id, request);
  }
  const std::string id = FIRN_TRY(FolderFor(name, request));
  return Commit(id, request);
}

// The folder that was staged for this name, if the request names it. Else a new one, in place of
// whatever location the request asks for.
Result<std::string> Committer::FolderFor(const TableName& name, CommitRequest& request) {
  for (const iceberg::Update& update : request.updates) {
    const auto* set = std::get_if<iceberg::SetLocation>(&update);
    if (set == nullptr) continue;
    const auto place =
        table::TablePath::OfKey(context_.warehouse.KeyOf(set->location + "/").value_or(""));
    if (!place) continue;
    const Result<TableRecord> staged = tables_.FindById(place->table_id);
    if (Is(staged, ErrorKind::kNotFound)) continue;
    const TableName staged_name = FIRN_TRY(staged).name;
    if (staged->state == TableState::kStaged && staged_name == name) return staged->id;
    // A resend, to a table that has since been renamed or dropped, or has just been made.
    if (staged->state != TableState::kStaged && !request.receipt.empty()) return staged->id;
  }
  std::erase_if(request.updates, [](const iceberg::Update& update) {
    return std::holds_alternative<iceberg::SetLocation>(update);
  });
  return FIRN_TRY(tables_.Stage(name, context_.ids.Uuid())).id;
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
  FIRN_TRY(tables_.Stage(name, staged->files.table_id()));
  return staged;
}

Result<TablePtr> Committer::Create(const TableName& name, iceberg::TableDefinition definition) {
  const CommitRequest request{.updates = FIRN_TRY(iceberg::UpdatesToCreate(std::move(definition)))};
  const std::string id = FIRN_TRY(Preview(request.updates))->files.table_id();
  FIRN_TRY(tables_.Stage(name, id));
  return Commit(id, request);
}

}  // namespace firn::catalog
