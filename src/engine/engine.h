#pragma once

#include "base/resources.h"
#include "engine/relation.h"

namespace firn::engine {

enum class Format {
  kArrow,     // The record batches of an Arrow IPC stream, without its schema and its end.
  kParquet,   // A whole file.
  kCsv,       // With a header line.
  kJson,      // An object for each row. It holds no line break.
  kJsonText,  // The same, but an array of each value's text, or of null.
};

// The bytes that a result becomes.
struct Encoding {
  Format format = Format::kArrow;
  // Around each row of JSON.
  std::string before_row;
  std::string after_row = "\n";
  // In CSV, puts no ' before text that a spreadsheet would run.
  bool verbatim = false;
};

struct ResultColumn {
  std::string name;  // Unique, whatever the case.
  std::string type;  // As DuckDB spells it.
};

struct Query {
  std::string sql;
  Encoding encoding;
  // Called once, before `take`. Only kArrow has a schema.
  std::function<Status(const std::vector<ResultColumn>&, const std::shared_ptr<arrow::Schema>&)>
      start;
  // Gets the result in order, in pieces of whole rows or batches, from one thread at a time. The
  // pieces of a Parquet file end anywhere, and count no rows.
  std::function<Status(std::string_view bytes, int64_t rows)> take;
  std::string user;  // What current_user() gives.
};

// A DuckDB that stays warm between statements, and runs one at a time. Each statement has a
// connection of its own, so nothing that it sets or binds reaches the next.
class Engine {
 public:
  // `spill_folder` is made when a statement first needs it. Its parent must exist.
  explicit Engine(Path spill_folder);
  ~Engine();

  // Runs one statement that only reads, and that can reach nothing but `names`. Errors of the
  // callbacks are passed on. Only what DuckDB can spill is held to `resources`.
  Status Run(const Query& query, const Resources& resources, Names& names);
  // True after a failure inside DuckDB that leaves it unfit for further statements.
  bool IsBroken() const;

 private:
  std::unique_ptr<class Sandbox> sandbox_;
};

// Decodes a piece of a result in kArrow.
Status ReadBatches(std::string_view bytes, const std::shared_ptr<arrow::Schema>& schema,
                   const table::BatchSink& sink);

Failure OutOfMemory(int64_t limit);

}  // namespace firn::engine
