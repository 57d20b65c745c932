#pragma once

#include "base/json.h"

namespace firn::engine {

// What a statement that changes something asks for. The engine only works out the rows that go with
// it, and the server carries it out.
struct Command {
  enum class Verb {
    // The rows are new ones, in the target's columns.
    kInsert,
    kOverwrite,
    // The first column has the address of the row to remove, if any. The second says whether the
    // others hold a row to add: the target's columns, and from format 3 on the row's id.
    kUpsert,
    kUpdate,
    kMerge,
    // The rows are addresses.
    kDelete,
    kTruncate,
    // The result has the columns of a table or view. Unless `has_rows`, its one row has their
    // defaults.
    kCreate,
    kDrop,
    kRename,
    kComment,
    // A table's partitioning, sort order or properties.
    kAlter,
    // For these three, the result is the column, as for kCreate.
    kAddColumn,
    kRetypeColumn,
    kSetDefault,
    kDropColumn,
    kRenameColumn,
    // The result has a row if the column has a null.
    kRequireColumn,
    kAllowNulls,
    kCommentColumn,
  };
  enum class Object { kTable, kView, kSchema };

  Verb verb = Verb::kInsert;
  Object object = Object::kTable;
  std::vector<std::string> name;
  // IF EXISTS or IF NOT EXISTS, of the object and of the column.
  bool is_conditional = false;
  bool is_column_conditional = false;
  bool replaces = false;
  bool cascades = false;
  bool is_temporary = false;
  bool has_rows = false;
  // The path to a column.
  std::vector<std::string> column;
  // A new name, a comment, or a view's SQL.
  std::optional<std::string> text;
  // Top-level columns: those that an update sets, those that are NOT NULL, and the PRIMARY KEY.
  std::vector<std::string> assigned;
  std::vector<std::string> required;
  std::vector<std::string> key;
  // For each column of a new table, the tags of the columns that it is computed from.
  std::vector<Properties> column_tags;
  // As in iceberg::Alteration.
  std::optional<std::string> partition_by;
  std::optional<std::string> sort_by;
  Properties set;
  std::vector<std::string> unset;

  bool ChangesRows() const { return verb <= Verb::kTruncate; }
};

}  // namespace firn::engine
