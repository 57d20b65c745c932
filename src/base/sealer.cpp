#include "base/sealer.h"

#include <algorithm>
#include <memory>

#include <openssl/evp.h>

#include "base/digest.h"
#include "base/ids.h"
#include "base/numbers.h"
#include "base/text.h"

namespace firn {
namespace {

constexpr size_t kSaltBytes = 16;

const unsigned char* Raw(std::string_view bytes) {
  return reinterpret_cast<const unsigned char*>(bytes.data());
}

bool Crypt(bool encrypt, std::string_view key, uint64_t nonce, std::span<char> text) {
  Check(key.size() == kKeyBytes && text.size() >= kTagBytes);
  static const EVP_CIPHER* const cipher = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* context = owner.get();
  const std::string iv = std::string(4, '\0') + BigEndian(nonce);
  auto* bytes = reinterpret_cast<unsigned char*>(text.data());
  const int length = static_cast<int>(text.size()) - kTagBytes;
  unsigned char* tag = bytes + length;
  int size = 0;
  return EVP_CipherInit_ex2(context, cipher, Raw(key), Raw(iv), encrypt ? 1 : 0, nullptr) == 1 &&
         EVP_CipherUpdate(context, bytes, &size, bytes, length) == 1 &&
         (encrypt || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, kTagBytes, tag) == 1) &&
         EVP_CipherFinal_ex(context, bytes + size, &size) == 1 &&
         (!encrypt || EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, kTagBytes, tag) == 1);
}

}  // namespace

void Encrypt(std::string_view key, uint64_t nonce, std::span<char> text) {
  Check(Crypt(true, key, nonce, text));
}

bool Decrypt(std::string_view key, uint64_t nonce, std::span<char> text) {
  return Crypt(false, key, nonce, text);
}

// Each text has a key of its own, so the nonce can be fixed, and no number of tokens wears the
// master key out. The form is salt, tag, text.
std::string Sealer::Seal(std::string_view purpose, std::string_view plain) const {
  const std::string salt = SecretBytes(kSaltBytes);
  std::string text = std::string(plain).append(kTagBytes, '\0');
  Encrypt(HmacSha256(master_key_, salt + std::string(purpose)), 0, text);
  std::ranges::rotate(text, text.end() - kTagBytes);
  return Base64Url(salt + text);
}

std::optional<std::string> Sealer::Open(std::string_view purpose, std::string_view sealed) const {
  const std::string bytes = FromBase64Url(sealed).value_or("");
  if (bytes.size() < kSaltBytes + kTagBytes) return std::nullopt;
  std::string text = bytes.substr(kSaltBytes);
  std::ranges::rotate(text, text.begin() + kTagBytes);
  if (!Decrypt(HmacSha256(master_key_, bytes.substr(0, kSaltBytes).append(purpose)), 0, text))
    return std::nullopt;
  text.resize(text.size() - kTagBytes);
  return text;
}

std::string Sealer::Derive(std::string_view purpose) const {
  return HmacSha256(HmacSha256(master_key_, "derive"), purpose);
}

}  // namespace firn
