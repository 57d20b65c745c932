#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/ids.h"
#include "iceberg/manifest.h"
#include "iceberg/table_metadata.h"
#include "table/resources.h"
#include "table/table_files.h"

namespace firn::table {

struct MergeOutcome {
  Status status;
  // After a failure, these are the caller's to remove.
  std::vector<iceberg::DataFile> written;
  // Set if the failure was that this input is missing or damaged.
  std::string unreadable_input;
};

// Hears how many more input bytes are done. An error from it stops the work.
using Progress = std::function<Status(int64_t bytes)>;

// Rewrites data files of one partition, in order and in the table's current schema, as few large
// ones. Success means that the outputs hold as many rows as the inputs.
MergeOutcome MergeFiles(const TableFiles& files, const iceberg::TableMetadata& table,
                        std::span<const iceberg::DataFile> inputs, IdSource& ids,
                        Resources resources, const Progress& progress);

// Gives memory that finished work has freed back to the system.
void ReleaseFreedMemory();

}  // namespace firn::table
