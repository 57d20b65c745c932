#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct evp_md_ctx_st;

namespace firn {

enum class DigestKind { kCrc32, kCrc32c, kCrc64Nvme, kMd5, kSha1, kSha256 };

// A checksum or hash of a stream.
class Digest {
 public:
  explicit Digest(DigestKind kind);
  void Update(std::string_view bytes);
  // The raw bytes, big-endian for a CRC. Call it once.
  std::string Finish();

 private:
  DigestKind kind_;
  uint64_t crc_ = 0;
  std::unique_ptr<evp_md_ctx_st, void (*)(evp_md_ctx_st*)> hash_;
};

std::string DigestOf(DigestKind kind, std::string_view bytes);
std::string Sha256Hex(std::string_view bytes);
std::string HmacSha256(std::string_view key, std::string_view message);

// MurmurHash3 for x86, 32 bits, seed 0.
uint32_t Murmur3(std::string_view bytes);

bool IsCrc(DigestKind kind);
// The CRC of two pieces joined, from the CRC of each.
std::string CombineCrcs(DigestKind kind, std::string_view first, std::string_view second,
                        int64_t second_size);

// Compares in a time that does not tell where the two differ.
bool SecretsEqual(std::string_view a, std::string_view b);

}  // namespace firn
