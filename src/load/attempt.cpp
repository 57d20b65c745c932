#include "load/attempt.h"

#include <ranges>

#include "base/units.h"
#include "catalog/commit/commit_audit.h"
#include "formats/debezium/debezium.h"
#include "table/marks.h"

namespace firn::load {
namespace {

// The events were compared with the table as it was at `seen`.
Status CheckNoEventsSince(const iceberg::Snapshot* seen, const iceberg::TableMetadata& now) {
  for (const iceberg::Snapshot* each : now.Ancestry(now.Head())) {
    if (seen != nullptr && each->id == seen->id) return {};
    const auto mode = each->summary.find(formats::kModeMark);
    if (mode != each->summary.end() &&
        mode->second == formats::kModes[static_cast<size_t>(formats::Mode::kCdc)])
      break;
    if (seen == nullptr && !each->parent_id) return {};
  }
  if (seen == nullptr && now.Head() == nullptr) return {};
  return Conflict("the table got other changes meanwhile; send these again");
}

}  // namespace

Status Attempt::Open() {
  table_ = FIRN_TRY(Destination::Open(catalog_, request_.table));
  table_->SetBranch(options_.branch);
  const std::string id = table_->is_new() ? "" : table_->table()->files.table_id();
  if (!request_.table_id.empty() && id != request_.table_id)
    return catalog::NoSuchTable(request_.table.ToString());
  db::Database& database = catalog_.context.database;
  contract_ = FIRN_TRY(id.empty() ? contracts::ContractToInherit(database, request_.table)
                                  : contracts::ContractOf(database, id));
  if (!id.empty()) FIRN_TRY(guessed_.Open(table_->table()));
  outcome_.run_id = options_.run_id.empty() ? catalog_.context.ids.Uuid() : options_.run_id;
  outcome_.row_batches.resize(request_.row_batches.size());
  return formats::ChooseKey(table_->AsItIs(options_).schema,
                            contract_ ? contract_->terms.key : std::vector<std::string>(),
                            options_);
}

Result<Outcome> Attempt::Run(const std::function<Status()>& take_turn) {
  FIRN_TRY(Open());
  formats::Existing existing = table_->AsItIs(options_);
  if (options_.mode == formats::Mode::kCdc && !table_->is_new() &&
      !std::ranges::contains(existing.schema.fields, formats::kPositionColumn,
                             &iceberg::Field::name))
    existing.schema.fields.push_back({++existing.last_column_id,
                                      std::string(formats::kPositionColumn),
                                      {iceberg::TypeId::kString}});

  if (request_.row_batches.empty()) {
    const std::optional<iceberg::Schema> schema = FIRN_TRY(FitFiles(existing));
    if (!schema) return Conclude();
    FIRN_TRY(Start(*schema));
    FIRN_TRY(files_.Read(load_->schema(), *router_));
  } else {
    FIRN_TRY(Start(FIRN_TRY(FitRowBatches(existing))));
    FIRN_TRY(TakeRowBatches());
    const auto is_refused = [](const BatchResult& each) { return !each.accepted; };
    if (std::ranges::all_of(outcome_.row_batches, is_refused) ||
        (request_.release && router_->rows_taken() == 0))
      return Conclude();
    // The buffer tries them apart, so that a refused request leaves no column behind.
    if (std::ranges::any_of(outcome_.row_batches, is_refused) &&
        (guessed_.has_changes() ||
         (options_.evolve && load_->schema().fields != existing.schema.fields)))
      return Invalid("a request among these is refused");
  }
  if (options_.mode == formats::Mode::kCdc) FIRN_TRY(take_turn());
  FIRN_TRY(Finish());
  FIRN_TRY(take_turn());
  FIRN_TRY(Commit());
  return Conclude();
}

// Nothing if there is nothing to load.
Result<std::optional<iceberg::Schema>> Attempt::FitFiles(formats::Existing existing) {
  if (!FIRN_TRY(files_.Choose(table_->table()))) return std::nullopt;
  std::vector<formats::Shape> columns = FIRN_TRY(files_.InferColumns(guessed_.Unsettled(existing)));
  if (columns.empty() && !existing.schema.fields.empty() &&
      options_.mode != formats::Mode::kOverwrite)
    return std::nullopt;
  if (columns.empty()) return files_.NothingToLoad();
  FIRN_TRY(guessed_.Settle(existing, columns, options_, contract_));
  return FIRN_TRY(formats::FitSchema(existing, std::move(columns), options_, notices_));
}

Result<iceberg::Schema> Attempt::FitRowBatches(formats::Existing existing) {
  // A value that is too wide is its row's fault, unless the table may grow.
  formats::Options lenient = options_;
  lenient.quarantine = true;
  const formats::Existing unsettled = guessed_.Unsettled(existing);
  std::vector<formats::Shape> columns;
  for (const auto& [row_batch, result] :
       std::views::zip(request_.row_batches, outcome_.row_batches)) {
    const bool is_json = row_batch->batches.empty();
    if (is_json && !options_.evolve && guessed_.empty()) continue;
    Result<std::vector<formats::Shape>> more =
        row_batch->InferColumns(unsettled.schema.fields, options_);
    if (options_.evolve) FIRN_TRY(more);
    if (!is_json) {
      result.accepted = more.and_then([&](const auto& own) -> Status {
        if (!options_.evolve) FIRN_TRY(formats::FitSchema(existing, own, lenient, notices_));
        return formats::CheckUpsertColumns(existing.schema, own, options_);
      });
    }
    if (more && result.accepted) FIRN_TRY(formats::MergeShapes(columns, *std::move(more)));
  }
  FIRN_TRY(guessed_.Settle(existing, columns, options_, contract_));
  return options_.evolve ? formats::FitSchema(existing, std::move(columns), lenient, notices_)
                         : existing.schema;
}

Status Attempt::Start(const iceberg::Schema& schema) {
  FIRN_TRY(table_->Prepare(schema, options_));
  guessed_.NoteNew(table_->metadata().CurrentSchema(), options_);
  if (contract_ && table_->is_new()) {
    // An inherited check that does not fit the new columns is left to fail after the commit.
    std::erase_if(contract_->terms.checks, [&](const contracts::QualityCheck& check) {
      return !contracts::Bind({.checks = {check}}, table_->metadata().CurrentSchema());
    });
  } else if (contract_) {
    // As the commit would, but before the work.
    FIRN_TRY(contracts::EnforceContract(
        catalog_.context.database, {table_->table()->files.table_id(), table_->name()},
        table_->table()->metadata, table_->metadata(), false, guessed_.untyped()));
  }
  load_ = FIRN_TRY(
      TableLoad::Start(*table_, options_, catalog_.context.ids, resources_, [this](int64_t rows) {
        rows_written_ += rows;
        return is_finishing_ ? request_.progress({"writing", rows_written_, router_->rows_taken()})
                             : Status();
      }));
  router_ = FIRN_TRY(RowRouter::Start({catalog_, *table_, *load_, options_, contract_, resources_,
                                       notices_, rejected_, request_.release != nullptr}));
  return {};
}

Status Attempt::TakeRowBatches() {
  std::vector<std::vector<formats::Rows>> parts(request_.row_batches.size());
  std::vector<Delivery> deliveries;
  for (const auto& [row_batch, result, own] :
       std::views::zip(request_.row_batches, outcome_.row_batches, parts)) {
    if (!result.accepted) continue;
    Result<std::vector<formats::Rows>> converted =
        row_batch->Convert(load_->schema(), options_, resources_.threads);
    if (Is(converted, ErrorKind::kInvalid) && !row_batch->batches.empty()) {
      result.accepted = Failure(converted.error());
      continue;
    }
    if (!converted) return Failure(converted.error());
    own = *std::move(converted);
    deliveries.push_back(
        {row_batch->source, row_batch->batches.empty() ? "line" : "row", own, result});
  }
  return router_->Take(deliveries);
}

// So many bad rows mean a wrong file, which is not to take the place of good rows.
Status Attempt::CheckBadShare() const {
  const int64_t bad = router_->rows_quarantined();
  const int64_t all = bad + router_->rows_taken();
  const bool overwrites = options_.mode == formats::Mode::kOverwrite;
  const bool updates = options_.mode == formats::Mode::kUpsert && load_->figures().rows_removed > 0;
  if (bad == 0 || !request_.row_batches.empty() || (!overwrites && !updates)) return {};
  if (bad == all)
    return Invalid("every row is bad, so the overwrite would only delete. The first is in {}",
                   router_->first_fault());
  if (static_cast<double>(bad) * 100 <= static_cast<double>(all) * options_.max_bad_percent)
    return {};
  return Invalid(
      "the load would replace rows, but more than {}% of its own are bad: {} of {}. The first is "
      "in {}. Nothing was loaded; mend them, or allow more with --max-bad-rows",
      options_.max_bad_percent, WithCommas(bad), WithCommas(all), router_->first_fault());
}

Status Attempt::Finish() {
  is_finishing_ = true;
  newest_ = table_->is_new()
                ? table_->table()
                : FIRN_TRY(catalog_.tables.LoadById(table_->table()->files.table_id()));
  outcome_.figures.rows_superseded =
      FIRN_TRY(router_->Finish(catalog_.tables.ManifestsOf(*newest_)));
  outcome_.rows_quarantined = router_->rows_quarantined();
  return CheckBadShare();
}

Result<NamedCommit> Attempt::OwnCommit(const Properties& shared) {
  Properties summary = request_.summary;
  summary.insert_range(shared);
  summary[formats::kModeMark] = formats::kModes[static_cast<size_t>(options_.mode)];
  if (outcome_.rows_quarantined > 0)
    summary["firn.load.quarantined"] = std::to_string(outcome_.rows_quarantined);
  const catalog::TablePtr now =
      table_->is_new() ? nullptr : FIRN_TRY(catalog_.tables.LoadById(newest_->files.table_id()));
  std::vector<LoadedFile> loaded = FIRN_TRY(files_.Claim(now, summary));
  NamedCommit commit = FIRN_TRY(table_->Request(
      [this](const table::Manifests& table) -> Result<table::SnapshotChange> {
        if (request_.confirm) FIRN_TRY(request_.confirm(table.metadata()));
        if (options_.mode == formats::Mode::kCdc)
          FIRN_TRY(CheckNoEventsSince(newest_->metadata.Head(), table.metadata()));
        FIRN_TRY(guessed_.Confirm(table));
        return load_->ChangeFor(table);
      },
      std::move(summary)));
  commit.second.author = request_.author;
  commit.second.baseline_schema = guessed_.untyped();
  commit.second.also = [this, loaded = std::move(loaded)](db::Session& session) -> Status {
    const std::string& table_id = table_->table()->files.table_id();
    FIRN_TRY(
        NoteLoadedFiles(session, table_id, table_->snapshot_id(), table_->snapshot_ms(), loaded));
    FIRN_TRY(guessed_.Save(session, table_id));
    if (outcome_.rows_quarantined > 0 && options_.missing == formats::Missing::kKeep)
      FIRN_TRY(catalog::WriteAttributes(session, table_id, formats::kPartialRowsKind,
                                        {{{"upsert", ""}}}));
    outcome_.snapshot_id = table_->snapshot_id();
    return request_.also ? request_.also(session, outcome_) : Status();
  };
  return commit;
}

Status Attempt::Commit() {
  FIRN_TRY(request_.progress({"writing", router_->rows_taken(), router_->rows_taken()}));
  Properties shared{{std::string(table::kRunIdMark), outcome_.run_id}};
  // A replay is no batch of a stream, so the state before it is never thinned out.
  if (!request_.row_batches.empty() && !request_.release)
    shared.emplace(table::kBatchMark, std::to_string(request_.row_batches.size()));
  std::vector<NamedCommit> changes;
  changes.push_back(FIRN_TRY(OwnCommit(shared)));
  for (SideTable* side : router_->SideTables()) changes.push_back(FIRN_TRY(side->Finish(shared)));
  if (request_.release) changes.push_back(FIRN_TRY(request_.release(outcome_)));
  if (request_.beside) changes.push_back(request_.beside(outcome_));
  // Whoever may write the table has firn write beside it.
  for (auto& [name, change] : std::views::drop(changes, 1))
    change.author.actor = request_.author.actor;
  const Status committed = Catching(
      ErrorKind::kOutcomeUnknown, [&] { return catalog_.committer.CommitAll(std::move(changes)); });
  if (Is(committed, ErrorKind::kOutcomeUnknown)) {
    table_->Disown();
    for (SideTable* side : router_->SideTables()) side->table().Disown();
  }
  FIRN_TRY(committed);
  if (table_->made_namespace())
    catalog_.audit.Record(
        std::array{catalog::AuditEntryOfNew(table_->name().space, request_.author.actor)});
  outcome_.created = table_->is_new();
  outcome_.snapshot_id = table_->snapshot_id();
  const int64_t superseded = outcome_.figures.rows_superseded;
  outcome_.figures = load_->figures();
  outcome_.figures.rows_superseded = superseded;
  return {};
}

Outcome Attempt::Conclude() {
  outcome_.quarantine = QuarantineOf(request_.table);
  outcome_.files = files_.outcomes();
  outcome_.notices = std::move(notices_).Take();
  return std::move(outcome_);
}

}  // namespace firn::load
