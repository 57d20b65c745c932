// Reads rows value by value, in all the files that a table still has.
#pragma once

#include "iceberg/expression.h"
#include "maintenance/run.h"

namespace firn::erasure {

using Values = std::vector<iceberg::Value>;
using VisitValues = std::function<Status(Values)>;

// Stands for a column that a table lacks, which reads as null.
inline constexpr int32_t kNoColumn = -1;

int32_t IdOfColumn(const iceberg::Schema& schema, std::string_view name);
std::string TextIn(const iceberg::Value& value);
std::string BytesOfKey(std::span<const iceberg::Value> key);
std::set<int32_t> ColumnsToRead(std::span<const int32_t> ids, const iceberg::Expression& filter);

// Visits the columns `ids` of the rows for which the filter is as `wanted`.
Status VisitBatch(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                  std::span<const int32_t> ids, const iceberg::Expression& filter, bool wanted,
                  const VisitValues& visit);

// Visits the matching rows of every data file that a snapshot names, deleted rows too. A removed
// file that has been swept goes to `on_swept`, as its entry still has its bounds.
Status VisitHistory(const maintenance::Run& run, std::span<const int32_t> ids,
                    const iceberg::Expression& filter, const VisitValues& visit,
                    const std::function<void(const iceberg::DataFile&)>& on_swept = {});

}  // namespace firn::erasure
