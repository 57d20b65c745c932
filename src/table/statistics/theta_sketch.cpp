#include "table/statistics/theta_sketch.h"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/numbers.h"

namespace firn::table {
namespace {

constexpr uint64_t kSeed = 9001;
// Bytes 1 and 2 of a sketch: the serial version, and the family of compact sketches.
constexpr std::string_view kVersionAndFamily = "\x03\x03";
// Bytes 6 and 7.
constexpr std::string_view kHashOfSeed = "\xcc\x93";
// The flags, in byte 5.
constexpr char kReadOnlyCompactOrdered = 0x1a;
constexpr char kIsEmpty = 0x04;

// Up to 8 bytes, little-endian. It copies in fixed sizes, which need no call.
uint64_t WordOf(std::string_view bytes) {
  if (bytes.size() >= 8) return FromLittleEndian<uint64_t>(bytes);
  if (bytes.size() >= 4) {
    const size_t last = bytes.size() - 4;
    return FromLittleEndian<uint32_t>(bytes) |
           uint64_t{FromLittleEndian<uint32_t>(bytes.substr(last))} << (8 * last);
  }
  uint64_t word = 0;
  for (size_t i = 0; i < bytes.size(); ++i)
    word |= uint64_t{static_cast<uint8_t>(bytes[i])} << (8 * i);
  return word;
}

// The first half of MurmurHash3 for x64, 128 bits.
uint64_t Murmur3Half(std::string_view bytes) {
  constexpr uint64_t kC1 = 0x87c37b91114253d5;
  constexpr uint64_t kC2 = 0x4cf5ad432745937f;
  const auto low_of = [](std::string_view block) {
    return std::rotl(WordOf(block) * kC1, 31) * kC2;
  };
  const auto high_of = [](std::string_view block) {
    return std::rotl(WordOf(block.substr(8)) * kC2, 33) * kC1;
  };
  const auto mix = [](uint64_t word) {
    word = (word ^ (word >> 33)) * 0xff51afd7ed558ccd;
    word = (word ^ (word >> 33)) * 0xc4ceb9fe1a85ec53;
    return word ^ (word >> 33);
  };
  const uint64_t size = bytes.size();
  uint64_t low = kSeed;
  uint64_t high = kSeed;
  for (; bytes.size() >= 16; bytes.remove_prefix(16)) {
    low = (std::rotl(low ^ low_of(bytes), 27) + high) * 5 + 0x52dce729;
    high = (std::rotl(high ^ high_of(bytes), 31) + low) * 5 + 0x38495ab5;
  }
  if (bytes.size() > 8) high ^= high_of(bytes);
  low ^= low_of(bytes) ^ size;
  high ^= size;
  low += high;
  return mix(low) + mix(high + low);
}

}  // namespace

Result<ThetaSketch> ThetaSketch::Parse(std::string_view bytes) {
  if (bytes.size() < 8 || bytes.substr(1, 2) != kVersionAndFamily)
    return Invalid("a sketch is not in the compact form of serial version 3");
  ThetaSketch sketch;
  if ((bytes[5] & kIsEmpty) != 0) return sketch;
  if (bytes.substr(6, 2) != kHashOfSeed) return Invalid("a sketch was made with another seed");
  const size_t header_words = bytes[0] & 0x3f;
  if (header_words < 1 || header_words > 3 || bytes.size() < 8 * header_words)
    return Invalid("a sketch's header is damaged");
  const size_t count = header_words == 1 ? 1 : FromLittleEndian<uint32_t>(bytes.substr(8));
  if (header_words == 3) sketch.theta_ = WordOf(bytes.substr(16));
  if (bytes.size() < 8 * (header_words + count)) return Invalid("a sketch is cut short");
  // With a lower theta, the estimate would overflow.
  if (sketch.theta_ <= 2 * kKept || sketch.theta_ > kNoTheta)
    return Invalid("a sketch's theta is out of range");
  for (size_t i = 0; i < count; ++i) sketch.Insert(WordOf(bytes.substr(8 * (header_words + i))));
  return sketch;
}

void ThetaSketch::Add(std::string_view value) {
  if (!value.empty()) Insert(Murmur3Half(value) >> 1);
}

void ThetaSketch::Merge(const ThetaSketch& other) {
  theta_ = std::min(theta_, other.theta_);
  for (const uint64_t hash : other.slots_) Insert(hash);
}

void ThetaSketch::Insert(uint64_t hash) {
  if (hash >= theta_) return;
  for (size_t at = hash;; ++at) {
    uint64_t& slot = slots_[at % (2 * kKept)];
    if (slot == hash) return;
    if (slot != 0) continue;
    slot = hash;
    break;
  }
  if (++count_ > kKept + kKept / 2) Trim();
}

std::vector<uint64_t> ThetaSketch::Trim() {
  std::vector<uint64_t> kept = slots_;
  std::erase_if(kept, [&](uint64_t hash) { return hash == 0 || hash >= theta_; });
  if (kept.size() > kKept) {
    std::ranges::nth_element(kept, kept.begin() + kKept);
    theta_ = kept[kKept];
    kept.resize(kKept);
  }
  std::ranges::fill(slots_, 0);
  count_ = 0;
  for (const uint64_t hash : kept) Insert(hash);
  return kept;
}

int64_t ThetaSketch::Estimate() {
  Trim();
  return static_cast<int64_t>(Int128{kNoTheta} * count_ / theta_);
}

std::string ThetaSketch::ToBytes() {
  std::vector<uint64_t> hashes = Trim();
  std::ranges::sort(hashes);
  const bool is_exact = theta_ == kNoTheta;
  const bool is_empty = is_exact && hashes.empty();
  std::string bytes = fmt::format("?{}{}{}{}", kVersionAndFamily, LittleEndian(uint16_t{0}),
                                  kReadOnlyCompactOrdered, kHashOfSeed);
  if (is_empty) {
    bytes[5] |= kIsEmpty;
  } else {
    bytes += LittleEndian(static_cast<uint32_t>(hashes.size())) + LittleEndian(1.0F);
  }
  if (!is_exact) bytes += LittleEndian(theta_);
  bytes[0] = static_cast<char>(bytes.size() / 8);  // The words of the header.
  for (const uint64_t hash : hashes) bytes += LittleEndian(hash);
  return bytes;
}

}  // namespace firn::table
