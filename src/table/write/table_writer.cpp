#include "table/write/table_writer.h"

#include <ranges>

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>

#include "base/units.h"
#include "table/batches/column_view.h"

namespace firn::table {

TableWriter::TableWriter(Options options)
    : options_(std::move(options)),
      spec_(*options_.table.FindSpec(options_.table.default_spec_id)),
      order_(*options_.table.FindSortOrder(options_.table.default_sort_order_id)) {
  iceberg::SortOrder order;
  for (const iceberg::PartitionField& field : spec_.fields)
    order.fields.push_back({field.source_id, field.transform});
  if (!order.fields.empty() && !order_.fields.empty())
    partition_keys_.emplace(Arrangement{Arrangement::Kind::kSorted, order}, options_.schema,
                            std::span<const ScanTask>());
  order.fields.append_range(order_.fields);
  if (order.fields.empty()) return;
  keys_.emplace(Arrangement{Arrangement::Kind::kSorted, order}, options_.schema,
                std::span<const ScanTask>());
  sorter_.emplace(Resources{options_.resources.threads, options_.resources.memory / 4 * 3,
                            options_.resources.scratch});
}

Status TableWriter::Write(const Batch& batch) {
  if (!sorter_) return WriteSorted(batch);
  const Batch keyed = FIRN_TRY(keys_->AddTo(batch));
  if (!spec_.fields.empty())
    FIRN_TRY(CountPartitions(partition_keys_ ? FIRN_TRY(partition_keys_->AddTo(batch)) : keyed));
  return sorter_->Add(keyed);
}

Status TableWriter::Write(RowSlice stored) {
  const int64_t rows = stored.rows;
  if (!writer_)
    FIRN_TRY(OpenPartition(
        {}, static_cast<double>(stored.group->stored_bytes) / static_cast<double>(rows)));
  FIRN_TRY(writer_->Write(std::move(stored)));
  return options_.progress(rows);
}

// So that too many are refused before the first file is written.
Status TableWriter::CountPartitions(const Batch& keyed) {
  const auto& keys = static_cast<const arrow::BinaryArray&>(*keyed->columns().back());
  for (int64_t row = 0; row < keys.length(); ++row) {
    if (row == 0 || keys.GetView(row) != keys.GetView(row - 1))
      partitions_.insert(std::hash<std::string_view>()(keys.GetView(row)));
  }
  if (partitions_.size() <= kMaxPartitionsPerWrite) return {};
  return TooLarge(
      "the rows fall into more than {} partitions, the limit for one write; partition more "
      "coarsely, as by day(ts) or bucket(16, id)",
      WithCommas(kMaxPartitionsPerWrite));
}

Status TableWriter::Finish() {
  if (sorter_) FIRN_TRY(sorter_->Drain([&](const Batch& batch) { return WriteSorted(batch); }));
  return ClosePartition();
}

Status TableWriter::WriteSorted(const Batch& batch) {
  std::vector<std::optional<ColumnView>> sources;
  for (const iceberg::PartitionField& field : spec_.fields) {
    sources.emplace_back();
    // Format 1 keeps a field whose column has been dropped.
    if (options_.schema.Find(field.source_id) == nullptr) continue;
    sources.back() = FIRN_TRY(ColumnView::Of(*batch, options_.schema, field.source_id));
  }
  const auto partition_at = [&](int64_t row) {
    iceberg::Partition partition(sources.size());
    for (size_t i = 0; i < sources.size(); ++i) {
      if (sources[i])
        partition[i] = spec_.fields[i].transform.Apply(sources[i]->type(), sources[i]->At(row));
    }
    return partition;
  };

  for (int64_t start = 0; start < batch->num_rows();) {
    const iceberg::Partition partition = partition_at(start);
    const std::string key = iceberg::PartitionKey(partition);
    if (!writer_ || key != partition_key_) {
      // Encoding leaves about a quarter.
      const double bytes_per_row = static_cast<double>(arrow::util::TotalBufferSize(*batch)) /
                                   static_cast<double>(batch->num_rows()) / 4;
      FIRN_TRY(OpenPartition(partition, bytes_per_row));
    }
    const auto rows = std::views::iota(start, batch->num_rows());
    const auto is_same = [&](int64_t row) {
      return iceberg::PartitionKey(partition_at(row)) == key;
    };
    const auto count =
        static_cast<int64_t>(std::ranges::partition_point(rows, is_same) - rows.begin());
    FIRN_TRY(writer_->Write(batch->Slice(start, count)));
    FIRN_TRY(options_.progress(count));
    start += count;
  }
  return {};
}

Status TableWriter::OpenPartition(const iceberg::Partition& partition, double bytes_per_row) {
  FIRN_TRY(ClosePartition());
  partition_key_ = iceberg::PartitionKey(partition);
  writer_.emplace(DataWriter::Options{options_.files, options_.schema, options_.settings,
                                      options_.ids, spec_.id, partition, options_.resources,
                                      bytes_per_row, "load-"});
  return {};
}

Status TableWriter::ClosePartition() {
  if (!writer_) return {};
  FIRN_TRY(writer_->Finish());
  written_.append_range(writer_->written());
  writer_.reset();
  return {};
}

std::vector<iceberg::DataFile> TableWriter::Written() const {
  std::vector<iceberg::DataFile> files = written_;
  if (writer_) files.append_range(writer_->written());
  for (iceberg::DataFile& file : files) file.sort_order_id = order_.id;
  return files;
}

}  // namespace firn::table
