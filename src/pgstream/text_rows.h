// From PostgreSQL's text for values to a table's columns.
#pragma once

#include "pgstream/pgoutput.h"
#include "pgstream/source_tables.h"
#include "table/read/row_builder.h"

namespace firn::pgstream {

// A type that has none like it in Iceberg becomes text. A list's element has no id yet.
iceberg::Type IcebergTypeOf(const ValueType& type);

// The code of the error for a value that its column's type cannot hold exactly.
inline constexpr std::string_view kDoesNotFit = "DoesNotFit";

class TextRows {
 public:
  // `schema` must outlive the result.
  static Result<TextRows> Make(const iceberg::Schema& schema);

  // `cells` has one for each column. An unchanged one becomes null. After a failure nothing more
  // may be added.
  Status Add(std::span<const Cell> cells);
  // A line of COPY's text format.
  Status AddCopied(std::string_view line);
  // After kDoesNotFit: the column's id.
  int32_t faulty_field() const { return faulty_field_; }

  int64_t rows() const { return rows_; }
  bool IsFull() const;
  // Gives the rows so far, and starts anew.
  Result<table::Batch> Take();

 private:
  explicit TextRows(const iceberg::Schema& schema) : schema_(&schema) {}

  Status AddCell(size_t column, const Cell& cell);

  const iceberg::Schema* schema_;
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders_;
  std::string unescaped_;
  int64_t rows_ = 0;
  int64_t bytes_ = 0;
  int32_t faulty_field_ = 0;
};

}  // namespace firn::pgstream
