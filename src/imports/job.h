#pragma once

#include <mutex>
#include <set>

#include "base/lru_cache.h"
#include "base/resources.h"
#include "iceberg/positions.h"
#include "imports/history.h"
#include "imports/origin.h"
#include "imports/request.h"
#include "imports/source_access.h"
#include "table/read/file_columns.h"

namespace firn::imports {

// Hears how far a phase is. An error stops the import. One thread calls it at a time.
using Progress = std::function<Status(std::string_view phase, int64_t done, int64_t total)>;

// Where a table is, as the user or a catalog says.
struct SourceTable {
  std::string format;  // Empty to find out.
  std::string uri;
  std::string metadata;  // An Iceberg table's, if a catalog has sent it.
  Properties settings;   // For its store.
  // What a Hive catalog declares: all columns, and the folders with their partition values.
  std::optional<Shape> declared;
  std::vector<std::pair<std::string, std::vector<std::string>>> partitions;
};

// One try at bringing a table to where its source is.
struct Job {
  using FooterPtr = std::shared_ptr<const table::Footer>;

  Result<FooterPtr> FooterOf(const SourceFile& file) const;
  // Reads them side by side, and visits them in order.
  Status ForEachFooter(std::span<const SourceFile* const> files,
                       const std::function<Status(size_t, const Result<FooterPtr>&)>& visit) const;
  // Whether the table has this file of the source.
  bool Has(const SourceFile& file) const;
  // Whether the source need not be looked at, if it is at `found`. A cut-over always looks.
  bool IsAt(std::string_view found) const { return found == position && !request.cut_over; }
  // The files below a folder whose listing decides which rows there are. Unless the table is only
  // catching up, a second listing must bear it out.
  Result<std::vector<storage::ObjectInfo>> ListData(std::string_view folder) const;
  // From its text in a log or in a folder's name.
  Result<iceberg::Value> PartitionValue(const iceberg::Type& type, std::string_view text) const;
  // For messages.
  std::string SourceOf(const iceberg::DataFile& copy) const;
  // Safe on any thread.
  Status Tell(std::string_view phase, int64_t done, int64_t total) const;
  void Note(std::string note) const;
  // Says why the history has no earlier versions.
  void NoteStart(const History& history, std::string_view why) const;

  const catalog::Context& context;
  catalog::FileGuard& guard;
  const Request& request;
  const SourceTable& source;
  SourceAccess& access;
  const Resources& resources;
  const Progress& progress;
  // These are set if the table exists.
  catalog::TablePtr table;
  std::string position;
  std::map<std::string, iceberg::DataFile> live;  // By KeyOf.
  std::map<std::string, std::string> originals;   // The URI of each copy that is made.

  // The reply, as far as it is known.
  mutable JsonObject report;
  mutable std::vector<std::string> notes;
  mutable LruCache<table::Footer> footers{resources.memory / 4};
  mutable std::mutex telling;
};

// The same for a source's file and for the table's file that stands for it.
std::string KeyOf(std::string_view source_uri);
std::string KeyOf(const iceberg::DataFile& file, const table::TableFiles& files);
// With which the name of the file's copy starts.
std::string CopyName(const SourceFile& file);

// What has been found in a source, and is ready to be brought over.
class Transfer {
 public:
  virtual ~Transfer() = default;

  // Copies the files, and gives the metadata that the table is to have.
  virtual Result<iceberg::TableMetadata> Make(const table::TableFiles& files) = 0;

  std::string identity;
  std::string position;
  int64_t rows = 0;             // That the source has.
  std::set<std::string> links;  // The folders of the files that stay.
};

// These write nothing, but for the job's report. Null if the source is where the table is.
Result<std::unique_ptr<Transfer>> PlanRebuild(Job& job, History history);
Result<std::unique_ptr<Transfer>> PlanIceberg(Job& job);

Result<History> ReadFolder(const Job& job);
Result<History> ReadDelta(const Job& job);
Result<iceberg::Positions> DeletedRowsOf(const Job& job, const SourceFile& file);
Result<History> ReadHudi(const Job& job);
Result<History> ReadPaimon(const Job& job);

void ReportColumns(const Job& job, const iceberg::Schema& schema);
// Reads the files of `table` that are new as an engine would, and holds what they give against what
// the source says of them.
Status CheckAgainstSource(const Job& job, const table::Manifests& table, int64_t rows);

}  // namespace firn::imports
