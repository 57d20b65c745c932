// INSERT, UPDATE, DELETE, MERGE and TRUNCATE, which all end as rows to remove and rows to add.
#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "load/row_validator.h"
#include "sql/commands.h"
#include "table/read/row_reader.h"

namespace firn::sql {
namespace {

using Verb = engine::Command::Verb;

class RowChange {
 public:
  RowChange(const CommandRun& run, Verb verb, query::OpenTable& open, const std::string& branch,
            const Resources& resources)
      : run_(run),
        verb_(verb),
        open_(open),
        changes_(open.branches[branch]),
        edit_(run.transaction.state().edits.at(open.record.id).branches[branch]),
        resources_(resources),
        writer_(run.transaction, open, branch, run.caller, resources),
        positions_(run.addressed_files.size()) {}

  Status Run() {
    if (verb_ == Verb::kOverwrite || verb_ == Verb::kTruncate) {
      changes_ = {.replaces_all = true};
      edit_ = {};
    }
    // An update or a delete conflicts only with a change of its own rows.
    if (changes_.replaces_all || verb_ == Verb::kMerge || verb_ == Verb::kUpsert)
      edit_.needs_same_rows = true;
    FIRN_TRY(writer_.Start());
    if (verb_ != Verb::kDelete && run_.rows.count > 0) FIRN_TRY(OpenContract());
    FIRN_TRY(run_.rows.batches.Replay(std::bind_front(&RowChange::Take, this)));
    FIRN_TRY(writer_.Finish(false));
    const int64_t removed = FIRN_TRY(NoteRemoved());
    if (verb_ != Verb::kTruncate)
      run_.done.rows = verb_ == Verb::kDelete ? removed : run_.rows.count;
    edit_.assigned.insert_range(run_.command.assigned);
    for (const query::SnapshotRead& each : run_.done.read) {
      if (each.changed_branch.empty() &&
          !std::ranges::contains(edit_.sources, each.table_id, &query::SnapshotRead::table_id))
        edit_.sources.push_back(each);
    }
    return {};
  }

 private:
  // Unique keys are checked at the commit, when no other writer can add one.
  Status OpenContract() {
    catalog::Catalog& catalog = run_.catalog();
    db::Database& database = catalog.context.database;
    if (IsTemporary(open_)) return {};
    contract_ = FIRN_TRY(open_.IsNew() ? contracts::ContractToInherit(database, open_.name)
                                       : contracts::ContractOf(database, open_.record.id));
    if (!contract_) return {};
    const iceberg::Schema& schema = writer_.stored().schema;
    // A row may refer to one that the transaction has added to another table. The checks after the
    // commit see both.
    const bool has_other_tables = run_.transaction.state().edits.size() > 1;
    std::erase_if(contract_->terms.checks, [&](const contracts::QualityCheck& check) {
      return (has_other_tables && check.kind == contracts::QualityCheck::Kind::kReference) ||
             !contracts::Bind({.checks = {check}}, schema);
    });
    const load::Destination table(catalog, open_.name, open_.table);
    validator_.emplace(FIRN_TRY(load::RowValidator::Make(
        catalog, *contract_, table, schema, formats::Mode::kUpsert, resources_, notices_)));
    return {};
  }

  Status Take(table::Batch batch) {
    FIRN_TRY(run_.caller.wanted());
    if (verb_ == Verb::kInsert || verb_ == Verb::kOverwrite) {
      edit_.has_inserts = true;
      return Add(*batch);
    }
    const auto& addresses = static_cast<const arrow::Int64Array&>(*batch->column(0));
    edit_.has_inserts = edit_.has_inserts || addresses.null_count() > 0;
    for (const std::optional<int64_t> address : addresses) {
      if (address)
        positions_[*address >> query::kPositionBits].push_back(
            *address & ((int64_t{1} << query::kPositionBits) - 1));
    }
    if (verb_ == Verb::kDelete) return {};
    const auto& writes = static_cast<const arrow::BooleanArray&>(*batch->column(1));
    std::vector<int64_t> only_removed;
    for (int64_t row = 0; row < writes.length(); ++row) {
      if (!writes.Value(row)) only_removed.push_back(row);
    }
    for (int i = 0; i < 2; ++i) batch = FIRN_TRY(table::FromArrow(batch->RemoveColumn(0)));
    return Add(*FIRN_TRY(table::Without(batch, only_removed)));
  }

  Status Add(const arrow::RecordBatch& given) {
    formats::Rows rows{FIRN_TRY(ConformRows(given, writer_.stored().schema, run_.rows.zone))};
    if (validator_) {
      FIRN_TRY(validator_->LookUp(std::array<const formats::Rows*, 1>{&rows}));
      FIRN_TRY(validator_->Check(rows));
      if (!rows.faults.empty()) return RefuseRow(rows.faults.begin()->second);
    }
    return writer_.Add(rows.batch);
  }

  // Returns how many rows that is.
  Result<int64_t> NoteRemoved() {
    int64_t removed = 0;
    for (const auto& [uri, positions] : std::views::zip(run_.addressed_files, positions_)) {
      if (positions.empty()) continue;
      auto rows = std::make_shared<iceberg::Positions>();
      rows->AddMany(positions);
      removed += rows->Count();
      if (verb_ != Verb::kDelete && rows->Count() < std::ssize(positions)) {
        return Coded(
            "Cardinality",
            Invalid(
                "the statement would change a row of {} a second time, as more than one row of its "
                "source matches it; make the source's rows unique",
                open_.name.ToString()));
      }
      std::shared_ptr<const iceberg::Positions>& all = changes_.removed[uri];
      if (all) rows->AddAll(*all);
      all = std::move(rows);
    }
    return removed;
  }

  const CommandRun& run_;
  const Verb verb_;
  query::OpenTable& open_;
  query::RowChanges& changes_;
  BranchEdit& edit_;
  const Resources& resources_;
  RowWriter writer_;
  std::optional<contracts::StoredContract> contract_;
  formats::Notices notices_;
  std::optional<load::RowValidator> validator_;
  std::vector<std::vector<int64_t>> positions_;  // For each addressed file.
};

}  // namespace

Status ChangeRows(const CommandRun& run, Verb verb, query::OpenTable& open,
                  const std::string& branch) {
  const Budget::Share share =
      FIRN_TRY(ShareFor(run.transaction.parts(), run.caller, run.rows.bytes));
  return RowChange(run, verb, open, branch, *share).Run();
}

Status RunRowChange(const CommandRun& run) {
  constexpr std::string_view kNames[] = {"INSERT", "INSERT", "INSERT",        "UPDATE",
                                         "MERGE",  "DELETE", "TRUNCATE TABLE"};
  run.done.command = kNames[std::to_underlying(run.command.verb)];
  const query::SnapshotRead& target = *std::ranges::find_if(
      run.done.read, [](const query::SnapshotRead& each) { return !each.changed_branch.empty(); });
  return ChangeRows(run, run.command.verb, *FIRN_TRY(run.transaction.Open(target)),
                    target.changed_branch);
}

}  // namespace firn::sql
