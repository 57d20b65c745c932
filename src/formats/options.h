#pragma once

#include <chrono>

#include "iceberg/type.h"

namespace firn::formats {

enum class Mode { kAppend, kOverwrite, kUpsert, kCdc };
inline constexpr std::string_view kModes[] = {"append", "overwrite", "upsert", "cdc"};
// Has the mode in a snapshot's summary.
inline constexpr const char* kModeMark = "firn.load.mode";

// What an upsert does with a column that its rows lack.
enum class Missing { kKeep, kNull };
// The kind of attribute that a table gets once an upsert that keeps those columns' values has set
// rows aside. A replay must then be told what to do, however old those rows are.
inline constexpr const char* kPartialRowsKind = "quarantines-partial-rows";

enum class DateOrder { kDayFirst, kMonthFirst, kYearFirst };

// How values are written as text. What is not given is worked out for each file.
struct Spelling {
  std::optional<char> decimal_mark;
  std::optional<DateOrder> date_order;
  // In place of the usual ones.
  std::optional<std::vector<std::string>> nulls;
  // Of times that name none. Null for UTC.
  const std::chrono::time_zone* zone = nullptr;
};

struct Options {
  Mode mode = Mode::kAppend;
  std::string branch = "main";
  std::string where;
  // An overwrite replaces just the partitions that its rows are in.
  bool only_partitions = false;
  std::vector<std::string> key;
  bool evolve = false;
  std::optional<Missing> missing;
  bool force = false;
  bool skip_loaded = false;
  // Sets aside all bad rows. With neither this nor the next, only those that break the contract.
  bool quarantine = false;
  bool refuses_any = false;
  // A load that replaces rows fails if it sets aside more than this share of its own.
  double max_bad_percent = 100;
  bool folder_columns = true;
  std::string source_column;  // For the name of each row's file.
  // Columns whose type is not to be inferred.
  std::vector<iceberg::Field> types;

  std::string run_id;

  // For change events: the fields of their source that order them, if not the usual ones.
  std::vector<std::string> order_by;
  bool keeps_log = false;

  // For a new table.
  std::optional<std::string> partition_by;
  std::optional<std::string> sort_by;
  std::optional<int32_t> format_version;
  Properties properties;

  // For text.
  std::string format;
  std::string encoding;
  std::optional<char> delimiter;
  std::optional<char> quote;  // NUL for none.
  bool backslash_escapes = false;
  std::optional<bool> header;
  std::optional<int64_t> skip_lines;
  bool keep_names = false;
  Spelling spelling;

  bool IsKeyed() const { return mode == Mode::kUpsert || mode == Mode::kCdc; }
};

// Reads the fields that option_table.cpp declares, and checks that they go together.
Result<Options> ParseOptions(const Json& json);
// A mode that needs a key and is given none takes the contract's, or else the table's identifier.
Status ChooseKey(const iceberg::Schema& table, std::span<const std::string> of_contract,
                 Options& options);

}  // namespace firn::formats
