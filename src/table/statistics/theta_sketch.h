#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace firn::table {

// Estimates a number of distinct values from the least of their hashes: exactly up to 4,096, and
// beyond that with a standard error of 1.6%. The hash, the seed and the stored form are those of
// Apache DataSketches, so other engines can merge it with their own sketches.
class ThetaSketch {
 public:
  // Reads a compact sketch of serial version 3.
  static Result<ThetaSketch> Parse(std::string_view bytes);

  // `value` is in Iceberg's binary form of a single value. As in DataSketches, an empty one does
  // not count.
  void Add(std::string_view value);
  void Merge(const ThetaSketch& other);

  // These two trim the sketch first, so their results depend only on the set of values.
  int64_t Estimate();
  std::string ToBytes();

 private:
  static constexpr size_t kKept = 4096;
  static constexpr uint64_t kNoTheta = INT64_MAX;

  void Insert(uint64_t hash);
  // Keeps the least kKept hashes, and returns them in no order.
  std::vector<uint64_t> Trim();

  // Every hash below this is in `slots_`.
  uint64_t theta_ = kNoTheta;
  // A hash set with linear probing, where 0 is a free slot.
  std::vector<uint64_t> slots_ = std::vector<uint64_t>(2 * kKept);
  size_t count_ = 0;
};

}  // namespace firn::table
