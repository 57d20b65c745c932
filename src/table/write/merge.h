#pragma once

#include <functional>
#include <span>

#include "base/ids.h"
#include "table/read/row_reader.h"
#include "table/settings.h"
#include "table/write/row_moves.h"
#include "table/write/sort_keys.h"

namespace firn::table {

// Hears how many more input bytes are done. An error from it stops the work.
using Progress = std::function<Status(int64_t bytes)>;

struct MergeOptions {
  const Manifests& table;
  const Settings& settings;
  IdSource& ids;
  Resources resources;
  Progress progress;
  Arrangement arrangement;
  // If given, what each input must have; see ReadScope.
  std::function<Result<std::string>(const iceberg::DataFile&)> checksum_of;
  // If it has a log, a sort notes there where it puts each row.
  SortTrace* trace = nullptr;
};

// Rewrites data files of one partition as few large ones, in the table's current schema and with
// their lineage, leaving out each one's `dropped` rows. Success means that the outputs hold all
// other rows. They are put in `written`, and after a failure are the caller's to remove.
Status MergeFiles(const MergeOptions& options, std::span<const ScanTask> inputs,
                  std::span<const iceberg::Positions> dropped,
                  std::vector<iceberg::DataFile>& written);

}  // namespace firn::table
