#include "access/sealer.h"

#include <memory>

#include <openssl/evp.h>

#include "base/digest.h"
#include "base/ids.h"
#include "base/text.h"

namespace firn::access {
namespace {

constexpr size_t kSaltBytes = 16;
constexpr int kTagBytes = 16;

unsigned char* Raw(std::string& bytes) { return reinterpret_cast<unsigned char*>(bytes.data()); }

// AES-256-GCM on `text` in place, writing or checking `tag`. Each key is used once, so the nonce
// can be fixed, and no number of tokens wears the master key out.
bool Crypt(bool encrypt, std::string key, std::string& text, std::string& tag) {
  static const EVP_CIPHER* const cipher = EVP_CIPHER_fetch(nullptr, "AES-256-GCM", nullptr);
  const std::unique_ptr<EVP_CIPHER_CTX, void (*)(EVP_CIPHER_CTX*)> owner(EVP_CIPHER_CTX_new(),
                                                                         EVP_CIPHER_CTX_free);
  EVP_CIPHER_CTX* context = owner.get();
  constexpr unsigned char kNonce[12] = {};
  int size = 0;
  return EVP_CipherInit_ex2(context, cipher, Raw(key), kNonce, encrypt ? 1 : 0, nullptr) == 1 &&
         EVP_CipherUpdate(context, Raw(text), &size, Raw(text), static_cast<int>(text.size())) ==
             1 &&
         (encrypt ||
          EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_SET_TAG, kTagBytes, Raw(tag)) == 1) &&
         EVP_CipherFinal_ex(context, Raw(text) + size, &size) == 1 &&
         (!encrypt ||
          EVP_CIPHER_CTX_ctrl(context, EVP_CTRL_AEAD_GET_TAG, kTagBytes, Raw(tag)) == 1);
}

}  // namespace

std::string Sealer::Seal(std::string_view purpose, std::string_view plain) const {
  const std::string salt = SecretBytes(kSaltBytes);
  std::string text(plain);
  std::string tag(kTagBytes, '\0');
  Check(Crypt(true, HmacSha256(master_key_, salt + std::string(purpose)), text, tag));
  return Base64Url(salt + tag + text);
}

std::optional<std::string> Sealer::Open(std::string_view purpose, std::string_view sealed) const {
  const std::string bytes = FromBase64Url(sealed).value_or("");
  if (bytes.size() < kSaltBytes + kTagBytes) return std::nullopt;
  std::string tag = bytes.substr(kSaltBytes, kTagBytes);
  std::string text = bytes.substr(kSaltBytes + kTagBytes);
  const std::string key = HmacSha256(master_key_, bytes.substr(0, kSaltBytes).append(purpose));
  if (!Crypt(false, key, text, tag)) return std::nullopt;
  return text;
}

}  // namespace firn::access
