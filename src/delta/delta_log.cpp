#include "delta/delta_log.h"

#include <algorithm>

#include "base/text.h"

namespace firn::delta {
namespace {

constexpr size_t kVersionDigits = 20;
constexpr int64_t kMaxCommitBytes = kGiB;

Result<std::string> PathOf(const Json& action) {
  return PercentDecode(FIRN_TRY(Get<std::string>(action, "path")), Plus::kLiteral);
}

// What commits and checkpoints have in common. Returns the path of an added file.
Result<std::string> Take(Json& action, DeltaState& state) {
  if (const Json* protocol = Find(action, "protocol")) state.protocol = *protocol;
  if (const Json* metadata = Find(action, "metaData")) state.metadata = *metadata;
  if (Find(action, "add") == nullptr) return "";
  std::string path = FIRN_TRY(PathOf(action.at("add")));
  if (path.empty()) return Invalid("it adds a file without a path");
  state.files[path] = std::move(action.at("add"));
  return path;
}

std::optional<int64_t> TimeIn(const Json& action) {
  const Json* info = Find(action, "commitInfo");
  for (const char* key : {"inCommitTimestamp", "timestamp"}) {
    if (info == nullptr) break;
    if (const auto time_ms = Get<int64_t>(*info, key)) return *time_ms;
  }
  return std::nullopt;
}

}  // namespace

std::string DeltaCommitName(int64_t version) { return fmt::format("{:020}.json", version); }

std::string DeltaCheckpointName(int64_t version) {
  return fmt::format("{:020}.checkpoint.parquet", version);
}

// The order of a commit's actions means nothing.
Result<DeltaState::Change> DeltaState::Apply(std::string_view commit) {
  Change change;
  std::vector<Json> others;
  FIRN_TRY(table::ForEachJsonLine(commit, [&](Json action) -> Status {
    if (const auto time_ms = TimeIn(action)) change.time_ms = time_ms;
    for (const char* kind : {"add", "remove"}) {
      if (const Json* file = Find(action, kind))
        change.changes_rows |= FIRN_TRY(GetOr(*file, "dataChange", true));
    }
    const Json* removal = Find(action, "remove");
    if (removal == nullptr) {
      others.push_back(std::move(action));
      return {};
    }
    const auto live = files.find(FIRN_TRY(PathOf(*removal)));
    if (live == files.end() || VectorIdOf(live->second) != VectorIdOf(*removal)) return {};
    change.removed.push_back(live->first);
    files.erase(live);
    return {};
  }));
  if (Trim(commit).empty()) return Invalid("it is empty");
  for (Json& action : others) {
    if (std::string path = FIRN_TRY(Take(action, *this)); !path.empty())
      change.added.push_back(std::move(path));
  }
  std::erase_if(change.removed, [&](const std::string& path) { return files.contains(path); });
  ++version;
  return change;
}

// A checkpoint is N.checkpoint.parquet, N.checkpoint.UUID.parquet or .json, or the whole set of
// N.checkpoint.PART.PARTS.parquet.
DeltaLog::DeltaLog(std::span<const storage::ObjectInfo> listing, Open open)
    : open_(std::move(open)) {
  std::map<std::pair<int64_t, int64_t>, std::vector<std::string>> in_parts;
  for (const storage::ObjectInfo& object : listing) {
    const auto words = Split(object.key, '.');
    const int64_t version = ParseInt(words[0]).value_or(-1);
    if (version < 0 || version == INT64_MAX || words[0].size() != kVersionDigits ||
        words.size() < 2)
      continue;
    if (object.key == DeltaCommitName(version)) commits_[version] = object.modified_ms;
    if (words[1] != "checkpoint" || object.size == 0 ||
        (words.back() != "parquet" && words.back() != "json"))
      continue;
    const int64_t parts = words.size() == 5 ? ParseInt(words[3]).value_or(0) : 0;
    std::vector<std::string>& set = in_parts[{version, parts}];
    set.push_back(object.key);
    if (words.size() < 5) checkpoints_[version] = {object.key};
    if (std::ssize(set) == parts) checkpoints_[version] = set;
  }
}

int64_t DeltaLog::Latest() const {
  return std::max(commits_.empty() ? -1 : commits_.rbegin()->first,
                  checkpoints_.empty() ? -1 : checkpoints_.rbegin()->first);
}

Result<int64_t> DeltaLog::Earliest() const {
  int64_t missing = Latest();
  while (commits_.contains(missing)) --missing;
  if (missing < 0) return 0;
  if (const auto base = checkpoints_.lower_bound(missing); base != checkpoints_.end())
    return base->first;
  return Invalid("the Delta log lacks {}, and has no checkpoint after it",
                 DeltaCommitName(missing));
}

Status DeltaLog::ReadCheckpoint(const std::string& name, DeltaState& state, bool is_sidecar) const {
  const auto take = [&](Json action) -> Status {
    if (const Json* sidecar = Find(action, "sidecar"); sidecar != nullptr && !is_sidecar) {
      const std::string path = FIRN_TRY(PathOf(*sidecar));
      return ReadCheckpoint(fmt::format("_sidecars/{}", LastSegment(path)), state, true);
    }
    FIRN_TRY(Take(action, state));
    return {};
  };
  const auto file = FIRN_TRY(open_(name));
  return Within(name,
                name.ends_with(".json")
                    ? table::ForEachJsonLine(FIRN_TRY(ReadWhole(*file, kMaxCommitBytes)), take)
                    : table::ForEachParquetRecord(*file, take));
}

Result<DeltaState> DeltaLog::StateAt(int64_t version) const {
  DeltaState state;
  if (auto base = checkpoints_.upper_bound(version); base != checkpoints_.begin()) {
    state.version = (--base)->first;
    for (const std::string& name : base->second) FIRN_TRY(ReadCheckpoint(name, state, false));
  }
  while (state.version < version) FIRN_TRY(Advance(state));
  return state;
}

Result<DeltaState::Change> DeltaLog::Advance(DeltaState& state) const {
  const std::string name = DeltaCommitName(state.version + 1);
  const std::string text = FIRN_TRY(ReadWhole(*FIRN_TRY(open_(name)), kMaxCommitBytes));
  DeltaState::Change change = FIRN_TRY(Within(name, state.Apply(text)));
  if (const auto listed = commits_.find(state.version); listed != commits_.end() && !change.time_ms)
    change.time_ms = listed->second;
  return change;
}

int64_t DeltaLog::TimeOf(int64_t version) const {
  DeltaState alone{.version = version - 1};
  return Advance(alone).value_or({}).time_ms.value_or(0);
}

}  // namespace firn::delta
