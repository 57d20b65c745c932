#pragma once

#include <cstdint>
#include <string_view>

#include "base/json.h"

namespace firn::engine {

// PostgreSQL's numbers for the types that firn sends or takes.
enum Oid : uint32_t {
  kBoolOid = 16,
  kByteaOid = 17,
  kCharOid = 18,
  kInt8Oid = 20,
  kInt2Oid = 21,
  kInt4Oid = 23,
  kTextOid = 25,
  kOidOid = 26,
  kJsonOid = 114,
  kFloat4Oid = 700,
  kFloat8Oid = 701,
  kDateOid = 1082,
  kTimeOid = 1083,
  kTimestampOid = 1114,
  kTimestampTzOid = 1184,
  kIntervalOid = 1186,
  kNumericOid = 1700,
  kUuidOid = 2950,
  kJsonbOid = 3802,
};

// PostgreSQL counts days and microseconds from the year 2000.
inline constexpr int32_t kPostgresEpochDays = 10'957;
inline constexpr int64_t kPostgresEpochMicros = int64_t{kPostgresEpochDays} * 86'400'000'000;

struct PostgresType {
  uint32_t oid;
  uint32_t array_oid;
  std::string_view name;      // In pg_type.
  std::string_view sql_name;  // As format_type() gives it.
  int16_t size;               // -1 if it varies.
  char category;
  // What a parameter is cast to. Empty if it takes the type that its place needs.
  std::string_view duckdb_name;
};

inline constexpr PostgresType kPostgresTypes[] = {
    {kBoolOid, 1000, "bool", "boolean", 1, 'B', "BOOLEAN"},
    {kByteaOid, 1001, "bytea", "bytea", -1, 'U', "BLOB"},
    {kCharOid, 1002, "char", "\"char\"", 1, 'Z', ""},
    {19, 1003, "name", "name", 64, 'S', ""},
    {kInt8Oid, 1016, "int8", "bigint", 8, 'N', "BIGINT"},
    {kInt2Oid, 1005, "int2", "smallint", 2, 'N', "SMALLINT"},
    {kInt4Oid, 1007, "int4", "integer", 4, 'N', "INTEGER"},
    {kTextOid, 1009, "text", "text", -1, 'S', ""},
    {kOidOid, 1028, "oid", "oid", 4, 'N', "UINTEGER"},
    {kJsonOid, 199, "json", "json", -1, 'U', "JSON"},
    {kFloat4Oid, 1021, "float4", "real", 4, 'N', "FLOAT"},
    {kFloat8Oid, 1022, "float8", "double precision", 8, 'N', "DOUBLE"},
    {1042, 1014, "bpchar", "character", -1, 'S', ""},
    {1043, 1015, "varchar", "character varying", -1, 'S', ""},
    {kDateOid, 1182, "date", "date", 4, 'D', "DATE"},
    {kTimeOid, 1183, "time", "time without time zone", 8, 'D', "TIME"},
    {kTimestampOid, 1115, "timestamp", "timestamp without time zone", 8, 'D', "TIMESTAMP"},
    {kTimestampTzOid, 1185, "timestamptz", "timestamp with time zone", 8, 'D', "TIMESTAMPTZ"},
    {kIntervalOid, 1187, "interval", "interval", 16, 'T', "INTERVAL"},
    {kNumericOid, 1231, "numeric", "numeric", -1, 'N', ""},
    {kUuidOid, 2951, "uuid", "uuid", 16, 'U', "UUID"},
    {kJsonbOid, 3807, "jsonb", "jsonb", -1, 'U', "JSON"},
};

// The type with that oid, or whose arrays have it. Null if there is none.
constexpr const PostgresType* FindPostgresType(uint32_t oid) {
  for (const PostgresType& type : kPostgresTypes) {
    if (type.oid == oid || type.array_oid == oid) return &type;
  }
  return nullptr;
}

// PostgreSQL's text for an array, as lists of strings and nulls.
Result<Json> ParsePostgresArray(std::string_view text);
// The bytes that PostgreSQL's text for a bytea stands for.
Result<std::string> ParseBytea(std::string_view text);

// A date, a time or both, in a form that DuckDB reads as PostgreSQL does. It refuses all but ISO
// 8601, since DuckDB takes most other forms for something else.
Result<std::string> IsoMoment(std::string_view text);

constexpr int32_t NumericModifier(int32_t precision, int32_t scale) {
  return (precision << 16 | scale) + 4;
}

}  // namespace firn::engine
