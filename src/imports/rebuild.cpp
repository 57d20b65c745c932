// Makes Iceberg snapshots of a source's versions.

#include <algorithm>
#include <atomic>
#include <ranges>

#include "base/parallel.h"
#include "base/units.h"
#include "catalog/files/copies.h"
#include "imports/import_plan.h"
#include "table/snapshot/live_files.h"
#include "table/write/delete_files.h"

namespace firn::imports {
namespace {

using iceberg::DataFile;
using iceberg::TableMetadata;

constexpr int kParallelCopies = 8;

bool NeedsFormatThree(const iceberg::Schema& schema) {
  return !iceberg::ValidateSchema(schema, 2) && iceberg::ValidateSchema(schema, 3);
}

// One that the table has, if it can be.
iceberg::PartitionSpec SpecFor(const TableMetadata& table, const Shape& shape) {
  iceberg::PartitionSpec spec;
  int32_t last_id = table.last_partition_id;
  for (const std::string& name : shape.partition_by) {
    const Column& column = *shape.Find(name);
    iceberg::PartitionField field{column.id, 0, column.name};
    for (const iceberg::PartitionSpec& known : table.specs) {
      const auto same =
          std::ranges::find(known.fields, column.id, &iceberg::PartitionField::source_id);
      if (same != known.fields.end()) field = *same;
    }
    if (field.field_id == 0) field.field_id = ++last_id;
    spec.fields.push_back(std::move(field));
  }
  return spec;
}

std::string OperationOf(const table::SnapshotChange& change, bool changes_rows) {
  if (!changes_rows) return "replace";
  const auto is_data = [](const DataFile& file) { return file.content == iceberg::Content::kData; };
  if (change.removed.empty() && std::ranges::all_of(change.added, is_data)) return "append";
  return std::ranges::any_of(change.added, is_data) ? "overwrite" : "delete";
}

class Rebuild final : public Transfer {
 public:
  Rebuild(Job& job, History history) : job_(job), history_(std::move(history)) {}

  Status Plan() {
    plan_ = FIRN_TRY(ImportPlan::Of(job_, history_));
    identity = history_.identity;
    position = history_.versions.back().position;
    const Shape& shape = *history_.versions.back().shape;
    if (shape.columns.empty()) return Invalid("it has no columns");
    FIRN_TRY(iceberg::ValidateSchema(shape.ToSchema(), iceberg::kMaxFormatVersion));

    int64_t copies = 0;
    int64_t conversions = 0;
    for (const auto& [name, arrival] : plan_.arrivals) {
      if (arrival.fit.entry.record_count == 0) continue;
      if (arrival.fit.odd_hint_at != 0 && arrival.fit.misfit.empty()) NoteHint(Stays(arrival));
      if (Stays(arrival)) {
        links.insert(FIRN_TRY(job_.access.LinkFor(arrival.file->uri, job_.source.uri)));
        continue;
      }
      ++(arrival.fit.misfit.empty() ? copies : conversions);
      bytes_ += arrival.file->size;
    }
    std::map<std::string_view, const SourceFile*> head;
    for (const Version& version : history_.versions) {
      for (const std::string& uri : version.removed) head.erase(uri);
      for (const SourceFile& file : version.added) head[file.uri] = &file;
    }
    int64_t bytes = 0;
    for (const auto& [uri, file] : head) {
      FIRN_TRY(CheckSamePartition(*file));
      rows += EntryOf(*file).record_count - file->deleted_rows;
      bytes += file->size;
    }
    FIRN_TRY(CompareTotals(std::ssize(head), bytes));
    std::erase_if(head, [&](const auto& each) { return EntryOf(*each.second).record_count == 0; });

    ReportColumns(job_, shape.ToSchema());
    job_.report["partition_by"] = ToJsonArray(shape.partition_by);
    job_.report["snapshots"] = std::ranges::count_if(history_.versions, [&](const Version& each) {
      return each.position != job_.position && !(each.added.empty() && each.removed.empty());
    });
    job_.report["files"] = head.size();
    job_.report["files_copied"] = copies;
    job_.report["files_converted"] = conversions;
    job_.report["bytes_copied"] = bytes_;
    return {};
  }

  Result<TableMetadata> Make(const table::TableFiles& files) override {
    files_ = &files;
    FIRN_TRY(CopyFiles());
    FIRN_TRY(Begin());
    for (const Version& version : history_.versions) {
      const int64_t at = &version - history_.versions.data();
      FIRN_TRY(job_.Tell("writing", at, std::ssize(history_.versions)));
      if (at > 0 || !job_.IsAt(version.position)) FIRN_TRY(Apply(version, at == 0));
    }
    return iceberg::ApplyUpdates(table_, {}, job_.context.clock.NowMs());
  }

 private:
  struct Live {
    DataFile file;
    std::vector<std::string> deletes;  // Their identities.
    std::string name;                  // As CopyName, if this import has added it.
  };

  bool Stays(const ImportPlan::Arrival& arrival) const {
    return job_.request.in_place && arrival.fit.misfit.empty() &&
           (arrival.fit.odd_hint_at == 0 || !job_.request.convert);
  }

  // The table may have taken the file's partition value in another time zone.
  Status CheckSamePartition(const SourceFile& file) const {
    if (job_.request.timezone.empty() || !job_.Has(file)) return {};
    const iceberg::Partition& own = EntryOf(file).partition;
    if (own.size() != file.partition.size() ||
        iceberg::PartitionKey(own) == iceberg::PartitionKey(file.partition))
      return {};
    return Invalid("the table has {} in another partition than it has in {}; import the table anew",
                   file.uri, job_.request.timezone);
  }

  Status CompareTotals(int64_t files, int64_t bytes) const {
    const SourceTotals& totals = history_.totals;
    for (const auto& [noun, found, stated] : {std::tuple("row", rows, totals.rows),
                                              {"file", files, totals.files},
                                              {"byte", bytes, totals.bytes}}) {
      if (found == stated.value_or(found)) continue;
      return Invalid(
          "it does not reconcile: firn finds {}, but {} has {}; look for missing or damaged files "
          "in the source's metadata",
          Count(found, noun), totals.from, WithCommas(*stated));
    }
    if (!totals.from.empty()) job_.report["totals_from"] = totals.from;
    return {};
  }

  void NoteHint(bool stays) const {
    job_.Note(fmt::format(
        "some footers ask for Arrow types, such as string views, that PyIceberg cannot combine; {}",
        stays ? "--convert would copy those files without the hint"
              : "the copies of those files differ in one byte, which hides that hint"));
  }

  const DataFile& EntryOf(const SourceFile& file) const {
    const auto arrival = plan_.arrivals.find(CopyName(file));
    return arrival == plan_.arrivals.end() ? job_.live.at(KeyOf(file.uri))
                                           : arrival->second.fit.entry;
  }

  Status CopyFiles() {
    std::vector<ImportPlan::Arrival*> copies;
    for (auto& [name, arrival] : plan_.arrivals) {
      DataFile& entry = arrival.fit.entry;
      if (entry.record_count == 0) continue;
      if (!arrival.fit.misfit.empty()) {
        entry = FIRN_TRY(Convert(job_, *files_, *arrival.file, arrival.fit, *arrival.shape,
                                 SpecFor({}, *arrival.shape)));
      } else if (Stays(arrival)) {
        entry.path = arrival.file->uri;
      } else {
        entry.path = files_->Uri(fmt::format("data/{}.parquet", name));
        job_.originals[entry.path] = arrival.file->uri;
        copies.push_back(&arrival);
      }
    }
    catalog::GuardedFolder folder(job_.guard, *files_);
    std::atomic<int64_t> done = 0;
    std::atomic<int64_t> kept = 0;
    FIRN_TRY(ParallelFor(copies.size(), kParallelCopies, [&](size_t i) -> Status {
      const SourceFile& file = *copies[i]->file;
      const std::string path = FIRN_TRY(files_->PathOf(copies[i]->fit.entry.path));
      if (FIRN_TRY(folder.Find(path)).size == file.size) {
        ++kept;
        return job_.Tell("copying", done += file.size, bytes_);
      }
      const auto original =
          table::WithoutHint(FIRN_TRY(job_.access.Open(file.uri)), copies[i]->fit.odd_hint_at);
      if (original->info().size != file.size)
        return Conflict("{} has changed meanwhile; run the import again", file.uri);
      return folder.Put(path, *original, [&](std::string_view piece) {
        return job_.Tell("copying", done += std::ssize(piece), bytes_);
      });
    }));
    if (kept > 0) job_.Note(fmt::format("{} of the files had been copied already", kept.load()));
    return {};
  }

  Status Begin() {
    if (job_.table) table_ = job_.table->metadata;
    if (!job_.table || plan_.restarts) {
      table_ = {.format_version = std::max(table_.format_version, job_.request.format_version),
                .uuid = files_->table_id(),
                .location = files_->Location(),
                .last_sequence_number = table_.last_sequence_number,
                .last_updated_ms = table_.last_updated_ms,
                .next_row_id = table_.next_row_id,
                .properties = table_.properties,
                .metadata_log = table_.metadata_log};
      table_.properties.emplace("write.parquet.compression-codec", "zstd");
    }
    table_.properties[std::string(kNameMapping)] = iceberg::ToJsonText(plan_.numbering.mapping);
    if (table_.Head() == nullptr) return {};
    for (const table::ScanTask& task : FIRN_TRY(table::LiveFiles::Of(Now(), table_.Head())).All()) {
      Live& live = live_[KeyOf(task.data->file, *files_)] = {task.data->file};
      for (const table::EntryPtr& each : task.deletes)
        live.deletes.push_back(each->file.Identity());
    }
    return {};
  }

  table::Manifests Now() const { return {*files_, table_, job_.context.manifests}; }

  Status SetShape(const Shape& shape, int64_t time_ms) {
    if (std::exchange(shape_, &shape) == &shape) return {};
    iceberg::Schema schema = shape.ToSchema();
    const int32_t format = NeedsFormatThree(schema) ? 3 : table_.format_version;
    const std::vector<iceberg::Update> updates{
        iceberg::UpgradeFormatVersion{format},
        iceberg::AddSchema{std::move(schema), plan_.numbering.last_id},
        iceberg::SetCurrentSchema{-1}, iceberg::AddSpec{SpecFor(table_, shape)},
        iceberg::SetDefaultSpec{-1}};
    table_ = FIRN_TRY(iceberg::ApplyUpdates(table_, updates, time_ms));
    return {};
  }

  Status AddDeletes(const SourceFile& file, Live& live, table::SnapshotChange& change) const {
    const iceberg::Positions deleted = FIRN_TRY(DeletedRowsOf(job_, file));
    IdSource& ids = job_.context.ids;
    std::vector<DataFile> written;
    if (table_.format_version < 3) {
      const table::RowsOfFile rows{&live.file, &deleted};
      FIRN_TRY(table::WritePositions(*files_, {}, ids, job_.resources, {&rows, 1}, written));
    } else {
      written.push_back(FIRN_TRY(table::WriteVector(*files_, ids, live.file, deleted)));
    }
    for (const DataFile& each : written) live.deletes.push_back(each.Identity());
    change.added.append_range(written);
    return {};
  }

  Result<table::SnapshotChange> ChangeOf(const Version& version, bool is_whole) {
    table::SnapshotChange change{.summary = {{"firn.import.position", version.position}}};
    std::set<std::string> gone;
    if (is_whole) gone.insert_range(std::views::keys(live_));
    for (const std::string& uri : version.removed) gone.insert(KeyOf(uri));
    for (const SourceFile& file : version.added) {
      DataFile entry = EntryOf(file);
      if (entry.record_count == 0) continue;
      const std::string key = KeyOf(file.uri);
      gone.erase(key);
      Live& live = live_[key];
      change.removed.insert_range(std::exchange(live.deletes, {}));
      if (live.file.path.empty() || (!job_.Has(file) && live.name != CopyName(file))) {
        live.name = CopyName(file);
        if (!live.file.path.empty()) change.removed.insert(live.file.path);
        if (!job_.Has(file)) entry.spec_id = table_.default_spec_id;
        entry.first_row_id.reset();
        live.file = change.added.emplace_back(std::move(entry));
      }
      if (file.deleted_rows > 0) FIRN_TRY(AddDeletes(file, live, change));
    }
    for (const std::string& key : gone) {
      const auto node = live_.extract(key);
      if (!node) continue;
      change.removed.insert(node.mapped().file.path);
      change.removed.insert_range(node.mapped().deletes);
    }
    change.operation = OperationOf(change, version.changes_rows);
    return change;
  }

  Status Apply(const Version& version, bool is_whole) {
    const int64_t now_ms = job_.context.clock.NowMs();
    const int64_t time_ms = version.time_ms > 0 ? std::min(version.time_ms, now_ms) : now_ms;
    FIRN_TRY(SetShape(*version.shape, time_ms));
    const table::SnapshotChange change = FIRN_TRY(ChangeOf(version, is_whole));
    if (change.added.empty() && change.removed.empty()) return {};
    const auto updates = FIRN_TRY(table::ExtendBranch(Now(), change, job_.context.ids, time_ms));
    table_ = FIRN_TRY(iceberg::ApplyUpdates(table_, updates, time_ms));
    return {};
  }

  Job& job_;
  History history_;
  ImportPlan plan_;
  int64_t bytes_ = 0;

  const table::TableFiles* files_ = nullptr;
  TableMetadata table_;
  const Shape* shape_ = nullptr;
  std::map<std::string, Live> live_;  // By KeyOf.
};

}  // namespace

Result<std::unique_ptr<Transfer>> PlanRebuild(Job& job, History history) {
  if (history.versions.empty()) return nullptr;
  auto rebuild = std::make_unique<Rebuild>(job, std::move(history));
  FIRN_TRY(rebuild->Plan());
  return rebuild;
}

}  // namespace firn::imports
