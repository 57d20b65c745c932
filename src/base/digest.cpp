#include "base/digest.h"

#include <algorithm>

#include <aws/checksums/checksums.h>
#include <aws/checksums/crc.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "base/numbers.h"
#include "base/result.h"
#include "base/text.h"

namespace firn {
namespace {

// Fetched once, since each lookup takes a lock.
const EVP_MD* Algorithm(DigestKind kind) {
  static const EVP_MD* const md5 = EVP_MD_fetch(nullptr, "MD5", nullptr);
  static const EVP_MD* const sha1 = EVP_MD_fetch(nullptr, "SHA1", nullptr);
  static const EVP_MD* const sha256 = EVP_MD_fetch(nullptr, "SHA256", nullptr);
  if (kind == DigestKind::kMd5) return md5;
  return kind == DigestKind::kSha1 ? sha1 : sha256;
}

std::unique_ptr<EVP_MAC_CTX, void (*)(EVP_MAC_CTX*)> NewHmacContext() {
  static EVP_MAC* const hmac = EVP_MAC_fetch(nullptr, "HMAC", nullptr);
  char digest[] = "SHA256";
  const OSSL_PARAM settings[] = {OSSL_PARAM_construct_utf8_string("digest", digest, 0),
                                 OSSL_PARAM_construct_end()};
  EVP_MAC_CTX* context = EVP_MAC_CTX_new(hmac);
  Check(context != nullptr && EVP_MAC_CTX_set_params(context, settings) == 1);
  return {context, EVP_MAC_CTX_free};
}

void PickCrcRoutines() {
  [[maybe_unused]] static const bool picked = [] {
    aws_checksums_library_init(aws_default_allocator());
    return true;
  }();
}

template <class T>
T FromBigEndian(std::string_view bytes) {
  Check(bytes.size() == sizeof(T));
  return std::byteswap(FromLittleEndian<T>(bytes));
}

}  // namespace

uint32_t Murmur3(std::string_view bytes) {
  const auto scramble = [](uint32_t word) { return std::rotl(word * 0xcc9e2d51, 15) * 0x1b873593; };
  const auto size = static_cast<uint32_t>(bytes.size());
  uint32_t hash = 0;
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) {
    hash = std::rotl(hash ^ scramble(FromLittleEndian<uint32_t>(bytes)), 13) * 5 + 0xe6546b64;
  }
  uint32_t tail = 0;
  std::ranges::copy(bytes, reinterpret_cast<char*>(&tail));
  hash ^= scramble(tail) ^ size;
  hash = (hash ^ (hash >> 16)) * 0x85ebca6b;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35;
  return hash ^ (hash >> 16);
}

bool IsCrc(DigestKind kind) { return kind <= DigestKind::kCrc64Nvme; }

Digest::Digest(DigestKind kind) : kind_(kind), hash_(nullptr, EVP_MD_CTX_free) {
  if (IsCrc(kind)) {
    PickCrcRoutines();
    return;
  }
  hash_.reset(EVP_MD_CTX_new());
  Check(EVP_DigestInit_ex(hash_.get(), Algorithm(kind), nullptr) == 1);
}

void Digest::Update(std::string_view bytes) {
  const auto* data = reinterpret_cast<const uint8_t*>(bytes.data());
  if (kind_ == DigestKind::kCrc32) {
    crc_ = aws_checksums_crc32_ex(data, bytes.size(), static_cast<uint32_t>(crc_));
  } else if (kind_ == DigestKind::kCrc32c) {
    crc_ = aws_checksums_crc32c_ex(data, bytes.size(), static_cast<uint32_t>(crc_));
  } else if (kind_ == DigestKind::kCrc64Nvme) {
    crc_ = aws_checksums_crc64nvme_ex(data, bytes.size(), crc_);
  } else {
    Check(EVP_DigestUpdate(hash_.get(), data, bytes.size()) == 1);
  }
}

std::string Digest::Finish() {
  if (kind_ == DigestKind::kCrc64Nvme) return BigEndian(crc_);
  if (IsCrc(kind_)) return BigEndian(static_cast<uint32_t>(crc_));
  unsigned char out[EVP_MAX_MD_SIZE];
  unsigned size = 0;
  Check(EVP_DigestFinal_ex(hash_.get(), out, &size) == 1);
  return {out, out + size};
}

std::string DigestOf(DigestKind kind, std::string_view bytes) {
  Digest digest(kind);
  digest.Update(bytes);
  return digest.Finish();
}

std::string Sha256Hex(std::string_view bytes) { return Hex(DigestOf(DigestKind::kSha256, bytes)); }

std::string HmacSha256(std::string_view key, std::string_view message) {
  // Setting one up takes several times as long as using it.
  thread_local const auto context = NewHmacContext();
  const auto raw = [](std::string_view bytes) {
    return reinterpret_cast<const unsigned char*>(bytes.empty() ? "" : bytes.data());
  };
  unsigned char out[32];
  Check(EVP_MAC_init(context.get(), raw(key), key.size(), nullptr) == 1 &&
        EVP_MAC_update(context.get(), raw(message), message.size()) == 1 &&
        EVP_MAC_final(context.get(), out, nullptr, sizeof out) == 1);
  return {out, out + sizeof out};
}

std::string CombineCrcs(DigestKind kind, std::string_view first, std::string_view second,
                        int64_t second_size) {
  PickCrcRoutines();
  if (kind == DigestKind::kCrc64Nvme) {
    return BigEndian(aws_checksums_crc64nvme_combine(FromBigEndian<uint64_t>(first),
                                                     FromBigEndian<uint64_t>(second), second_size));
  }
  const auto combine =
      kind == DigestKind::kCrc32 ? aws_checksums_crc32_combine : aws_checksums_crc32c_combine;
  return BigEndian(
      combine(FromBigEndian<uint32_t>(first), FromBigEndian<uint32_t>(second), second_size));
}

bool SecretsEqual(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace firn
