#pragma once

#include <cstdint>
#include <deque>
#include <string>

namespace firn::streams {

// A stream of any kind has committed so many records, changes or rows.
void CountRecords(const std::string& stream, int64_t count);

// How fast a count has risen in the last few seconds.
class Rate {
 public:
  // For each second. `ms` and `count` never go back.
  int64_t At(int64_t ms, int64_t count);

 private:
  std::deque<std::pair<int64_t, int64_t>> samples_;
};

}  // namespace firn::streams
