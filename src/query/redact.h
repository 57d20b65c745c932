#pragma once

#include <string>
#include <string_view>

namespace firn::query {

// A string or a number; a comment; or else a word, a quoted name or one other character.
struct SqlToken {
  enum class Kind { kLiteral, kComment, kOther };

  Kind kind;
  std::string_view text;
};

// Removes the first token of `sql`, which is not empty. One that is never closed runs to its end.
SqlToken TakeSqlToken(std::string_view& sql);

// The SQL with `?` for each string and number, and without its comments. It need not be valid.
std::string WithoutLiterals(std::string_view sql);

}  // namespace firn::query
