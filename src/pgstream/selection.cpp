#include "pgstream/selection.h"

#include <fnmatch.h>

#include "base/text.h"
#include "engine/tokens.h"

namespace firn::pgstream {
namespace {

constexpr std::string_view kUsualSchema = "public";

bool FitsPattern(std::string_view pattern, const std::string& name) {
  std::string escaped;
  for (const char c : pattern) escaped += c == '*' ? std::string("*") : std::string{'\\', c};
  return fnmatch(escaped.c_str(), name.c_str(), 0) == 0;
}

// As SQL reads a name, but with stars.
std::string TakePattern(engine::SqlReader& reader) {
  std::string pattern;
  for (bool may_be_name = true;;) {
    if (reader.Take("*")) {
      pattern += '*';
      may_be_name = true;
    } else if (const auto name = may_be_name ? reader.TakeName() : std::nullopt) {
      pattern += *name;
      may_be_name = false;
    } else {
      return pattern;
    }
  }
}

}  // namespace

bool Selection::Choice::Matches(const TableLabel& table) const {
  return FitsPattern(schema, table.schema) && FitsPattern(name, table.name);
}

Result<Selection> Selection::Parse(std::string_view text) {
  Selection selection;
  engine::SqlReader reader(Trim(text).empty() ? "*.*" : text);
  bool is_sound = true;
  do {
    Choice choice{std::string(kUsualSchema), TakePattern(reader)};
    if (reader.Take(".")) choice.schema = std::exchange(choice.name, TakePattern(reader));
    if (reader.Take("(")) {
      do {
        choice.columns.push_back(reader.TakeName().value_or(""));
      } while (reader.Take(","));
      is_sound = reader.Take(")") && !std::ranges::contains(choice.columns, "");
    }
    is_sound = is_sound && !choice.schema.empty() && !choice.name.empty();
    selection.choices_.push_back(std::move(choice));
  } while (is_sound && reader.Take(","));
  if (is_sound && reader.AtEnd()) return selection;
  return Invalid(
      "--tables cannot be read at '{}'; write it as in orders,sales.*,customers(id,city), with "
      "double quotes around a name that has capitals or other signs",
      reader.AtEnd() ? "its end" : Utf8Prefix(reader.rest(), 40));
}

const Selection::Choice* Selection::Find(const TableLabel& table) const {
  const Choice* found = nullptr;
  for (const Choice& choice : choices_) {
    if (choice.Matches(table) && (found == nullptr || (found->IsPattern() && !choice.IsPattern())))
      found = &choice;
  }
  return found;
}

std::string CopyNameOf(const TableLabel& table) {
  return table.schema == kUsualSchema ? table.name : table.schema + '_' + table.name;
}

}  // namespace firn::pgstream
