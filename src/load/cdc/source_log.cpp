#include "load/cdc/source_log.h"

#include "base/clock.h"
#include "table/marks.h"

namespace firn::load {
namespace {

// One server's commit times are only nearly in the order of its log.
constexpr int64_t kClockJitterMs = 5 * kSecondMs;

Result<std::pair<int64_t, int64_t>> SpanFromJson(const Json& json) {
  const int64_t after = FIRN_TRY(Get<int64_t>(json, "after"));
  return std::pair(after, FIRN_TRY(Get<int64_t>(json, "until")));
}

}  // namespace

Result<SourceLog> SourceLog::Of(const iceberg::TableMetadata& table) {
  SourceLog log;
  if (const auto found = table.properties.find(table::kFailoversProperty);
      found != table.properties.end())
    log.failovers = found->second;
  const std::string text = table::OffsetsOf(table, table::kSourceLogName);
  if (text.empty()) {
    if (table.Head() == nullptr) return log;
    log.latest_ms = table.Head()->timestamp_ms;
    log.deleted_us = table.Head()->timestamp_ms * 1000;
    return log;
  }
  const Json json = FIRN_TRY(Within("the table's place in its source's log", ParseJson(text)));
  log.is_recorded = true;
  log.highest = FIRN_TRY(Get<std::string>(json, "highest"));
  log.latest_ms = FIRN_TRY(GetOptional<int64_t>(json, "latest_ms"));
  log.truncated = FIRN_TRY(GetOr<std::string>(json, "truncated", ""));
  log.deleted_us = FIRN_TRY(Get<int64_t>(json, "deleted_us"));
  log.undone_us = FIRN_TRY(GetOptionalList(json, "undone_us", SpanFromJson));
  return log;
}

Properties::value_type SourceLog::ToMark() const {
  JsonObject json{{"highest", highest}, {"deleted_us", deleted_us}};
  SetIfPresent(json, "latest_ms", latest_ms);
  if (!truncated.empty()) json["truncated"] = truncated;
  if (!undone_us.empty()) {
    json["undone_us"] = ToJsonArray(undone_us, [](const auto& span) {
      return JsonObject{{"after", span.first}, {"until", span.second}};
    });
  }
  return {fmt::format("{}{}", table::kOffsetsPrefix, table::kSourceLogName), Serialize(json)};
}

void SourceLog::Advance(const formats::PositionOrder& order, std::string_view position) {
  const formats::SourcePosition next = formats::SourcePosition::Parse(position);
  const formats::SourcePosition last = formats::SourcePosition::Parse(highest);
  if (next.place.empty() || std::is_lt(order.Compare(next, last))) return;
  // Where the highest has no time, that of its commit has stood in.
  if (next.time_ms && (next.time_ms > latest_ms || !last.time_ms)) latest_ms = next.time_ms;
  highest = position;
}

Status SourceLog::CheckIsOld(std::string_view position) const {
  const formats::SourcePosition own = formats::SourcePosition::Parse(position);
  if (!latest_ms || own.time_ms <= latest_ms || own.place.empty()) return {};
  const int64_t gap_ms = *own.time_ms - *latest_ms;
  if (gap_ms <= kClockJitterMs && own.server == formats::SourcePosition::Parse(highest).server)
    return {};
  return Invalid(
      "the source's log has started again, as after a failover or a restore: a change of {} has a "
      "lower position than those up to {}. To go on, give the time of the failover with `--set "
      "{}={}{}{}` to `firn table alter`, or to the load that makes the table. If the source lost "
      "changes then, load a new table from a new snapshot instead",
      FormatIsoTime(*own.time_ms), FormatIsoTime(*latest_ms), table::kFailoversProperty, failovers,
      failovers.empty() ? "" : ",", FormatIsoTime(*latest_ms + gap_ms / 2));
}

void SourceLog::NoteUndoneDeletes(const SourceLog& side) {
  if (side.deleted_us > deleted_us)
    undone_us.emplace_back(std::exchange(deleted_us, side.deleted_us), side.deleted_us);
}

bool SourceLog::IsAnyUndone(int64_t first_us, int64_t last_us) const {
  return std::ranges::any_of(
      undone_us, [&](const auto& span) { return last_us > span.first && first_us <= span.second; });
}

}  // namespace firn::load
