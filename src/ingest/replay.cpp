#include "ingest/replay.h"

#include <ranges>
#include <unordered_map>

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "base/digest.h"
#include "ingest/row_buffer.h"
#include "table/marks.h"

namespace firn::ingest {
namespace {

class Replayer {
 public:
  Replayer(catalog::Catalog& catalog, Loader& loader, Request request,
           catalog::TableRecord quarantine)
      : catalog_(catalog),
        loader_(loader),
        request_(std::move(request)),
        quarantine_(std::move(quarantine)),
        resources_{1, kBatchBytes, loader.scratch()} {}

  Result<Replayed> Run(const std::string& where) {
    const catalog::TablePtr side = FIRN_TRY(catalog_.tables.Load(quarantine_));
    const table::Manifests manifests = catalog_.ManifestsOf(*side);
    const table::ReadSchema columns =
        FIRN_TRY(table::ReadSchema::Make(side->metadata, side->metadata.CurrentSchema()));
    std::vector<int32_t> ids;
    for (const char* name : {"source", "line", "raw"})
      ids.push_back(FIRN_TRY(iceberg::FindColumn(columns.schema, name, true))->id);
    if (columns.schema.Find(ids[0])->type.id != iceberg::TypeId::kString ||
        columns.schema.Find(ids[1])->type.id != iceberg::TypeId::kLong ||
        columns.schema.Find(ids[2])->type.id != iceberg::TypeId::kString)
      return Invalid("{} is no quarantine", quarantine_.name.ToString());
    iceberg::Expression filter;
    if (!where.empty())
      filter = FIRN_TRY(Within("--where", iceberg::ParseExpression(where, columns.schema)));
    tasks_ =
        FIRN_TRY(FIRN_TRY(table::Scan::Of(manifests, side->metadata.Head(), filter)).PlanAll());
    std::ranges::stable_sort(
        tasks_, {}, [](const table::ScanTask& task) { return task.data->sequence_number; });
    const Selection selection{manifests, columns, ids, filter};
    // After a rollback, a stream sets its bad records aside again.
    FIRN_TRY(ForEach(selection, [&](const Held& row) {
      if (!row.record.empty()) copies_[row.record].push_back(row.place);
      return Status();
    }));
    std::erase_if(copies_, [](const auto& each) { return each.second.size() == 1; });
    FIRN_TRY(ForEach(selection, [&](Held row) {
      if (PlacesOf(row)[0] != row.place) return Status();
      bytes_ += std::ssize(row.raw);
      held_.push_back(std::move(row));
      return bytes_ < kBatchBytes ? Status() : Flush();
    }));
    FIRN_TRY(Flush());
    return replayed_;
  }

 private:
  struct Place {
    size_t task = 0;
    int64_t position = 0;

    bool operator==(const Place&) const = default;
  };
  struct Held {
    std::string raw;
    Place place;
    std::string record;  // Tells one of Kafka's from any other. Empty for other rows.
  };
  struct Selection {
    const table::Manifests& table;
    const table::ReadSchema& columns;
    std::span<const int32_t> ids;  // Of source, line and raw.
    const iceberg::Expression& filter;
  };

  Status ForEach(const Selection& rows, const std::function<Status(Held)>& visit) const {
    const iceberg::Schema& schema = rows.columns.schema;
    table::DeletedRows deleted(rows.table, tasks_, resources_);
    for (size_t task = 0; task < tasks_.size(); ++task) {
      const iceberg::Positions& gone = *FIRN_TRY(deleted.Of(task));
      int64_t position = 0;
      const auto take = [&](const table::Batch& batch) -> Status {
        const auto sources = FIRN_TRY(table::ColumnView::Of(*batch, schema, rows.ids[0]));
        const auto lines = FIRN_TRY(table::ColumnView::Of(*batch, schema, rows.ids[1]));
        const auto texts = FIRN_TRY(table::ColumnView::Of(*batch, schema, rows.ids[2]));
        const std::vector<bool> wanted = FIRN_TRY(table::Evaluate(rows.filter, schema, *batch));
        for (int64_t row = 0; row < batch->num_rows(); ++row, ++position) {
          if (!wanted[row] || gone.Contains(position)) continue;
          Held held{texts.As<std::string>(row), {task, position}};
          if (const auto source = sources.As<std::string>(row); source.starts_with("kafka:"))
            held.record =
                Sha256Hex(fmt::format("{} {} {}", source, lines.As<int64_t>(row), held.raw));
          FIRN_TRY(visit(std::move(held)));
        }
        return {};
      };
      FIRN_TRY(table::ReadRows(rows.table.files(), *tasks_[task].data, {}, rows.columns,
                               resources_.memory, take));
    }
    return {};
  }

  std::span<const Place> PlacesOf(const Held& row) const {
    const auto found = copies_.find(row.record);
    return found == copies_.end() ? std::span(&row.place, 1) : std::span(found->second);
  }

  Result<NamedCommit> Release(const Outcome& outcome) {
    const std::set<int64_t> bad(std::from_range, outcome.parcels[0].bad);
    taken_.clear();
    int64_t count = 0;
    for (const auto& [i, row] : std::views::enumerate(held_)) {
      if (bad.contains(i)) continue;
      for (const Place& place : PlacesOf(row))
        taken_[tasks_[place.task].data->file.path].Add(place.position);
      count += std::ssize(PlacesOf(row));
    }
    catalog::CommitRequest commit;
    commit.build = [this, count, run_id = outcome.run_id](
                       const table::Manifests& now) -> Result<std::vector<iceberg::Update>> {
      const table::Settings settings = FIRN_TRY(table::ParseSettings(now.metadata().properties));
      table::RowDropper dropper(settings, catalog_.context.ids, resources_,
                                [](int64_t) { return Status(); });
      table::SnapshotChange change{.operation = "delete",
                                   .summary = {{std::string(table::kRunIdMark), run_id}}};
      if (FIRN_TRY(dropper.Drop(now, FIRN_TRY(table::LiveFiles::Of(now, now.metadata().Head())),
                                taken_, change)) != count)
        return Unavailable("{} was changed during the replay; run it again",
                           quarantine_.name.ToString());
      if (now.metadata().format_version == 1) change.operation = "overwrite";
      return table::ExtendMain(now, change, catalog_.context.ids, catalog_.context.clock.NowMs());
    };
    return NamedCommit(quarantine_.name, std::move(commit));
  }

  Status Flush() {
    if (held_.empty()) return {};
    Parcel parcel{.bytes = bytes_};
    for (const auto& [i, row] : std::views::enumerate(held_))
      parcel.records.push_back({row.raw, i});
    request_.parcels = {&parcel};
    request_.options.quarantine = true;
    request_.release = [this](const Outcome& outcome) { return Release(outcome); };
    const Outcome outcome = FIRN_TRY(loader_.Load(request_));
    FIRN_TRY(outcome.parcels[0].refusal);
    replayed_.rows += outcome.parcels[0].rows;
    replayed_.rows_left += std::ssize(outcome.parcels[0].bad);
    if (outcome.snapshot_id) replayed_.snapshot_id = outcome.snapshot_id;
    held_.clear();
    bytes_ = 0;
    return {};
  }

  catalog::Catalog& catalog_;
  Loader& loader_;
  Request request_;
  const catalog::TableRecord quarantine_;
  const table::Resources resources_;
  std::vector<table::ScanTask> tasks_;
  std::unordered_map<std::string, std::vector<Place>> copies_;
  std::vector<Held> held_;
  int64_t bytes_ = 0;
  table::RowsByFile taken_;
  Replayed replayed_;
};

}  // namespace

Result<Replayed> Replay(catalog::Catalog& catalog, Loader& loader, Request request,
                        const catalog::TableRecord& quarantine, const std::string& where) {
  return Replayer(catalog, loader, std::move(request), quarantine).Run(where);
}

}  // namespace firn::ingest
