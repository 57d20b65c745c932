#include "streams/files_run.h"

#include "base/digest.h"
#include "base/text.h"
#include "load/loaded_files.h"
#include "streams/file_finder.h"
#include "table/marks.h"

namespace firn::streams {
namespace {

using storage::ObjectInfo;

// A file in a folder may be unfinished until it has stayed the same for so long.
constexpr int64_t kSettleMs = 2 * kSecondMs;
constexpr int64_t kLeastLookMs = 100;
constexpr size_t kFilesPerCommit = 500;
constexpr int64_t kBytesPerCommit = 512 * kMiB;
constexpr size_t kMostWaitingFiles = 100'000;
constexpr int64_t kShownFiles = 20;
constexpr int kTriesForNewTable = 20;

std::string VersionOf(const ObjectInfo& file) {
  return file.version.empty() ? fmt::format("{}@{}", file.size, file.modified_ms) : file.version;
}

// A file is known by its place, so two that have the same bytes are both loaded.
std::string IdentityOf(const std::string& uri) { return Sha256Hex("stream of " + uri); }

Result<std::unique_ptr<imports::SourceAccess>> AccessFor(const imports::Importer& importer,
                                                         const std::string& bucket,
                                                         Properties settings) {
  return importer.OpenSourceAccess(bucket, {}, std::move(settings));
}

// The load reads a copy, which cannot change between its passes.
Result<std::vector<formats::Input>> Fetch(const imports::SourceAccess& access, const Glob& glob,
                                          std::span<const ObjectInfo> files,
                                          const load::Request& request, const Path& scratch) {
  formats::Spool spool(scratch);
  for (const ObjectInfo& file : files) {
    const auto object = FIRN_TRY(access.Open(file.key));
    if (object->info().size != file.size) return NotFound("{} has changed meanwhile", file.key);
    FIRN_TRY(spool.Start(RepairUtf8(file.key.substr(glob.root().size() + 1))));
    FIRN_TRY(storage::ForEachPiece(*object, [&](std::string_view piece) {
      return request.progress({"loading"}).and_then([&] { return spool.Append(piece); });
    }));
  }
  std::vector<formats::Input> inputs = std::move(spool).Finish();
  for (const auto& [input, file] : std::views::zip(inputs, files))
    input.identity = IdentityOf(file.key);
  return inputs;
}

template <class T>
bool IsFilesFault(const Result<T>& outcome) {
  return Is(outcome, ErrorKind::kInvalid) || Is(outcome, ErrorKind::kTooLarge) ||
         Is(outcome, ErrorKind::kUnsupported) || Is(outcome, ErrorKind::kForbidden);
}

// The table `stream_files` only spares work, and shows faults. What a table has loaded is known by
// its loaded files, which follow a rollback and outlast a recovery.
class FilesRun {
 public:
  FilesRun(StreamRun& run, const imports::Importer& importer, Glob glob, formats::Options options)
      : run_(run),
        importer_(importer),
        glob_(glob),
        finder_(std::move(glob)),
        options_(std::move(options)) {
    options_.force = true;
  }

  Status Consume() {
    const Properties settings = FIRN_TRY(run_.streams.SettingsOf(run_.stream));
    while (true) {
      FIRN_TRY(run_.control.Advance());
      FIRN_TRY(run_.CheckPosition());
      // Anew each time, so that a location that is no longer allowed is no longer read.
      access_ = FIRN_TRY(AccessFor(
          importer_, FIRN_TRY(run_.catalog.tables.FindById(run_.stream.table_id)).name.space.bucket,
          settings));
      const size_t waiting = waiting_.size();
      if (waiting < kMostWaitingFiles) FIRN_TRY(Sift(FIRN_TRY(finder_.Look(*access_))));
      // The oldest go first, which only a whole round can tell.
      if (!finder_.has_gone_round() && waiting_.size() < kMostWaitingFiles) continue;
      FIRN_TRY(run_.Report(std::ssize(waiting_), false));
      const std::vector<ObjectInfo> ready = TakeReady();
      if (!ready.empty()) FIRN_TRY(Load(ready));
      FIRN_TRY(run_.Report(std::ssize(waiting_), !ready.empty()));
      if (ready.size() == kFilesPerCommit || (!ready.empty() && !waiting_.empty())) continue;
      const int64_t pause_ms = std::max(run_.stream.interval_ms, kLeastLookMs);
      FIRN_TRY(run_.Sleep(waiting_.empty() ? pause_ms : std::min(pause_ms, kSettleMs)));
    }
  }

 private:
  struct Waiting {
    ObjectInfo file;
    int64_t same_since_ms = 0;
  };

  db::Database& database() const { return run_.catalog.context.database; }

  Status Note(db::Session& session, std::span<const ObjectInfo> files, std::string_view fault,
              bool is_loaded) const {
    std::deque<std::string> texts;
    std::vector<db::Parameter> values;
    for (const ObjectInfo& file : files) {
      values.insert(values.end(), {run_.stream.table_id, run_.stream.name,
                                   texts.emplace_back(IdentityOf(file.key)),
                                   texts.emplace_back(VersionOf(file)), int64_t{is_loaded ? 1 : 0},
                                   fault.empty() ? std::string_view() : file.key, fault});
    }
    const db::Bulk insert{.sql =
                              "INSERT INTO stream_files VALUES {} ON CONFLICT (table_id, name, "
                              "identity) DO UPDATE SET "
                              "version = excluded.version, is_loaded = excluded.is_loaded, uri = "
                              "excluded.uri, fault = "
                              "excluded.fault",
                          .row = "(?, ?, ?, ?, ?, ?, ?)"};
    return insert.Send(session, values);
  }

  Status NoteAlone(std::span<const ObjectInfo> files, std::string_view fault,
                   bool is_loaded) const {
    if (files.empty()) return {};
    return database().WriteFor({run_.stream.table_id}, [&](db::Session& session) -> Status {
      if (!FIRN_TRY(Streams::IsCurrent(session, run_.stream)))
        return Cancelled("it has been changed");
      return Note(session, files, fault, is_loaded);
    });
  }

  // Has those wait that are still to be loaded.
  Status Sift(std::vector<ObjectInfo> found) {
    std::map<std::string, ObjectInfo> files;
    for (ObjectInfo& file : found) {
      if (file.modified_ms >= run_.stream.first_file_ms)
        files.insert_or_assign(IdentityOf(file.key), std::move(file));
    }
    std::vector<ObjectInfo> changed;
    const db::Bulk select{
        "SELECT identity, version, is_loaded FROM stream_files WHERE table_id = ? AND name = ? AND "
        "identity IN ({})",
        {run_.stream.table_id, run_.stream.name}};
    for (const db::Row& row : FIRN_TRY(database().Fetch([&](db::Session& session) {
           return select.Query(session, db::ValuesOf(std::views::keys(files)));
         }))) {
      const ObjectInfo& file = files.at(row.Text(0));
      const bool is_same = VersionOf(file) == row.Text(1);
      if (!is_same && row.Int(2) != 0) changed.push_back(file);
      if (is_same || row.Int(2) != 0) files.erase(row.Text(0));
    }
    FIRN_TRY(NoteAlone(
        changed,
        "it has changed since it was loaded, and is not loaded again; put new rows in a new file",
        true));
    const catalog::TablePtr table = FIRN_TRY(run_.catalog.tables.LoadById(run_.stream.table_id));
    std::vector<ObjectInfo> loaded;
    for (const auto& [identity, file] : files) {
      if (waiting_.contains(file.key) && VersionOf(waiting_[file.key].file) == VersionOf(file))
        continue;
      if (FIRN_TRY(load::FindLoaded(database(), run_.stream.table_id, table->metadata,
                                    iceberg::kMainBranch, identity))) {
        loaded.push_back(file);
      } else {
        waiting_[file.key] = {file, run_.ElapsedMs()};
      }
    }
    return NoteAlone(loaded, "", true);
  }

  // An object is whole once it shows.
  bool HasSettled(const Waiting& each) const {
    return !each.file.version.empty() ||
           (run_.ElapsedMs() - each.same_since_ms >= kSettleMs && !IsBeingWritten(each.file.key));
  }

  std::vector<ObjectInfo> TakeReady() {
    std::vector<const Waiting*> all;
    for (const Waiting& each : std::views::values(waiting_)) all.push_back(&each);
    std::ranges::stable_sort(all, {}, [](const Waiting* each) { return each->file.modified_ms; });
    std::vector<ObjectInfo> ready;
    int64_t bytes = 0;
    for (const Waiting* each : all) {
      if (ready.size() == kFilesPerCommit || bytes >= kBytesPerCommit) break;
      if (HasSettled(*each)) bytes += ready.emplace_back(each->file).size;
    }
    for (const ObjectInfo& file : ready) waiting_.erase(file.key);
    return ready;
  }

  // It halves the files that fail together, until it has those that are at fault.
  Status Load(std::span<const ObjectInfo> files) {
    const Status loaded = LoadTogether(files);
    if (!IsFilesFault(loaded) && !Is(loaded, ErrorKind::kNotFound)) return loaded;
    if (files.size() > 1) {
      FIRN_TRY(Load(files.first(files.size() / 2)));
      return Load(files.subspan(files.size() / 2));
    }
    // One that has gone or changed is found again, if it is there.
    return Is(loaded, ErrorKind::kNotFound)
               ? Status()
               : NoteAlone(files, RepairUtf8(loaded.error().message), false);
  }

  Status LoadTogether(std::span<const ObjectInfo> files) {
    Position next = run_.position;
    next.offsets[0] += std::ssize(files);
    load::Request request = FIRN_TRY(run_.RequestFor(next, options_));
    request.files = FIRN_TRY(Fetch(*access_, glob_, files, request, run_.loader.scratch()));
    request.summary[std::string(table::kBatchMark)] = std::to_string(files.size());
    request.also = [&, fence = request.also](db::Session& session, const load::Outcome& outcome) {
      return fence(session, outcome).and_then([&] { return Note(session, files, "", true); });
    };
    const load::Outcome outcome = FIRN_TRY(run_.loader.Load(request));
    // They are empty, and are loaded should they get rows.
    if (!outcome.snapshot_id) return NoteAlone(files, "", false);
    run_.NoteCommit(std::move(next), outcome.figures.rows_added);
    return {};
  }

  StreamRun& run_;
  const imports::Importer& importer_;
  const Glob glob_;
  FileFinder finder_;
  formats::Options options_;
  std::unique_ptr<imports::SourceAccess> access_;
  std::map<std::string, Waiting> waiting_;  // By URI.
};

}  // namespace

Result<SetAsideFiles> SetAsideBy(db::Database& database, const Stream& stream) {
  SetAsideFiles files;
  for (const db::Row& row :
       FIRN_TRY(database.Query("SELECT uri, fault, count(*) OVER () FROM stream_files WHERE "
                               "table_id = ? AND name = ? AND fault "
                               "<> '' ORDER BY uri LIMIT ?",
                               {stream.table_id, stream.name, kShownFiles}))) {
    files.first.emplace_back(RepairUtf8(row.Text(0)), row.Text(1));
    files.count = row.Int(2);
  }
  return files;
}

Status PrepareFiles(const Stream& stream, const Properties& settings,
                    const imports::Importer& importer, load::Loader& loader, load::Request table,
                    bool exists) {
  const Glob glob = FIRN_TRY(Glob::Parse(stream.start.topic));
  const auto access = FIRN_TRY(AccessFor(importer, table.table.space.bucket, settings));
  FileFinder finder(glob);
  std::vector<ObjectInfo> files;
  do {
    Result<std::vector<ObjectInfo>> more = finder.Look(*access);
    if (Is(more, ErrorKind::kUnavailable)) return Invalid("{}", more.error());
    files.append_range(FIRN_TRY(std::move(more)));
  } while (!exists && !finder.has_gone_round() && files.size() < kMostWaitingFiles);
  if (exists) return {};
  std::erase_if(files,
                [&](const ObjectInfo& each) { return each.modified_ms < stream.first_file_ms; });
  std::ranges::sort(files, {},
                    [](const ObjectInfo& each) { return std::tie(each.modified_ms, each.key); });
  Status first = Invalid("no finished file matches yet, so its columns are not known");
  bool has_tried = false;
  for (const ObjectInfo& file : std::views::take(files, kTriesForNewTable)) {
    if (IsBeingWritten(file.key)) continue;
    const Status loaded =
        Fetch(*access, glob, {&file, 1}, table, loader.scratch()).and_then([&](auto inputs) {
          table.files = std::move(inputs);
          return loader.Load(table).transform([](const load::Outcome&) {});
        });
    if (!IsFilesFault(loaded)) return loaded;
    if (!std::exchange(has_tried, true)) first = loaded;
  }
  return Invalid(
      "{} does not exist, and cannot be made: {}. Create it first, with `firn table create`",
      table.table.AsWritten(), first.error());
}

Status ReadFiles(StreamRun& run, const imports::Importer& importer) {
  Glob glob = FIRN_TRY(Glob::Parse(run.stream.start.topic));
  return FilesRun(run, importer, std::move(glob),
                  FIRN_TRY(formats::ParseOptions(run.stream.options)))
      .Consume();
}

}  // namespace firn::streams
