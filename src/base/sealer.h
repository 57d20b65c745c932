#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace firn {

inline constexpr int kKeyBytes = 32;
inline constexpr int kTagBytes = 16;

// AES-256-GCM in place, on text whose last kTagBytes are for its tag. A key must never encrypt
// twice with one nonce.
void Encrypt(std::string_view key, uint64_t nonce, std::span<char> text);
// False if the key or the nonce is another, or a byte has changed.
bool Decrypt(std::string_view key, uint64_t nonce, std::span<char> text);

// Encrypts and authenticates short texts under a master key. What was sealed for one purpose
// does not open for another.
class Sealer {
 public:
  explicit Sealer(std::string master_key) : master_key_(std::move(master_key)) {}

  // The result is safe in URLs and headers.
  std::string Seal(std::string_view purpose, std::string_view plain) const;
  std::optional<std::string> Open(std::string_view purpose, std::string_view sealed) const;
  // A key for another use, which tells nothing of the master key.
  std::string Derive(std::string_view purpose) const;

 private:
  std::string master_key_;
};

}  // namespace firn
