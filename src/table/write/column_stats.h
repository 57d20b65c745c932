#pragma once

#include <arrow/type_fwd.h>

#include "iceberg/uuid_order.h"
#include "iceberg/value.h"
#include "table/pages/values.h"

namespace firn::table {

// The counts and bounds of some values of one column. Neither null nor NaN is a bound.
struct ColumnStats {
  int64_t values = 0;
  int64_t nulls = 0;
  int64_t nans = 0;
  iceberg::Value lower;
  iceberg::Value upper;
  iceberg::UuidSigns uuid_signs;

  // Whether there are bounds, and every engine reads them alike.
  bool HasPortableBounds() const { return !iceberg::IsNull(lower) && !uuid_signs.AreMixed(); }

  // `column` must have the Arrow form of `type`.
  void Add(const iceberg::Type& type, const arrow::Array& column);
  // Only the bounds, and the count of NaNs.
  void Widen(const iceberg::Type& type, const Values& more);
  void Add(const ColumnStats& more);
};

}  // namespace firn::table
