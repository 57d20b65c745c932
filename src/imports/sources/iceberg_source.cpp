// An Iceberg table keeps its snapshots, refs and ids. Only the paths in its metadata change.

#include <algorithm>
#include <atomic>
#include <ranges>

#include "base/digest.h"
#include "catalog/files/copies.h"
#include "imports/job.h"
#include "table/read/row_reader.h"

namespace firn::imports {
namespace {

using iceberg::TableMetadata;

// Only a catalog knows which of a table's metadata files is current, unless it has this hint.
Result<std::string> CurrentFileIn(const Job& job) {
  const std::string folder = job.source.uri + "/metadata";
  const Result<std::string> hint = job.access.Read(folder + "/version-hint.text");
  std::string newest;
  for (const storage::ObjectInfo& object : FIRN_TRY(job.access.List(folder))) {
    if (!object.key.contains(".metadata.json") || object.key.starts_with('.')) continue;
    newest = folder + '/' + object.key;
    if (hint && (object.key.starts_with(fmt::format("v{}.", Trim(*hint))) ||
                 object.key.starts_with(fmt::format("{}.", Trim(*hint)))))
      return newest;
  }
  return Invalid(
      "only its catalog knows which metadata file of an Iceberg table is current; give --catalog, "
      "or the file itself, such as {}",
      newest);
}

class IcebergTransfer final : public Transfer {
 public:
  explicit IcebergTransfer(Job& job) : job_(job) {}

  // False if the table has it all.
  Result<bool> Plan() {
    const std::string text = FIRN_TRY(ReadMetadata());
    source_ = FIRN_TRY(iceberg::ParseTableMetadata(text));
    if (!source_.encryption_keys.empty() || source_.properties.contains("encryption.key-id"))
      return Unsupported("it has Iceberg's own encryption");
    identity = source_.uuid;
    position = fmt::format("{} ({})", source_.Head() == nullptr ? 0 : source_.Head()->id,
                           Sha256Hex(iceberg::ToJsonText(source_)).substr(0, 8));
    if (job_.IsAt(position)) return false;
    source_.location = WithoutLastSlash(source_.location);
    // A file's word counts only for the folder that it lies in.
    if (storage::IsWithin(job_.source.uri, FIRN_TRY(storage::NormalUri(source_.location))))
      FIRN_TRY(job_.access.Trust(source_.location));
    for (const std::string_view key : iceberg::kPathProperties)
      source_.properties.erase(std::string(key));
    // Whatever kept its files from being removed there, the copies are firn's.
    source_.properties.erase("gc.enabled");
    FIRN_TRY(table::ParseSettings(source_.properties));
    FIRN_TRY(ChooseFormat());
    ChooseSnapshots();
    FIRN_TRY(FindFiles());
    FIRN_TRY(CountRows());
    ReportColumns(job_, source_.CurrentSchema());
    job_.report["partition_by"] = ToJsonArray(source_.FindSpec(source_.default_spec_id)->fields,
                                              [](const auto& field) { return Json(field.name); });
    return true;
  }

  Result<TableMetadata> Make(const table::TableFiles& files) override {
    catalog::GuardedFolder folder(job_.guard, files);
    std::atomic<int64_t> done = 0;
    table::TableCopier copier(manifests_, folder,
                              {[](const std::string&) { return Result<std::string>(); },
                               [&](int64_t bytes) {
                                 return job_.Tell("copying", std::min(done += bytes, bytes_),
                                                  bytes_);
                               },
                               [this](std::string_view uri) { return PathOf(uri); }});
    TableMetadata next = FIRN_TRY(WithRemedy(copier.Move(wanted_, present_)));
    next.location = files.Location();
    for (const std::string& uri : seen_) {
      if (const auto path = PathOf(uri)) job_.originals[files.Uri(*path)] = uri;
    }
    const TableMetadata fresh{.uuid = files.table_id(), .properties = next.properties};
    return catalog::InStepWith(job_.table ? job_.table->metadata : fresh, std::move(next));
  }

 private:
  Result<std::string> ReadMetadata() const {
    if (!job_.source.metadata.empty()) return job_.source.metadata;
    const bool is_file = job_.source.uri.ends_with(".json") || job_.source.uri.ends_with(".gz");
    if (is_file && job_.request.follow && job_.request.catalog.empty())
      return Invalid("a metadata file never changes; to follow the table, give its --catalog");
    return outside_.ReadUnzipped(is_file ? job_.source.uri : FIRN_TRY(CurrentFileIn(job_)),
                                 catalog::kMaxMetadataBytes);
  }

  template <class T>
  Result<T> WithRemedy(Result<T> result) const {
    if (!Is(result, ErrorKind::kNotFound) || wanted_.size() < 2) return result;
    return NotFound("{}; if only old snapshots need it, give --history 1", result.error());
  }

  // An upgrade changes no file, so the snapshots are copied as they are.
  Status ChooseFormat() {
    if (job_.request.format_version == 3) source_.format_version = 3;
    const Status valid = iceberg::ValidateSchema(source_.CurrentSchema(), source_.format_version);
    if (valid || !iceberg::ValidateSchema(source_.CurrentSchema(), 3)) return valid;
    return Invalid("{}; import it with --format-version 3", valid.error());
  }

  void ChooseSnapshots() {
    if (job_.table) {
      for (const auto& snapshot : job_.table->metadata.snapshots) present_.insert(snapshot->id);
    }
    wanted_ = catalog::SnapshotsToCopy(source_, present_);
    std::set<int64_t> heads;
    for (const auto& [name, ref] : source_.refs) heads.insert(ref.snapshot_id);
    int64_t left_out = 0;
    for (const auto& snapshot :
         source_.snapshots | std::views::reverse | std::views::drop(job_.request.history)) {
      if (!heads.contains(snapshot->id))
        left_out += static_cast<int64_t>(wanted_.erase(snapshot->id));
    }
    if (left_out > 0) job_.Note(fmt::format("its {} oldest snapshots are left out", left_out));
    std::erase_if(wanted_, [&](int64_t id) { return present_.contains(id); });
    job_.report["snapshots"] = wanted_.size();
  }

  Status AddFile(const iceberg::DataFile& file) {
    if (!seen_.insert(file.path).second) return {};
    if (seen_.size() > kMaxFiles) return TooLarge("it has more than {} files", kMaxFiles);
    if (job_.request.in_place && file.content == iceberg::Content::kData) {
      links.insert(FIRN_TRY(job_.access.LinkFor(file.path, source_.location)));
      return {};
    }
    moved_.insert(file.path);
    ++copies_;
    bytes_ += file.size;
    return {};
  }

  Status FindFiles() {
    std::set<int64_t> known = present_;
    for (const auto& snapshot : source_.snapshots) {
      if (!wanted_.contains(snapshot->id)) continue;
      FIRN_TRY(job_.Tell("reading", 0, 0));
      moved_.insert(snapshot->manifest_list);
      const auto list = FIRN_TRY(WithRemedy(manifests_.List(&*snapshot)));
      for (const iceberg::ManifestFile& manifest : *list) {
        if (!moved_.insert(manifest.path).second || !manifest.has_deletes) continue;
        FIRN_TRY(manifests_.ForEachLive({&manifest, 1}, [&](const iceberg::ManifestEntry& entry) {
          moved_.insert(entry.file.path);
          return Status();
        }));
      }
      const bool has_parent = snapshot->parent_id && known.contains(*snapshot->parent_id);
      const auto diff = FIRN_TRY(WithRemedy(manifests_.Diff(
          has_parent ? source_.FindSnapshot(snapshot->parent_id) : nullptr, &*snapshot)));
      for (const iceberg::ManifestEntry& entry : diff.added) FIRN_TRY(AddFile(entry.file));
      known.insert(snapshot->id);
    }
    for (const auto& snapshot : source_.snapshots) moved_.insert(snapshot->manifest_list);
    for (const auto* files : {&source_.statistics, &source_.partition_statistics}) {
      for (const iceberg::StatisticsFile& file : *files) moved_.insert(file.path);
    }
    job_.report["files_copied"] = copies_;
    job_.report["bytes_copied"] = bytes_;
    return {};
  }

  Status CountRows() {
    const auto tasks = FIRN_TRY(FIRN_TRY(table::Scan::Of(manifests_, source_.Head())).PlanAll());
    job_.report["files"] = tasks.size();
    table::DeletedRows deleted(manifests_, tasks, job_.resources);
    int64_t stored = 0;
    for (size_t i = 0; i < tasks.size(); ++i) {
      FIRN_TRY(job_.Tell("reading", static_cast<int64_t>(i), std::ssize(tasks)));
      const int64_t count = tasks[i].data->file.record_count;
      rows += count - FIRN_TRY(deleted.Of(i))->CountBelow(count);
      stored += count;
    }
    if (source_.Head() != nullptr) CompareWithSummary(source_.Head()->summary, stored);
    return {};
  }

  // Engines go by the manifests, and some writers miscount the summary, so a difference is no
  // error.
  void CompareWithSummary(Properties summary, int64_t stored) const {
    const std::optional<int64_t> stated = ParseInt(summary["total-records"]);
    if (stated == stored) {
      job_.report["totals_from"] = "the snapshot's summary";
    } else if (stated) {
      job_.Note(fmt::format("its manifests have {} rows, but its snapshot's summary says {}",
                            stored, *stated));
    }
  }

  // What is outside the source's two folders goes beside them, so that paths keep their order.
  std::optional<std::string> PathOf(std::string_view uri) const {
    if (job_.request.in_place && !moved_.contains(uri)) return std::nullopt;
    const std::string data = source_.location + "/data/";
    if (uri.starts_with(data) || uri.starts_with(source_.location + "/metadata/"))
      return std::string(uri.substr(source_.location.size() + 1));
    std::string path = uri < data ? "data-before" : "data_after";
    for (const std::string_view segment : Split(uri, '/')) {
      if (!segment.empty())
        path.append("/").append(segment.substr(0, segment.size() - segment.ends_with(':')));
    }
    return path;
  }

  Job& job_;
  // To this, every file is foreign, and read through the job's reach.
  const table::Warehouse nowhere_{.store = job_.context.warehouse.store, .linked = &job_.access};
  const table::TableFiles outside_{nowhere_, "source"};
  TableMetadata source_;
  table::ManifestCache cache_{job_.resources.memory / 2};
  const table::Manifests manifests_{outside_, source_, cache_};

  std::set<int64_t> present_;
  std::set<int64_t> wanted_;
  std::set<std::string> seen_;
  std::set<std::string, std::less<>> moved_;
  int64_t copies_ = 0;
  int64_t bytes_ = 0;
};

}  // namespace

Result<std::unique_ptr<Transfer>> PlanIceberg(Job& job) {
  auto transfer = std::make_unique<IcebergTransfer>(job);
  if (!FIRN_TRY(transfer->Plan())) return nullptr;
  return transfer;
}

}  // namespace firn::imports
