#include <algorithm>
#include <atomic>

#include <arrow/record_batch.h>

#include "base/parallel.h"
#include "base/units.h"
#include "imports/file_compatibility.h"
#include "table/read/row_reader.h"
#include "table/write/metrics.h"

namespace firn::imports {
namespace {

using iceberg::DataFile;
using iceberg::FindMetric;
using iceberg::Value;

constexpr size_t kShownCharacters = 64;

Value BoundIn(const iceberg::ByField<std::string>& bounds, const iceberg::Field& field) {
  const std::string* bytes = FindMetric(bounds, field.id);
  return bytes == nullptr ? Value() : iceberg::FromBytes(field.type, *bytes).value_or(Value());
}

// False if either is null. The two zeros are equal, as writers differ on them.
bool IsBelow(const Value& a, const Value& b) {
  return !iceberg::IsNull(a) && a.index() == b.index() && a != b && !iceberg::IsNan(a) &&
         !iceberg::IsNan(b) && iceberg::Compare(a, b) < 0;
}

std::string Shown(const iceberg::Field& field, const Value& value) {
  return RepairUtf8(Utf8Prefix(iceberg::ToText(field.type, value), kShownCharacters));
}

Status CompareColumn(const iceberg::Field& field, bool is_top, const DataFile& said,
                     const DataFile& found) {
  const int64_t* nulls = FindMetric(said.null_counts, field.id);
  const int64_t* counted = FindMetric(found.null_counts, field.id);
  // Writers differ on whether a field is null in a struct that is.
  if (is_top && nulls != nullptr && counted != nullptr && *nulls != *counted)
    return Invalid("has {}, but the source says {}", Count(*counted, "null"), WithCommas(*nulls));
  // ORC rounds its bounds, and Java orders uuids as signed.
  if (said.format != "PARQUET" || field.type.id == iceberg::TypeId::kUuid) return {};
  const Value least = BoundIn(found.lower_bounds, field);
  const Value most = BoundIn(found.upper_bounds, field);
  const bool is_low = IsBelow(least, BoundIn(said.lower_bounds, field));
  if (!is_low && !IsBelow(BoundIn(said.upper_bounds, field), most)) return {};
  return Invalid("has {}, which is outside the bounds that the source gives",
                 Shown(field, is_low ? least : most));
}

Status CompareColumns(std::span<const iceberg::Field> fields, const std::string& above,
                      const DataFile& said, const DataFile& found) {
  for (const iceberg::Field& field : fields) {
    const std::string name = above + field.name;
    if (const Status same = CompareColumn(field, above.empty(), said, found); !same)
      return Within(fmt::format("column '{}'", name), same);
    FIRN_TRY(CompareColumns(field.type.fields, name + '.', said, found));
  }
  return {};
}

Status Compare(const iceberg::Schema& schema, const DataFile& said, const DataFile& found) {
  if (found.record_count != said.record_count) {
    return Invalid("it has {}, but the source says {}", Count(found.record_count, "row"),
                   WithCommas(said.record_count));
  }
  return CompareColumns(schema.fields, "", said, found);
}

// Of the rows that are not deleted, for people to hold against their own queries.
class Totals {
 public:
  explicit Totals(const iceberg::Schema& schema)
      : schema_(schema), columns_(schema.fields.size()) {}

  void Add(const DataFile& file) {
    const std::scoped_lock lock(mutex_);
    for (size_t i = 0; i < columns_.size(); ++i) {
      const iceberg::Field& field = schema_.fields[i];
      const int64_t* nulls = FindMetric(file.null_counts, field.id);
      if (nulls == nullptr) continue;
      columns_[i].Add({.values = 1,
                       .nulls = *nulls,
                       .lower = BoundIn(file.lower_bounds, field),
                       .upper = BoundIn(file.upper_bounds, field)});
    }
  }

  void WriteTo(JsonArray& report) const {
    for (size_t i = 0; i < columns_.size(); ++i) {
      JsonObject& column = report[i].as_object();
      if (columns_[i].values > 0) column["nulls"] = columns_[i].nulls;
      // Not every file has uuid bounds.
      if (iceberg::IsNull(columns_[i].lower) || schema_.fields[i].type.id == iceberg::TypeId::kUuid)
        continue;
      column["min"] = Shown(schema_.fields[i], columns_[i].lower);
      column["max"] = Shown(schema_.fields[i], columns_[i].upper);
    }
  }

 private:
  const iceberg::Schema& schema_;
  std::mutex mutex_;
  std::vector<table::ColumnStats> columns_;
};

Status ReadBack(const Job& job, const table::Manifests& table, const table::ReadSchema& target,
                const DataFile& file, const iceberg::Positions& deleted, Totals& totals,
                const std::function<Status(int64_t rows)>& progress) {
  const table::Settings settings{.default_metrics = {true, SIZE_MAX}};
  table::Metrics all(target.schema, settings);
  table::Metrics live(target.schema, settings);
  const bool has_deletes = !deleted.IsEmpty();
  DataFile found;
  const auto add = [&](const table::Batch& batch) -> Status {
    const int64_t first = std::exchange(found.record_count, found.record_count + batch->num_rows());
    FIRN_TRY(all.Add(*batch));
    if (has_deletes)
      FIRN_TRY(live.Add(
          *FIRN_TRY(table::Without(batch, deleted.Within(first, found.record_count), first))));
    return progress(batch->num_rows());
  };
  // The size of a copy has been checked as it was made.
  if (table.files().IsForeign(file.path)) FIRN_TRY(table::ConfirmEntry(table.files(), file));
  const Status read = table::ReadDataFile(table.files(), file, target,
                                          job.resources.memory / job.resources.threads, add);
  // The user knows the file by its source, and not by the path of the copy.
  if (!read && read.error().Subject(Mention::Kind::kFile) == file.path) {
    return Coded(table::kUnreadableFile,
                 Invalid("{}{}", Message::Naming(Mention::Kind::kFile, job.SourceOf(file)),
                         read.error().message.substr(file.path.size())));
  }
  FIRN_TRY(read);
  all.WriteTo(found);
  if (const Status same = Compare(target.schema, file, found); !same) {
    return Invalid(
        "it does not reconcile: {}: {}. Engines would skip or miscount its rows; rewrite it at the "
        "source",
        job.SourceOf(file), same.error());
  }
  const auto footer = [&]() -> Result<Job::FooterPtr> {
    return std::make_shared<const table::Footer>(
        FIRN_TRY(table::Footer::Read(*FIRN_TRY(table.files().Open(file.path)))));
  };
  // Engines read an Iceberg table's files as they did before.
  if (job.source.format != "iceberg")
    FIRN_TRY(Within(job.SourceOf(file), CheckMoments(target.schema, found, footer, false)));
  if (has_deletes) live.WriteTo(found = {});
  totals.Add(found);
  return {};
}

}  // namespace

Status CheckAgainstSource(const Job& job, const table::Manifests& table, int64_t rows) {
  const iceberg::TableMetadata& metadata = table.metadata();
  const auto tasks = FIRN_TRY(FIRN_TRY(table::Scan::Of(table, metadata.Head())).PlanAll());
  table::DeletedRows deleted(table, tasks, job.resources);
  std::set<std::string> known;
  if (job.table && !job.request.cut_over) {
    const table::Manifests before(job.table->files, job.table->metadata, job.context.manifests);
    for (const auto& task :
         FIRN_TRY(FIRN_TRY(table::Scan::Of(before, before.metadata().Head())).PlanAll()))
      known.insert(task.data->file.path);
  }
  int64_t found = 0;
  int64_t to_read = 0;
  std::vector<size_t> unread;
  for (size_t i = 0; i < tasks.size(); ++i) {
    const DataFile& file = tasks[i].data->file;
    found += file.record_count - FIRN_TRY(deleted.Of(i))->CountBelow(file.record_count);
    if (job.request.quick || known.contains(file.path)) continue;
    unread.push_back(i);
    to_read += file.record_count;
  }
  if (found != rows) {
    return Invalid("it does not reconcile: the table would have {}, but the source has {}",
                   Count(found, "row"), WithCommas(rows));
  }
  // At least that the server reaches the files that stay.
  if (job.request.quick && !tasks.empty()) FIRN_TRY(table.files().Open(tasks[0].data->file.path));

  const auto target = FIRN_TRY(table::ReadSchema::Make(metadata, metadata.CurrentSchema()));
  Totals totals(target.schema);
  std::atomic<int64_t> done = 0;
  FIRN_TRY(ParallelFor(unread.size(), job.resources.threads, [&](size_t i) {
    return deleted.Of(unread[i]).and_then([&](const iceberg::Positions* gone) {
      return ReadBack(job, table, target, tasks[unread[i]].data->file, *gone, totals,
                      [&](int64_t more) { return job.Tell("checking", done += more, to_read); });
    });
  }));
  ReportColumns(job, target.schema);
  if (unread.size() == tasks.size()) totals.WriteTo(job.report["columns"].as_array());
  job.report["rows"] = found;
  job.report["files"] = tasks.size();
  job.report["files_read"] = unread.size();
  return {};
}

}  // namespace firn::imports
