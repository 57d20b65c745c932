#include "pgstream/comparison.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "pgstream/text_rows.h"
#include "table/batches/column_view.h"
#include "table/read/row_reader.h"

namespace firn::pgstream {
namespace {

// Adds to each row's bytes those of its cell.
void AppendCells(const table::Column& column, const iceberg::Type& type,
                 std::vector<std::string>& rows) {
  if (!type.IsNested()) {
    const table::ColumnView cells(column, type);
    for (int64_t row = 0; row < column->length(); ++row) cells.AppendKeyAt(row, rows[row]);
    return;
  }
  const auto& lists = static_cast<const arrow::ListArray&>(*column);
  const table::ColumnView items(lists.values(), type.fields[0].type);
  for (int64_t row = 0; row < lists.length(); ++row) {
    const int32_t count = lists.IsNull(row) ? -1 : lists.value_length(row);
    rows[row] += LittleEndian(count);
    for (int32_t i = 0; i < count; ++i) items.AppendKeyAt(lists.value_offset(row) + i, rows[row]);
  }
}

}  // namespace

void Tally::Add(const arrow::RecordBatch& batch, const iceberg::Schema& schema) {
  std::vector<std::string> bytes(batch.num_rows());
  std::map<int32_t, int> by_id;  // The two sides list their columns in different orders.
  for (int i = 0; i < batch.num_columns(); ++i) by_id[schema.fields[i].id] = i;
  for (const int i : std::views::values(by_id))
    AppendCells(batch.column(i), schema.fields[i].type, bytes);
  for (const std::string& row : bytes) checksum += std::hash<std::string>()(row);
  rows += batch.num_rows();
}

Result<Comparison> Compare(const Setting& setting, Snapshot& snapshot, const Followed& followed,
                           const catalog::TableVersion& table) {
  Comparison comparison{followed.member};
  const Binding& binding = followed.binding;
  if (!followed.Is(Binding::State::kFollowing)) {
    comparison.obstacle = followed.Is(Binding::State::kCopying)
                              ? "it is being copied"
                              : "it has stopped: " + binding.reason;
    return comparison;
  }
  const SourceTable source =
      FIRN_TRY(DescribeSourceTables(snapshot.connection(), {&binding.oid, 1}, ""))[binding.oid];
  Connection connection = FIRN_TRY(setting.Connect());
  const auto take = [&](const table::Batch& batch) {
    comparison.source.Add(*batch, binding.schema);
    return Status();
  };
  for (const Leaf& leaf : source.leaves) {
    const Status read =
        ReadSourceRows(connection, snapshot, source, binding, {leaf.oid}, take, [](int32_t) {});
    if (read) continue;
    if (read.error().code != kOvertaken && read.error().code != kDoesNotFit)
      return Failure(read.error());
    comparison.obstacle = read.error().message + "; verify it again";
    return comparison;
  }

  Budget& budget = setting.budget;
  const Budget::Share share =
      FIRN_TRY(budget.Take(budget.ForLoad(Budget::Use::kRequested), setting.wanted));
  const std::set<int32_t> ids(
      std::from_range,
      std::views::transform(table.metadata.CurrentSchema().fields, &iceberg::Field::id));
  FIRN_TRY(table::ReadColumns(setting.catalog.tables.ManifestsOf(table), ids,
                              table::Scan::Everything(), *share,
                              [&](const arrow::RecordBatch& batch, const iceberg::Schema& schema) {
                                comparison.own.Add(batch, schema);
                                return setting.wanted();
                              }));
  return comparison;
}

}  // namespace firn::pgstream
