#pragma once

#include "api/json_api.h"
#include "formats/option_table.h"

// Queries, loads and searches, as firn's own API and MCP both ask for them.
namespace firn::api::own {

// Fails once nobody waits for the answer.
Status CheckWanted(const Call& call);

// From the options "namespace", "prune" and "timeout".
Result<query::Scope> ScopeOf(const std::string& bucket, const Json& options);
// From those, "sql" and "parameters".
Result<sql::Statement> StatementOf(const std::string& bucket, const Json& options);
Result<std::vector<engine::Parameter>> ParametersOf(const Json& options);
sql::Caller CallerOf(const Call& call);
// Runs one or more statements as the caller, in a session of their own.
Result<sql::Done> RunSql(const Call& call, const sql::Statement& script);
JsonArray ColumnsJson(std::span<const engine::ResultColumn> columns);
JsonObject DoneJson(const sql::Done& done);

// With the options "partition_by", "sort_by", "format_version" and "comment". It asks no right.
Status CreateWithSchema(const Call& call, const catalog::TableName& name, iceberg::Schema schema,
                        const Json& options);
// These three give the table's description.
Result<JsonObject> DescribeNamed(const Call& call, const catalog::TableName& name);
Result<JsonObject> CreateEmptyTable(const Call& call, const catalog::TableName& name,
                                    const Json& options);
Result<JsonObject> MoveTable(const Call& call, const catalog::TableRecord& table,
                             const catalog::TableName& to);

// The load options in `json`, which may have no field but those of that use and `more`.
Result<formats::Options> LoadOptionsOf(const Json& json, formats::OptionUse use,
                                       std::initializer_list<std::string_view> more = {});
// Loads `files`, or else the result of the options' query.
Result<JsonObject> RunLoad(const Call& call, const catalog::TableName& table, const Json& options,
                           std::vector<formats::Input> files,
                           const std::function<Status(const load::Progress&)>& progress);

struct SearchTerms {
  std::string words;  // With spaces between. Each must be found, in any case.
  std::string tag;
  std::string owner;
};
Result<JsonObject> SearchTables(const Call& call, const std::string& bucket,
                                const SearchTerms& terms);

}  // namespace firn::api::own
