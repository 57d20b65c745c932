#include "maintenance/rewrite.h"

#include <algorithm>

#include "base/log.h"
#include "base/metrics.h"
#include "base/parallel.h"
#include "base/units.h"
#include "table/history/history.h"
#include "table/write/merge.h"

namespace firn::maintenance {
namespace {

using iceberg::DataFile;
using table::ScanTask;

constexpr int64_t kLeastLaneBytes = 128 * kMiB;
constexpr int64_t kSmallRewriteBytes = 2 * kMiB;

const metrics::Counter kThrownAwayBytes("firn_job_discarded_bytes_total",
                                        "Of the files that jobs have written and then thrown away.",
                                        {{{"kind", "compact"}}});

Status ProduceOne(const Run& run, const table::Manifests& table,
                  const table::Arrangement& arrangement, const Resources& resources,
                  Rewrite& rewrite) {
  FIRN_TRY(run.control.Advance());
  const table::ChecksumLookup recorded = RecordedChecksums(run);
  rewrite.dropped = FIRN_TRY(table::FindDeleted(table, rewrite.inputs, resources, recorded));
  const auto progress = [&](int64_t bytes) { return run.control.Advance(bytes); };
  return table::MergeFiles({table, run.settings, run.catalog.context.ids, resources, progress,
                            arrangement, recorded, &rewrite.trace},
                           rewrite.inputs, rewrite.dropped, rewrite.outputs);
}

}  // namespace

Status Produce(const Run& run, const table::Manifests& table, std::span<Rewrite* const> rewrites,
               const table::Arrangement& arrangement) {
  int64_t bytes = 0;
  for (const Rewrite* rewrite : rewrites) {
    for (const ScanTask& input : rewrite->inputs) bytes += input.data->file.size;
  }
  run.control.bytes_planned += bytes;
  const Resources& all = run.resources;
  // A small rewrite waits for the store much of its time. More lanes fill those gaps, but could
  // take cores that the job has not been given.
  const bool waits =
      bytes < std::ssize(rewrites) * kSmallRewriteBytes && all.threads >= UsableCores();
  const int64_t most_lanes =
      std::min(int64_t{all.threads} * (waits ? 3 : 1), all.memory / kLeastLaneBytes);
  const int lanes =
      static_cast<int>(std::max<int64_t>(1, std::min(most_lanes, std::ssize(rewrites))));
  const Resources each{std::min(all.threads, std::max(2, all.threads / lanes)), all.memory / lanes,
                       all.scratch};
  return ParallelFor(rewrites.size(), lanes, [&](size_t i) -> Status {
    Status& outcome = rewrites[i]->outcome;
    outcome = Catching(ErrorKind::kInternal,
                       [&] { return ProduceOne(run, table, arrangement, each, *rewrites[i]); });
    return outcome || outcome.error().code == table::kUnreadableFile ? Status() : outcome;
  });
}

table::ChecksumLookup RecordedChecksums(const Run& run) {
  return [&run](const DataFile& file) -> Result<std::string> {
    const Result<std::string> path = run.table->files.PathOf(file.path);
    if (!path) return "";
    return catalog::RecordedChecksum(run.catalog.context.database, run.table_id(), *path);
  };
}

Status CheckStillFollows(const Run& run, const iceberg::TableMetadata& now) {
  if (!table::History(now).IsAncestor(run.metadata().Head()->id, now.Head()))
    return Conflict("the snapshot that was read has been rolled back or expired");
  if (now.format_version >= 3 && run.metadata().format_version < 3)
    return Conflict("the table's format was upgraded");
  return {};
}

void NoteThrownAway(tasks::Job& job, std::span<const DataFile> files, const Error& why) {
  if (files.empty()) return;
  int64_t bytes = 0;
  for (const DataFile& file : files) bytes += file.size;
  AddDetail(job, "discarded_files", std::ssize(files));
  AddDetail(job, "discarded_bytes", bytes);
  // Other errors may quote partition values, and an erasure does not blank a job's details.
  job.details["discarded_because"] =
      why.kind == ErrorKind::kConflict ? why.message : "an error stopped the work";
  kThrownAwayBytes.Add({{"kind", job.kind}}, bytes);
}

std::string ThrownAway(const tasks::Job& job) {
  if (!job.details.contains("discarded_files")) return "";
  return fmt::format("threw away {} ({}), as {}",
                     Count(job.details.at("discarded_files").as_int64(), "new file"),
                     FormatSize(job.details.at("discarded_bytes").as_int64()),
                     job.details.at("discarded_because").as_string().c_str());
}

void AddDetail(tasks::Job& job, std::string_view name, int64_t amount) {
  Json& total = job.details[name];
  total = amount + (total.is_null() ? 0 : total.as_int64());
}

void DiscardUnused(const Run& run, std::span<Rewrite* const> rewrites) {
  std::vector<std::string> uris;
  for (const Rewrite* rewrite : rewrites) {
    for (const DataFile& output : rewrite->outputs) uris.push_back(output.path);
  }
  run.catalog.guard.Discard(run.table->files, uris);
}

void AddTo(table::SnapshotChange& change, const Rewrite& rewrite) {
  for (const ScanTask& input : rewrite.inputs) change.removed.insert(input.data->file.Identity());
  change.added.append_range(rewrite.outputs);
}

void AddTo(tasks::Job& job, const Rewrite& rewrite) {
  job.files_in += std::ssize(rewrite.inputs);
  job.files_out += std::ssize(rewrite.outputs);
  for (const ScanTask& input : rewrite.inputs) job.bytes_in += input.data->file.size;
  for (const DataFile& output : rewrite.outputs) {
    job.bytes_out += output.size;
    job.records += output.record_count;
  }
}

}  // namespace firn::maintenance
