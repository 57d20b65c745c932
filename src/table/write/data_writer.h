#pragma once

#include <memory>
#include <vector>

#include "base/ids.h"
#include "base/resources.h"
#include "iceberg/manifest.h"
#include "table/batches/arrow_bridge.h"
#include "table/pages/group_sizer.h"
#include "table/settings.h"
#include "table/table_files.h"

namespace firn::table {

// Writes the rows of one partition as Parquet files of about the table's target size. Its
// arguments must outlive it.
class DataWriter {
 public:
  struct Options {
    const TableFiles& files;
    const iceberg::Schema& schema;
    const Settings& settings;
    IdSource& ids;
    int32_t spec_id = 0;
    iceberg::Partition partition;
    Resources resources;
    // What a row is expected to take on disk, until the first row group shows it.
    double bytes_per_row = 0;
    std::string file_prefix = "firn-";
    int64_t expected_rows = 0;  // If known.
  };

  explicit DataWriter(Options options);
  ~DataWriter();

  // `batch` must have the schema's Arrow form, but a top-level column may be a dictionary array.
  Status Write(Batch batch);
  // False while the table has a key index, which is built from batches.
  static bool TakesStoredRows(const TableFiles& files);
  // Stored rows can fail this or any later call with the code kNeedsArrow.
  Status Write(RowSlice rows);
  Status Finish();
  // The files stored so far. After a failure they are the caller's to remove.
  const std::vector<iceberg::DataFile>& written() const { return written_; }

 private:
  class OpenFile;

  Options options_;
  GroupSizer sizer_;
  std::unique_ptr<OpenFile> file_;
  std::vector<iceberg::DataFile> written_;
};

}  // namespace firn::table
