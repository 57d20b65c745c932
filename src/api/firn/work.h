#pragma once

#include "api/json_api.h"
#include "formats/option_table.h"

// Queries, loads and searches, as firn's own API and MCP both ask for them.
namespace firn::api::own {

// Fails once nobody waits for the answer.
Status CheckWanted(const Call& call);

// From the options "namespace", "prune" and "timeout".
Result<query::Scope> ScopeOf(const std::string& bucket, const Json& options);
// Runs it as the caller, and writes it to the audit log before any row is passed on.
Status RunQuery(const Call& call, engine::Query query, query::Scope scope,
                const std::function<Status()>& wanted, std::vector<query::SnapshotRead>& read);
JsonArray ColumnsJson(std::span<const engine::ResultColumn> columns);
JsonArray SnapshotsJson(std::span<const query::SnapshotRead> read);

// The load options in `json`, which may have no field but those of that use and `more`.
Result<formats::Options> LoadOptionsOf(const Json& json, formats::OptionUse use,
                                       std::initializer_list<std::string_view> more = {});
// For the summary of a snapshot whose rows come from these.
Properties ReadMarks(std::span<const query::SnapshotRead> read);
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
