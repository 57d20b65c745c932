#pragma once

#include <string>

namespace firn::access {

struct IssuerOptions {
  std::string url;  // Empty for no issuer.
  std::string audience;
  std::string jwks_url;  // Empty to discover it.
  // A claim's name, or a path with dots.
  std::string user_claim = "sub";
  std::string groups_claim = "groups";
  std::string ca_file;
};

}  // namespace firn::access
