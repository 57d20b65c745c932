// Where a change stands in its source's log, and which of two changes came later.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace firn::formats {

// The text column that holds the position of a row's last change.
inline constexpr std::string_view kPositionColumn = "_source_position";

// The parts of such a text, as in "lsn:0300.1.0208 @t=1700000000000,c=300 @@4=lsn:0100.1.0100".
// The parts are views of that text, which must outlive them.
struct SourcePosition {
  static SourcePosition Parse(std::string_view text);
  std::string ToText() const;

  // Places of different kinds do not compare.
  std::string_view kind() const { return place.substr(0, place.find(':')); }
  bool IsOfSnapshot() const { return place.ends_with(".0"); }

  // The kind, a colon, the source's fields with their digits padded, and then 0 for a row of a
  // snapshot or 1 for a change. Empty for a row that has no place in the log.
  std::string_view place;
  // When the source made the change, or took the snapshot.
  std::optional<int64_t> time_ms;
  // PostgreSQL: where the transaction before this one ended, or 0 for the connector's first.
  std::optional<int64_t> last_commit;
  // MySQL: the server's id, and digests of the events that this key has had at this place.
  std::string_view server;
  std::string_view digests;
  // By field id, for the columns that the last change left out: the change that set the value.
  std::map<int32_t, std::string_view> kept;
};

// As Parse(position) gives them, but quicker.
std::string_view PlaceOf(std::string_view position);
inline std::string_view KindOf(std::string_view position) {
  return SourcePosition{PlaceOf(position)}.kind();
}

// Orders the positions of one table.
class PositionOrder {
 public:
  // `failovers_ms` are the times at which the source's log started again.
  explicit PositionOrder(std::vector<int64_t> failovers_ms = {})
      : failovers_ms_(std::move(failovers_ms)) {}

  // Equivalent if only the order of arrival can tell.
  std::weak_ordering Compare(std::string_view a, std::string_view b) const;
  std::weak_ordering Compare(const SourcePosition& a, const SourcePosition& b) const;
  // Whether a change that arrives after `present` takes its place.
  bool Supersedes(std::string_view arriving, std::string_view present) const;
  bool Supersedes(const SourcePosition& arriving, const SourcePosition& present) const;
  // Whether a row is still there after a truncate.
  bool Survives(std::string_view row, std::string_view truncate, bool arrived_later) const;

 private:
  std::vector<int64_t> failovers_ms_;
};

// The position to store for a change that supersedes `present`, unless that is the change's own.
std::optional<std::string> PositionAfter(const SourcePosition& arriving,
                                         const SourcePosition& present);

}  // namespace firn::formats
