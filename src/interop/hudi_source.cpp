// The latest state of a Hudi copy-on-write table: the newest committed base file of each file
// group.

#include <algorithm>
#include <ranges>

#include "interop/file_shape.h"
#include "interop/records.h"

namespace firn::interop {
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
};

// Names are INSTANT[_COMPLETION].ACTION[.STATE].
Result<Timeline> ListTimeline(const Job& job, const std::string& folder) {
  Timeline timeline;
  for (const storage::ObjectInfo& object : FIRN_TRY(job.reach.List(folder))) {
    const auto [times, action] = Cut(object.key, '.');
    const std::string instant(Cut(times, '_').first);
    if (object.key.contains('/') || !ParseInt(instant)) continue;
    if (!action.contains("commit") && action != "inflight" && !action.starts_with("clustering"))
      continue;
    if (timeline.first.empty() || instant < timeline.first) timeline.first = instant;
    if (action == "commit" || action == "replacecommit")
      timeline.completed[instant] = folder + '/' + object.key;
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
      for (const Json& item : FIRN_TRY(ItemsOf(*lists, partition.key()))) {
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
    const std::string bytes = FIRN_TRY(job.reach.Read(uri));
    const auto add = [&](const Json& commit) { return AddCommit(commit, instant, commits); };
    if (bytes.empty()) continue;
    FIRN_TRY(Within(uri, bytes.starts_with("Obj") ? ForEachAvroRecord(bytes, add)
                                                  : ParseJson(bytes).and_then(add)));
  }
  return commits;
}

// A base file is named FILE_ID_WRITE-TOKEN_INSTANT.parquet.
struct BaseFile {
  static std::optional<BaseFile> Of(std::string_view path) {
    const size_t slash = path.rfind('/') + 1;
    const std::string_view name = path.substr(slash);
    const auto parts = Split(name.substr(0, name.rfind('.')), '_');
    if (parts.size() < 3 || !ParseInt(parts.back())) return std::nullopt;
    return BaseFile{fmt::format("{}/{}", path.substr(0, slash - (slash > 0 ? 1 : 0)), parts[0]),
                    std::string(parts.back())};
  }

  std::string group;
  std::string instant;
};

Result<std::vector<SourceFile>> LatestFiles(const Job& job, const Timeline& timeline) {
  const Commits commits = FIRN_TRY(ReadCommits(job, timeline));
  std::map<std::string, std::pair<std::string, SourceFile>> latest;
  for (const storage::ObjectInfo& object : FIRN_TRY(job.reach.List(job.source.uri))) {
    const std::string& path = object.key;
    if (path.starts_with('.') || path.contains("/.")) continue;
    const std::optional<BaseFile> base = BaseFile::Of(path);
    if (!base) {
      if (!path.ends_with(".parquet")) continue;
      return Unsupported("{} is not named as Hudi names its files", path);
    }
    if (!timeline.IsCommitted(base->instant) || commits.replaced.contains(base->group)) continue;
    SourceFile file{job.source.uri + '/' + path, object.size};
    if (const auto written = commits.rows.find(path); written != commits.rows.end()) {
      file.rows = written->second;
    } else if (commits.instants.contains(base->instant)) {
      continue;  // Of a task that was tried twice.
    }
    if (latest[base->group].first < base->instant) latest[base->group] = {base->instant, file};
  }
  for (const auto& [path, rows] : commits.rows) {
    const std::optional<BaseFile> base = BaseFile::Of(path);
    if (base && !commits.replaced.contains(base->group) &&
        latest[base->group].first < base->instant)
      return NotFound("{}/{} is missing, though Hudi's timeline has it", job.source.uri, path);
  }
  return std::ranges::to<std::vector>(std::views::values(std::views::values(latest)));
}

}  // namespace

Result<History> ReadHudi(const Job& job) {
  const std::string home = job.source.uri + "/.hoodie";
  Properties table = ParseProperties(FIRN_TRY(job.reach.Read(home + "/hoodie.properties")));
  FIRN_TRY(CheckSupported(table));
  const bool has_own_folder = ParseInt(table["hoodie.table.version"]) >= 8;
  table.emplace("hoodie.timeline.path", "timeline");
  const Timeline timeline = FIRN_TRY(
      ListTimeline(job, has_own_folder ? home + '/' + table["hoodie.timeline.path"] : home));
  if (timeline.completed.empty()) return Invalid("the Hudi table has no completed commit yet");

  // Instants do not complete in their order.
  Version version{fmt::format("{} ({} of {})", timeline.completed.rbegin()->first,
                              timeline.completed.size(), timeline.first),
                  job.catalog.context.clock.NowMs()};
  if (job.IsAt(version.position)) return History();
  version.added = FIRN_TRY(LatestFiles(job, timeline));
  version.shape = std::make_shared<Shape>(FIRN_TRY(ShapeOfFiles(job, version.added)));
  if (std::erase_if(version.shape->columns,
                    [](const Column& each) { return each.name.starts_with("_hoodie_"); }) > 0)
    job.Note("Hudi's own _hoodie_ columns are left out");
  std::vector<std::string> columns;
  for (const std::string_view field : Split(table["hoodie.table.partition.fields"], ',')) {
    if (!field.empty()) columns.emplace_back(field.substr(0, field.find_first_of("\\:")));
  }
  FIRN_TRY(PartitionByFooters(job, columns, version));
  return History{"", {std::move(version)}};
}

}  // namespace firn::interop
