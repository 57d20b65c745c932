#pragma once

#include <string>

#include "access/keyring.h"
#include "http/message.h"

namespace firn::access {

struct Authenticated {
  Principal principal;
  std::string body;

  Principal Who() const { return principal; }
};

// For the JSON APIs: takes a bearer token or a signature for any service, and reads the body,
// which a signature covers. Nothing is read for a caller whose key is unknown. A form that
// comes with a token is left for the handler to stream.
Result<Authenticated> Authenticate(const Keyring& keyring, const http::Request& request,
                                   int64_t body_limit);

}  // namespace firn::access
