#include "sql/table_commit.h"

#include "contracts/stored_contract.h"
#include "load/loaded_files.h"
#include "sql/moved_rows.h"
#include "sql/row_writer.h"
#include "table/index/key_search.h"
#include "table/read/row_reader.h"

namespace firn::sql {
namespace {

// Whether anything but maintenance may have moved the branch from `from` to `to`.
bool HaveRowsChanged(const iceberg::TableMetadata& table,
                     const std::optional<iceberg::Snapshot>& from, const iceberg::Snapshot* to) {
  for (const iceberg::Snapshot* each : table.Ancestry(to)) {
    if (from && each->id == from->id) return false;
    if (each->Operation() != "replace") return true;
    if (from && each->parent_id == from->id) return false;
  }
  return from.has_value() || to != nullptr;
}

std::optional<iceberg::Snapshot> CopyOf(const iceberg::Snapshot* snapshot) {
  return snapshot == nullptr ? std::nullopt : std::optional(*snapshot);
}

bool ChangesRows(const query::RowChanges& changes) {
  return changes.replaces_all || changes.has_held_rows || !changes.added.empty() ||
         !changes.removed.empty();
}

}  // namespace

class TableCommit::Branch {
 public:
  Branch(TableCommit& commit, std::string name)
      : commit_(commit),
        name_(std::move(name)),
        changes_(commit.open_.branches[name_]),
        edit_(commit.edit_.branches[name_]),
        base_(CopyOf(commit.open_.table->metadata.BaseOf(name_))),
        located_at_(base_),
        dropper_(commit.settings_, commit.transaction_.parts().catalog.context.ids,
                 commit.resources_, [&commit](int64_t) { return commit.caller_.wanted(); },
                 {.rewrites = changes_.added.empty() ? commit.settings_.deletes_rewrite
                                                     : commit.settings_.merges_rewrite}) {
    for (const auto& [uri, rows] : changes_.removed) {
      removed_[uri] = rows->Copy();
      removed_count_ += rows->Count();
    }
  }

  const std::string& name() const { return name_; }
  const table::RowDropper& dropper() const { return dropper_; }

  // Nothing if no row changes.
  Result<std::optional<table::SnapshotChange>> ChangeFor(const table::Manifests& now) {
    const iceberg::Snapshot* head = now.metadata().BaseOf(name_);
    if (edit_.needs_same_rows && HaveRowsChanged(now.metadata(), base_, head)) return Overtaken();
    if (!ChangesRows(changes_) || (head == nullptr && changes_.added.empty())) return std::nullopt;
    table::SnapshotChange change{.operation = "append", .added = changes_.added};
    if (!edit_.sources.empty()) change.summary = ReadMarks(edit_.sources);
    if (changes_.replaces_all || !removed_.empty()) {
      change.operation = changes_.added.empty() ? "delete" : "overwrite";
      FIRN_TRY(live_.MoveTo(now, head));
    }
    if (changes_.replaces_all) {
      live_.RemoveAll(change);
      change.summary[std::string(load::kReplacesAll)] = "true";
    } else if (!removed_.empty()) {
      FIRN_TRY(DropRemoved(now, head, change));
    }
    const std::optional<int64_t> head_id = head == nullptr ? 0 : head->id;
    if (std::exchange(keys_checked_at_, head_id) != head_id) {
      for (const std::vector<int32_t>& key : commit_.unique_keys_) {
        if (const Status unique = CheckUnique(now, head, key); !unique) {
          keys_checked_at_.reset();
          return Failure(unique.error());
        }
      }
    }
    return change;
  }

 private:
  Failure Overtaken() const {
    return Conflict("another writer has changed the rows of {} meanwhile",
                    commit_.open_.name.ToString());
  }

  Status DropRemoved(const table::Manifests& now, const iceberg::Snapshot* head,
                     table::SnapshotChange& change) {
    const auto is_live = [&](const std::string& uri) { return live_.Find(uri).has_value(); };
    if (!std::ranges::all_of(std::views::keys(removed_), is_live)) {
      const table::LiveFiles before = FIRN_TRY(table::LiveFiles::Of(now, &*located_at_));
      if (!FIRN_TRY(FollowMovedRows(now, before, live_, commit_.resources_, commit_.caller_.wanted,
                                    removed_)))
        return Overtaken();
    }
    located_at_ = CopyOf(head);
    // Those that another writer has removed too are not counted.
    return FIRN_TRY(dropper_.Drop(now, live_, removed_, change)) == removed_count_ ? Status()
                                                                                   : Overtaken();
  }

  Status CheckUnique(const table::Manifests& now, const iceberg::Snapshot* head,
                     const std::vector<int32_t>& key) const {
    const iceberg::Schema& schema = now.metadata().CurrentSchema();
    const auto is_assigned = [&](int32_t id) {
      return edit_.assigned.contains(schema.PathTo(id).front()->name);
    };
    if (changes_.added.empty() || (!edit_.has_inserts && std::ranges::none_of(key, is_assigned)))
      return {};
    const Resources& resources = commit_.resources_;
    const table::ReadSchema columns =
        FIRN_TRY(table::ReadSchema::OfColumns(now.metadata(), {key.begin(), key.end()}));
    table::KeySet keys({resources.threads, resources.memory / 2, resources.scratch});
    for (const iceberg::DataFile& file : changes_.added) {
      FIRN_TRY(table::ReadDataFile(
          now.files(), file, columns, resources.memory / 4,
          [&](const table::Batch& batch) { return keys.Add(*batch, columns.schema, key); }));
    }
    const auto name_of = [&](int32_t id) { return schema.NameOf(id); };
    const Failure duplicate =
        Coded("UniqueViolation",
              Invalid("two rows of {} would have the same key ({}); use ON CONFLICT or MERGE to "
                      "change the one that is there",
                      commit_.open_.name.ToString(),
                      fmt::to_string(fmt::join(std::views::transform(key, name_of), ", "))));
    bool is_repeated = false;
    FIRN_TRY(keys.Sort([&](int64_t) { is_repeated = true; }));
    if (is_repeated) return duplicate;
    if (changes_.replaces_all || head == nullptr) return {};
    return table::FindLiveKeys(
        {now, {key}, resources, nullptr, commit_.caller_.wanted}, head, keys,
        [&](const table::KeySet::Part&, const table::KeyMatch& match) {
          const auto own = removed_.find(match.data.file.path);
          return own != removed_.end() && own->second.Contains(match.position) ? Status()
                                                                               : duplicate;
        });
  }

  TableCommit& commit_;
  const std::string name_;
  const query::RowChanges& changes_;
  const BranchEdit& edit_;
  const std::optional<iceberg::Snapshot> base_;
  table::RowsByFile removed_;
  int64_t removed_count_ = 0;
  std::optional<iceberg::Snapshot> located_at_;  // The snapshot that has the files of `removed_`.
  std::optional<int64_t> keys_checked_at_;
  table::LiveFiles live_;
  table::RowDropper dropper_;
};

TableCommit::TableCommit(Transaction& transaction, query::OpenTable& open, TableEdit& edit,
                         const Caller& caller, std::set<std::string>& written)
    : transaction_(transaction), open_(open), edit_(edit), caller_(caller), written_(written) {}
TableCommit::~TableCommit() = default;

bool TableCommit::Writes() const {
  return !edit_.updates.empty() ||
         std::ranges::any_of(std::views::values(open_.branches), ChangesRows);
}

// No snapshot is to list a row that the transaction has added and then removed.
Status TableCommit::SettleOwnFiles(const std::string& branch, query::RowChanges& changes) {
  const auto spoiled = std::ranges::stable_partition(
      changes.added,
      [&](const iceberg::DataFile& file) { return !changes.removed.contains(file.path); });
  const std::vector<iceberg::DataFile> files(std::from_range, spoiled);
  changes.added.erase(spoiled.begin(), spoiled.end());
  RowWriter writer(transaction_, open_, branch, caller_, resources_);
  FIRN_TRY(writer.Start());
  for (const iceberg::DataFile& file : files) {
    FIRN_TRY(table::ReadRows(open_.table->files, query::UncommittedEntry(file),
                             *changes.removed.extract(file.path).mapped(), writer.stored(),
                             resources_.memory / 4, std::bind_front(&RowWriter::Add, &writer)));
  }
  return writer.Finish(true);
}

Status TableCommit::FindUniqueKeys() {
  const iceberg::Schema& schema = open_.table->metadata.CurrentSchema();
  if (!schema.identifier_field_ids.empty()) unique_keys_.push_back(schema.identifier_field_ids);
  db::Database& database = transaction_.parts().catalog.context.database;
  const auto contract = FIRN_TRY(open_.IsNew() ? contracts::ContractToInherit(database, open_.name)
                                               : contracts::ContractOf(database, open_.record.id));
  if (!contract) return {};
  for (const contracts::QualityCheck& check : contract->terms.checks) {
    const contracts::Contract alone{.checks = {check}};
    const auto bound = contracts::Bind(alone, schema);
    if (check.kind == contracts::QualityCheck::Kind::kUnique && bound &&
        !std::ranges::contains(unique_keys_, bound->at(0).columns))
      unique_keys_.push_back(bound->at(0).columns);
  }
  return {};
}

Result<catalog::CommitRequest> TableCommit::Prepare() {
  catalog::Catalog& catalog = transaction_.parts().catalog;
  int64_t bytes = 0;
  bool removes = false;
  for (const auto& [name, changes] : open_.branches) {
    for (const iceberg::DataFile& file : changes.added) bytes += file.size;
    removes = removes || changes.replaces_all || !changes.removed.empty();
  }
  // It waits for a statement that runs again in the table's turn, but holds up no other commit.
  if (!open_.IsNew() && !transaction_.HasTurn())
    FIRN_TRY(transaction_.parts().loader.TakeTurn(open_.record.name, caller_.wanted));
  const Budget::Share share = FIRN_TRY(ShareFor(transaction_.parts(), caller_, bytes));
  resources_ = *share;
  settings_ = FIRN_TRY(transaction_.SettingsOf(open_));
  for (auto& [name, changes] : open_.branches) FIRN_TRY(SettleOwnFiles(name, changes));
  if (!open_.branches.empty()) FIRN_TRY(FindUniqueKeys());
  for (const std::string& name : std::views::keys(edit_.branches))
    branches_.push_back(std::make_unique<Branch>(*this, name));
  if (removes) FIRN_TRY(transaction_.ExpectFiles(open_));
  if (!open_.IsNew() && (removes || !unique_keys_.empty()))
    FIRN_TRY(Build(catalog.tables.ManifestsOf(*FIRN_TRY(catalog.tables.LoadById(open_.record.id))),
                   false));

  catalog::CommitRequest request{
      .build = [this](const table::Manifests& now) { return Build(now, true); }};
  if (open_.IsNew()) request.requirements = {{iceberg::Requirement::Kind::kCreate}};
  return request;
}

Status TableCommit::CheckDefinition(const iceberg::TableMetadata& now,
                                    const iceberg::TableMetadata& next) const {
  const iceberg::TableMetadata& own = open_.table->metadata;
  bool fits = next.CurrentSchema().fields == own.CurrentSchema().fields &&
              next.format_version == own.format_version;
  if (const catalog::TablePtr& base = edit_.base; base && !edit_.updates.empty()) {
    const auto ids = [](const iceberg::TableMetadata& table) {
      return std::tuple(table.current_schema_id, table.last_column_id, table.last_partition_id);
    };
    fits = fits && ids(now) == ids(base->metadata);
  }
  for (const auto& [name, changes] : open_.branches) {
    for (const iceberg::DataFile& file : changes.added) {
      const iceberg::PartitionSpec* spec = next.FindSpec(file.spec_id);
      fits = fits && spec != nullptr && spec->fields == own.FindSpec(file.spec_id)->fields;
    }
  }
  return fits ? Status()
              : Conflict("another writer has changed the definition of {} meanwhile",
                         open_.name.ToString());
}

Result<std::vector<iceberg::Update>> TableCommit::Build(const table::Manifests& now,
                                                        bool is_final) {
  const catalog::Context& context = transaction_.parts().catalog.context;
  const int64_t now_ms = context.clock.NowMs();
  std::vector<iceberg::Update> updates = edit_.updates;
  const auto apply = [&] { return iceberg::ApplyUpdates(now.metadata(), updates, now_ms); };
  iceberg::TableMetadata next = FIRN_TRY(apply());
  FIRN_TRY(CheckDefinition(now.metadata(), next));
  listed_.clear();
  for (const std::unique_ptr<Branch>& branch : branches_) {
    const std::optional<table::SnapshotChange> change = FIRN_TRY(branch->ChangeFor(now.Of(next)));
    if (!change || !is_final) continue;
    for (const iceberg::DataFile& file : change->added) listed_.insert(file.path);
    // Each takes the next sequence number, but starts from its head as the transaction found it.
    std::vector<iceberg::Update> extension =
        FIRN_TRY(table::ExtendBranch(now.Of(next), *change, context.ids, now_ms, branch->name()));
    updates.append_range(extension);
    if (branch != branches_.back())
      next = FIRN_TRY(iceberg::ApplyUpdates(next, {extension.data(), 1}, now_ms));
  }
  return updates;
}

void TableCommit::HandOverFiles(bool is_committed) const {
  for (const std::unique_ptr<Branch>& branch : branches_)
    written_.insert_range(branch->dropper().written());
  if (is_committed)
    std::erase_if(written_, [&](const std::string& uri) { return listed_.contains(uri); });
}

}  // namespace firn::sql
