#include "pgstream/table_commit.h"

#include "base/parallel.h"
#include "contracts/stored_contract.h"
#include "iceberg/alter.h"
#include "load/loaded_files.h"
#include "table/index/index_builder.h"
#include "table/marks.h"

namespace firn::pgstream {
namespace {

using iceberg::Update;

// Some changes as rows of the table. A change of key is two: the old key's removal, and the row.
class ChangedRows {
 public:
  ChangedRows(const Binding& binding, TextRows rows)
      : fields_(binding.schema.fields), rows_(std::move(rows)), cells_(fields_.size()) {
    for (const iceberg::Field& field : fields_)
      is_key_.push_back(std::ranges::contains(binding.Key(), field.id));
  }

  void UseLayout(const std::vector<int32_t>& layout) {
    width_ = layout.size();
    places_.clear();
    for (const iceberg::Field& field : fields_)
      places_.push_back(std::ranges::find(layout, field.id) - layout.begin());
  }

  Status Add(std::string_view message) {
    FIRN_TRY(change_.Read(message));
    for (const std::vector<Cell>* tuple : {&change_.before, &change_.after}) {
      if (!tuple->empty() && tuple->size() != width_)
        return Unavailable("PostgreSQL sent a row with other columns than it had announced");
    }
    if (change_.after.empty()) return AddRemoval();
    bool moves = false;
    for (size_t i = 0; !change_.before.empty() && i < fields_.size(); ++i) {
      if (places_[i] == width_) continue;
      const Cell& old = change_.before[places_[i]];
      Cell& now = change_.after[places_[i]];
      if (now.kind == Cell::Kind::kUnchanged && old.kind == Cell::Kind::kText) now = old;
      moves = moves || (is_key_[i] && now.text != old.text);
    }
    if (moves) FIRN_TRY(AddRemoval());
    bool is_partial = false;
    for (size_t i = 0; i < fields_.size(); ++i) {
      cells_[i] = places_[i] == width_ ? Cell() : change_.after[places_[i]];
      if (cells_[i].kind != Cell::Kind::kUnchanged) continue;
      is_partial = true;
      std::vector<bool>& flags = part_.unchanged[fields_[i].id];
      flags.resize(rows_.rows());
      flags.push_back(true);
    }
    if (moves && is_partial) part_.moved.push_back(rows_.rows());
    return rows_.Add(cells_);
  }

  int32_t faulty_field() const { return rows_.faulty_field(); }

  Result<load::Upsert::Changes> Take() {
    for (std::vector<bool>& flags : std::views::values(part_.unchanged)) flags.resize(rows_.rows());
    part_.batch = FIRN_TRY(rows_.Take());
    return std::exchange(part_, {});
  }

 private:
  Status AddRemoval() {
    for (size_t i = 0; i < fields_.size(); ++i)
      cells_[i] = is_key_[i] ? change_.before[places_[i]] : Cell();
    part_.removals.push_back(rows_.rows());
    return rows_.Add(cells_);
  }

  const std::vector<iceberg::Field>& fields_;
  TextRows rows_;
  std::vector<bool> is_key_;
  size_t width_ = 0;
  std::vector<size_t> places_;  // Of each column in the log's rows. `width_` if they lack it.
  RowChange change_;
  std::vector<Cell> cells_;
  load::Upsert::Changes part_;
};

}  // namespace

TableCommit::~TableCommit() {
  std::vector<std::string> unused;
  if (dropper_) unused = dropper_->written();
  if (writer_)
    unused.append_range(std::views::transform(writer_->Written(), &iceberg::DataFile::path));
  std::erase_if(unused, [&](const std::string& uri) { return kept_.contains(uri); });
  if (!unused.empty()) setting_.catalog.guard.Discard(table_->files, unused);
}

Result<std::vector<Update>> TableCommit::DefinitionUpdates(
    const iceberg::TableMetadata& now) const {
  const auto stored = now.properties.find(table::kBindingProperty);
  if (stored == now.properties.end() || stored->second != changes_.stored)
    return Conflict("the table was stopped, rolled back or erased from meanwhile");
  iceberg::Schema schema = changes_.binding.schema;
  for (iceberg::Field& field : schema.fields) {
    if (const iceberg::Field* known = now.CurrentSchema().Find(field.id)) field.doc = known->doc;
  }
  std::vector<Update> updates = FIRN_TRY(iceberg::UpdatesToSetSchema(now, schema));
  if (const std::string text = Serialize(changes_.binding.ToJson()); text != changes_.stored)
    updates.emplace_back(iceberg::SetProperties{{{std::string(table::kBindingProperty), text}}});
  return updates;
}

// The snapshot is never committed. It lets the changes find their rows in the copy.
Status TableCommit::StageBase() {
  if (!changes_.truncates) copied_ = FIRN_TRY(changes_.copy->Files(metadata_));
  metadata_.refs.clear();
  if (copied_.empty() || changes_.chunks.empty()) return {};
  const catalog::Context& context = setting_.catalog.context;
  const int64_t now_ms = context.clock.NowMs();
  const std::vector<Update> staged =
      FIRN_TRY(table::ExtendBranch(setting_.catalog.tables.ManifestsOf(*table_).Of(metadata_),
                                   {.operation = "append", .added = copied_}, context.ids, now_ms));
  metadata_ = FIRN_TRY(iceberg::ApplyUpdates(metadata_, staged, now_ms));
  return {};
}

Status TableCommit::ReadChanges() {
  const std::vector<TableChanges::Chunk>& chunks = changes_.chunks;
  const bool is_resumed_copy = changes_.copy && changes_.copy->first != changes_.copy->last;
  const size_t step = 2 * static_cast<size_t>(resources_.threads);
  std::atomic<int32_t> misfit = 0;
  for (size_t first = 0; first < chunks.size(); first += step) {
    std::vector<load::Upsert::Changes> parts(std::min(step, chunks.size() - first));
    const Status read = ParallelFor(parts.size(), resources_.threads, [&](size_t i) -> Status {
      ChangedRows rows(changes_.binding, FIRN_TRY(TextRows::Make(changes_.binding.schema)));
      rows.UseLayout(*chunks[first + i].layout);
      if (Status added =
              batch_.ForEach(chunks[first + i], std::bind_front(&ChangedRows::Add, &rows));
          !added) {
        misfit = rows.faulty_field();
        return added;
      }
      parts[i] = FIRN_TRY(rows.Take());
      return setting_.wanted();
    });
    misfit_field_ = misfit;
    FIRN_TRY(read);
    for (const load::Upsert::Changes& part : parts) {
      // The parts of such a copy are of different times, so its row of the old key may be another.
      if (is_resumed_copy && !part.moved.empty())
        return Coded(load::kLacksKeptValue, Invalid("a key has changed during the copy"));
      FIRN_TRY(upsert_->Apply(part));
    }
  }
  return {};
}

Status TableCommit::WriteRows(const table::Manifests& table) {
  const iceberg::Schema& columns =
      upsert_->keeps_row_ids() ? stored_.schema : metadata_.CurrentSchema();
  writer_.emplace(
      table::TableWriter::Options{table_->files,
                                  metadata_,
                                  columns,
                                  settings_,
                                  setting_.catalog.context.ids,
                                  {resources_.threads, resources_.memory / 2, resources_.scratch},
                                  [this](int64_t) { return setting_.wanted(); }});
  FIRN_TRY(upsert_->Replay(table, live_, replaced_, columns,
                           [&](const table::Batch& batch) { return writer_->Write(batch); }));
  return writer_->Finish();
}

Status TableCommit::Prepare() {
  catalog::Catalog& catalog = setting_.catalog;
  pin_ = catalog.snapshot_uses.Pin(table_id_);
  table_ = FIRN_TRY(catalog.tables.LoadById(table_id_));
  const catalog::TableRecord record = FIRN_TRY(catalog.tables.FindById(table_id_));
  const iceberg::TableMetadata& before = table_->metadata;
  metadata_ = FIRN_TRY(
      iceberg::ApplyUpdates(before, FIRN_TRY(DefinitionUpdates(before)), before.last_updated_ms));
  // As the commit would, but where it is known which table is at fault.
  if (metadata_.current_schema_id != before.current_schema_id)
    FIRN_TRY(contracts::EnforceContract(setting_.database(), record, before, metadata_, false));
  if (Replaces()) FIRN_TRY(StageBase());
  if (changes_.chunks.empty()) return {};

  settings_ = FIRN_TRY(catalog::SettingsOf(setting_.database(), record, metadata_.properties));
  FIRN_TRY(catalog.changes.WriteFor({table_id_}, [&](db::Session& session) {
    return catalog.changes.NoteUpload(session, table_id_);
  }));
  const table::Manifests table = catalog.tables.ManifestsOf(*table_).Of(metadata_);
  const table::KeyColumns key{changes_.binding.Key()};
  index_hold_ = table::HoldNewIndexes(table_->files);
  table::UseKey(table, key);
  stored_ = FIRN_TRY(table::ReadSchema::OfStored(metadata_));
  upsert_.emplace(metadata_.CurrentSchema(), key, resources_, setting_.wanted);
  // The staged snapshot's row ids are not those that its files will get.
  if (Replaces()) upsert_->GiveNewRowIds();
  dropper_.emplace(settings_, catalog.context.ids, resources_,
                   [this](int64_t) { return setting_.wanted(); });
  FIRN_TRY(ReadChanges());
  FIRN_TRY(upsert_->SortKeys());
  FIRN_TRY(live_.MoveTo(table, metadata_.Head()));
  FIRN_TRY(upsert_->FindReplaced(table, live_, replaced_));
  FIRN_TRY(WriteRows(table));
  planned_ = FIRN_TRY(ChangeOn(table));
  return {};
}

Result<table::SnapshotChange> TableCommit::ChangeOn(const table::Manifests& table) {
  table::SnapshotChange change{.operation = "append", .added = writer_->Written()};
  const bool adds = !change.added.empty();
  FIRN_TRY(live_.MoveTo(table, table.metadata().Head()));
  FIRN_TRY(upsert_->FindReplaced(table, live_, replaced_));
  if (FIRN_TRY(dropper_->Drop(table, live_, replaced_, change)) > 0 && change.operation == "append")
    change.operation = adds ? "overwrite" : "delete";
  return change;
}

Result<std::vector<Update>> TableCommit::Build(const table::Manifests& now) {
  const catalog::Context& context = setting_.catalog.context;
  FIRN_TRY(context.database.ReadOnce(std::bind_front(&Definition::CheckCurrent, &setting_.stream)));
  std::vector<Update> updates = FIRN_TRY(DefinitionUpdates(now.metadata()));
  if (FIRN_TRY(MarkedIn(setting_.stream, now.metadata())).position !=
      FIRN_TRY(MarkedIn(setting_.stream, table_->metadata)).position)
    return Conflict("another server has committed the stream's changes");
  if (!Replaces() && !upsert_) return updates;
  const int64_t now_ms = context.clock.NowMs();
  const iceberg::TableMetadata next =
      FIRN_TRY(iceberg::ApplyUpdates(now.metadata(), updates, now_ms));
  const table::Manifests table = now.Of(next);
  table::SnapshotChange change;
  if (Replaces()) {
    change = {.operation = next.Head() == nullptr && planned_.operation != "overwrite" &&
                                   planned_.operation != "delete"
                               ? "append"
                               : "overwrite",
              .added = copied_};
    std::erase_if(change.added, [&](const iceberg::DataFile& file) {
      return planned_.removed.contains(file.Identity());
    });
    change.added.append_range(planned_.added);
    FIRN_TRY(table::LiveFiles::Of(table, next.Head())).RemoveAll(change);
    change.summary[std::string(load::kReplacesAll)] = "true";
  } else {
    change = FIRN_TRY(ChangeOn(table));
  }
  // A copy is no batch, so the state before it is never thinned out.
  if (!changes_.copy) change.summary[std::string(table::kBatchMark)] = "1";
  change.summary.insert(PositionMark(setting_.stream, batch_.end));
  change.summary["firn.load.stream"] = Serialize(JsonObject{{"name", setting_.stream.name},
                                                            {"source", setting_.stream.label},
                                                            {"lsn", FormatLsn(batch_.end.position)},
                                                            {"copied", changes_.copy != nullptr}});
  listed_ = {std::from_range, std::views::transform(change.added, &iceberg::DataFile::path)};
  updates.append_range(FIRN_TRY(table::ExtendBranch(table, change, context.ids, now_ms)));
  return updates;
}

catalog::CommitRequest TableCommit::Request() {
  const auto also = [this](db::Session& session) -> Status {
    if (!changes_.copy) return {};
    return session.Require("DELETE FROM postgres_copies WHERE table_id = ? AND copy_id = ?",
                           {table_id_, changes_.copy->id}, Conflict("the copy has been given up"));
  };
  return {.build = std::bind_front(&TableCommit::Build, this),
          .author = setting_.author(),
          .also = also};
}

Status TableCommit::Conclude(const Status& committed) {
  if (committed || Is(committed, ErrorKind::kOutcomeUnknown)) kept_ = listed_;
  // A sweep or an erasure has taken some of the copy's files.
  if (committed || !changes_.copy || committed.error().code != table::kUnreadableFile) return {};
  return ChangeBinding(setting_.catalog, table_id_, setting_.author(), std::identity());
}

Status TableCommit::Settle(const Status& outcome) const {
  if (outcome) return {};
  const Error& error = outcome.error();
  const bool has_lost_file = error.code == table::kUnreadableFile;
  const bool copies_anew = changes_.copy && (has_lost_file || error.code == kOvertaken ||
                                             error.code == load::kLacksKeptValue);
  const bool is_own =
      !has_lost_file && (Is(outcome, ErrorKind::kInvalid) || Is(outcome, ErrorKind::kTooLarge));
  if (!copies_anew && !is_own) return outcome;
  FIRN_TRY(ChangeBinding(setting_.catalog, table_id_, setting_.author(), [&](Binding next) {
    if (copies_anew || next.state == Binding::State::kStopped) return next;
    if (error.code == load::kLacksKeptValue) return CopyOrStop(next, error.message);
    if (error.code != kDoesNotFit) return next.Stopped(error.message);
    next.as_text.insert(changes_.binding.schema.NameOf(misfit_field_));
    return next.Stopped(error.message + "; a new copy makes it text");
  }));
  return Conflict("a table could not take its changes");
}

}  // namespace firn::pgstream
