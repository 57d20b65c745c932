// What the source's catalog says of its tables.
#pragma once

#include "pgstream/connection.h"

namespace firn::pgstream {

// A type as far as its values go: a domain is its base type.
struct ValueType {
  uint32_t oid = 0;  // Of an array, that of its items.
  int32_t modifier = -1;
  bool is_array = false;
  bool is_enum = false;
  // Of an enum, the oldest first. A composite type has one, which stands for its attributes.
  std::vector<std::string> labels;
};

struct SourceColumn {
  int32_t number = 0;
  std::string name;
  uint32_t type = 0;
  int32_t modifier = -1;
  bool is_key = false;
  std::string version;  // Changes with each ALTER of the column.
  ValueType values;
  // Rows from before the column was added have its default there.
  bool fills_old_rows = false;
  bool is_readable = false;
};

// What holds a table's rows: the table itself, or one of its partitions.
struct Leaf {
  uint32_t oid = 0;
  std::string sql_name;
  uint32_t file = 0;  // Changes when it is truncated or rewritten.
  // Changes when it is attached again, or gets a new key that the log does not name rows by.
  std::string ties;
  // It was made as a partition, and so has never had a row that the log lacks.
  bool is_born_partition = false;
};

struct SourceTable {
  uint32_t oid = 0;
  std::string schema;
  std::string name;
  std::vector<SourceColumn> columns;          // Those that the log has, by their numbers.
  std::vector<int32_t> dropped;               // The numbers of the columns that have been.
  std::vector<std::string> unlogged_columns;  // Generated ones that the log lacks.
  bool is_partitioned = false;
  std::vector<Leaf> leaves;
  // Changes when it enters the publication or that is altered. Empty if it is not in it.
  std::string publication;
  Message problem;  // Why it cannot be followed, and what to change.

  std::string Label() const { return schema + '.' + name; }
  std::string SqlName() const;
};

struct TableLabel {
  uint32_t oid = 0;
  std::string schema;
  std::string name;
};

// All that could be followed: the tables of users that are neither partitions nor temporary.
Result<std::vector<TableLabel>> ListSourceTables(Connection& source);
// Those of them that exist, by their oids.
using SourceTables = std::map<uint32_t, SourceTable>;
Result<SourceTables> DescribeSourceTables(Connection& source, std::span<const uint32_t> oids,
                                          const std::string& publication);

}  // namespace firn::pgstream
