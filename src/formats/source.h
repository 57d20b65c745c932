#pragma once

#include "base/resources.h"
#include "formats/shape.h"
#include "storage/object_store.h"
#include "table/read/file_reader.h"

namespace firn::formats {

// Why a row cannot be loaded.
struct Fault {
  std::string column;  // Empty if it is the whole row's.
  Message reason;
};
using Faults = std::map<int64_t, Fault>;  // By row.

// What a change event does, by Debezium's letter. kNone is one that changes no row.
enum class Op : char {
  kNone = 0,
  kCreate = 'c',
  kUpdate = 'u',
  kRead = 'r',
  kDelete = 'd',
  kTruncate = 't',
  kTombstone = '-'
};
inline bool Removes(Op op) {
  return op == Op::kDelete || op == Op::kTombstone || op == Op::kTruncate;
}
inline bool HasKey(Op op) { return op != Op::kNone && op != Op::kTruncate; }

// The cells that keep the value which the table's row has: by the id of a top-level column, a flag
// for each row of a batch. Those cells hold stand-ins.
using Unchanged = std::map<int32_t, std::vector<bool>>;
// For the batch that table::Without makes of the same arguments.
Unchanged UnchangedWithout(const Unchanged& cells, std::span<const int64_t> left_out,
                           int64_t first = 0);

// Some rows of a source, in the table's columns. Those with a fault hold stand-ins.
struct Rows {
  table::Batch batch;
  Faults faults;
  // Where a row is in its source, from 1, and how it stands there.
  std::function<int64_t(int64_t row)> place;
  std::function<std::string(int64_t row)> text;
  bool is_json = false;  // That text.
  std::vector<Op> ops;   // In the mode cdc.
  Unchanged unchanged;
  // In order, the change events that give a row another key; and for each, a row with the old key.
  std::vector<int64_t> moved;
  table::Batch former_keys;

  bool IsUnchanged(int32_t field_id, int64_t row) const {
    const auto flags = unchanged.find(field_id);
    return flags != unchanged.end() && flags->second[row];
  }
  // Whether all its columns hold values to be checked.
  bool IsWhole(int64_t row) const {
    return !faults.contains(row) && (ops.empty() || (ops[row] != Op::kNone && !Removes(ops[row])));
  }
};

// What a source is read with. All that it refers to must outlive the source.
struct SourceContext {
  const Options& options;
  Resources resources;
  std::function<void(const Message&)> notice;
  // Hears how many of the source's bytes this pass has read. An error from it stops the work.
  std::function<Status(int64_t bytes)> progress;
  // Asks whether InferColumns may stop at the start of a file that is plain so far. If so, Read
  // fails with kInvalid at anything that would have changed the survey, and the load must start
  // again.
  std::function<bool()> may_guess = [] { return false; };
};

using Object = std::shared_ptr<const storage::ObjectReader>;

// Rows to be loaded. All are read once first, so that the inferred types hold for each.
class Source {
 public:
  using Sink = std::function<Status(Rows&)>;

  virtual ~Source() = default;
  // What `Rows::place` counts: "line" or "row".
  virtual std::string_view unit() const = 0;
  // Whether each row has each column. A row of JSON may leave out its nulls.
  virtual bool has_fixed_columns() const { return true; }
  // Gives no columns if the source is empty. `known` are the columns whose types are settled.
  virtual Result<std::vector<Shape>> InferColumns(std::span<const iceberg::Field> known) = 0;
  // After InferColumns. Calls `sink` in order, one call at a time, but on any thread.
  virtual Status Read(const iceberg::Schema& target, const Sink& sink) = 0;
  // Null unless the rows are just those of this Parquet file.
  virtual Object parquet() const { return nullptr; }
};

// Gives the same batches each time, of which the first has no rows.
using TypedRows = std::function<Status(const table::BatchSink&)>;

// Goes by the file's content, and where that leaves doubt by its name.
Result<std::unique_ptr<Source>> OpenSource(const Object& file, std::string_view name,
                                           SourceContext context);

std::unique_ptr<Source> CsvSource(Object file, bool named_tsv, SourceContext context);
std::unique_ptr<Source> JsonSource(Object file, SourceContext context);
std::unique_ptr<Source> TypedSource(TypedRows rows, SourceContext context,
                                    Object parquet = nullptr);

// The columns in a file's path, as in day=2026-03-04/part-0.parquet.
struct FolderValues {
  std::vector<std::string> names;
  std::vector<std::string> values;
};
FolderValues FolderValuesOf(std::string_view path, const Options& options);
// Adds those that the file itself lacks.
std::unique_ptr<Source> WithFolderColumns(std::unique_ptr<Source> file, FolderValues folders,
                                          SourceContext context);

}  // namespace firn::formats
