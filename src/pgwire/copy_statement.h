#pragma once

#include "engine/engine.h"

namespace firn::pgwire {

// COPY, between a table or a query and the client.
struct CopyStatement {
  bool is_inward = false;
  std::string table;  // As it was written. Empty for a query.
  std::string query;  // Gives the rows to send, or the columns that are to come.
  engine::Encoding encoding;
  bool has_header = false;

  bool IsBinary() const { return encoding.format == engine::Format::kCopyBinary; }
};

// `sql` is what follows the word COPY.
Result<CopyStatement> ParseCopy(std::string_view sql);

inline constexpr std::string_view kBinaryCopyStart("PGCOPY\n\xff\r\n\0\0\0\0\0\0\0\0\0", 19);
inline constexpr std::string_view kBinaryCopyEnd = "\xff\xff";

// The line that names the columns.
std::string CopyHeader(const engine::Encoding& encoding,
                       std::span<const engine::ResultColumn> columns);

}  // namespace firn::pgwire
