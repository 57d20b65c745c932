// Where the rows of a JSON text start and end.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/message.h"

namespace firn::formats {

struct Record {
  std::string_view text;
  int64_t place = 0;  // Its line, or its offset in a stream.
  // A stream's record without a value. Its text is the key.
  bool is_tombstone = false;
  const Message* fault = nullptr;  // Why a stream could not make JSON of it.
};

// One row to a line; rows in an array; or rows one after the other, each over several lines.
enum class Framing { kLines, kArray, kSequence };

// From the start of a text. `skip` becomes how much stands before the first row of an array.
Framing FramingOf(std::string_view start, size_t& skip);
// How much of `text` is whole rows.
size_t WholeRecords(std::string_view text, Framing framing);
// `closed` becomes whether the last thing in it is the end of an array.
std::vector<Record> RecordsOf(std::string_view text, int64_t first_line, Framing framing,
                              bool& closed);
// With a space in place of each comment. A comment that is never closed stays.
std::string WithoutComments(std::string_view text);

}  // namespace firn::formats
