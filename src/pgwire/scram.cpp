#include "pgwire/scram.h"

#include <openssl/evp.h>

#include "base/digest.h"
#include "base/text.h"
#include "pgwire/messages.h"

namespace firn::pgwire {
namespace {

constexpr int kIterations = 4096;
constexpr int kHashBytes = 32;

}  // namespace

Result<std::string> Scram::Start(std::string_view client_first) {
  binding_ = client_first.substr(0, 3);
  if (!Consume(client_first, "n,,") && !Consume(client_first, "y,,"))
    return Malformed("SCRAM is without channel binding here");
  const std::vector<std::string_view> parts = Split(client_first, ',');
  if (parts.size() < 2 || !parts[1].starts_with("r=")) return Malformed("SCRAM's nonce is missing");
  nonce_.insert(0, parts[1].substr(2));
  std::string answer = fmt::format("r={},s={},i={}", nonce_, Base64(salt_), kIterations);
  said_ = fmt::format("{},{},", client_first, answer);
  return answer;
}

Status Scram::TakeProof(std::string_view client_final) {
  const std::string start = fmt::format("c={},r={}", Base64(binding_), nonce_);
  if (!Consume(client_final, start) || !Consume(client_final, ",p="))
    return Malformed("SCRAM's last message does not follow from its first");
  said_ += start;
  proof_ = FromBase64(client_final).value_or("");
  return proof_.size() == kHashBytes ? Status() : Malformed("SCRAM's proof has the wrong length");
}

std::optional<std::string> Scram::Verify(std::string_view password) const {
  std::string salted(kHashBytes, '\0');
  Check(PKCS5_PBKDF2_HMAC(password.data(), static_cast<int>(password.size()),
                          reinterpret_cast<const uint8_t*>(salt_.data()),
                          static_cast<int>(salt_.size()), kIterations, EVP_sha256(), kHashBytes,
                          reinterpret_cast<uint8_t*>(salted.data())) == 1);
  std::string expected = HmacSha256(salted, "Client Key");
  const std::string signature = HmacSha256(DigestOf(DigestKind::kSha256, expected), said_);
  std::ranges::transform(expected, signature, expected.begin(), std::bit_xor<>());
  if (!SecretsEqual(expected, proof_)) return std::nullopt;
  return "v=" + Base64(HmacSha256(HmacSha256(salted, "Server Key"), said_));
}

}  // namespace firn::pgwire
