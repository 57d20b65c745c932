#pragma once

#include "api/json_api.h"

namespace firn::api::mcp {

struct ToolCall {
  const Call& call;
  const Json& arguments;
  std::string bucket;

  catalog::Catalog& catalog() const { return call.catalog(); }
  authz::Authorizer& authorizer() const { return call.authorizer; }
  Result<std::string> Text(std::string_view argument) const {
    return Get<std::string>(arguments, argument);
  }
  Result<std::string> TextOr(std::string_view argument, std::string usual = "") const {
    return GetOr(arguments, argument, std::move(usual));
  }
  Result<int64_t> Whole(std::string_view argument, int64_t usual, int64_t least,
                        int64_t most) const;
  Result<catalog::TableName> TableIn(std::string_view argument) const;
  // The one that the argument "table" names.
  Result<catalog::TableRecord> Table(access::Actions actions) const {
    return authorizer().Find(actions, FIRN_TRY(TableIn("table")));
  }
};

struct Tool {
  std::string_view name;
  std::string_view description;
  // The JSON Schema of each argument but "bucket", which all take.
  std::string_view properties;
  // With spaces between.
  std::string_view required;
  // Returns JSON text, in which numbers keep all their digits. It must ask the authorizer; see
  // Authorizer::RunClosed.
  Result<std::string> (*run)(const ToolCall&);
  // For a tool that writes: whether it can remove or replace something.
  bool destroys = false;
  // Whether the options of a load are arguments too.
  bool takes_load_options = false;
};

std::span<const Tool> ReadingTools();
std::span<const Tool> WritingTools();

}  // namespace firn::api::mcp
