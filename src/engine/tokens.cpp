#include "engine/tokens.h"

#include <algorithm>

#include "base/text.h"

namespace firn::engine {
namespace {

using TokenKind = SqlToken::Kind;

constexpr std::string_view kSpaces = " \t\r\n\f\v";

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool IsWordPart(char c) { return c == '_' || (c & 0x80) != 0 || std::isalnum(c) != 0; }

// These give the size of what `text` starts with, which may run to its end.
size_t Through(std::string_view text, size_t from, std::string_view end) {
  const size_t at = text.find(end, from);
  return at == std::string_view::npos ? text.size() : at + end.size();
}

size_t WordSize(std::string_view text, std::string_view also) {
  return std::ranges::find_if(text, [&](char c) { return !IsWordPart(c) && !also.contains(c); }) -
         text.begin();
}

size_t QuotedSize(std::string_view text, bool has_escapes) {
  for (size_t at = 1; at < text.size(); ++at) {
    const bool is_doubled = text[at] == text[0] && text.substr(at + 1).starts_with(text[0]);
    if (is_doubled || (has_escapes && text[at] == '\\')) {
      ++at;
    } else if (text[at] == text[0]) {
      return at + 1;
    }
  }
  return text.size();
}

size_t CommentSize(std::string_view text) {
  if (text.starts_with("--")) return std::min(text.find_first_of("\r\n"), text.size());
  std::string_view rest = text;
  int depth = 0;
  do {
    if (Consume(rest, "/*")) {
      ++depth;
    } else if (Consume(rest, "*/")) {
      --depth;
    } else {
      rest.remove_prefix(1);
    }
  } while (depth > 0 && !rest.empty());
  return text.size() - rest.size();
}

std::pair<TokenKind, size_t> FirstToken(std::string_view sql) {
  if (kSpaces.contains(sql[0]))
    return {TokenKind::kSpace, std::min(sql.find_first_not_of(kSpaces), sql.size())};
  if (sql.starts_with("--") || sql.starts_with("/*")) return {TokenKind::kSpace, CommentSize(sql)};
  if (sql[0] == '"') return {TokenKind::kQuotedName, QuotedSize(sql, false)};
  if (sql[0] == '\'') return {TokenKind::kString, QuotedSize(sql, false)};
  if (sql.starts_with("e'") || sql.starts_with("E'"))
    return {TokenKind::kString, 1 + QuotedSize(sql.substr(1), true)};
  if (IsDigit(sql[0])) return {TokenKind::kNumber, WordSize(sql, ".")};
  if (IsWordPart(sql[0])) return {TokenKind::kWord, WordSize(sql, "$")};
  if (sql[0] != '$') return {TokenKind::kSymbol, 1};
  const size_t name = WordSize(sql.substr(1), "");
  const std::string_view tag = sql.substr(0, name + 2);
  if (tag.size() == name + 2 && tag.ends_with('$'))
    return {TokenKind::kString, Through(sql, tag.size(), tag)};
  return {name > 0 ? TokenKind::kParameter : TokenKind::kSymbol, name + 1};
}

// Nothing if the closing quote is missing. Of the escapes it knows those for single characters.
std::optional<std::string> Unquoted(std::string_view text, bool has_escapes) {
  constexpr std::string_view kLetters = "bfnrt";
  constexpr std::string_view kControls = "\b\f\n\r\t";
  if (text.size() < 2 || text.back() != text[0]) return std::nullopt;
  std::string plain;
  for (size_t at = 1; at + 1 < text.size(); ++at) {
    const bool is_escape = has_escapes && text[at] == '\\';
    if (is_escape || text[at] == text[0]) ++at;
    plain +=
        is_escape && kLetters.contains(text[at]) ? kControls[kLetters.find(text[at])] : text[at];
  }
  return plain;
}

}  // namespace

SqlToken TakeSqlToken(std::string_view& sql) {
  const auto [kind, size] = FirstToken(sql);
  return {kind, std::exchange(sql, sql.substr(size)).substr(0, size)};
}

void SqlReader::SkipSpace() {
  while (!rest_.empty() && FirstToken(rest_).first == TokenKind::kSpace) TakeSqlToken(rest_);
}

SqlToken SqlReader::Next() {
  if (AtEnd()) return {TokenKind::kSpace, rest_};
  const SqlToken token = TakeSqlToken(rest_);
  SkipSpace();
  return token;
}

bool SqlReader::Take(std::string_view words) {
  SqlReader ahead = *this;
  for (std::string_view word; !words.empty();) {
    std::tie(word, words) = Cut(words, ' ');
    if (!EqualsIgnoringCase(ahead.Next().text, word)) return false;
  }
  *this = ahead;
  return true;
}

std::optional<std::string> SqlReader::TakeName() {
  SqlReader ahead = *this;
  const auto [kind, text] = ahead.Next();
  std::optional<std::string> name;
  if (kind == TokenKind::kWord) name = Lower(text);
  if (kind == TokenKind::kQuotedName) name = Unquoted(text, false);
  if (name) *this = ahead;
  return name;
}

std::optional<std::string> SqlReader::TakeString() {
  SqlReader ahead = *this;
  const auto [kind, text] = ahead.Next();
  if (kind != TokenKind::kString || text[0] == '$') return std::nullopt;
  const bool has_escapes = text[0] != '\'';
  std::optional<std::string> plain = Unquoted(text.substr(has_escapes ? 1 : 0), has_escapes);
  if (plain) *this = ahead;
  return plain;
}

std::optional<std::string_view> SqlReader::TakeGroup() {
  if (!rest_.starts_with('(')) return std::nullopt;
  SqlReader ahead = *this;
  for (int depth = 0; !ahead.AtEnd();) {
    const std::string_view text = ahead.Next().text;
    if (text == "(") ++depth;
    if (text != ")" || --depth > 0) continue;
    const std::string_view inside(rest_.begin() + 1, text.begin());
    *this = ahead;
    return inside;
  }
  return std::nullopt;
}

std::vector<std::string_view> TakeStatements(std::string_view& sql, bool all) {
  std::vector<std::string_view> statements;
  bool has_words = false;
  for (std::string_view rest = sql; !rest.empty();) {
    const auto [kind, text] = TakeSqlToken(rest);
    if (text != ";") {
      has_words = has_words || kind != TokenKind::kSpace;
      continue;
    }
    if (std::exchange(has_words, false)) statements.push_back(Trim({sql.begin(), text.begin()}));
    sql = rest;
  }
  if (all && has_words) statements.push_back(Trim(sql));
  if (all || Trim(sql).empty()) sql = {};
  return statements;
}

bool BeginsQuery(std::string_view sql) {
  constexpr std::string_view kWords[] = {"(",    "describe",  "explain", "from",  "select",
                                         "show", "summarize", "table",   "values"};
  return std::ranges::contains(kWords, Lower(SqlReader(sql).Next().text));
}

bool MayBeQuery(std::string_view sql) { return BeginsQuery(sql) || SqlReader(sql).Take("with"); }

std::optional<std::string> AsOneCondition(std::string_view text) {
  std::string enclosed = fmt::format("({}\n)", text);
  SqlReader reader(enclosed);
  std::string_view rest = enclosed;
  if (!reader.TakeGroup() || !reader.AtEnd() || TakeStatements(rest, true).size() != 1)
    return std::nullopt;
  return enclosed;
}

std::string WithoutLiterals(std::string_view sql) {
  std::string kept;
  while (!sql.empty()) {
    const auto [kind, text] = TakeSqlToken(sql);
    if (kind == TokenKind::kString || kind == TokenKind::kNumber) {
      kept += '?';
    } else {
      kept += kind == TokenKind::kSpace && !kSpaces.contains(text[0]) ? " " : text;
    }
  }
  return kept;
}

}  // namespace firn::engine
