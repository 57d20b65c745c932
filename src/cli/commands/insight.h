#pragma once

#include "cli/session.h"

namespace firn::cli {

Status ShowSignInLink(Session& session);
std::string RenderCost(const Json& reply);
// With `change`, changes them first.
Status Prices(Session& session, const JsonObject& change);

struct DemoOptions {
  std::vector<std::string> space{"demo"};
  int64_t pause_ms = 2 * kSecondMs;  // Between its steps.
};
Status Demo(const GlobalOptions& global, const DemoOptions& options);

}  // namespace firn::cli
