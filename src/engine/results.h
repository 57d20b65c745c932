#pragma once

#include "engine/sandbox.h"

// How a statement's rows become the bytes that its caller asked for. Calls may throw, as DuckDB's
// do.
namespace firn::engine {

// Where a statement runs, and who gets its result.
struct ResultTarget {
  Sandbox& sandbox;
  duckdb::Connection& connection;
  Scans& scans;  // Carries errors through DuckDB.
  const Query& query;
  int64_t memory;
};

// Each runs a statement whose names are bound. SendRows is for every format but Parquet.
Status SendRows(const ResultTarget& target, Owned<duckdb::SQLStatement> statement);
Status SendParquet(const ResultTarget& target, Owned<duckdb::SQLStatement> statement);

using Types = duckdb::vector<duckdb::LogicalType>;

// Makes the names unique.
std::vector<ResultColumn> ColumnsOf(duckdb::vector<std::string> names, const Types& types);
// The type, but for parts that Arrow or Parquet would get as a dictionary, as DuckDB's own bytes,
// or with a loss.
duckdb::LogicalType Portable(const duckdb::LogicalType& type);

struct ResultPiece {
  std::shared_ptr<arrow::Buffer> bytes;
  int64_t rows = 0;
};
using PieceSink = std::function<Status(ResultPiece)>;

// Encodes rows for one thread, and hands on a piece whenever it has gathered enough.
class RowEncoder {
 public:
  virtual ~RowEncoder() = default;
  virtual Status Add(duckdb::DataChunk& rows, const PieceSink& sink) = 0;
  // Hands on what it has gathered, if anything.
  virtual Status Flush(const PieceSink& sink) = 0;
};

Result<std::shared_ptr<arrow::Schema>> ArrowSchemaOf(duckdb::ClientContext& context,
                                                     std::span<const ResultColumn> columns,
                                                     const Types& types);
std::unique_ptr<RowEncoder> NewArrowEncoder(duckdb::ClientContext& context,
                                            std::shared_ptr<arrow::Schema> schema,
                                            const Types& types);

// For CSV and JSON. `encoding` must outlive it.
std::unique_ptr<RowEncoder> NewTextEncoder(const Encoding& encoding,
                                           std::span<const ResultColumn> columns);
std::string CsvHeader(const Encoding& encoding, std::span<const ResultColumn> columns);

}  // namespace firn::engine
