#pragma once

#include <cstdint>
#include <string>

#include "base/result.h"
#include "iceberg/type.h"
#include "iceberg/value.h"

namespace firn::iceberg {

// How a partition or sort value follows from a column's.
struct Transform {
  enum class Kind { kIdentity, kVoid, kYear, kMonth, kDay, kHour, kBucket, kTruncate };

  Kind kind = Kind::kIdentity;
  int32_t width = 0;  // The number of buckets, or the width to truncate to.

  static Result<Transform> Parse(std::string_view text);
  std::string ToString() const;

  bool Accepts(const Type& source) const;
  Type ResultType(const Type& source) const;
  // `source` must be accepted, and `value` fit it.
  Value Apply(const Type& source, const Value& value) const;
  // A result as people read it: "2024-05" for a month.
  std::string ToText(const Type& result_type, const Value& result) const;

  bool operator==(const Transform&) const = default;
};

// The hash behind the bucket transform, for a value that is not null.
int32_t BucketHash(const Type& type, const Value& value);

}  // namespace firn::iceberg
