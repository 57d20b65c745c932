#pragma once

#include "base/result.h"

namespace firn::pgwire {

inline constexpr std::string_view kScramName = "SCRAM-SHA-256";

// The server's side of RFC 7677, without channel binding.
class Scram {
 public:
  // `nonce` is printable and has no comma. Both must be fresh and random.
  Scram(std::string nonce, std::string salt) : nonce_(std::move(nonce)), salt_(std::move(salt)) {}

  // Gives the server's first message.
  Result<std::string> Start(std::string_view client_first);
  Status TakeProof(std::string_view client_final);
  // The server's last message, if the client has proved to know that password.
  std::optional<std::string> Verify(std::string_view password) const;

 private:
  std::string nonce_;
  const std::string salt_;
  std::string binding_;
  std::string said_;  // What both sides sign.
  std::string proof_;
};

}  // namespace firn::pgwire
