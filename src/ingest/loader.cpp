#include "ingest/loader.h"

#include <ranges>

#include <arrow/record_batch.h>

#include "base/text.h"
#include "base/units.h"
#include "catalog/commit_audit.h"
#include "ingest/quarantine.h"
#include "table/row_reader.h"

namespace firn::ingest {
namespace {

constexpr int kMaxAttempts = 4;
// The snapshot's summary is in every later metadata file, so it names no more than these.
constexpr size_t kMaxFilesInSummary = 50;

// One try at a load, against the table as it is when this starts.
class Attempt {
 public:
  Attempt(catalog::Catalog& catalog, const Request& request, const table::Resources& resources,
          bool may_guess)
      : catalog_(catalog),
        request_(request),
        options_(request.options),
        resources_(resources),
        may_guess_(may_guess),
        quarantine_(catalog, request.table, {1, resources.memory / 8, resources.scratch}) {}

  Result<Outcome> Run(Keyed<std::mutex>& committing) {
    table_ = FIRN_TRY(Destination::Open(catalog_, request_.table));
    FIRN_TRY(ChooseFiles());
    if (!request_.rows && reads_.empty()) return Conclude();
    const Existing existing = table_->AsItIs(options_);
    std::vector<Shape> columns = FIRN_TRY(Survey(existing));
    if (columns.empty() && !existing.schema.fields.empty() && options_.mode != Mode::kOverwrite)
      return Conclude();
    if (columns.empty())
      return Invalid("there is nothing to load: {} has neither rows nor a header",
                     reads_.size() == 1 ? reads_[0].name : "each file");
    FIRN_TRY(table_->Prepare(FIRN_TRY(FitSchema(existing, std::move(columns), options_, notices_)),
                             options_));
    FIRN_TRY(Write());

    const KeyLock lock(committing, request_.table.ToString());
    FIRN_TRY(Commit());
    return Conclude();
  }

  bool has_guessed() const { return has_guessed_; }

 private:
  struct Read {
    std::string name;
    int64_t bytes = 0;
    size_t file = 0;  // In the outcome.
    std::unique_ptr<Source> source;
  };

  // The same bytes are other rows where their folders give them other values.
  std::string IdentityOf(const Input& file) const {
    const FolderValues folders = FolderValuesOf(file.name, options_);
    return folders.names.empty() ? file.sha256
                                 : Sha256Hex(file.sha256 + Serialize(ToJsonArray(folders.values)));
  }

  // An overwrite skips none, since it removes the rows that they brought before.
  Result<std::optional<catalog::LoadedFile>> EarlierLoad(const Input& file,
                                                         const catalog::TablePtr& table) const {
    if (!table || options_.force || options_.mode == Mode::kOverwrite) return std::nullopt;
    return catalog::FindLoaded(catalog_.context.database, table->files.table_id(), table->metadata,
                               IdentityOf(file));
  }

  Status ChooseFiles() {
    std::map<std::string, std::string_view> seen;
    for (const Input& file : request_.files) {
      const auto earlier = FIRN_TRY(EarlierLoad(file, table_->table()));
      const auto [twin, is_first] = seen.try_emplace(IdentityOf(file), file.name);
      // In an upsert the last of them counts, and it repeats no row.
      const bool repeated = !is_first && !options_.force && options_.mode != Mode::kUpsert;
      if (earlier) {
        notices_.Add(fmt::format(
            "{}: skipped, as it was loaded {}at {}; --force loads it again", file.name,
            earlier->name == file.name || earlier->name.empty() ? "" : "as " + earlier->name + " ",
            FormatIsoTime(earlier->at_ms)));
      } else if (repeated) {
        notices_.Add(fmt::format("{}: skipped, as it is the same as {}; --force loads both",
                                 file.name, twin->second));
      } else {
        reads_.push_back({file.name, file.bytes->info().size, outcome_.files.size()});
        total_bytes_ += reads_.back().bytes;
      }
      outcome_.files.push_back({&file, 0, earlier || repeated});
    }
    return {};
  }

  Result<std::vector<Shape>> Survey(const Existing& existing) {
    if (request_.rows) reads_.push_back({"the query"});
    const std::vector<iceberg::Field> known = KnownColumns(existing.schema, options_);
    std::vector<Shape> columns;
    progress_ = {"checking", 0, total_bytes_};
    for (Read& read : reads_) {
      SourceContext context{
          options_, resources_,
          [&](const std::string& text) { notices_.Add(read.name + ": " + text); },
          [&](int64_t bytes) {
            return request_.progress({progress_.phase, progress_.done + bytes, progress_.total});
          },
          [&] { return has_guessed_ = may_guess_; }};
      if (request_.rows) {
        read.source = TypedSource(request_.rows, std::move(context));
      } else {
        read.source = FIRN_TRY(Within(
            read.name, OpenSource(outcome_.files[read.file].file->bytes, read.name, context)));
        read.source = WithFolderColumns(std::move(read.source), FolderValuesOf(read.name, options_),
                                        std::move(context));
      }
      std::vector<Shape> more = FIRN_TRY(Within(read.name, read.source->Survey(known)));
      if (more.empty()) {
        notices_.Add(read.name + ": it is empty");
        read.source.reset();
      } else {
        const std::string absent =
            FIRN_TRY(Within(read.name, AbsentColumns(existing.schema, more)));
        if (!absent.empty())
          notices_.Add(fmt::format(
              "{}: it lacks {}, so its rows have null or the default there{}", read.name, absent,
              options_.mode == Mode::kUpsert ? ", also where they replace a row" : ""));
      }
      FIRN_TRY(Within(read.name, MergeShapes(columns, std::move(more))));
      progress_.done += read.bytes;
    }
    return columns;
  }

  Status Write() {
    load_ = FIRN_TRY(
        TableLoad::Start(*table_, options_, catalog_.context.ids, resources_, [&](int64_t rows) {
          rows_written_ += rows;
          return progress_.phase == "writing"
                     ? request_.progress({"writing", rows_written_, rows_taken_})
                     : Status();
        }));
    progress_ = {"loading", 0, total_bytes_};
    for (Read& read : reads_) {
      if (read.source)
        FIRN_TRY(Within(read.name, read.source->Read(load_->schema(), [&](Rows& rows) {
          return Take(read, rows);
        })));
      progress_.done += read.bytes;
    }
    if (rows_taken_ == 0 && quarantine_.rows() > 0 && options_.mode == Mode::kOverwrite) {
      return Invalid(
          "every row is bad, so the overwrite would only delete; load without --on-error to see "
          "why");
    }
    progress_ = {"writing"};
    return load_->Finish();
  }

  Status Take(const Read& read, Rows& rows) {
    FIRN_TRY(load_->Check(rows.batch, rows.faults));
    if (!rows.faults.empty() && !options_.quarantine) {
      const auto& [row, fault] = *rows.faults.begin();
      return Invalid("{} {}{}: {}. Nothing was loaded; --on-error quarantine sets such rows aside",
                     read.source->unit(), rows.place(row),
                     fault.column.empty() ? "" : fmt::format(", column '{}'", fault.column),
                     fault.reason);
    }
    if (!rows.faults.empty())
      FIRN_TRY(quarantine_.Add(table_->table()->files.table_id(), read.name, rows));
    const auto bad = rows.faults | std::views::keys | std::ranges::to<std::vector>();
    const table::Batch good = FIRN_TRY(table::Without(rows.batch, bad));
    rows_taken_ += good->num_rows();
    if (!request_.rows) outcome_.files[read.file].rows += good->num_rows();
    return load_->Write(good);
  }

  Status Commit() {
    FIRN_TRY(request_.progress({"writing", rows_taken_, rows_taken_}));
    const catalog::TablePtr newest =
        table_->is_new() ? nullptr
                         : FIRN_TRY(catalog_.tables.LoadById(table_->table()->files.table_id()));
    std::vector<catalog::LoadedFile> loaded;
    JsonArray listed;
    for (const FileOutcome& each : outcome_.files) {
      if (each.skipped) continue;
      if (FIRN_TRY(EarlierLoad(*each.file, newest)))
        return Conflict("{} was loaded by someone else meanwhile", each.file->name);
      loaded.push_back({IdentityOf(*each.file), each.file->name});
      if (listed.size() < kMaxFilesInSummary)
        listed.emplace_back(JsonObject{
            {"name", each.file->name}, {"sha256", each.file->sha256}, {"rows", each.rows}});
    }
    Properties summary = request_.summary;
    summary["firn.load.mode"] = kModes[static_cast<size_t>(options_.mode)];
    if (!loaded.empty())
      summary.insert({{"firn.load.sources", Serialize(listed)},
                      {"firn.load.source-count", std::to_string(loaded.size())}});

    std::vector<std::pair<catalog::TableName, catalog::CommitRequest>> changes;
    changes.push_back(
        FIRN_TRY(table_->Request([&](const table::Manifests& now) -> Result<table::SnapshotChange> {
          table::SnapshotChange change = FIRN_TRY(load_->ChangeFor(now));
          change.summary.insert_range(summary);
          return change;
        })));
    changes[0].second.loaded = std::move(loaded);
    if (quarantine_.rows() > 0) changes.push_back(FIRN_TRY(quarantine_.Finish()));
    for (auto& [name, change] : changes) change.author = request_.author;
    const Status committed = Catching(ErrorKind::kOutcomeUnknown, [&] {
      return catalog_.committer.CommitAll(std::move(changes));
    });
    if (Is(committed, ErrorKind::kOutcomeUnknown)) {
      table_->Disown();
      if (quarantine_.rows() > 0) quarantine_.table().Disown();
    }
    FIRN_TRY(committed);
    if (table_->made_namespace()) {
      catalog_.audit.Record(
          std::array{catalog::AuditEntryOfNew(table_->name().space, request_.author.actor)});
    }
    outcome_.created = table_->is_new();
    outcome_.snapshot_id = table_->snapshot_id();
    outcome_.figures = load_->figures();
    return {};
  }

  Outcome Conclude() {
    outcome_.rows_quarantined = quarantine_.rows();
    outcome_.quarantine = quarantine_.name();
    outcome_.notices = std::move(notices_).Take();
    return std::move(outcome_);
  }

  catalog::Catalog& catalog_;
  const Request& request_;
  const Options& options_;
  const table::Resources& resources_;
  const bool may_guess_;
  bool has_guessed_ = false;
  // In this order, each tidies up after those that need it.
  std::unique_ptr<Destination> table_;
  std::unique_ptr<TableLoad> load_;
  Quarantine quarantine_;
  std::vector<Read> reads_;
  Notices notices_;
  Outcome outcome_;
  Progress progress_;
  int64_t total_bytes_ = 0;
  int64_t rows_taken_ = 0;
  int64_t rows_written_ = 0;
};

}  // namespace

Result<Outcome> Loader::Load(const Request& request) {
  const auto slot = FIRN_TRY(slots_.Take([&] { return request.progress({"waiting"}); }));
  bool may_guess = !request.options.quarantine;
  for (int conflicts = 0;;) {
    bool guessed = false;
    Result<Outcome> outcome = Catching(ErrorKind::kInternal, [&] {
      Attempt attempt(catalog_, request, resources_, may_guess);
      Result<Outcome> result = attempt.Run(committing_);
      guessed = attempt.has_guessed();
      return result;
    });
    table::ReleaseFreedMemory();
    if (guessed && Is(outcome, ErrorKind::kInvalid)) {
      may_guess = false;
      continue;
    }
    const bool overtaken =
        Is(outcome, ErrorKind::kConflict) || Is(outcome, ErrorKind::kAlreadyExists);
    if (!overtaken || ++conflicts == kMaxAttempts) return outcome;
  }
}

}  // namespace firn::ingest
