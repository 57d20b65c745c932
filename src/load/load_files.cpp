#include "load/load_files.h"

#include "base/parallel.h"
#include "base/text.h"
#include "load/row_router.h"

namespace firn::load {
namespace {

Message FileNamed(std::string_view name) { return Message::Naming(Mention::Kind::kFile, name); }

// The snapshot's summary is in every later metadata file, so it names no more than these.
constexpr size_t kMaxFilesInSummary = 50;

bool IsHashed(const formats::Input& file) {
  return file.sha256.wait_for(std::chrono::seconds(0)) == std::future_status::ready;
}

}  // namespace

// The same bytes are other rows where their folders give them other values.
Result<std::string> LoadFiles::IdentityOf(const formats::Input& file) const {
  if (!file.identity.empty()) return file.identity;
  const std::string sha256 = FIRN_TRY(Within(FileNamed(file.name), file.sha256.get()));
  const formats::FolderValues folders = formats::FolderValuesOf(file.name, options_);
  return folders.names.empty() ? sha256
                               : Sha256Hex(sha256 + Serialize(ToJsonArray(folders.values)));
}

// An overwrite or upsert skips none: its rows are to replace whatever the table has got since.
Result<std::optional<LoadedFile>> LoadFiles::EarlierLoad(const formats::Input& file,
                                                         const catalog::TablePtr& table) const {
  if (!table || options_.force || options_.mode == formats::Mode::kOverwrite ||
      options_.mode == formats::Mode::kUpsert)
    return std::nullopt;
  return FindLoaded(catalog_.context.database, table->files.table_id(), table->metadata,
                    options_.branch, FIRN_TRY(IdentityOf(file)));
}

Result<bool> LoadFiles::Choose(const catalog::TablePtr& table) {
  const std::span<const formats::Input> files = request_.files;
  if (may_guess_ && files.size() == 1 && !IsHashed(files[0])) {
    // The load does not wait for the checksum, and guesses that the file is new.
    has_guessed_ = true;
    unchecked_table_ = table;
    total_bytes_ = files[0].bytes->info().size;
    reads_.push_back({files[0].name, total_bytes_});
    outcomes_.push_back({files.data()});
    return true;
  }
  const int threads = std::ranges::all_of(files, IsHashed) ? 1 : resources_.threads;
  FIRN_TRY(ParallelFor(files.size(), threads, [&](size_t i) {
    files[i].sha256.wait();
    return Status();
  }));
  std::map<std::string, std::string_view> seen;
  const formats::Input* maybe_removed = nullptr;
  for (const formats::Input& file : request_.files) {
    const auto earlier = FIRN_TRY(EarlierLoad(file, table));
    const auto [twin, is_first] = seen.try_emplace(FIRN_TRY(IdentityOf(file)), file.name);
    // In an upsert the last of them counts, and it repeats no row.
    const bool repeated = !is_first && !options_.force && !options_.IsKeyed();
    if (earlier) {
      // Change events say themselves which rows are gone.
      const bool may_be_gone =
          earlier->rows_removed_since && options_.mode == formats::Mode::kAppend;
      if (may_be_gone && maybe_removed == nullptr) maybe_removed = &file;
      notices_.Add(Compose(
          "{}: skipped, as it was loaded {}at {}{}; --force loads it again", file.name,
          earlier->name == file.name || earlier->name.empty() ? "" : "as " + earlier->name + " ",
          FormatIsoTime(earlier->at_ms), may_be_gone ? ", though rows were removed since" : ""));
    } else if (repeated) {
      notices_.Add(Compose("{}: skipped, as it is the same as {}; --force loads both", file.name,
                           twin->second));
    } else {
      reads_.push_back({file.name, file.bytes->info().size, outcomes_.size()});
      total_bytes_ += reads_.back().bytes;
    }
    outcomes_.push_back({&file, 0, earlier || repeated});
  }
  if (request_.rows) reads_.push_back({"the query"});
  if (!reads_.empty() || maybe_removed == nullptr || options_.skip_loaded) return !reads_.empty();
  return Invalid(
      "{} was loaded before, but rows have been removed from the table since, so it may lack the "
      "file's. Nothing was loaded; pass --force to load {} again, or --skip-loaded to skip {}",
      maybe_removed->name, outcomes_.size() == 1 ? "it" : "all these files",
      outcomes_.size() == 1 ? "it" : "them");
}

Status LoadFiles::CheckFileIsNew() {
  const catalog::TablePtr table = std::exchange(unchecked_table_, nullptr);
  if (!table || !FIRN_TRY(EarlierLoad(request_.files[0], table))) return {};
  return Invalid("it was loaded before");
}

// `bytes` are those done of the current file.
Status LoadFiles::Advance(int64_t bytes) {
  if (unchecked_table_ && IsHashed(request_.files[0])) FIRN_TRY(CheckFileIsNew());
  return request_.progress({progress_.phase, progress_.done + bytes, progress_.total});
}

Status LoadFiles::OpenOne(Reading& read) {
  formats::SourceContext context{
      options_, resources_,
      [&](const Message& text) { notices_.Add(Compose("{}: {}", FileNamed(read.name), text)); },
      [&](int64_t bytes) { return Advance(bytes); }, [&] { return has_guessed_ = may_guess_; }};
  if (request_.rows) {
    if (options_.mode == formats::Mode::kCdc)
      return Invalid("--mode=cdc takes Debezium's events in JSON");
    read.source = formats::TypedSource(request_.rows, std::move(context));
    return {};
  }
  read.source = FIRN_TRY(formats::OpenSource(outcomes_[read.file].file->bytes, read.name, context));
  read.source = formats::WithFolderColumns(std::move(read.source),
                                           formats::FolderValuesOf(read.name, options_), context);
  if (options_.source_column.empty()) return {};
  read.source = formats::WithFolderColumns(std::move(read.source),
                                           {{options_.source_column}, {RepairUtf8(read.name)}},
                                           std::move(context));
  return {};
}

Result<std::vector<formats::Shape>> LoadFiles::InferColumns(const formats::Existing& existing) {
  const std::vector<iceberg::Field> known = formats::KnownColumns(existing.schema, options_);
  std::vector<formats::Shape> columns;
  progress_ = {"checking", 0, total_bytes_};
  for (Reading& read : reads_) {
    FIRN_TRY(Within(FileNamed(read.name), OpenOne(read)));
    std::vector<formats::Shape> more =
        FIRN_TRY(Within(FileNamed(read.name), read.source->InferColumns(known)));
    if (more.empty()) {
      notices_.Add(read.name + ": it is empty");
      read.source.reset();
    } else if (options_.mode != formats::Mode::kCdc) {
      const std::string absent = FIRN_TRY(
          Within(FileNamed(read.name), formats::AbsentColumns(existing.schema, more, options_)));
      if (read.source->has_fixed_columns())
        FIRN_TRY(Within(FileNamed(read.name),
                        formats::CheckUpsertColumns(existing.schema, more, options_)));
      if (!absent.empty() && !options_.missing)
        notices_.Add(Compose(
            "{}: it lacks {}, so its rows have null or the default there{}", read.name, absent,
            options_.mode == formats::Mode::kUpsert
                ? ", also where they replace a row; --missing=keep keeps that row's values"
                : Message()));
    }
    FIRN_TRY(Within(FileNamed(read.name), formats::MergeShapes(columns, std::move(more))));
    progress_.done += read.bytes;
  }
  return columns;
}

Failure LoadFiles::NothingToLoad() const {
  return Invalid("there is nothing to load: {} has neither rows nor a header",
                 reads_.size() == 1 ? reads_[0].name : "each file");
}

// It guesses that no value is bad. The next try says what is wrong with one.
Result<bool> LoadFiles::ReadPages(const Reading& read, RowRouter& router) {
  const formats::Object parquet = read.source->parquet();
  if (!may_guess_ || !parquet) return false;
  int64_t done = 0;
  return router.TakePages(parquet, [&](int64_t rows, int64_t bytes) {
    has_guessed_ = true;
    outcomes_[read.file].rows += rows;
    return Advance(done = std::min(done + bytes, read.bytes));
  });
}

Status LoadFiles::Read(const iceberg::Schema& target, RowRouter& router) {
  progress_ = {"loading", 0, total_bytes_};
  for (Reading& read : reads_) {
    const auto take = [&](formats::Rows& rows) -> Status {
      BatchResult result;
      const Delivery delivery{read.name, read.source->unit(), {&rows, 1}, result};
      FIRN_TRY(router.Take({&delivery, 1}));
      if (!request_.rows) outcomes_[read.file].rows += result.rows;
      if (result.accepted) return {};
      return Invalid("{}. Nothing was loaded; --on-error=quarantine sets such rows aside",
                     result.accepted.error());
    };
    if (read.source && !FIRN_TRY(ReadPages(read, router)))
      FIRN_TRY(Within(FileNamed(read.name), read.source->Read(target, take)));
    progress_.done += read.bytes;
  }
  return CheckFileIsNew();
}

Result<std::vector<LoadedFile>> LoadFiles::Claim(const catalog::TablePtr& now,
                                                 Properties& summary) const {
  std::vector<LoadedFile> loaded;
  JsonArray listed;
  for (const FileOutcome& each : outcomes_) {
    if (each.skipped) continue;
    if (FIRN_TRY(EarlierLoad(*each.file, now)))
      return Conflict("{} was loaded by someone else meanwhile", each.file->name);
    loaded.push_back({FIRN_TRY(IdentityOf(*each.file)), each.file->name});
    if (listed.size() < kMaxFilesInSummary)
      listed.emplace_back(JsonObject{
          {"name", each.file->name}, {"sha256", *each.file->sha256.get()}, {"rows", each.rows}});
  }
  if (!loaded.empty())
    summary.insert({{"firn.load.sources", Serialize(listed)},
                    {"firn.load.source-count", std::to_string(loaded.size())}});
  return loaded;
}

}  // namespace firn::load
