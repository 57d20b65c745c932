#pragma once

#include <memory>
#include <string>

#include "base/file.h"

struct ssl_ctx_st;

namespace firn::http {

// A server's certificate and key, for TLS 1.2 and later.
class Tls {
 public:
  // Both are PEM files. The first may go on with the rest of its chain.
  static Result<Tls> Load(const Path& certificate, const Path& key);

  ssl_ctx_st* context() const { return context_.get(); }
  // The hash of its public key, by which a Client can know it.
  std::string Pin() const;

 private:
  std::shared_ptr<ssl_ctx_st> context_;
};

// OpenSSL's oldest error on this thread. It forgets them all.
std::string TlsErrorText();

}  // namespace firn::http
