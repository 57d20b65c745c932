#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "formats/csv/csv_syntax.h"
#include "formats/json/json_tree.h"
#include "iceberg/expression.h"
#include "iceberg/table_metadata.h"

namespace firn::erasure {

// In rising order. kUnknown: the row cannot be read well enough to tell.
enum class RawMatch { kNo, kUnknown, kYes };

// Tests a condition on a table's columns against a row as it came, which a quarantine or a change
// log holds: JSON, a change event, a line of CSV, or text that is none of those.
class RawRowMatcher {
 public:
  struct Reading {
    RawMatch match = RawMatch::kNo;
    // Of a change event's rows before and after.
    std::vector<std::vector<iceberg::Value>> keys;
  };

  // The arguments must outlive it. `key` may be empty.
  RawRowMatcher(const iceberg::TableMetadata& table, const iceberg::Expression& condition,
                std::span<const int32_t> key);

  // `bad_column` is the one for which the row was set aside, if there is one.
  Reading Read(std::string_view raw, std::string_view bad_column);
  // The key's values in the row, or in each of an event's rows. None if they cannot be read.
  std::vector<std::vector<iceberg::Value>> ReadKeys(std::string_view raw,
                                                    std::string_view bad_column);

 private:
  using Node = formats::JsonNode;
  using VisitLine = std::function<void(const formats::CsvRecord&, const iceberg::Schema&)>;

  // False unless it is a line of CSV that fits one of the table's schemas.
  bool ReadLine(std::string_view text, std::string_view bad_column, const VisitLine& visit) const;
  Reading ReadJson(Node message) const;
  RawMatch MatchText(std::string_view text, std::string_view bad_column) const;
  RawMatch MatchMember(const iceberg::Expression& test, const Node& row, bool is_event) const;
  const Node* MemberFor(const Node& row, int32_t field_id) const;

  const iceberg::TableMetadata& table_;
  const iceberg::Expression& condition_;
  const std::span<const int32_t> key_;
  // For each column of the condition and the key, its path under each name that it has had.
  std::map<int32_t, std::map<std::string, std::vector<const iceberg::Field*>>> paths_;
  formats::JsonParser parser_;
};

}  // namespace firn::erasure
