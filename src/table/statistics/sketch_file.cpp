#include "table/statistics/sketch_file.h"

#include <algorithm>

#include "base/text.h"
#include "iceberg/puffin.h"
#include "table/statistics/distinct_counts.h"

namespace firn::table {
namespace {

using iceberg::StatisticsFile;

// Only the first blob has these, since every version of the metadata repeats the properties.
constexpr std::string_view kRowsProperty = "firn.rows";
constexpr std::string_view kSchemaProperty = "firn.schema-id";

constexpr int64_t kMostSketchFileBytes = 16 * kMiB;

}  // namespace

std::optional<SketchSource> SketchSource::Of(const iceberg::TableMetadata& table,
                                             const StatisticsFile& file) {
  const auto blobs = ThetaBlobsAmong(file.json.at("blob-metadata"));
  if (blobs.empty()) return std::nullopt;
  const Json& first = *blobs.begin()->second;
  SketchSource source{Get<int64_t>(first, "snapshot-id").value_or(0),
                      Get<int64_t>(first, "sequence-number").value_or(0)};
  std::optional<int64_t> rows = BlobProperty(first, kRowsProperty);
  std::optional<int64_t> schema_id = BlobProperty(first, kSchemaProperty);
  const iceberg::Snapshot* counted = table.FindSnapshot(source.snapshot_id);
  if (!rows && counted != nullptr && counted->summary.contains("total-records")) {
    rows = ParseInt(counted->summary.at("total-records"));
    schema_id = counted->schema_id;
  }
  if (!rows || !schema_id) return std::nullopt;
  source.schema_id = static_cast<int32_t>(*schema_id);
  source.rows = *rows;
  return source;
}

bool IsFirnsOwn(const StatisticsFile& file) {
  return LastSegment(file.path).starts_with(LastSegment(kOwnStatisticsPrefix));
}

Result<Sketches> ReadSketches(const TableFiles& files, const StatisticsFile& file) {
  const std::string bytes = FIRN_TRY(files.Read(file.path, kMostSketchFileBytes));
  const iceberg::PuffinFooter footer = FIRN_TRY(iceberg::ReadPuffinFooter(bytes));
  Sketches sketches;
  for (const auto& [id, blob] : ThetaBlobsAmong(*FIRN_TRY(Member(footer.json, "blobs")))) {
    sketches[id] =
        FIRN_TRY(ThetaSketch::Parse(FIRN_TRY(iceberg::ReadPuffinBlob(bytes, *blob, kMiB))));
  }
  return sketches;
}

Result<StatisticsFile> WriteSketches(const TableFiles& files, IdSource& ids,
                                     const SketchSource& source, Sketches sketches) {
  iceberg::PuffinWriter writer;
  JsonArray blobs;
  for (auto& [id, sketch] : sketches) {
    JsonObject properties;
    properties["ndv"] = std::to_string(sketch.Estimate());
    if (blobs.empty()) {
      properties[kRowsProperty] = std::to_string(source.rows);
      properties[kSchemaProperty] = std::to_string(source.schema_id);
    }
    const JsonObject blob{{"type", kThetaBlob},
                          {"snapshot-id", source.snapshot_id},
                          {"sequence-number", source.sequence_number},
                          {"fields", JsonArray(1, id)},
                          {"properties", std::move(properties)}};
    writer.Add(sketch.ToBytes(), blob);
    blobs.emplace_back(blob);
  }
  const std::string bytes = std::move(writer).Finish();
  const size_t footer_size = FIRN_TRY(iceberg::ReadPuffinFooter(bytes)).WholeSize();
  const std::string uri =
      FIRN_TRY(files.Create(fmt::format("{}{}.stats", kOwnStatisticsPrefix, ids.Uuid()), bytes));
  return iceberg::StatisticsFromJson(JsonObject{{"snapshot-id", source.snapshot_id},
                                                {"statistics-path", uri},
                                                {"file-size-in-bytes", std::ssize(bytes)},
                                                {"file-footer-size-in-bytes", footer_size},
                                                {"blob-metadata", std::move(blobs)}});
}

StatisticsFile ListedForHead(StatisticsFile file, const iceberg::TableMetadata& table) {
  file.snapshot_id = table.refs.find(iceberg::kMainBranch)->second.snapshot_id;
  file.json.at("snapshot-id") = file.snapshot_id;
  // Spark looks up the name of each blob's column in the current schema.
  JsonArray& blobs = file.json.at("blob-metadata").as_array();
  const auto dropped = std::ranges::remove_if(blobs, [&](const Json& blob) {
    return std::ranges::any_of(blob.at("fields").as_array(), [&](const Json& id) {
      return !std::ranges::contains(table.CurrentSchema().fields, As<int32_t>(id).value_or(0),
                                    &iceberg::Field::id);
    });
  });
  blobs.erase(dropped.begin(), dropped.end());
  return file;
}

void CarrySketches(const iceberg::TableMetadata& before, iceberg::TableMetadata& next) {
  const auto own = std::ranges::find_if(next.statistics, IsFirnsOwn);
  if (own == next.statistics.end()) return;
  // Sketches that an earlier commit has left behind stay there, so no commit walks far.
  const auto main = before.refs.find(iceberg::kMainBranch);
  if (main == before.refs.end() || main->second.snapshot_id != own->snapshot_id) return;
  const iceberg::Snapshot* head = next.Head();
  if (head == nullptr) return;
  if (head->id == own->snapshot_id ||
      (!std::ranges::contains(next.statistics, head->id, &StatisticsFile::snapshot_id) &&
       (head->parent_id == own->snapshot_id || next.IsAncestor(own->snapshot_id, head))))
    *own = ListedForHead(std::move(*own), next);
}

}  // namespace firn::table
