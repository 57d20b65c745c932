#pragma once

#include <unordered_set>

#include "table/write/data_writer.h"
#include "table/write/sort_keys.h"
#include "table/write/sorter.h"

namespace firn::table {

inline constexpr size_t kMaxPartitionsPerWrite = 100'000;

// Writes rows of any partitions as files of the table's current spec and sort order. Rows are
// sorted by partition first, so one file is open at a time however many partitions there are. Its
// arguments must outlive it.
class TableWriter {
 public:
  struct Options {
    const TableFiles& files;
    const iceberg::TableMetadata& table;
    const iceberg::Schema& schema;
    const Settings& settings;
    IdSource& ids;
    Resources resources;
    // Hears how many more rows have gone into files. An error from it stops the work.
    std::function<Status(int64_t rows)> progress;
  };

  explicit TableWriter(Options options);

  // `batch` must have the schema's Arrow form.
  Status Write(const Batch& batch);
  // Stored rows can be neither partitioned nor sorted. See DataWriter.
  bool TakesStoredRows() const { return !sorter_ && DataWriter::TakesStoredRows(options_.files); }
  Status Write(RowSlice stored);
  Status Finish();
  // The files stored so far. After a failure they are the caller's to remove.
  std::vector<iceberg::DataFile> Written() const;

 private:
  Status WriteSorted(const Batch& batch);
  Status CountPartitions(const Batch& keyed);
  Status OpenPartition(const iceberg::Partition& partition, double bytes_per_row);
  Status ClosePartition();

  Options options_;
  const iceberg::PartitionSpec& spec_;
  const iceberg::SortOrder& order_;
  std::optional<SortKeys> keys_;
  std::optional<SortKeys> partition_keys_;  // Where `keys_` has more.
  std::unordered_set<size_t> partitions_;   // Their hashes.
  std::optional<Sorter> sorter_;
  std::string partition_key_;
  std::optional<DataWriter> writer_;
  std::vector<iceberg::DataFile> written_;
};

}  // namespace firn::table
