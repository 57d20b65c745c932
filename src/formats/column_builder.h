#pragma once

#include <unordered_map>

#include "formats/json/json_tree.h"
#include "formats/source.h"

namespace arrow {
class ArrayBuilder;
}

namespace firn::formats {

// Makes a column of a table's type from text or JSON, and never changes a value to make it fit.
// Each call adds one row. If it fails, the row has a stand-in, and must be dropped.
class ColumnBuilder {
 public:
  // `stated` are the columns whose type the user has named, and where 007 may be 7. A field
  // without a name is a whole row. `field` and `spelling` must outlive it.
  static Result<ColumnBuilder> Make(const iceberg::Field& field, const Spelling& spelling,
                                    std::span<const iceberg::Field> stated);

  // A cell of a CSV file, which may stand for null.
  Status AddCell(std::string_view text);
  // Adds cells from the start, as AddCell and AddQuotedEmpty would, until one is not plain. Returns
  // how many it has added.
  size_t AddPlainCells(std::span<const std::string_view> cells);
  // A cell that is written "". It is empty text in a column of text, and null in any other.
  Status AddQuotedEmpty();
  Status AddJson(const JsonNode& value);
  Status AddNull();
  // For a row that lacks the column.
  Status AddDefault();
  // Makes room for that many rows.
  Status Reserve(int64_t rows);
  Result<table::Column> Finish();

  // For whole rows: lets one lack even a required column, which then gets a stand-in.
  void AllowAbsent(bool allows) { allows_absent_ = allows; }
  // For whole rows: whether the last object had the column at that position.
  bool Had(size_t column) const { return parts_[column].last_object_ == objects_; }

  // The column within it that the last failure was in.
  std::string FaultyColumn() const;
  // Whether each cell so far was one that a Profile takes for its type, without a remark. To run a
  // Profile beside the builder would parse each cell twice, so a new rule there needs one here.
  bool all_plain() const {
    return all_plain_ && std::ranges::all_of(parts_, &ColumnBuilder::all_plain);
  }

 private:
  ColumnBuilder(const iceberg::Field& field, const Spelling& spelling,
                std::span<const iceberg::Field> stated, arrow::ArrayBuilder& builder);

  // The quick ways for values as programs write them. They add nothing if they return false, and
  // never take a value that would clear `all_plain_`.
  bool AddPlainText(std::string_view text);
  bool AddPlainNumber(PlainNumber number);
  bool AddPlainDecimal(PlainNumber number);
  bool AddPlainMoment(std::string_view text);
  bool AddPlainJson(const JsonNode& value);

  Status AddAnyJson(const JsonNode& value);
  Status AddText(std::string_view text, std::optional<char> decimal_mark);
  Status AddNumber(std::string_view text, std::optional<char> decimal_mark);
  Status AddMoment(std::string_view text);
  Status AddOther(std::string_view text);
  Status AddNested(const JsonNode& value);
  Status AddMembers(const JsonNode& object);
  int PartFor(std::string_view key);
  Failure Repeated(const JsonNode& object, const JsonNode& member, int part);
  Status AddVariant(const JsonNode& value);
  Failure Refuse(std::string_view text, const Message& why);

  // A failure in one part does not stop the others, which must all get their row.
  void KeepFirst(Status& outcome, int part, const Status& added);

  const iceberg::Field* field_;
  const Spelling* spelling_;
  iceberg::TypeId type_id_;
  bool stated_;
  std::shared_ptr<arrow::ArrayBuilder> owned_;
  arrow::ArrayBuilder* builder_;
  std::vector<ColumnBuilder> parts_;
  std::unordered_map<std::string, int> part_by_key_;
  // How many objects a struct has got, and which of its struct's was the last to have this field.
  int64_t objects_ = 0;
  int64_t last_object_ = -1;
  int faulty_part_ = -1;
  bool all_plain_ = true;
  bool allows_absent_ = false;
  std::string scratch_;
  std::shared_ptr<JsonParser> json_;
};

// The column for rows that lack it: its default, or else null. If `unchanged` is given, those are
// stand-ins, and are flagged there.
Result<table::Column> AbsentColumn(const iceberg::Field& field, int64_t rows, Unchanged* unchanged);

}  // namespace firn::formats
