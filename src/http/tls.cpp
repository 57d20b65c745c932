#include "http/tls.h"

#include <fcntl.h>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/digest.h"
#include "base/text.h"

namespace firn::http {

std::string TlsErrorText() {
  const char* reason = ERR_reason_error_string(ERR_peek_error());
  ERR_clear_error();
  return reason == nullptr ? "the connection closed" : reason;
}

Result<Tls> Tls::Load(const Path& certificate, const Path& key) {
  for (const Path* path : {&certificate, &key}) FIRN_TRY(File::Open(*path, O_RDONLY));
  Tls tls;
  tls.context_.reset(SSL_CTX_new(TLS_server_method()), SSL_CTX_free);
  SSL_CTX* context = tls.context();
  SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
  // HTTP says where a request ends, so a close without notice cuts nothing off unseen.
  SSL_CTX_set_options(context, SSL_OP_IGNORE_UNEXPECTED_EOF | SSL_OP_NO_RENEGOTIATION);
  // Else it would ask the terminal for a passphrase.
  SSL_CTX_set_default_passwd_cb(context, [](char*, int, int, void*) { return 0; });
  if (SSL_CTX_use_certificate_chain_file(context, certificate.c_str()) != 1) {
    return Invalid("{} holds no certificate that can be used ({}); give one in PEM",
                   certificate.string(), TlsErrorText());
  }
  if (SSL_CTX_use_PrivateKey_file(context, key.c_str(), SSL_FILETYPE_PEM) != 1 ||
      SSL_CTX_check_private_key(context) != 1) {
    return Invalid("{} is not the key of {} ({}); give that in PEM, without a passphrase",
                   key.string(), certificate.string(), TlsErrorText());
  }
  return tls;
}

std::string Tls::Pin() const {
  const X509_PUBKEY* key = X509_get_X509_PUBKEY(SSL_CTX_get0_certificate(context()));
  std::string bytes(i2d_X509_PUBKEY(key, nullptr), '\0');
  auto* out = reinterpret_cast<unsigned char*>(bytes.data());
  i2d_X509_PUBKEY(key, &out);
  return "sha256//" + Base64(DigestOf(DigestKind::kSha256, bytes));
}

}  // namespace firn::http
