#include "base/text.h"
#include "iceberg/condition_words.h"
#include "iceberg/expression.h"
#include "iceberg/value_text.h"

namespace firn::iceberg {
namespace {

using Op = Expression::Op;

constexpr int kMaxDepth = 100;
constexpr std::string_view kConditionFails = "the condition cannot be used";

struct Token {
  enum class Kind { kEnd, kWord, kQuotedName, kText, kNumber, kSymbol };

  Kind kind = Kind::kEnd;
  std::string text;
};

using TokenKind = Token::Kind;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsWordPart(char c) { return c == '_' || (c & 0x80) != 0 || std::isalnum(c) != 0; }

// The quote is written twice to stand for itself.
Result<std::string> TakeQuoted(std::string_view& rest) {
  const char quote = rest.front();
  std::string text;
  while (rest.starts_with(quote)) {
    const size_t end = rest.find(quote, 1);
    if (end == std::string_view::npos) return Invalid("a {} is never closed", quote);
    text.append(rest.substr(1, end));
    rest.remove_prefix(end + 1);
  }
  text.pop_back();
  return text;
}

Token TakeBare(std::string_view& rest) {
  TokenKind kind = TokenKind::kSymbol;
  size_t size = 1;
  if (IsDigit(rest[0]) || (rest.size() > 1 && rest[0] == '.' && IsDigit(rest[1]))) {
    kind = TokenKind::kNumber;
    const auto is_sign = [&] {
      return (rest[size] == '-' || rest[size] == '+') && (rest[size - 1] | 32) == 'e';
    };
    while (size < rest.size() && (IsWordPart(rest[size]) || rest[size] == '.' || is_sign())) ++size;
  } else if (IsWordPart(rest[0])) {
    kind = TokenKind::kWord;
    while (size < rest.size() && IsWordPart(rest[size])) ++size;
  } else if (const std::string_view two = rest.substr(0, 2);
             two == "<=" || two == ">=" || two == "<>" || two == "!=" || two == "==") {
    size = 2;
  }
  return {kind, std::string(std::exchange(rest, rest.substr(size)).substr(0, size))};
}

Result<std::vector<Token>> Tokenize(std::string_view rest) {
  std::vector<Token> tokens;
  for (rest = Trim(rest); !rest.empty(); rest = Trim(rest)) {
    if (rest[0] == '\'' || rest[0] == '"') {
      const TokenKind kind = rest[0] == '"' ? TokenKind::kQuotedName : TokenKind::kText;
      tokens.push_back({kind, FIRN_TRY(TakeQuoted(rest))});
    } else {
      tokens.push_back(TakeBare(rest));
    }
  }
  tokens.emplace_back();
  return tokens;
}

// Iceberg tells -0.0 from 0.0, and SQL does not.
void TakeInBothZeros(Expression& test) {
  if (!std::ranges::contains(test.values, Value(0.0))) return;
  if (test.op == Op::kIn || test.op == Op::kNotIn) {
    test.values.insert(test.values.end(), {-0.0, 0.0});
  } else {
    test.values[0] = test.op == Op::kLess || test.op == Op::kGreaterOrEqual ? -0.0 : 0.0;
  }
}

class Parser {
 public:
  Parser(std::vector<Token> tokens, const Schema& schema, std::optional<std::string_view> user)
      : tokens_(std::move(tokens)), schema_(schema), user_(user) {}

  Result<Expression> ParseAll() {
    Expression whole = FIRN_TRY(ParseJoined(Op::kOr, 0));
    if (Next().kind != TokenKind::kEnd) return Expected("AND, OR or the end");
    return whole;
  }

 private:
  const Token& Next(size_t ahead = 0) const {
    return tokens_[std::min(at_ + ahead, tokens_.size() - 1)];
  }

  bool Take(std::string_view word) {
    const bool bare = Next().kind == TokenKind::kWord || Next().kind == TokenKind::kSymbol;
    if (!bare || !EqualsIgnoringCase(Next().text, word)) return false;
    ++at_;
    return true;
  }

  Status Need(std::string_view word) { return Take(word) ? Status() : Expected(word); }

  bool TakeUser() {
    if (!user_ || Next(1).text != "(" || Next(2).text != ")" || !Take("current_user")) return false;
    at_ += 2;
    return true;
  }

  Result<Value> UserFor(const Field& column) const {
    if (column.type.id == TypeId::kString) return std::string(*user_);
    return Invalid("current_user() is text, which column '{}' does not hold", column.name);
  }

  Failure Expected(std::string_view what) const {
    if (Next().kind == TokenKind::kEnd) return Invalid("it ends where {} should follow", what);
    return Coded(kNotSimple, Invalid("'{}' stands where {} should", Next().text, what));
  }

  Result<Expression> ParseJoined(Op op, int depth) {
    std::vector<Expression> parts;
    do {
      parts.push_back(FIRN_TRY(op == Op::kOr ? ParseJoined(Op::kAnd, depth) : ParseOne(depth)));
    } while (Take(op == Op::kOr ? "OR" : "AND"));
    return Join(op, std::move(parts));
  }

  Result<Expression> ParseOne(int depth) {
    if (depth > kMaxDepth) return Invalid("it nests deeper than the limit of {}", kMaxDepth);
    if (Take("NOT")) return Not(FIRN_TRY(ParseOne(depth + 1)));
    if (Take("TRUE")) return Expression{Op::kTrue};
    if (Take("FALSE")) return Expression{Op::kFalse};
    if (TakeUser()) {
      FIRN_TRY(Need("="));
      const Field& column = *FIRN_TRY(ParseColumn());
      return Test(column, Op::kIn, {FIRN_TRY(UserFor(column))});
    }
    if (!Take("(")) return ParseTest(*FIRN_TRY(ParseColumn()));
    Expression inner = FIRN_TRY(ParseJoined(Op::kOr, depth + 1));
    FIRN_TRY(Need(")"));
    return inner;
  }

  Result<const Field*> ParseColumn() {
    std::string name;
    bool quoted = false;
    do {
      if (Next().kind != TokenKind::kWord && Next().kind != TokenKind::kQuotedName) {
        return Expected("a column's name");
      }
      quoted = quoted || Next().kind == TokenKind::kQuotedName;
      name += (name.empty() ? "" : ".") + tokens_[at_++].text;
    } while (Take("."));
    if (Take("("))
      return Coded(kNotSimple, Invalid("it cannot call {}(); compare a column with a value", name));
    return FindColumn(schema_, name, quoted);
  }

  Result<Expression> ParseTest(const Field& column) {
    constexpr std::pair<std::string_view, Op> kComparisons[] = {
        {"=", Op::kIn},      {"==", Op::kIn},
        {"<>", Op::kNotIn},  {"!=", Op::kNotIn},
        {"<", Op::kLess},    {"<=", Op::kLessOrEqual},
        {">", Op::kGreater}, {">=", Op::kGreaterOrEqual}};
    for (const auto& [symbol, op] : kComparisons) {
      if (Take(symbol)) return Compared(column, op);
    }
    const bool is = Take("IS");
    const bool negated = Take("NOT");
    Expression test = FIRN_TRY(is ? ParseIs(column) : ParseWordTest(column, negated));
    return negated ? Not(std::move(test)) : test;
  }

  Result<Expression> ParseIs(const Field& column) {
    if (Take("NULL")) return Test(column, Op::kIsNull, {});
    if (Take("NAN")) return Test(column, Op::kIsNan, {});
    return Expected("NULL or NAN");
  }

  Result<Expression> ParseWordTest(const Field& column, bool negated) {
    if (Take("IN")) {
      FIRN_TRY(Need("("));
      std::vector<Value> values;
      do {
        values.push_back(FIRN_TRY(ParseLiteral(column)));
      } while (Take(","));
      FIRN_TRY(Need(")"));
      return Test(column, Op::kIn, std::move(values));
    }
    if (Take("BETWEEN")) {
      std::vector<Expression> ends{FIRN_TRY(Compared(column, Op::kGreaterOrEqual))};
      FIRN_TRY(Need("AND"));
      ends.push_back(FIRN_TRY(Compared(column, Op::kLessOrEqual)));
      return Join(Op::kAnd, std::move(ends));
    }
    if (Take("LIKE")) return ParseLike(column);
    if (!negated && column.type.id == TypeId::kBoolean) return Test(column, Op::kIn, {true});
    return Expected("a comparison, IN, BETWEEN, IS or LIKE");
  }

  Result<Expression> ParseLike(const Field& column) {
    if (Next().kind != TokenKind::kText) return Expected("a pattern in single quotes");
    const std::string& pattern = tokens_[at_++].text;
    std::string prefix;
    for (size_t i = 0; i < pattern.size(); ++i) {
      if (pattern[i] == '%' && i + 1 == pattern.size()) {
        return Test(column, Op::kStartsWith, {prefix});
      }
      if (pattern[i] == '%' || pattern[i] == '_') {
        return Coded(kNotSimple,
                     Invalid(R"(LIKE takes only 'prefix%'; write \_ or \% for those characters)"));
      }
      if (pattern[i] == '\\' && i + 1 < pattern.size()) ++i;
      prefix += pattern[i];
    }
    FIRN_TRY(Test(column, Op::kStartsWith, {prefix}));  // Only for its check of the type.
    return Test(column, Op::kIn, {prefix});
  }

  Result<Expression> Compared(const Field& column, Op op) {
    return Test(column, op, {FIRN_TRY(ParseLiteral(column))});
  }

  Result<Expression> Test(const Field& column, Op op, std::vector<Value> values) const {
    Expression test{.op = op, .field_id = column.id, .values = std::move(values)};
    TakeInBothZeros(test);
    return MakeTest(schema_, std::move(test));
  }

  Result<Value> ParseLiteral(const Field& column) {
    if (Take("NULL")) return Value();
    if (TakeUser()) return UserFor(column);
    const bool is_bytes = column.type.id == TypeId::kBinary || column.type.id == TypeId::kFixed;
    if ((Next(1).kind == TokenKind::kText && Take("X")) != is_bytes) {
      if (is_bytes)
        return Invalid("column '{}' holds bytes; write them in hex, as in X'CAFE'", column.name);
      return Invalid("X'...' stands for bytes, which column '{}' does not hold", column.name);
    }
    if (Next(1).kind == TokenKind::kText) {  // The column's type decides what the text means.
      std::ignore =
          Take("DATE") || Take("TIME") || Take("TIMESTAMP") || Take("TIMESTAMPTZ") || Take("UUID");
    }
    if (Next().kind == TokenKind::kQuotedName)
      return Invalid("double quotes are for names; write the value as '{}'", Next().text);
    const std::string sign = Next(1).kind == TokenKind::kNumber && Take("-") ? "-" : "";
    const Token& token = Next();
    const bool flag = token.kind == TokenKind::kWord && column.type.id == TypeId::kBoolean;
    if (token.kind != TokenKind::kText && token.kind != TokenKind::kNumber && !flag) {
      return Expected("a number, or text in single quotes,");
    }
    if (token.kind == TokenKind::kNumber && Fits(column.type, std::string())) {
      return Invalid("column '{}' holds text; write '{}'", column.name, token.text);
    }
    ++at_;
    const Type type = column.type.id == TypeId::kInt ? Type{TypeId::kLong} : column.type;
    return Within(fmt::format("column '{}'", column.name), ParseValue(type, sign + token.text));
  }

  std::vector<Token> tokens_;
  const Schema& schema_;
  const std::optional<std::string_view> user_;
  size_t at_ = 0;
};

}  // namespace

Result<Expression> ParseExpression(std::string_view text, const Schema& schema,
                                   std::optional<std::string_view> user) {
  Parser parser(FIRN_TRY(Within(kConditionFails, Tokenize(text))), schema, user);
  return Within(kConditionFails, parser.ParseAll());
}

Result<std::set<std::string>> WordsOfCondition(std::string_view text) {
  std::set<std::string> words;
  for (const Token& token : FIRN_TRY(Within(kConditionFails, Tokenize(text)))) {
    if (token.kind == TokenKind::kWord || token.kind == TokenKind::kQuotedName)
      words.insert(token.text);
  }
  return words;
}

}  // namespace firn::iceberg
