#pragma once

#include "pgstream/source_tables.h"

namespace firn::pgstream {

// Which of the source's tables and columns a stream follows.
class Selection {
 public:
  struct Choice {
    std::string schema;  // These two may have * for any text.
    std::string name;
    std::vector<std::string> columns;  // Empty for all.

    bool IsPattern() const { return schema.contains('*') || name.contains('*'); }
    bool Matches(const TableLabel& table) const;
  };

  // As in `orders, sales.*, customers(id, city)`. Empty text chooses every table.
  static Result<Selection> Parse(std::string_view text);

  const std::vector<Choice>& choices() const { return choices_; }
  // One that names the table comes before a pattern. Null if there is none.
  const Choice* Find(const TableLabel& table) const;

 private:
  std::vector<Choice> choices_;
};

// The name of its copy: its own if it is in the schema public, and else SCHEMA_NAME.
std::string CopyNameOf(const TableLabel& table);

}  // namespace firn::pgstream
