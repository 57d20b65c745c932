// How a table follows one of the source's, and what a change of that means for it.
#pragma once

#include <set>

#include "iceberg/table_metadata.h"
#include "pgstream/pgoutput.h"
#include "pgstream/source_tables.h"
#include "table/marks.h"

namespace firn::pgstream {

struct BoundColumn {
  int32_t number = 0;
  int32_t field_id = 0;  // 0 for one that is not followed.
  std::string name;
  uint32_t type = 0;
  int32_t modifier = -1;
  bool is_key = false;
  std::string version;
  // Of an enum. A label that is renamed changes rows, and the log has no word of that.
  int32_t label_count = 0;
  std::string label_digest;

  bool operator==(const BoundColumn&) const = default;
};

struct Binding {
  enum class State { kCopying, kFollowing, kStopped };

  // Nothing for a table that has none. The columns of `schema` give theirs their names.
  static Result<std::optional<Binding>> Of(const iceberg::TableMetadata& table);
  static Result<Binding> FromJson(const Json& json, iceberg::Schema schema);
  JsonObject ToJson() const;

  std::vector<int32_t> Key() const;
  // Whether changes with these columns can be applied.
  bool Takes(const Relation& relation) const;
  // The same binding, in another state.
  Binding Stopped(std::string why) const;
  Binding Copying(std::string why, bool holds) const;

  std::string stream_id;
  State state = State::kCopying;
  std::string reason;         // Why it is copied or has stopped. It quotes no value.
  bool holds_others = false;  // For a while, the other tables wait for its copy.
  // How often `erase` has removed live rows, which the source may still have, since the last copy.
  int64_t erasures = 0;
  std::set<std::string> as_text;  // The columns that have had a value which their type cannot hold.

  uint32_t oid = 0;
  std::string publication;
  std::vector<BoundColumn> columns;
  int32_t last_number = 0;
  std::map<uint32_t, std::pair<uint32_t, std::string>> files;  // By leaf: its file and its ties.
  iceberg::Schema schema;
};

// Binds the table to the source's as that is now. Columns keep their ids where their types allow.
// `chosen` are the columns of a list in --tables, and `last_id` the table's last column id.
Result<Binding> Rebind(const Binding& binding, const SourceTable& source,
                       std::span<const std::string> chosen, int32_t last_id);

struct Verdict {
  enum class Kind {
    kFollows,  // With `next`, which has the same columns.
    kEvolves,  // With `next`, from the change on.
    kCopies,   // The log lacks what has become of the rows.
    kStops,
  };

  Kind kind = Kind::kFollows;
  Binding next;
};

// What is to be done with a table that is following, now that the source's is `source`.
Verdict Judge(const Binding& binding, const SourceTable& source,
              std::span<const std::string> chosen, int32_t last_id);
// The binding with which a table is copied again unasked, or else stops.
Binding CopyOrStop(const Binding& binding, const std::string& why);

}  // namespace firn::pgstream
