#pragma once

#include <string>

#include "cli/session.h"

namespace firn::cli {

// Runs until SIGTERM or SIGINT.
Status Serve(const GlobalOptions& global, server::Options options);

std::vector<std::string> ConnectableClients();
Status Connect(Session& session, const std::string& client);
// Python that opens the catalog. `credential` is Python too.
std::string PyIcebergSnippet(std::string_view url, std::string_view bucket,
                             std::string_view credential);
std::string PythonString(std::string_view text);

Status ShowStatus(Session& session, const std::optional<client::TableRef>& table);
Status Maintain(Session& session, const client::TableRef& table, const std::string& only);

Status ListTables(Session& session);
Status DescribeTable(Session& session, const client::TableRef& table);
Status ShowHistory(Session& session, const client::TableRef& table);

}  // namespace firn::cli
