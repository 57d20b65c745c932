#pragma once

#include "base/resources.h"
#include "engine/command.h"
#include "engine/relation.h"

namespace firn::engine {

enum class Format {
  kArrow,     // The record batches of an Arrow IPC stream, without its schema and its end.
  kParquet,   // A whole file.
  kCsv,       // With a header line.
  kJson,      // An object for each row. It holds no line break.
  kJsonText,  // The same, but an array of each value's text, or of null.
  // PostgreSQL's messages, one for each row.
  kDataRows,
  kCopyText,
  kCopyCsv,
  kCopyBinary,
};

// Whether each value is binary, or with one flag all of them.
using BinaryFlags = std::vector<bool>;
inline bool IsBinary(const BinaryFlags& flags, size_t index) {
  return flags.size() == 1 ? flags[0] : index < flags.size() && flags[index];
}

// The bytes that a result becomes.
struct Encoding {
  Format format = Format::kArrow;
  // Around each row of JSON.
  std::string before_row;
  std::string after_row = "\n";
  // In CSV, puts no ' before text that a spreadsheet would run.
  bool verbatim = false;
  BinaryFlags binary;  // In kDataRows.
  // COPY's options. The first three are one character each.
  std::string delimiter = "\t";
  std::string quote = "\"";
  std::string escape = "\"";
  std::string null_text = "\\N";

  bool IsBinary(size_t column) const {
    if (format != Format::kDataRows) return format == Format::kCopyBinary;
    return engine::IsBinary(binary, column);
  }
};

struct ResultColumn {
  std::string name;  // Unique whatever the case, unless it is for a PostgreSQL client.
  std::string type;  // As DuckDB spells it.
  // As PostgreSQL describes the type.
  uint32_t oid = 0;
  int32_t modifier = -1;
};

struct Parameter {
  std::string name;  // Such as "1" for $1, or for the first ?.
  Json value;
  uint32_t oid = 0;  // If given, the value is PostgreSQL's text, or a list of such texts.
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
  std::vector<Parameter> parameters;
  Properties settings;  // The session's, by their names in lower case.
  // Where the two dialects differ, the text means what it means to PostgreSQL.
  bool is_postgres = false;
  // It runs nothing. It calls `start` for a query, and finds the parameters' types.
  bool only_describes = false;
  // Only with this can a statement change something. It is called in place of `start`, and `take`
  // then gets the command's rows in kArrow.
  std::function<Status(const std::shared_ptr<arrow::Schema>&)> start_command;
};

struct Outcome {
  std::optional<Command> command;
  std::vector<uint32_t> parameter_types;  // Of a description.
};

// A DuckDB that stays warm between statements, and runs one at a time. Each statement has a
// connection of its own, so nothing that it sets or binds reaches the next.
class Engine {
 public:
  // `spill_folder` is made when a statement first needs it. Its parent must exist.
  explicit Engine(const Path& spill_folder);
  ~Engine();

  // Runs one statement, which can reach nothing but `names` and changes nothing itself. Errors of
  // the callbacks are passed on. Only what DuckDB can spill is held to `resources`.
  Result<Outcome> Run(const Query& query, const Resources& resources, Names& names);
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
