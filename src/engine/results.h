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
  const Resources& resources;
};

// Runs a statement whose names are bound.
Status SendResult(const ResultTarget& target, Owned<duckdb::SQLStatement> statement);

using Types = duckdb::vector<duckdb::LogicalType>;

// As the query's caller is told of them.
std::vector<ResultColumn> ColumnsOf(const Query& query, duckdb::vector<std::string> names,
                                    const Types& types);
// The PostgreSQL type that holds all values of `type`.
uint32_t OidOf(const duckdb::LogicalType& type);

// Some rows of a result: their bytes, or for Parquet a batch that is yet to be encoded.
struct ResultPiece {
  std::shared_ptr<arrow::Buffer> bytes;
  int64_t rows = 0;
  table::Batch batch;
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
                                            const Types& types, Format format);

// For CSV and JSON. `encoding` must outlive it.
std::unique_ptr<RowEncoder> NewTextEncoder(const Encoding& encoding,
                                           std::span<const ResultColumn> columns);
std::string CsvHeader(const Encoding& encoding, std::span<const ResultColumn> columns);

// For PostgreSQL's messages. `encoding` must outlive it.
std::unique_ptr<RowEncoder> NewPostgresEncoder(duckdb::ClientContext& context,
                                               const Encoding& encoding);

}  // namespace firn::engine
