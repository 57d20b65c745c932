#include "formats/debezium/source_position.h"

#include <algorithm>

#include <fmt/ranges.h>

#include "base/clock.h"
#include "base/text.h"

namespace firn::formats {
namespace {

constexpr std::string_view kBeforeNotes = " @";
constexpr std::string_view kBeforeKept = " @@";
constexpr size_t kUsualNoteChars = 48;
// Of 16 events, with a dot after each. A longer replay still ends right, as it pushes them out.
constexpr size_t kMostDigestChars = size_t{16} * 9;
// A snapshot's time is taken a little after the moment that its rows are of.
constexpr int64_t kSnapshotStartMs = kMinuteMs;

// Takes the first `separator` and all after it off `text`, and returns what followed it.
std::string_view CutOff(std::string_view& text, std::string_view separator) {
  const size_t at = text.find(separator);
  if (at == std::string_view::npos) return {};
  const std::string_view rest = text.substr(at + separator.size());
  text = text.substr(0, at);
  return rest;
}

// PostgreSQL and Oracle place a change where it was written, and not where it was committed. So a
// transaction that was open during a snapshot has places before the snapshot's.
std::weak_ordering CompareWithSnapshot(const SourcePosition& change, const SourcePosition& read) {
  if (change.place > read.place) return std::weak_ordering::greater;
  const bool is_first = change.last_commit == 0;
  if (!change.time_ms || !read.time_ms)
    return is_first ? std::weak_ordering::greater : std::weak_ordering::equivalent;
  return *read.time_ms - (is_first ? kSnapshotStartMs : 0) > *change.time_ms
             ? std::weak_ordering::less
             : std::weak_ordering::greater;
}

// All statements of a compressed MySQL transaction have one file and position, and each numbers
// its rows from 0.
bool ShareBinlogEvent(const SourcePosition& a, const SourcePosition& b) {
  const auto event = [](std::string_view place) {
    return place.substr(0, place.find('.', place.find('.') + 1));
  };
  return (!a.digests.empty() || !b.digests.empty()) && !a.IsOfSnapshot() && !b.IsOfSnapshot() &&
         event(a.place) == event(b.place);
}

}  // namespace

std::string_view PlaceOf(std::string_view position) {
  return position.substr(0, position.find(kBeforeNotes));
}

SourcePosition SourcePosition::Parse(std::string_view text) {
  SourcePosition position{PlaceOf(text)};
  text.remove_prefix(position.place.size());
  for (std::string_view rest = CutOff(text, kBeforeKept); !rest.empty();) {
    std::string_view first = rest;
    rest = CutOff(first, kBeforeKept);
    const auto [id, origin] = Cut(first, '=');
    position.kept[static_cast<int32_t>(ParseInt(id).value_or(0))] = origin;
  }
  for (Consume(text, kBeforeNotes); !text.empty();) {
    std::string_view note;
    std::tie(note, text) = Cut(text, ',');
    const std::string_view value = note.substr(std::min<size_t>(2, note.size()));
    if (note.starts_with("t=")) position.time_ms = ParseInt(value);
    if (note.starts_with("c=")) position.last_commit = ParseInt(value);
    if (note.starts_with("s=")) position.server = value;
    if (note.starts_with("d=")) position.digests = value;
  }
  return position;
}

std::string SourcePosition::ToText() const {
  std::string text;
  text.reserve(place.size() + kUsualNoteChars);
  text = place;
  std::string_view separator = kBeforeNotes;
  const auto note = [&](std::string_view name, std::string_view value) {
    text.append(std::exchange(separator, ",")).append(name).append(value);
  };
  if (time_ms) note("t=", fmt::format_int(*time_ms).c_str());
  if (last_commit) note("c=", fmt::format_int(*last_commit).c_str());
  if (!server.empty()) note("s=", server);
  if (!digests.empty()) note("d=", digests);
  for (const auto& [id, origin] : kept) text += fmt::format("{}{}={}", kBeforeKept, id, origin);
  return text;
}

std::weak_ordering PositionOrder::Compare(const SourcePosition& a, const SourcePosition& b) const {
  const auto log_of = [&](const SourcePosition& position) {
    return std::ranges::count_if(failovers_ms_, [&](int64_t ms) { return position.time_ms > ms; });
  };
  if (log_of(a) != log_of(b)) return log_of(a) <=> log_of(b);
  if (a.kind() == b.kind() && (a.kind() == "lsn" || a.kind() == "scn")) {
    if (!a.IsOfSnapshot() && b.IsOfSnapshot()) return CompareWithSnapshot(a, b);
    if (a.IsOfSnapshot() && !b.IsOfSnapshot()) return 0 <=> CompareWithSnapshot(b, a);
    if (a.last_commit > 0 && b.last_commit > 0 && a.last_commit != b.last_commit)
      return a.last_commit <=> b.last_commit;
  }
  if (ShareBinlogEvent(a, b)) return std::weak_ordering::equivalent;
  return a.place <=> b.place;
}

std::weak_ordering PositionOrder::Compare(std::string_view a, std::string_view b) const {
  return Compare(SourcePosition::Parse(a), SourcePosition::Parse(b));
}

bool PositionOrder::Supersedes(const SourcePosition& arriving,
                               const SourcePosition& present) const {
  const std::weak_ordering order = Compare(arriving, present);
  if (std::is_neq(order)) return std::is_gt(order);
  return arriving.place == present.place || arriving.digests.empty() ||
         !present.digests.contains(arriving.digests);
}

bool PositionOrder::Supersedes(std::string_view arriving, std::string_view present) const {
  return Supersedes(SourcePosition::Parse(arriving), SourcePosition::Parse(present));
}

bool PositionOrder::Survives(std::string_view row, std::string_view truncate,
                             bool arrived_later) const {
  const SourcePosition own = SourcePosition::Parse(row);
  const SourcePosition cut = SourcePosition::Parse(truncate);
  std::weak_ordering order = std::weak_ordering::equivalent;
  if (!own.place.empty()) {
    order = Compare(own, cut);
  } else if (own.time_ms && cut.time_ms) {
    order = *own.time_ms <=> *cut.time_ms;
  }
  return std::is_eq(order) ? arrived_later : std::is_gt(order);
}

std::optional<std::string> PositionAfter(const SourcePosition& arriving,
                                         const SourcePosition& present) {
  if (!ShareBinlogEvent(arriving, present)) return std::nullopt;
  std::string digests(present.digests);
  if (!digests.contains(arriving.digests)) digests += arriving.digests;
  digests.erase(0, digests.size() - std::min(digests.size(), kMostDigestChars));
  if (digests == arriving.digests) return std::nullopt;
  SourcePosition merged = arriving;
  merged.digests = digests;
  return merged.ToText();
}

}  // namespace firn::formats
