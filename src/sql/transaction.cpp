#include "sql/transaction.h"

#include "base/log.h"
#include "sql/row_writer.h"
#include "sql/table_commit.h"
#include "table/history/history.h"

namespace firn::sql {
namespace {

using query::OpenTable;

// Each statement takes this to a query's process, so it leaves out the table's history.
catalog::TablePtr WithOnlyHeads(table::TableFiles files, iceberg::TableMetadata metadata) {
  const auto is_past = [&](int64_t id) {
    return !std::ranges::contains(std::views::values(metadata.refs), id,
                                  &iceberg::SnapshotRef::snapshot_id);
  };
  std::erase_if(metadata.snapshots, [&](const auto& each) { return is_past(each->id); });
  std::erase_if(metadata.statistics, [&](const auto& each) { return is_past(each.snapshot_id); });
  metadata.partition_statistics.clear();
  metadata.snapshot_log.clear();
  metadata.metadata_log.clear();
  metadata.properties.erase(std::string(table::kHistoryProperty));
  std::string json = iceberg::ToJsonText(metadata);
  return std::make_shared<const catalog::TableVersion>(std::move(files), 0, "", std::move(metadata),
                                                       std::move(json));
}

// Whatever another writer has done first, the statements can now be judged against that.
Failure AsLostRace(Error error) {
  const bool is_lost = error.kind == ErrorKind::kConflict ||
                       error.kind == ErrorKind::kAlreadyExists ||
                       error.kind == ErrorKind::kNotFound || error.code == table::kUnreadableFile;
  if (!is_lost || error.code == "NamespaceNotEmpty") return Failure(std::move(error));
  return Coded(kSerializationFailure,
               Conflict("{}. Nothing was committed; run the transaction again", error));
}

}  // namespace

// One try at a commit.
class Transaction::Publication {
 public:
  Publication(Transaction& transaction, const Caller& caller)
      : transaction_(transaction), catalog_(transaction.parts_.catalog), caller_(caller) {}

  Status Gather(bool is_serializable) {
    for (const NameStep& step : transaction_.state_.steps) {
      FIRN_TRY(step.permit(NewAuthorizer()));
      works_.push_back(step.work);
    }
    for (auto& [id, open] : transaction_.state_.seen.tables) {
      if (open.is_dropped || IsTemporary(open)) continue;
      if (open.view) FIRN_TRY(AddView(open));
      if (open.table) FIRN_TRY(AddTable(open, is_serializable));
    }
    return {};
  }

  Status Publish() {
    if (!is_writing_ && works_.empty() && whole_.by_table.size() < 2) return {};
    if (!works_.empty()) {
      whole_.first = [this](db::Session& session) -> Status {
        for (const db::Database::Work& work : works_) {
          Status done = work(session);
          // The Committer would try again with the same stale view.
          if (!done && done.error().code == catalog::kLostSwap)
            return Conflict("a view was changed meanwhile");
          FIRN_TRY(done);
        }
        return {};
      };
    }
    return Catching(ErrorKind::kOutcomeUnknown, [&] { return catalog_.committer.Commit(whole_); });
  }

  // Writes the audit log, and leaves with the transaction the files that no table has.
  void Finish(const Status& outcome) {
    for (authz::Authorizer& each : authorizers_) each.Finish(outcome ? nullptr : &outcome.error());
    for (const TableCommit& commit : commits_) commit.HandOverFiles(outcome.has_value());
  }

 private:
  authz::Authorizer& NewAuthorizer() {
    return authorizers_.emplace_back(catalog_, caller_.authorizer.view().rights(),
                                     caller_.authorizer.actor());
  }

  Status AddView(const OpenTable& open) {
    authz::Authorizer& authorizer = NewAuthorizer();
    FIRN_TRY(open.IsNew() ? authorizer.PermitCreate(open.name, {}, false)
                          : authorizer.Permit(access::kToWrite, open.record));
    catalog::TableRecord record = open.record;
    record.name = open.name;
    works_.push_back(FIRN_TRY(catalog_.views.Prepare(record, *open.view)));
    return {};
  }

  Status AddTable(OpenTable& open, bool is_serializable) {
    TableEdit& edit = transaction_.state_.edits.at(open.record.id);
    if (is_serializable && !open.IsNew())
      edit.branches[std::string(iceberg::kMainBranch)].needs_same_rows = true;
    TableCommit& commit = commits_.emplace_back(transaction_, open, edit, caller_,
                                                transaction_.written_[open.record.id]);
    if (!commit.Writes() && !is_serializable) return {};
    catalog::Author author{caller_.authorizer.actor()};
    if (commit.Writes()) {
      is_writing_ = true;
      authz::Authorizer& authorizer = NewAuthorizer();
      FIRN_TRY(open.IsNew()
                   ? authorizer.PermitCreate(open.name)
                   : authorizer.Permit(access::kToWrite,
                                       FIRN_TRY(catalog_.tables.FindById(open.record.id))));
      author = authorizer.AsAuthor();
    }
    if (open.IsNew()) whole_.new_names[open.record.id] = open.name;
    catalog::CommitRequest& request = whole_.by_table[open.record.id] = FIRN_TRY(commit.Prepare());
    request.author = std::move(author);
    return {};
  }

  Transaction& transaction_;
  catalog::Catalog& catalog_;
  const Caller& caller_;
  std::list<authz::Authorizer> authorizers_;  // One for each record of the audit log.
  std::list<TableCommit> commits_;
  std::vector<db::Database::Work> works_;
  catalog::Committer::Transaction whole_;
  bool is_writing_ = false;
};

Transaction::~Transaction() {
  state_ = {};
  Tidy();
}

Result<OpenTable*> Transaction::OpenName(const query::FoundTable& found) {
  auto& tables = state_.seen.tables;
  if (tables.size() >= kMaxTablesPerTransaction && !tables.contains(found.record.id)) {
    return TooLarge(
        "a transaction and its session's temporary tables may hold {} tables and views; commit "
        "sooner",
        kMaxTablesPerTransaction);
  }
  return &tables.try_emplace(found.record.id, found.record, found.name).first->second;
}

Result<OpenTable*> Transaction::Open(const query::FoundTable& found,
                                     std::span<const query::SnapshotRead> read) {
  OpenTable* open = FIRN_TRY(OpenName(found));
  catalog::TableRecord& record = open->record;
  if (open->table || record.kind == catalog::Kind::kView) return open;
  pins_.push_back(parts_.catalog.snapshot_uses.Pin(record.id));
  const auto known = std::ranges::find(read, record.id, &query::SnapshotRead::table_id);
  const bool has_moved = known != read.end() && known->version != record.version;
  if (has_moved)
    std::tie(record.version, record.metadata_path) = std::tie(known->version, known->metadata_path);
  const Result<catalog::TablePtr> base = parts_.catalog.tables.Load(record);
  // A stream soon removes the metadata files that it has superseded.
  if (!base && has_moved)
    return AsLostRace(Conflict("{} has changed", found.name.ToString()).error());
  state_.edits[record.id].base = FIRN_TRY(base);
  open->table = WithOnlyHeads((*base)->files, (*base)->metadata);
  return open;
}

Result<OpenTable*> Transaction::Open(const query::SnapshotRead& read) {
  const OpenTable* known = state_.seen.Find(read.table_id);
  return Open(
      {known != nullptr ? known->record : FIRN_TRY(parts_.catalog.tables.FindById(read.table_id)),
       read.table},
      {&read, 1});
}

Status Transaction::FixMoment(const std::string& bucket) {
  if (!moment_.empty()) return {};
  for (const catalog::TableRecord& record : FIRN_TRY(parts_.catalog.tables.ListBucket(bucket)))
    moment_[record.id] = record;
  return {};
}

bool Transaction::IsPastMoment(const query::SnapshotRead& read) const {
  const auto then = moment_.find(read.table_id);
  const OpenTable* open = state_.seen.Find(read.table_id);
  return then != moment_.end() && !read.metadata_path.empty() &&
         read.version != then->second.version && (open == nullptr || !open->table);
}

Status Transaction::AdvanceMoment(const std::string& bucket,
                                  std::span<const query::SnapshotRead> read) {
  if (std::ranges::none_of(read, std::bind_front(&Transaction::IsPastMoment, this))) return {};
  auto before = std::exchange(moment_, {});
  const Status listed = FixMoment(bucket);
  const auto is_overtaken = [&](const OpenTable& open) {
    const auto now = moment_.find(open.record.id);
    return open.table && now != moment_.end() && now->second.version != open.record.version;
  };
  if (!listed || std::ranges::any_of(std::views::values(state_.seen.tables), is_overtaken))
    moment_ = std::move(before);
  return listed;
}

Result<bool> Transaction::GoBackToMoment(std::span<const query::SnapshotRead> read) {
  bool has_gone_back = false;
  for (query::SnapshotRead each : read) {
    if (!IsPastMoment(each)) continue;
    const catalog::TableRecord& then = moment_.at(each.table_id);
    each.version = then.version;
    each.metadata_path = then.metadata_path;
    FIRN_TRY(Open(each));
    has_gone_back = true;
  }
  return has_gone_back;
}

Result<OpenTable*> Transaction::Stage(const catalog::TableName& name, catalog::Kind kind) {
  return OpenName(
      {staged_.emplace_back(FIRN_TRY(parts_.catalog.tables.ReserveAhead(name, kind))), name});
}

Status Transaction::Alter(OpenTable& open, std::vector<iceberg::Update> updates) {
  const catalog::Context& context = parts_.catalog.context;
  const table::TableFiles files(context.warehouse, open.record.id);
  const iceberg::TableMetadata nothing{.uuid = files.table_id(), .location = files.Location()};
  open.table = WithOnlyHeads(
      files, FIRN_TRY(iceberg::ApplyUpdates(open.table ? open.table->metadata : nothing, updates,
                                            context.clock.NowMs())));
  FIRN_TRY(table::ParseSettings(open.table->metadata.properties));
  state_.edits[open.record.id].updates.append_range(std::views::as_rvalue(updates));
  return {};
}

Status Transaction::ExpectFiles(const OpenTable& open) {
  const std::string& id = open.record.id;
  if (open.IsNew() || !written_[id].empty()) return {};
  // So that a sweep finds the files, should the server die before the commit.
  const catalog::TableChanges& changes = parts_.catalog.changes;
  return changes.WriteFor({id},
                          [&](db::Session& session) { return changes.NoteUpload(session, id); });
}

Result<table::Settings> Transaction::SettingsOf(const OpenTable& open) const {
  catalog::TableRecord record = open.record;
  record.name = open.name;
  return catalog::SettingsOf(parts_.catalog.context.database, record,
                             open.table->metadata.properties);
}

Status Transaction::Commit(const Caller& caller, bool is_serializable) {
  contested_.reset();
  for (const auto& [id, open] : state_.seen.tables) {
    if (!open.IsNew() && open.table) contested_ = open.record.name;
  }
  Status outcome;
  {
    Publication publication(*this, caller);
    outcome = Catching(ErrorKind::kInternal, [&] {
                return publication.Gather(is_serializable);
              }).and_then([&] { return publication.Publish(); });
    publication.Finish(outcome);
  }
  if (Is(outcome, ErrorKind::kOutcomeUnknown)) {
    // The sweep will find out which of them the tables have.
    written_.clear();
    std::erase_if(staged_,
                  [&](const auto& record) { return temporary_.seen.Find(record.id) == nullptr; });
  }
  if (outcome) {
    temporary_ = {};
    for (auto& [id, open] : state_.seen.tables) {
      if (open.is_dropped) continue;
      if (IsTemporary(open)) {
        temporary_.edits[id] = std::move(state_.edits[id]);
        temporary_.seen.tables[id] = std::move(open);
      } else {
        std::erase_if(staged_, [&](const catalog::TableRecord& record) { return record.id == id; });
      }
    }
  }
  Rollback();
  return outcome ? outcome : AsLostRace(std::move(outcome).error());
}

Result<std::shared_ptr<void>> Transaction::TakeContestedTurn(const Caller& caller) {
  if (!contested_) return nullptr;
  std::shared_ptr<void> turn = FIRN_TRY(parts_.loader.TakeTurn(*contested_, caller.wanted));
  turn_ = turn;
  return turn;
}

void Transaction::Rollback() {
  state_ = temporary_;
  pins_.clear();
  moment_.clear();
  Tidy();
}

void Transaction::DropTemporaryTables() {
  temporary_ = {};
  Rollback();
}

void Transaction::Tidy() {
  catalog::Catalog& catalog = parts_.catalog;
  const auto is_kept = [&](const std::string& id) { return state_.seen.Find(id) != nullptr; };
  for (const auto& [id, uris] : written_) {
    // A staged table's files go with its folder.
    if (uris.empty() || std::ranges::contains(staged_, id, &catalog::TableRecord::id)) continue;
    catalog.guard.Discard({catalog.context.warehouse, id}, std::vector(std::from_range, uris));
  }
  written_.clear();
  std::erase_if(staged_, [&](const catalog::TableRecord& record) {
    if (is_kept(record.id)) return false;
    LogIfFailed("giving up a new table", catalog.tables.Retire(record, catalog::TableState::kPurged,
                                                               catalog::IfChanged::kFail));
    return true;
  });
}

}  // namespace firn::sql
