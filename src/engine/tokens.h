// SQL as tokens, for the little that is read outside a query's process, or before DuckDB's parser.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace firn::engine {

struct SqlToken {
  // A comment counts as space, and a symbol is one character.
  enum class Kind { kSpace, kWord, kQuotedName, kString, kNumber, kParameter, kSymbol };

  Kind kind = Kind::kSpace;
  std::string_view text;
};

// Removes the first token of `sql`, which is not empty. One that is never closed runs to its end.
SqlToken TakeSqlToken(std::string_view& sql);

// Reads a statement's tokens from the front, and passes over space. The text must outlive it.
class SqlReader {
 public:
  explicit SqlReader(std::string_view sql) : rest_(sql) { SkipSpace(); }

  bool AtEnd() const { return rest_.empty(); }
  std::string_view rest() const { return rest_; }
  // The text between where `earlier` stands and this.
  std::string_view TakenSince(const SqlReader& earlier) const {
    return earlier.rest_.substr(0, earlier.rest_.size() - rest_.size());
  }
  // At the end, it has no text.
  SqlToken Next();

  // These take nothing if they fail. `words` may be symbols, and have a space between each two.
  bool Take(std::string_view words);
  // Without quotes, it is in lower case.
  std::optional<std::string> TakeName();
  std::optional<std::string> TakeString();
  // What stands between a parenthesis and the one that closes it.
  std::optional<std::string_view> TakeGroup();

 private:
  void SkipSpace();

  std::string_view rest_;
};

// Removes the statements that a semicolon ends from the front of `sql`, and with `all` the rest
// too. It leaves out those that are only space.
std::vector<std::string_view> TakeStatements(std::string_view& sql, bool all);

// Whether its first word is one that only reads. WITH may also lead to a change, and does not
// count.
bool BeginsQuery(std::string_view sql);
// The same, or WITH.
bool MayBeQuery(std::string_view sql);

// The text in parentheses, unless it would reach out of them.
std::optional<std::string> AsOneCondition(std::string_view text);

// The SQL with `?` for each string and number, and without its comments. It need not be valid.
std::string WithoutLiterals(std::string_view sql);

}  // namespace firn::engine
