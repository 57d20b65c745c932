#pragma once

#include "base/slots.h"
#include "ingest/spool.h"
#include "ingest/table_load.h"

namespace firn::ingest {

inline constexpr int kConcurrentLoads = 2;

struct Progress {
  // "waiting", "checking", "loading" or "writing". The last counts rows, and the others bytes.
  std::string_view phase;
  int64_t done = 0;
  int64_t total = 0;
};

struct Request {
  catalog::TableName table;
  Options options;
  std::vector<Input> files;
  // In place of files.
  TypedRows rows;
  // For the snapshot's summary.
  Properties summary;
  catalog::Author author;
  // Called often, one call at a time. An error from it stops the load.
  std::function<Status(const Progress&)> progress;
};

struct FileOutcome {
  const Input* file = nullptr;
  int64_t rows = 0;
  bool skipped = false;
};

struct Outcome {
  bool created = false;
  // None if there was nothing to commit.
  std::optional<int64_t> snapshot_id;
  TableLoad::Figures figures;
  int64_t rows_quarantined = 0;
  catalog::TableName quarantine;
  std::vector<FileOutcome> files;
  std::vector<std::string> notices;
};

// Loads rows into tables, each load as one commit. Safe to share between threads.
class Loader {
 public:
  // `catalog` must outlive it. `resources` are those of each load.
  Loader(catalog::Catalog& catalog, table::Resources resources)
      : catalog_(catalog), resources_(std::move(resources)) {}

  const Path& scratch() const { return resources_.scratch; }

  // After any failure but kOutcomeUnknown, nothing has changed. The result points into `request`.
  Result<Outcome> Load(const Request& request);

 private:
  catalog::Catalog& catalog_;
  const table::Resources resources_;
  Slots slots_{kConcurrentLoads};
  Keyed<std::mutex> committing_;
};

}  // namespace firn::ingest
