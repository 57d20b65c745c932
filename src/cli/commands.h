#pragma once

#include <string>

#include "cli/session.h"

namespace firn::cli {

// Runs until SIGTERM or SIGINT.
Status Serve(const GlobalOptions& global, server::Options options, bool prints_link);

// `flags` may have "read_only" or "write".
Status Connect(Session& session, const std::string& client, const JsonObject& flags);

Status ShowStatus(Session& session, const std::optional<wire::TableRef>& table);
// The field `drops` of a bucket's status, each with the command that undoes it. Empty for none.
std::string RenderRecentDrops(const Json& status);
std::string RenderJobs(const Json& reply);
std::string RenderNoncurrent(const Json& reply);
// What a job that has ended did, as in "merged 60 files (98 KB) into 1 (3 KB) in 40ms".
std::string Outcome(const Json& job);

// The job once it has ended, with its progress on a terminal.
Result<Json> AwaitJob(client::Client& client, Json job);
// A failure unless it has done its work.
Status Verdict(std::string_view subject, const Json& job);

// `options` are those of the API's request.
Status Maintain(Session& session, const wire::TableRef& table, const JsonObject& options);
Status Delete(Session& session, const wire::TableRef& table, const JsonObject& options);
Status Verify(Session& session, const wire::TableRef& table);

Status ListTables(Session& session, bool dropped);
std::string RenderDescription(const Json& table);
std::string RenderHistory(const Json& table);
std::string RenderLineage(const Json& table);
Status DropTable(Session& session, const wire::TableRef& table);
// The table as a repair leaves it.
std::string RenderRepair(const Json& table);
std::string RenderSearch(const Json& reply);
Status Defaults(Session& session, const std::vector<std::string>& levels, const JsonObject& change);

// `options` are those of the API's request.
Status Load(const GlobalOptions& global, const wire::TableRef& table,
            const std::vector<std::string>& paths, const JsonObject& options);

struct SqlOptions {
  std::string format = "table";
  bool verbatim = false;
  std::vector<std::string> parameters;  // Each as NAME=VALUE.
  JsonObject request;
};
// Without a query, reads statements from stdin, with a prompt if that is a terminal.
Status Sql(const GlobalOptions& global, const std::optional<std::string>& query,
           SqlOptions options);

// Serves MCP on stdin and stdout, until the first ends.
Status Mcp(const GlobalOptions& global, bool allow_write);

}  // namespace firn::cli
