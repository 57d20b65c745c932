#include "ingest/replay.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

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
    const iceberg::Field* raw = FIRN_TRY(iceberg::FindColumn(columns.schema, "raw", true));
    if (raw->type.id != iceberg::TypeId::kString)
      return Invalid("{} is no quarantine", quarantine_.name.ToString());
    iceberg::Expression filter;
    if (!where.empty())
      filter = FIRN_TRY(Within("--where", iceberg::ParseExpression(where, columns.schema)));
    tasks_ =
        FIRN_TRY(FIRN_TRY(table::Scan::Of(manifests, side->metadata.Head(), filter)).PlanAll());
    std::ranges::stable_sort(
        tasks_, {}, [](const table::ScanTask& task) { return task.data->sequence_number; });
    table::DeletedRows deleted(manifests, tasks_, resources_);
    for (size_t task = 0; task < tasks_.size(); ++task) {
      const iceberg::Positions& gone = *FIRN_TRY(deleted.Of(task));
      int64_t position = 0;
      FIRN_TRY(table::ReadRows(
          side->files, *tasks_[task].data, {}, columns, resources_.memory,
          [&](const table::Batch& batch) -> Status {
            const table::ColumnView texts =
                FIRN_TRY(table::ColumnView::Of(*batch, columns.schema, raw->id));
            const std::vector<bool> wanted =
                FIRN_TRY(table::Evaluate(filter, columns.schema, *batch));
            for (int64_t row = 0; row < batch->num_rows(); ++row, ++position) {
              if (!wanted[row] || gone.Contains(position)) continue;
              held_.push_back(
                  {texts.array().IsNull(row) ? "" : std::get<std::string>(texts.At(row)), task,
                   position});
              bytes_ += std::ssize(held_.back().raw);
            }
            return bytes_ < kBatchBytes ? Status() : Flush();
          }));
    }
    FIRN_TRY(Flush());
    return replayed_;
  }

 private:
  struct Held {
    std::string raw;
    size_t task = 0;
    int64_t position = 0;
  };

  Result<NamedCommit> Release(const Outcome& outcome) {
    const std::set<int64_t> bad(std::from_range, outcome.parcels[0].bad);
    taken_.clear();
    for (const auto& [i, row] : std::views::enumerate(held_)) {
      if (!bad.contains(i)) taken_[tasks_[row.task].data->file.path].Add(row.position);
    }
    const int64_t count = std::ssize(held_) - std::ssize(bad);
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
