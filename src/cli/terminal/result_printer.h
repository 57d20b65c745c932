#pragma once

#include "cli/commands.h"
#include "cli/terminal/layout.h"

namespace firn::cli {

// Writes a part of a query's result to stdout.
Status PrintBytes(std::string_view bytes);

// Prints a query's result to stdout, as a table or in JSON, as its lines arrive from the API.
class ResultPrinter {
 public:
  explicit ResultPrinter(const SqlOptions& options) : options_(options) {}

  Status Take(std::string_view line);
  // Only after a success, so that a part of a JSON result never parses as a whole.
  // `end` is the answer's last line.
  Status Finish(const Json& end);

 private:
  using Row = std::vector<std::optional<std::string>>;

  bool IsPlan() const { return names_ == Row{"explain_key", "explain_value"}; }
  void AddAligned(const Row& row);
  void AlignHeld();
  Status Flush();

  const SqlOptions& options_;
  Row names_;
  std::vector<bool> is_number_;
  // A table's first rows set the widths of its columns.
  std::vector<Row> held_;
  std::vector<size_t> widths_;
  int64_t rows_ = 0;
  std::string out_;
};

}  // namespace firn::cli
