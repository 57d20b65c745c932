// The latest state of a Hudi copy-on-write table: the newest committed base file of each file
// group. The table may have been merge-on-read before.

#include <algorithm>
#include <ranges>

#include "base/units.h"
#include "imports/file_shape.h"
#include "table/read/json_records.h"

namespace firn::imports {
namespace {

constexpr int64_t kNewestTableVersion = 9;

// Java's properties, as far as Hudi's own keys need.
Properties ParseProperties(std::string_view text) {
  Properties properties;
  for (const std::string_view line : Split(text, '\n')) {
    const auto [key, value] = Cut(Trim(line), '=');
    if (!key.starts_with('#')) properties[std::string(key)] = value;
  }
  return properties;
}

Status CheckSupported(Properties& table) {
  if (table["hoodie.table.type"] == "MERGE_ON_READ") {
    return Unsupported(
        "it is a merge-on-read table, and Hudi log files cannot be imported; compact it, and "
        "change it to copy-on-write");
  }
  if (ParseInt(table["hoodie.table.version"]).value_or(0) > kNewestTableVersion)
    return Unsupported("Hudi table version {} is newer than firn", table["hoodie.table.version"]);
  if (!table["hoodie.bootstrap.base.path"].empty())
    return Unsupported("the rows of a bootstrapped Hudi table are split over two sets of files");
  if (table["hoodie.datasource.write.drop.partition.columns"] == "true")
    return Unsupported("its files lack the partition columns (drop.partition.columns)");
  return {};
}

struct Timeline {
  // Older instants have been archived, which only completed ones are.
  bool IsCommitted(const std::string& instant) const {
    return completed.contains(instant) || (!first.empty() && instant < first);
  }

  std::string first;
  std::map<std::string, std::string> completed;  // The file of each instant.
  // From table version 8 on, when each instant completed.
  std::map<std::string, std::string> completion_times;
};

// Names are INSTANT[_COMPLETION].ACTION[.STATE].
Result<Timeline> ListTimeline(const Job& job, const std::string& folder) {
  Timeline timeline;
  for (const storage::ObjectInfo& object : FIRN_TRY(job.access.List(folder))) {
    const auto [times, action] = Cut(object.key, '.');
    const std::string instant(Cut(times, '_').first);
    if (object.key.contains('/') || !ParseInt(instant)) continue;
    if (!action.contains("commit") && action != "inflight" && !action.starts_with("clustering") &&
        !action.contains("compaction"))
      continue;
    if (timeline.first.empty() || instant < timeline.first) timeline.first = instant;
    if (!action.ends_with("commit")) continue;
    timeline.completed[instant] = folder + '/' + object.key;
    if (times.contains('_')) timeline.completion_times[instant] = Cut(times, '_').second;
  }
  return timeline;
}

struct Commits {
  std::map<std::string, int64_t> rows;  // Of each file that was written, by its path.
  std::set<std::string> instants;       // Those whose files are listed there.
  std::set<std::string> replaced;       // File groups, as PARTITION/FILE_ID.
};

Status AddCommit(const Json& commit, const std::string& instant, Commits& commits) {
  const Json* extra = Find(commit, "extraMetadata");
  if (extra != nullptr && Find(*extra, "latest_schema") != nullptr)
    return Unsupported(
        "it uses Hudi's schema on read, by which files may have other names and types");
  for (const bool replaces : {false, true}) {
    const Json* lists =
        Find(commit, replaces ? "partitionToReplaceFileIds" : "partitionToWriteStats");
    if (lists == nullptr || !lists->is_object()) continue;
    commits.instants.insert(instant);
    for (const auto& partition : lists->get_object()) {
      for (const Json& item : FIRN_TRY(table::ItemsOf(*lists, partition.key()))) {
        if (replaces) {
          commits.replaced.insert(fmt::format("{}/{}", std::string_view(partition.key()),
                                              FIRN_TRY(As<std::string>(item))));
        } else if (const auto path = FIRN_TRY(GetOptional<std::string>(item, "path"))) {
          commits.rows[*path] = FIRN_TRY(GetOr<int64_t>(item, "numWrites", 0));
        }
      }
    }
  }
  return {};
}

// Before Hudi 1 they are JSON.
Result<Commits> ReadCommits(const Job& job, const Timeline& timeline) {
  Commits commits;
  for (const auto& [instant, uri] : timeline.completed) {
    const std::string bytes = FIRN_TRY(job.access.Read(uri));
    const auto add = [&](const Json& commit) { return AddCommit(commit, instant, commits); };
    if (bytes.empty()) continue;
    FIRN_TRY(Within(uri, bytes.starts_with("Obj") ? table::ForEachAvroRecord(bytes, add)
                                                  : ParseJson(bytes).and_then(add)));
  }
  return commits;
}

// A file's group, as PARTITION/FILE_ID, and the instant in its name.
struct GroupFile {
  // A base file is named FILE_ID_WRITE-TOKEN_INSTANT.parquet.
  static std::optional<GroupFile> OfBase(std::string_view path) {
    const std::string_view name = LastSegment(path);
    const auto parts = Split(name.substr(0, name.rfind('.')), '_');
    if (name.starts_with('.') || parts.size() < 3) return std::nullopt;
    return Of(path, parts[0], parts.back());
  }

  // A log file is named .FILE_ID_INSTANT.log.NUMBER_WRITE-TOKEN. Those of change data capture hold
  // no rows of the table.
  static std::optional<GroupFile> OfLog(std::string_view path) {
    std::string_view name = LastSegment(path);
    if (!Consume(name, ".") || !name.contains(".log.") || name.ends_with(".crc") ||
        name.ends_with("cdc"))
      return std::nullopt;
    const auto [id, instant] = Cut(name.substr(0, name.find(".log.")), '_');
    return Of(path, id, instant);
  }

  static std::optional<GroupFile> Of(std::string_view path, std::string_view id,
                                     std::string_view instant) {
    if (!ParseInt(instant)) return std::nullopt;
    const std::string_view partition = path.contains('/') ? path.substr(0, path.rfind('/')) : "";
    return GroupFile{fmt::format("{}/{}", partition, id), std::string(instant)};
  }

  std::string group;
  std::string instant;
};

// Finds the base file of each group by the listing, and holds those against the timeline.
class FileGroups {
 public:
  FileGroups(const Job& job, const Timeline& timeline, const Commits& commits)
      : job_(job), timeline_(timeline), commits_(commits) {}

  Status Find() {
    std::vector<std::string> logs(std::from_range, std::views::keys(commits_.rows));
    std::vector<std::string> uncommitted;
    for (const storage::ObjectInfo& object : FIRN_TRY(job_.ListData(job_.source.uri))) {
      const std::string& path = object.key;
      if (path.starts_with(".hoodie/")) continue;
      if (GroupFile::OfLog(path)) logs.push_back(path);
      if (path.starts_with('.') || path.contains("/.")) continue;
      const std::optional<GroupFile> base = GroupFile::OfBase(path);
      if (!base) {
        if (!path.ends_with(".parquet")) continue;
        return Unsupported("{} is not named as Hudi names its files", path);
      }
      if (timeline_.IsCommitted(base->instant)) {
        Add(object, *base);
      } else {
        uncommitted.push_back(path);
      }
    }
    if (!uncommitted.empty()) {
      job_.Note(fmt::format("passed over {} of no completed commit, such as {}",
                            Count(std::ssize(uncommitted), "file"), uncommitted[0]));
    }
    for (const std::string& path : logs) FIRN_TRY(RefuseUnmergedLog(path));
    return {};
  }

  // The rows that the timeline gives the groups. It has none for those of archived commits.
  Result<SourceTotals> Totals() const {
    std::map<std::string, std::pair<std::string, int64_t>> written;
    for (const auto& [path, rows] : commits_.rows) {
      const std::optional<GroupFile> base = GroupFile::OfBase(path);
      if (!base || commits_.replaced.contains(base->group)) continue;
      if (BaseInstantOf(base->group) < base->instant)
        return NotFound("{}/{} is missing, though Hudi's timeline has it", job_.source.uri, path);
      written[base->group] = std::max(written[base->group], {base->instant, rows});
    }
    if (written.size() < latest_.size()) return {};
    SourceTotals totals{"Hudi's timeline", 0};
    for (const auto& [group, newest] : written) *totals.rows += newest.second;
    return totals;
  }

  std::vector<SourceFile> Files() const {
    return std::ranges::to<std::vector>(std::views::values(std::views::values(latest_)));
  }

 private:
  // Empty if the group has no base file.
  std::string BaseInstantOf(const std::string& group) const {
    const auto found = latest_.find(group);
    return found == latest_.end() ? "" : found->second.first;
  }

  void Add(const storage::ObjectInfo& object, const GroupFile& base) {
    if (commits_.replaced.contains(base.group)) return;
    SourceFile file{job_.source.uri + '/' + object.key, object.size};
    if (const auto written = commits_.rows.find(object.key); written != commits_.rows.end()) {
      file.rows = written->second;
    } else if (commits_.instants.contains(base.instant)) {
      return;  // Of a task that was tried twice.
    }
    if (BaseInstantOf(base.group) < base.instant) latest_[base.group] = {base.instant, file};
  }

  // Before table version 8 a log file has the instant of its base file. From then on it has that of
  // its own commit, and belongs to the last base file that was begun before that completed.
  Status RefuseUnmergedLog(const std::string& path) const {
    std::optional<GroupFile> log = GroupFile::OfLog(path);
    if (!log || commits_.replaced.contains(log->group)) return {};
    const auto& times = timeline_.completion_times;
    if (!times.empty() && !timeline_.IsCommitted(log->instant)) return {};
    if (const auto time = times.find(log->instant); time != times.end())
      log->instant = time->second;
    if (log->instant < BaseInstantOf(log->group)) return {};
    return Unsupported(
        "the Hudi log file {} has changes that no base file has; change the table back to "
        "merge-on-read, compact it, and change it to copy-on-write again",
        path);
  }

  const Job& job_;
  const Timeline& timeline_;
  const Commits& commits_;
  std::map<std::string, std::pair<std::string, SourceFile>> latest_;  // With its instant, by group.
};

}  // namespace

Result<History> ReadHudi(const Job& job) {
  const std::string home = job.source.uri + "/.hoodie";
  Properties table = ParseProperties(FIRN_TRY(job.access.Read(home + "/hoodie.properties")));
  FIRN_TRY(CheckSupported(table));
  const bool has_own_folder = ParseInt(table["hoodie.table.version"]) >= 8;
  table.emplace("hoodie.timeline.path", "timeline");
  const Timeline timeline = FIRN_TRY(
      ListTimeline(job, has_own_folder ? home + '/' + table["hoodie.timeline.path"] : home));
  if (timeline.completed.empty()) return Invalid("the Hudi table has no completed commit yet");

  // Instants do not complete in their order.
  Version version{fmt::format("{} ({} of {})", timeline.completed.rbegin()->first,
                              timeline.completed.size(), timeline.first),
                  job.context.clock.NowMs()};
  if (job.IsAt(version.position)) return History();
  const Commits commits = FIRN_TRY(ReadCommits(job, timeline));
  FileGroups groups(job, timeline, commits);
  FIRN_TRY(groups.Find());
  SourceTotals totals = FIRN_TRY(groups.Totals());
  version.added = groups.Files();
  version.shape = std::make_shared<Shape>(FIRN_TRY(ShapeOfFiles(job, version.added)));
  if (std::erase_if(version.shape->columns,
                    [](const Column& each) { return each.name.starts_with("_hoodie_"); }) > 0)
    job.Note("Hudi's own _hoodie_ columns are left out");
  std::vector<std::string> columns;
  for (const std::string_view field : Split(table["hoodie.table.partition.fields"], ',')) {
    if (!field.empty()) columns.emplace_back(field.substr(0, field.find_first_of("\\:")));
  }
  FIRN_TRY(PartitionByFooters(job, columns, version));
  return History{"", {std::move(version)}, std::move(totals)};
}

}  // namespace firn::imports
