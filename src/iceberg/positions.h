#pragma once

#include <memory>
#include <span>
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

  Positions Copy() const;
  // Those below `end` that it lacks.
  Positions Others(int64_t end) const;

  void Add(int64_t position);
  // Quickest if they rise.
  void AddMany(std::span<const int64_t> positions);
  void AddAll(const Positions& more);
  void RemoveAll(const Positions& others);
  // Removes those at or past `end`.
  void KeepBelow(int64_t end);

  bool Contains(int64_t position) const;
  bool IsEmpty() const;
  int64_t Count() const;
  // How many lie below `end`.
  int64_t CountBelow(int64_t end) const;
  // In order, those from `start` up to but without `end`.
  std::vector<int64_t> Within(int64_t start, int64_t end) const;
  int64_t MemoryBytes() const;

  bool operator==(const Positions& other) const;

 private:
  std::unique_ptr<roaring::Roaring64Map> bits_;
};

}  // namespace firn::iceberg
