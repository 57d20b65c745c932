#include "load/cdc/kept_values.h"

namespace firn::load {
namespace {

// Of one row's changes of key within a load.
constexpr int kMostKeyChanges = 100;

// Where the live row's value in this column comes from.
std::string OriginOf(std::string_view live, int32_t column) {
  formats::SourcePosition position = formats::SourcePosition::Parse(live);
  if (position.kept.contains(column)) return std::string(position.kept.at(column));
  position.kept.clear();
  return position.ToText();
}

std::string WithKept(std::string_view own, const std::map<int32_t, std::string>& origins) {
  formats::SourcePosition position = formats::SourcePosition::Parse(own);
  for (const auto& [column, origin] : origins) position.kept[column] = origin;
  return position.ToText();
}

}  // namespace

void KeptValues::AddPartial(int64_t event, const std::string& key, Partial partial) {
  histories_.try_emplace(key);
  if (partial.former_key) histories_.try_emplace(*partial.former_key);
  partials_[event] = std::move(partial);
}

void KeptValues::AddCreate(int64_t event, std::string_view position) {
  creates_[std::string(formats::SourcePosition::Parse(position).place)].events.push_back(event);
}

void KeptValues::AddDelete(const std::string& key, std::string_view position) {
  const auto found = creates_.find(formats::SourcePosition::Parse(position).place);
  if (found == creates_.end() || found->second.deleted_key == key) return;
  Creates& creates = found->second;
  // If several keys are deleted at the place, nothing tells which row became which.
  const bool is_only = !creates.deleted_key;
  for (const int64_t event : creates.events)
    partials_.at(event).former_key = is_only ? std::optional(key) : std::nullopt;
  if (!is_only) creates.events.clear();
  creates.deleted_key = key;
  histories_.try_emplace(key);
}

void KeptValues::AddLive(const std::string& key, const std::string& position) {
  if (histories_.contains(key) || !formats::SourcePosition::Parse(position).kept.empty())
    histories_[key].live = position;
}

void KeptValues::AddVersion(const std::string& key, Version version) {
  histories_.at(key).versions.push_back(std::move(version));
}

std::optional<KeptValues::Found> KeptValues::Find(const std::string& key, int32_t column,
                                                  std::string_view until, bool is_former_key,
                                                  int depth) const {
  const auto is_in_time = [&](std::string_view position) {
    const std::weak_ordering order = order_.Compare(position, until);
    return is_former_key ? std::is_lt(order) : std::is_lteq(order);
  };
  const History& history = histories_.at(key);
  std::optional<Found> best;
  if (history.live) best = {key, OriginOf(*history.live, column)};
  if (best && is_former_key && !is_in_time(best->position)) best.reset();
  const Version* moved = nullptr;
  for (const Version& version : history.versions) {
    if (!is_in_time(version.position)) continue;
    const auto partial = partials_.find(version.event);
    if (partial == partials_.end() || !std::ranges::contains(partial->second.columns, column)) {
      if (!best || order_.Supersedes(version.position, best->position))
        best = {version.event, version.position};
    } else if (partial->second.former_key &&
               (moved == nullptr || order_.Supersedes(version.position, moved->position))) {
      moved = &version;
    }
  }
  if (moved == nullptr || (best && std::is_gteq(order_.Compare(best->position, moved->position))))
    return best;
  if (depth == kMostKeyChanges) return std::nullopt;
  best = Find(*partials_.at(moved->event).former_key, column, moved->position, true, depth + 1);
  if (best) best->position = moved->position;
  return best;
}

std::optional<RowPatches::Patch> KeptValues::Complete(const std::string& key,
                                                      const Version& newest) const {
  RowPatches::Patch patch{newest.event, newest.position};
  const auto partial = partials_.find(newest.event);
  if (partial == partials_.end()) return patch;
  std::map<int32_t, std::string> origins;
  for (const int32_t column : partial->second.columns) {
    std::optional<Found> found = Find(key, column, newest.position);
    if (!found) return std::nullopt;
    patch.cells[column] = std::move(found->donor);
    origins[column] = std::move(found->position);
  }
  patch.position = WithKept(newest.position, origins);
  return patch;
}

std::optional<RowPatches::Patch> KeptValues::Amend(const std::string& key) const {
  const auto history = histories_.find(key);
  if (history == histories_.end() || !history->second.live) return std::nullopt;
  const std::string& live = *history->second.live;
  RowPatches::Patch patch{key};
  std::map<int32_t, std::string> origins;
  for (const auto& [column, origin] : formats::SourcePosition::Parse(live).kept) {
    std::optional<Found> found = Find(key, column, live);
    if (!found || found->position == origin) continue;
    patch.cells[column] = std::move(found->donor);
    origins[column] = std::move(found->position);
  }
  if (origins.empty()) return std::nullopt;
  patch.position = WithKept(live, origins);
  return patch;
}

std::vector<std::pair<std::string, int32_t>> KeptValues::Incomplete(const std::string& key,
                                                                    std::string_view known) const {
  std::vector<std::pair<std::string, int32_t>> events;
  for (const Version& version : histories_.at(key).versions) {
    const auto partial = partials_.find(version.event);
    if (partial == partials_.end() || !order_.Supersedes(version.position, known)) continue;
    for (const int32_t column : partial->second.columns) {
      if (!Find(key, column, version.position)) events.emplace_back(partial->second.digest, column);
    }
  }
  return events;
}

}  // namespace firn::load
