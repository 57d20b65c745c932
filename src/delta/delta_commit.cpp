#include "delta/delta_commit.h"

#include <algorithm>
#include <mutex>
#include <ranges>
#include <unordered_set>

#include "base/digest.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "delta/delta_schema.h"
#include "delta/mirror_state.h"
#include "iceberg/widened_dates.h"
#include "table/read/row_reader.h"
#include "table/settings.h"

namespace firn::delta {
namespace {

using iceberg::DataFile;
using Mapping = DeltaSchema::Mapping;

constexpr int kParallelFooters = 16;
// No writer knows it, so none writes, also where it does not go through firn.
constexpr std::string_view kWriterFeature = "firnReadOnlyMirror";
// An add action's tags spare reading the file and its deletes again.
constexpr std::string_view kLayoutTag = "firn.layout";
constexpr std::string_view kDeletesTag = "firn.deletes";

std::string TagOf(const Json* add, std::string_view key) {
  const Json* tags = add == nullptr ? nullptr : Find(*add, "tags");
  return tags == nullptr ? "" : Get<std::string>(*tags, key).value_or("");
}

struct LoggedFile {
  std::string path;  // Relative, unless it was imported in place.
  const Json* known = nullptr;
  std::string layout;
};

class Planner {
 public:
  explicit Planner(const DeltaCommit::Inputs& in)
      : in_(in), table_(in.table.metadata()), schema_(table_.CurrentSchema()) {}

  Result<DeltaCommit> Plan() && {
    tasks_ = FIRN_TRY(FIRN_TRY(table::Scan::Of(in_.table, table_.Head())).PlanAll());
    FIRN_TRY(FindFiles());
    if (!commit_.obstacle.empty()) return Blocked();
    FIRN_TRY(FindLayouts());
    if (const auto text = FIRN_TRY(table::ParseSettings(table_.properties)).name_mapping)
      names_ = FIRN_TRY(iceberg::ParseNameMapping(*text));
    std::vector<const table::Footer*> layouts;
    layouts.reserve(layouts_.size());
    for (const auto& [name, footer] : layouts_) layouts.push_back(footer.get());
    Result<DeltaSchema> delta = DeltaSchema::Of(schema_, names_, layouts);
    if (!delta) return DeltaCommit{.obstacle = delta.error().message};
    delta_ = *std::move(delta);
    ChoosePartitions();
    FindObstacles();
    if (!commit_.obstacle.empty()) return Blocked();

    const Json metadata = Metadata();
    FIRN_TRY(ListFiles(metadata != in_.log.metadata));
    const Json protocol = Protocol();
    if (metadata != in_.log.metadata) Say("metaData", metadata);
    if (protocol != in_.log.protocol) Say("protocol", protocol);
    return std::move(commit_);
  }

 private:
  const DataFile& DataOf(size_t i) const { return tasks_[i].data->file; }

  void Block(size_t i, std::string_view why) {
    if (commit_.obstacle.empty()) commit_.obstacle = why;
    commit_.to_rewrite.push_back(DataOf(i).path);
  }

  DeltaCommit Blocked() {
    if (!commit_.to_rewrite.empty()) {
      commit_.obstacle =
          fmt::format("a data file {}; compaction clears that by rewriting {}", commit_.obstacle,
                      Count(std::ssize(commit_.to_rewrite), "file"));
    }
    return std::move(commit_);
  }

  Status FindFiles() {
    const table::TableFiles& own = in_.table.files();
    for (size_t i = 0; i < tasks_.size(); ++i) {
      const DataFile& data = DataOf(i);
      if (own.IsForeign(data.path) && !FIRN_TRY(own.IsLinked(data.path))) {
        commit_ = {.obstacle = data.path + " is outside the table's location"};
        return {};
      }
      LoggedFile& file = files_.emplace_back(own.PathOf(data.path).value_or(data.path));
      const auto known = in_.log.files.find(file.path);
      if (known != in_.log.files.end() && Get<int64_t>(known->second, "size") == data.size)
        file.known = &known->second;
      file.layout = TagOf(file.known, kLayoutTag);
      const auto is_by_value = [](const table::EntryPtr& each) {
        return each->file.content == iceberg::Content::kEqualityDeletes;
      };
      if (data.format != "PARQUET") {
        Block(i, "is " + data.format);
      } else if (std::ranges::any_of(tasks_[i].deletes, is_by_value)) {
        Block(i, "has equality deletes, which Delta lacks");
      }
    }
    return {};
  }

  // Reads the footer of each new file, and of one old file of each layout that has been forgotten.
  Status FindLayouts() {
    std::vector<size_t> unread;
    for (size_t i = 0; i < files_.size(); ++i) {
      const std::string& layout = files_[i].layout;
      if (!layout.empty() && !layouts_.try_emplace(layout, in_.layouts.Get(layout)).second)
        continue;
      if (layout.empty() || !layouts_[layout]) unread.push_back(i);
    }
    std::mutex mutex;
    FIRN_TRY(ParallelFor(unread.size(), kParallelFooters, [&](size_t i) -> Status {
      const std::string& uri = DataOf(unread[i]).path;
      auto footer = std::make_shared<const table::Footer>(
          FIRN_TRY(Within(uri, table::Footer::Read(*FIRN_TRY(in_.table.files().Open(uri))))));
      const std::string layout = files_[unread[i]].layout = footer->Layout();
      in_.layouts.Put(layout, footer, std::ssize(footer->columns));
      const std::scoped_lock lock(mutex);
      layouts_[layout] = std::move(footer);
      return {};
    }));
    if (std::erase_if(layouts_, [](const auto& each) { return !each.second; }) == 0) return {};
    // The log names a layout otherwise than this firn does.
    for (LoggedFile& file : files_) file.layout.clear();
    return FindLayouts();
  }

  // Null unless the file is partitioned by the column as it is.
  const iceberg::Value* IdentityOf(const DataFile& file, int32_t column) const {
    for (const auto& [field, value] :
         std::views::zip(table_.FindSpec(file.spec_id)->fields, file.partition)) {
      if (field.source_id == column && field.transform == iceberg::Transform()) return &value;
    }
    return nullptr;
  }

  // Delta has one partitioning for all files, and no transforms.
  void ChoosePartitions() {
    for (const iceberg::PartitionField& field : table_.FindSpec(table_.default_spec_id)->fields) {
      const auto column = std::ranges::find(schema_.fields, field.source_id, &iceberg::Field::id);
      if (field.transform != iceberg::Transform() || column == schema_.fields.end() ||
          partitioned_.size() + 1 == delta_.physical.size() ||
          !DeltaPartitionValue(column->type, {}) || iceberg::HasWidenedSource(table_, field))
        continue;
      if (std::ranges::all_of(tasks_, [&](const table::ScanTask& task) {
            const iceberg::Value* value = IdentityOf(task.data->file, column->id);
            return value != nullptr && DeltaPartitionValue(column->type, *value);
          }))
        partitioned_.push_back(column->id);
    }
  }

  void FindObstacles() {
    for (size_t i = 0; i < files_.size(); ++i) {
      const table::Footer& layout = *layouts_.at(files_[i].layout);
      const auto lacks = [&](const iceberg::PartitionField& field) {
        const iceberg::Value* value = IdentityOf(DataOf(i), field.source_id);
        return !std::ranges::contains(partitioned_, field.source_id) && value != nullptr &&
               !iceberg::IsNull(*value) &&
               std::ranges::contains(schema_.fields, field.source_id, &iceberg::Field::id) &&
               table::SeenByIceberg(layout.columns, field.source_id,
                                    layout.HasAnyId() ? nullptr : &names_) == nullptr;
      };
      if (const auto found = delta_.obstacles.find(&layout); found != delta_.obstacles.end()) {
        Block(i, found->second);
      } else if (std::ranges::any_of(table_.FindSpec(DataOf(i).spec_id)->fields, lacks)) {
        Block(i, "lacks a column that only its partition has");
      }
    }
  }

  Json Metadata() const {
    JsonObject settings;
    if (delta_.mapping != Mapping::kNone) {
      settings["delta.columnMapping.mode"] = delta_.mapping == Mapping::kId ? "id" : "name";
      settings["delta.columnMapping.maxColumnId"] = std::to_string(table_.last_column_id);
    }
    const auto name_of = [&](int32_t id) { return Json(schema_.NameOf(id)); };
    JsonObject metadata{{"id", in_.table.files().table_id()},
                        {"format", JsonObject{{"provider", "parquet"}, {"options", JsonObject()}}},
                        {"schemaString", Serialize(delta_.type)},
                        {"partitionColumns", ToJsonArray(partitioned_, name_of)},
                        {"createdTime", in_.created_ms},
                        {"configuration", std::move(settings)}};
    if (const auto comment = table_.properties.find("comment"); comment != table_.properties.end())
      metadata["description"] = comment->second;
    return metadata;
  }

  Json Protocol() const {
    std::set<std::string> features = delta_.features;
    const bool is_mapped = delta_.mapping != Mapping::kNone;
    const int without_features = is_mapped ? 2 : 1;
    JsonObject protocol{{"minReaderVersion", features.empty() ? without_features : 3},
                        {"minWriterVersion", 7}};
    if (is_mapped) features.insert("columnMapping");
    if (!delta_.features.empty()) protocol["readerFeatures"] = ToJsonArray(features);
    features.emplace(kWriterFeature);
    protocol["writerFeatures"] = ToJsonArray(features);
    return protocol;
  }

  void Say(std::string_view kind, const Json& action) {
    commit_.actions += fmt::format(R"({{"{}":{}}})"
                                   "\n",
                                   kind, Serialize(action));
  }

  void Remove(const Json& add) {
    JsonObject removal{{"path", add.at("path")},
                       {"deletionTimestamp", in_.now_ms},
                       {"dataChange", in_.changes_rows},
                       {"extendedFileMetadata", true},
                       {"partitionValues", add.at("partitionValues")},
                       {"size", add.at("size")}};
    if (const Json* vector = Find(add, "deletionVector")) removal["deletionVector"] = *vector;
    Say("remove", removal);
  }

  Result<Json> VectorOf(size_t i, table::DeletedRows& deleted) {
    const iceberg::Positions& rows = *FIRN_TRY(deleted.Of(i));
    if (rows.IsEmpty()) return Json();
    const std::string folder = fmt::format("{}{}", kVectorsFolder, in_.version);
    commit_.vectors_name = fmt::format("{}/deletion_vector_{}.bin", folder, vectors_id_);
    return AppendVector(rows, std::string(kDeltaLog) + folder, vectors_id_, commit_.vectors);
  }

  void Add(size_t i, const Json& vector, const std::string& deletes) {
    const DataFile& data = DataOf(i);
    const LoggedFile& file = files_[i];
    JsonObject values;
    for (const int32_t id : partitioned_)
      values[delta_.physical.at(id)] =
          *DeltaPartitionValue(schema_.Find(id)->type, *IdentityOf(data, id));
    JsonObject add{
        {"path", PercentEncode(file.path, file.path == data.path ? "/=:" : "/=")},
        {"partitionValues", std::move(values)},
        {"size", data.size},
        {"modificationTime", in_.now_ms},
        {"stats", DeltaStatistics(data, schema_, delta_, partitioned_, !vector.is_null())},
        {"tags", JsonObject{{kLayoutTag, file.layout}, {kDeletesTag, deletes}}}};
    if (!vector.is_null()) add["deletionVector"] = vector;
    // With the same vector, an add takes the place of the earlier one by itself.
    const auto known = in_.log.files.find(file.path);
    const bool is_same =
        known != in_.log.files.end() && VectorIdOf(known->second) == VectorIdOf(add);
    if (known != in_.log.files.end() && !is_same) Remove(known->second);
    add["dataChange"] = in_.changes_rows && !is_same;
    Say("add", add);
  }

  Status ListFiles(bool lists_all) {
    // Else each new delete file would have every file of its partition listed anew.
    FIRN_TRY(table::NarrowDeletes(in_.table, tasks_, in_.resources));
    table::DeletedRows deleted(in_.table, tasks_, in_.resources);
    std::unordered_set<std::string_view> live;
    for (size_t i = 0; i < files_.size(); ++i) {
      const LoggedFile& file = files_[i];
      live.insert(file.path);
      const std::string deletes =
          tasks_[i].deletes.empty() ? "none" : Sha256Hex(tasks_[i].Identity()).substr(0, 24);
      const bool is_known = TagOf(file.known, kDeletesTag) == deletes;
      Json vector = is_known ? Json() : FIRN_TRY(VectorOf(i, deleted));
      if (is_known && Find(*file.known, "deletionVector") != nullptr)
        vector = file.known->at("deletionVector");
      if (!vector.is_null()) delta_.features.insert("deletionVectors");
      if (!is_known || lists_all) Add(i, vector, deletes);
    }
    for (const auto& [path, add] : in_.log.files) {
      if (!live.contains(path)) Remove(add);
    }
    return {};
  }

  const DeltaCommit::Inputs& in_;
  const iceberg::TableMetadata& table_;
  const iceberg::Schema& schema_;
  const std::string vectors_id_ = in_.ids.Uuid();
  std::vector<table::ScanTask> tasks_;
  std::vector<LoggedFile> files_;  // One for each task.
  std::map<std::string, std::shared_ptr<const table::Footer>> layouts_;
  iceberg::NameMapping names_;
  DeltaSchema delta_;
  std::vector<int32_t> partitioned_;
  DeltaCommit commit_;
};

}  // namespace

Result<DeltaCommit> DeltaCommit::Plan(const Inputs& inputs) { return Planner(inputs).Plan(); }

}  // namespace firn::delta
