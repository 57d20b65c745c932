#pragma once

#include "access/keyring.h"
#include "api/postgres/link.h"

namespace firn::api::postgres {

// What a connection has signed in with.
struct Credential {
  std::string access_key;
  std::string issuer_token;

  // Asked for each statement, so that a revoked key or an old token stops working.
  Result<access::Principal> Check(const access::Keyring& keyring) const;
};

// `user` is an access key or a user's name. It asks the client for the password.
Result<Credential> SignIn(Link& link, const access::Keyring& keyring, const std::string& user);

}  // namespace firn::api::postgres
