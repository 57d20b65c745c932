#include "maintenance/row_search.h"

#include <algorithm>

#include "base/parallel.h"
#include "table/index/matching_rows.h"

namespace firn::maintenance {
namespace {

constexpr int64_t kLeastSearchBytes = 16 * kMiB;

}  // namespace

Status RowSearch::Cover(const table::Manifests& table, std::span<const table::ScanTask> tasks) {
  std::vector<const iceberg::ManifestEntry*> files;
  for (const table::ScanTask& task : tasks) {
    if (rows_.contains(task.data->file.path)) continue;
    files.push_back(task.data.get());
    run_.control.bytes_planned += task.data->file.size;
  }
  if (files.empty()) return {};
  const Resources& resources = run_.resources;
  const auto lanes = static_cast<int>(
      std::clamp<int64_t>(resources.memory / kLeastSearchBytes, 1, resources.threads));
  const auto matcher = FIRN_TRY(table::RowMatcher::Of(table, condition_));
  std::vector<iceberg::Positions> found(files.size());
  FIRN_TRY(ParallelFor(files.size(), lanes, [&](size_t i) -> Status {
    found[i] = FIRN_TRY(matcher.Find(*files[i], resources.memory / 4 / lanes));
    return run_.control.Advance(found[i].IsEmpty() || !rewrites_ ? files[i]->file.size : 0);
  }));
  for (size_t i = 0; i < files.size(); ++i) rows_[files[i]->file.path] = std::move(found[i]);
  return {};
}

}  // namespace firn::maintenance
