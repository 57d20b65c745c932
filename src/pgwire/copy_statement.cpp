#include "pgwire/copy_statement.h"

#include "base/text.h"
#include "engine/tokens.h"

namespace firn::pgwire {
namespace {

using engine::Format;
using engine::SqlReader;

Failure CopySyntaxError(const SqlReader& reader) {
  return Coded(
      "SyntaxError",
      Invalid("syntax error in COPY at or near \"{}\"; write COPY t FROM STDIN or COPY t TO "
              "STDOUT, and then options such as (FORMAT csv, HEADER)",
              Utf8Prefix(reader.rest(), 40)));
}

// Reads both the list in parentheses and the older form without.
Result<Properties> ReadCopyOptions(SqlReader reader) {
  constexpr std::string_view kWithText[] = {"delimiter", "null",     "quote",
                                            "escape",    "encoding", "format"};
  Properties options;
  std::ignore = reader.Take("with");
  const std::optional<std::string_view> list = reader.TakeGroup();
  if (list && !reader.AtEnd()) return CopySyntaxError(reader);
  if (list) reader = SqlReader(*list);
  while (!reader.AtEnd()) {
    const std::optional<std::string> name = reader.TakeName();
    if (!name) return CopySyntaxError(reader);
    std::optional<std::string> value = "true";
    if (*name == "csv" || *name == "binary") {
      options["format"] = *name;
      continue;
    }
    if (std::ranges::contains(kWithText, *name)) {
      std::ignore = reader.Take("as");
      value = reader.TakeString().or_else([&] { return reader.TakeName(); });
    } else if (*name != "header" && *name != "freeze") {
      return Unsupported(
          "COPY has no option {} here; it takes FORMAT, HEADER, DELIMITER, NULL, QUOTE and ESCAPE",
          Upper(*name));
    } else if (list && !reader.AtEnd() && !reader.rest().starts_with(',')) {
      value = reader.TakeString().or_else(
          [&] { return std::optional(std::string(reader.Next().text)); });
    }
    if (!value) return CopySyntaxError(reader);
    options[*name] = *value;
    std::ignore = reader.Take(",");
  }
  return options;
}

Status ApplyCopyOptions(Properties options, CopyStatement& copy) {
  const std::string format = Lower(options.try_emplace("format", "text").first->second);
  engine::Encoding& encoding = copy.encoding;
  if (format == "csv") {
    encoding = {.format = Format::kCopyCsv, .delimiter = ",", .null_text = ""};
  } else if (format == "text" || format == "binary") {
    encoding.format = format == "text" ? Format::kCopyText : Format::kCopyBinary;
  } else {
    return Invalid("COPY's format must be text, csv or binary");
  }
  if (options.contains("null")) encoding.null_text = options["null"];
  if (options.contains("quote")) options.try_emplace("escape", options["quote"]);
  for (const auto& [name, mark] : {std::pair{"delimiter", &encoding.delimiter},
                                   {"quote", &encoding.quote},
                                   {"escape", &encoding.escape}}) {
    if (options.contains(name)) *mark = options[name];
    if (mark->size() != 1 || *mark == "\n" || *mark == "\r")
      return Invalid("COPY's {} must be one ASCII character, and no line break", name);
  }
  if (format == "csv" ? encoding.delimiter == encoding.quote : encoding.delimiter == "\\")
    return Invalid("COPY's delimiter cannot be {}", encoding.delimiter);
  const std::string charset = Lower(options.try_emplace("encoding", "utf8").first->second);
  if (charset != "utf8" && charset != "utf-8")
    return Unsupported("COPY takes UTF-8 alone; `firn load` reads other encodings");
  const std::string header = Lower(options.try_emplace("header", "false").first->second);
  copy.has_header = header == "true" || header == "on" || header == "1";
  if (!copy.has_header && header != "false" && header != "off" && header != "0")
    return Unsupported("COPY's HEADER must be true or false");
  return {};
}

}  // namespace

Result<CopyStatement> ParseCopy(std::string_view sql) {
  SqlReader reader(sql);
  CopyStatement copy;
  if (const auto query = reader.TakeGroup()) {
    copy.query = *query;
  } else {
    const SqlReader before = reader;
    while (reader.TakeName() && reader.Take(".")) {
    }
    copy.table = reader.TakenSince(before);
    copy.query = fmt::format("SELECT {}\nFROM {}", reader.TakeGroup().value_or("*"), copy.table);
  }
  copy.is_inward = !copy.table.empty() && reader.Take("from");
  if (!copy.is_inward && !reader.Take("to")) return CopySyntaxError(reader);
  if (!reader.Take("stdin") && !reader.Take("stdout"))
    return Unsupported(
        "COPY reaches no file of the server's; use STDIN or STDOUT, as psql's \\copy does");
  FIRN_TRY(ApplyCopyOptions(FIRN_TRY(ReadCopyOptions(reader)), copy));
  return copy;
}

std::string CopyHeader(const engine::Encoding& encoding,
                       std::span<const engine::ResultColumn> columns) {
  const bool is_csv = encoding.format == Format::kCopyCsv;
  const std::string special = encoding.delimiter + "\r\n" + (is_csv ? encoding.quote : "\\");
  std::string line;
  for (const engine::ResultColumn& column : columns) {
    const bool is_quoted = is_csv && column.name.find_first_of(special) != std::string::npos;
    if (is_quoted) line += encoding.quote;
    for (const char c : column.name) {
      if (is_quoted && (c == encoding.quote[0] || c == encoding.escape[0])) line += encoding.escape;
      if (!is_csv && special.contains(c)) line += '\\';
      line += c;
    }
    line.append(is_quoted ? encoding.quote : "").append(encoding.delimiter);
  }
  line.back() = '\n';
  return line;
}

}  // namespace firn::pgwire
