#pragma once

#include <memory>
#include <vector>

#include "base/result.h"

namespace roaring {
class Roaring64Map;
}

namespace firn::iceberg {

// A set of rows of one file, counted from 0.
class Positions {
 public:
  Positions();
  Positions(Positions&&) noexcept;
  Positions& operator=(Positions&&) noexcept;
  ~Positions();

  // The blob of a deletion vector, as a manifest entry points to it.
  static Result<Positions> FromDeletionVector(std::string_view blob);

  std::string ToDeletionVector() const;

  void Add(int64_t position);
  void AddAll(const Positions& more);
  bool Contains(int64_t position) const;
  // How many lie below `end`.
  int64_t CountBelow(int64_t end) const;
  // In order, those from `start` up to but without `end`.
  std::vector<int64_t> Within(int64_t start, int64_t end) const;

 private:
  std::unique_ptr<roaring::Roaring64Map> bits_;
};

}  // namespace firn::iceberg
