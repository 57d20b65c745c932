#pragma once

#include <algorithm>
#include <ranges>

#include "base/text.h"
#include "iceberg/partition.h"

// A source table, whatever its format: versions that add and remove Parquet files.
namespace firn::imports {

struct Column {
  std::string name;
  std::string physical;  // Its name in files.
  iceberg::Type type;    // Without its fields.
  std::vector<Column> children;
  bool required = false;
  std::optional<std::string> doc;
  int32_t id = -1;    // The source's own, until the table has given it one.
  int32_t hint = -1;  // The id that files have for it.
};

Column NewColumn(std::string name, iceberg::Type type, std::vector<Column> children = {});

struct Shape {
  std::vector<Column> columns;
  std::vector<std::string> partition_by;
  std::vector<std::string> key;
  // The source finds columns in files by their ids.
  bool by_id = false;

  // Of the top-level ones. Null if there is none.
  const Column* Find(std::string_view name) const;
  iceberg::Schema ToSchema() const;
  // Of a table that was imported from files alone, so that only new files need to be read.
  static Shape Of(const iceberg::Schema& schema, const iceberg::PartitionSpec& spec);
};

struct SourceFile {
  std::string uri;
  int64_t size = 0;
  std::string stamp;  // Where a file may be replaced: when it was written, in milliseconds.
  iceberg::Partition partition;
  std::optional<int64_t> rows;  // As the source's metadata has it.
  Json deletion_vector;
  int64_t deleted_rows = 0;
  // What it was written with, where the source reads each file by a schema of its own.
  std::shared_ptr<Shape> shape;
};

struct Version {
  std::string position;
  int64_t time_ms = 0;
  std::shared_ptr<Shape> shape;
  // One that is live already takes the place of its earlier self.
  std::vector<SourceFile> added;
  std::vector<std::string> removed;
  bool changes_rows = true;
};

// What a source records of its whole latest version, apart from its list of files.
struct SourceTotals {
  std::string from;  // Where, for people. Empty if it records nothing.
  std::optional<int64_t> rows;
  std::optional<int64_t> files;
  std::optional<int64_t> bytes;
};

struct History {
  // Leaves out the versions before `first`, which then lists all its files.
  void StartAt(size_t first);

  std::string identity;
  // The first lists all its files. There are none if the source is where it was.
  std::vector<Version> versions;
  SourceTotals totals;
};

// By its name, or else by that in another case, unless that is another column's. Null if neither.
template <class Found, class Taken>
Found* FindByName(std::span<Found> columns, std::string_view name, Taken is_taken) {
  if (const auto same = std::ranges::find(columns, name, &Found::name); same != columns.end())
    return &*same;
  for (Found& each : std::views::reverse(columns)) {
    if (EqualsIgnoringCase(each.name, name) && !is_taken(each.name)) return &each;
  }
  return nullptr;
}

// A primitive type as Hive, Paimon or Delta spell it. A plain timestamp has no zone.
Result<iceberg::Type> ParseSqlType(std::string_view text);
// One of Hive's, which may nest.
Result<Column> ParseHiveColumn(std::string name, std::string_view type);

}  // namespace firn::imports
