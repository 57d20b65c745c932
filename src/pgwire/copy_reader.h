#pragma once

#include "pgwire/copy_statement.h"

namespace firn::pgwire {

// Cuts what a client sends for COPY FROM into rows of cells.
class CopyReader {
 public:
  using Row = std::span<const std::optional<std::string_view>>;

  CopyReader(const CopyStatement& copy, std::function<Status(Row)> sink)
      : copy_(copy), sink_(std::move(sink)) {}

  // Pieces may end anywhere. An error names the row.
  Status Add(std::string_view piece);
  Status Finish();

 private:
  Status ReadRows(bool is_last);
  // These remove a row from `rest` and fill `ends_`. They return false if it is not whole yet.
  Result<bool> TakeRow(std::string_view& rest, bool is_last);
  Result<bool> TakeBinaryRow(std::string_view& rest);
  bool TakeTextRow(std::string_view& rest);
  bool TakeCsvRow(std::string_view& rest);
  bool TakeLineEnd(std::string_view& rest);
  void EndCell(std::string_view as_written);
  Status Emit();

  const CopyStatement& copy_;
  const std::function<Status(Row)> sink_;
  std::string pending_;
  size_t tried_bytes_ = 0;  // Of a row that was not whole.
  bool has_begun_ = false;
  bool has_ended_ = false;
  bool ends_lines_with_cr_ = false;
  bool has_stray_cr_ = false;
  int64_t rows_ = 0;
  // The row's cells, one after the other. A null has no end.
  std::string text_;
  std::vector<std::optional<size_t>> ends_;
  std::vector<std::optional<std::string_view>> cells_;
};

}  // namespace firn::pgwire
