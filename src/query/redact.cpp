#include "query/redact.h"

#include <algorithm>

#include "base/text.h"

namespace firn::query {
namespace {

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

size_t StringSize(std::string_view text, bool has_escapes) {
  for (size_t at = 1; at < text.size(); ++at) {
    if (text.substr(at).starts_with("''") || (has_escapes && text[at] == '\\')) {
      ++at;
    } else if (text[at] == '\'') {
      return at + 1;
    }
  }
  return text.size();
}

size_t CommentSize(std::string_view text) {
  if (text.starts_with("--")) return Through(text, 0, "\n");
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

// 0 unless it starts with a literal.
size_t LiteralSize(std::string_view text) {
  if (text[0] == '\'') return StringSize(text, false);
  if (text.starts_with("e'") || text.starts_with("E'")) return 1 + StringSize(text.substr(1), true);
  if (IsDigit(text[0])) return WordSize(text, ".");
  if (text[0] != '$') return 0;
  const std::string_view tag = text.substr(0, WordSize(text.substr(1), "") + 2);
  return tag.size() > 1 && tag.ends_with('$') ? Through(text, tag.size(), tag) : 0;
}

}  // namespace

SqlToken TakeSqlToken(std::string_view& sql) {
  const auto take = [&](SqlToken::Kind kind, size_t size) {
    return SqlToken{kind, std::exchange(sql, sql.substr(size)).substr(0, size)};
  };
  if (const size_t size = LiteralSize(sql); size > 0) return take(SqlToken::Kind::kLiteral, size);
  if (sql.starts_with("--") || sql.starts_with("/*"))
    return take(SqlToken::Kind::kComment, CommentSize(sql));
  if (sql[0] == '"') return take(SqlToken::Kind::kOther, Through(sql, 1, "\""));
  return take(SqlToken::Kind::kOther, IsWordPart(sql[0]) ? WordSize(sql, "$") : 1);
}

std::string WithoutLiterals(std::string_view sql) {
  std::string kept;
  while (!sql.empty()) {
    const auto [kind, text] = TakeSqlToken(sql);
    if (kind == SqlToken::Kind::kLiteral) kept += '?';
    if (kind == SqlToken::Kind::kComment) kept += ' ';
    if (kind == SqlToken::Kind::kOther) kept += text;
  }
  return kept;
}

}  // namespace firn::query
