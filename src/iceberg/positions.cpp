#include "iceberg/positions.h"

#include <roaring/roaring64map.hh>

#include "base/digest.h"
#include "base/numbers.h"

namespace firn::iceberg {
namespace {

constexpr std::string_view kVectorMagic = "\xd1\xd3\x39\x64";

Failure MalformedVector(std::string_view why) {
  return Invalid("malformed deletion vector: {}", why);
}

}  // namespace

Positions::Positions() : bits_(std::make_unique<roaring::Roaring64Map>()) {}
Positions::Positions(Positions&&) noexcept = default;
Positions& Positions::operator=(Positions&&) noexcept = default;
Positions::~Positions() = default;

Result<Positions> Positions::FromDeletionVector(std::string_view blob) {
  if (blob.size() < 20) return MalformedVector("it is cut short");
  std::string_view rest = blob.substr(4, blob.size() - 8);
  if (!blob.starts_with(BigEndian(static_cast<uint32_t>(rest.size()))) ||
      !rest.starts_with(kVectorMagic)) {
    return MalformedVector("it is not where its manifest entry says");
  }
  if (!blob.ends_with(DigestOf(DigestKind::kCrc32, rest)))
    return MalformedVector("its checksum is wrong");

  // Each bitmap is validated before use, since the library trusts what it has read.
  rest.remove_prefix(kVectorMagic.size());
  const std::string_view whole = rest;
  auto bitmaps = FromLittleEndian<uint64_t>(rest);
  for (rest.remove_prefix(8); bitmaps > 0; --bitmaps) {
    if (rest.size() < 4) return MalformedVector("it is cut short");
    rest.remove_prefix(4);
    const std::unique_ptr<const roaring::api::roaring_bitmap_t,
                          void (*)(const roaring::api::roaring_bitmap_t*)>
        bitmap(roaring::api::roaring_bitmap_portable_deserialize_safe(rest.data(), rest.size()),
               roaring::api::roaring_bitmap_free);
    if (!bitmap || !roaring::api::roaring_bitmap_internal_validate(bitmap.get(), nullptr)) {
      return MalformedVector("a bitmap is damaged");
    }
    rest.remove_prefix(
        roaring::api::roaring_bitmap_portable_deserialize_size(rest.data(), rest.size()));
  }
  return Catching(ErrorKind::kInvalid, [&]() -> Result<Positions> {
    Positions positions;
    *positions.bits_ = roaring::Roaring64Map::readSafe(whole.data(), whole.size());
    return positions;
  });
}

std::string Positions::ToDeletionVector() const {
  roaring::Roaring64Map bits = *bits_;
  bits.runOptimize();
  std::string body(kVectorMagic);
  body.resize(kVectorMagic.size() + bits.getSizeInBytes());
  bits.write(&body[kVectorMagic.size()]);
  return BigEndian(static_cast<uint32_t>(body.size())) + body + DigestOf(DigestKind::kCrc32, body);
}

bool Positions::Contains(int64_t position) const {
  return bits_->contains(static_cast<uint64_t>(position));
}

Positions Positions::Others(int64_t end) const {
  Positions others;
  others.bits_->addRange(0, std::max<int64_t>(end, 0));
  others.RemoveAll(*this);
  return others;
}

void Positions::Add(int64_t position) { bits_->add(static_cast<uint64_t>(position)); }

void Positions::AddMany(std::span<const int64_t> positions) {
  bits_->addMany(positions.size(), reinterpret_cast<const uint64_t*>(positions.data()));
}

void Positions::AddAll(const Positions& more) { *bits_ |= *more.bits_; }

void Positions::RemoveAll(const Positions& others) { *bits_ -= *others.bits_; }

void Positions::KeepBelow(int64_t end) { bits_->removeRangeClosed(end, UINT64_MAX); }

Positions Positions::Copy() const {
  Positions copy;
  *copy.bits_ = *bits_;
  return copy;
}

bool Positions::IsEmpty() const { return bits_->isEmpty(); }

int64_t Positions::Count() const { return static_cast<int64_t>(bits_->cardinality()); }

int64_t Positions::CountBelow(int64_t end) const {
  return end <= 0 ? 0 : static_cast<int64_t>(bits_->rank(end - 1));
}

std::vector<int64_t> Positions::Within(int64_t start, int64_t end) const {
  if (IsEmpty() || start >= end) return {};
  roaring::Roaring64Map part;
  part.addRangeClosed(start, std::min<uint64_t>(end - 1, bits_->maximum()));
  part &= *bits_;
  std::vector<int64_t> found(part.cardinality());
  part.toUint64Array(reinterpret_cast<uint64_t*>(found.data()));
  return found;
}

int64_t Positions::MemoryBytes() const {
  // The bitmap has a container for each run of 65,536 rows that it touches, and room to grow.
  constexpr int64_t kFixedBytes = 192;
  constexpr int64_t kContainerBytes = 64;
  const auto containers = std::min(Count(), static_cast<int64_t>(bits_->maximum() >> 16) + 1);
  return kFixedBytes + containers * kContainerBytes +
         static_cast<int64_t>(bits_->getSizeInBytes()) / 2 * 3;
}

bool Positions::operator==(const Positions& other) const { return *bits_ == *other.bits_; }

}  // namespace firn::iceberg
