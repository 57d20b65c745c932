#include "table/pages/page_encoding.h"

#include <algorithm>
#include <array>
#include <optional>
#include <utility>

#include "base/vectorised.h"

namespace firn::table {
namespace {

constexpr size_t kGroup = 8;
// As many as a header of one byte can count, which is the most that other writers put in a run.
constexpr size_t kMostPacked = 63 * kGroup;
constexpr size_t kLeastRun = 2 * kGroup;

constexpr size_t kLookAhead = 16;
// A small table can afford to be sparse, so that few lookups take a second step.
constexpr size_t kMostSparseSlots = 4096;

bool IsCrowded(size_t entries, size_t slots) {
  return entries * (slots < kMostSparseSlots ? 8 : 2) > slots;
}

size_t MoreSlots(size_t slots) { return slots * (slots < kMostSparseSlots ? 4 : 2); }

size_t HomeOf(uint64_t word, size_t slots) {
  // The shift brings in the top of a double, whose low bits may all be zero.
  return ((word ^ word >> 32) * 0x9e3779b97f4a7c15 >> 32) * slots >> 32;
}

// Without a branch for each number, which would be a toss-up in a column of few values.
bool StartsRun(std::span<const uint32_t> numbers) {
  if (numbers.size() < kLeastRun) return false;
  uint32_t differences = 0;
  for (size_t i = 0; i < kLeastRun; ++i) differences |= numbers[i] ^ numbers[0];
  return differences == 0;
}

// Eight numbers take `Bits` bytes. With the width known, each is a load, a shift and a mask.
// Both touch up to eight bytes past the end.
template <size_t Bits>
void UnpackGroups(const char* from, size_t groups, uint32_t* to) {
  for (; groups > 0; --groups, from += Bits, to += kGroup) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; ++i) {
      const auto word = FromLittleEndian<uint64_t>({from + i * Bits / 8, sizeof(uint64_t)});
      to[i] = word >> (i * Bits % 8) & ((uint64_t{1} << Bits) - 1);
    }
  }
}

template <size_t Bits>
void PackGroups(const uint32_t* from, size_t groups, char* to) {
  for (; groups > 0; --groups, from += kGroup, to += Bits) {
    uint64_t words[kGroup / 2 + 1] = {};
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroup; ++i) {
      const size_t at = i * Bits;
      words[at / 64] |= uint64_t{from[i]} << (at % 64);
      if (at % 64 + Bits > 64) words[at / 64 + 1] |= uint64_t{from[i]} >> (64 - at % 64) % 64;
    }
    std::memcpy(to, words, (Bits + 7) / 8 * 8);
  }
}

struct Packing {
  void (*unpack)(const char*, size_t, uint32_t*);
  void (*pack)(const uint32_t*, size_t, char*);
};
constexpr auto kPackings = []<size_t... Bits>(std::index_sequence<Bits...>) {
  return std::array{Packing{UnpackGroups<Bits>, PackGroups<Bits>}...};
}(std::make_index_sequence<33>());

// The last group is filled up with zeros.
void PutPacked(std::span<const uint32_t> numbers, int bits, RawVector<char>& out) {
  const size_t whole = numbers.size() / kGroup;
  const size_t groups = (numbers.size() + kGroup - 1) / kGroup;
  PutVarint(groups << 1 | 1, out);
  char* packed = Extend(out, groups * bits + sizeof(uint64_t)).data();
  kPackings[bits].pack(numbers.data(), whole, packed);
  uint32_t last[kGroup] = {};
  std::ranges::copy(numbers.subspan(whole * kGroup), last);
  kPackings[bits].pack(last, groups - whole, packed + whole * bits);
  out.resize(out.size() - sizeof(uint64_t));
}

std::optional<uint32_t> TakeVarint(std::string_view& bytes) {
  uint32_t number = 0;
  for (int shift = 0; shift < 32 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(bytes[0]);
    bytes.remove_prefix(1);
    number |= uint32_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return number;
  }
  return std::nullopt;
}

// Some writers leave out the end of the last group.
bool TakePacked(std::string_view bytes, size_t bits, std::span<uint32_t> numbers) {
  if (numbers.size() * bits > bytes.size() * 8) return false;
  const size_t readable = bytes.size() - std::min(bytes.size(), sizeof(uint64_t));
  const size_t direct = std::min(numbers.size() / kGroup, readable / std::max<size_t>(bits, 1));
  kPackings[bits].unpack(bytes.begin(), direct, numbers.data());
  for (size_t group = direct; group * kGroup < numbers.size(); ++group) {
    char padded[kGroup * sizeof(uint32_t) + sizeof(uint64_t)] = {};
    bytes.copy(padded, bits, group * bits);
    uint32_t unpacked[kGroup];
    kPackings[bits].unpack(padded, 1, unpacked);
    std::copy_n(unpacked, std::min(kGroup, numbers.size() - group * kGroup),
                &numbers[group * kGroup]);
  }
  return true;
}

}  // namespace

void PutVarint(uint64_t number, RawVector<char>& out) {
  for (; number >= 0x80; number >>= 7) out.push_back(static_cast<char>(number | 0x80));
  out.push_back(static_cast<char>(number));
}

void PutRun(uint32_t number, size_t count, int bits, RawVector<char>& out) {
  PutVarint(count << 1, out);
  for (; bits > 0; bits -= 8, number >>= 8) out.push_back(static_cast<char>(number));
}

void PutRunsAndBits(std::span<const uint32_t> numbers, int bits, RawVector<char>& out) {
  while (!numbers.empty()) {
    size_t taken = kLeastRun;
    if (StartsRun(numbers)) {
      while (taken < numbers.size() && numbers[taken] == numbers[0]) ++taken;
      PutRun(numbers[0], taken, bits, out);
    } else {
      const size_t most = std::min(numbers.size(), kMostPacked);
      taken = kGroup;
      while (taken < most && !StartsRun(numbers.subspan(taken))) taken += kGroup;
      taken = std::min(taken, most);
      PutPacked(numbers.first(taken), bits, out);
    }
    numbers = numbers.subspan(taken);
  }
}

bool TakeRunsAndBits(std::string_view bytes, int bits, std::span<uint32_t> numbers) {
  if (bits > 32) return false;
  while (!numbers.empty()) {
    const uint32_t header = TakeVarint(bytes).value_or(0);
    const bool packed = (header & 1) != 0;
    const size_t count = size_t{header >> 1} * (packed ? kGroup : 1);
    const size_t size = packed ? count / kGroup * bits : (bits + 7) / 8;
    const std::span some = numbers.first(std::min(count, numbers.size()));
    if (count == 0 || (packed ? !TakePacked(bytes, bits, some) : size > bytes.size())) return false;
    if (!packed) {
      uint32_t number = 0;
      bytes.copy(reinterpret_cast<char*>(&number), size);
      if (std::cmp_greater(std::bit_width(number), bits)) return false;
      std::ranges::fill(some, number);
    }
    bytes.remove_prefix(std::min(size, bytes.size()));
    numbers = numbers.subspan(some.size());
  }
  return true;
}

bool IsOneRun(std::string_view bytes, uint32_t level, size_t count) {
  return level < 256 && TakeVarint(bytes) == count << 1 && !bytes.empty() &&
         static_cast<uint8_t>(bytes[0]) == level;
}

void UnpackFlags(std::string_view bits, char* flags) {
  for (const char byte : bits) {
    // Each byte of the product keeps one bit, which the sum then moves to its top.
    const uint64_t spread =
        static_cast<uint8_t>(byte) * uint64_t{0x0101010101010101} & 0x8040201008040201;
    const uint64_t eight = (spread + 0x7f7f7f7f7f7f7f7f) >> 7 & 0x0101010101010101;
    std::memcpy(flags, &eight, sizeof eight);
    flags += sizeof eight;
  }
}

void PackFlags(std::string_view flags, char* bits) {
  // The product gathers the lowest bit of each byte in its top byte.
  const auto packed = [](uint64_t eight) {
    return static_cast<char>(eight * 0x0102040810204080 >> 56);
  };
  for (; flags.size() >= kGroup; flags.remove_prefix(kGroup))
    *bits++ = packed(FromLittleEndian<uint64_t>(flags));
  uint64_t last = 0;
  if (flags.copy(reinterpret_cast<char*>(&last), kGroup) > 0) *bits = packed(last);
}

FIRN_VECTORISED bool IsAscii(std::string_view bytes) {
  uint8_t bits = 0;
  for (const char byte : bytes) bits |= static_cast<uint8_t>(byte);
  return bits < 0x80;
}

FIRN_VECTORISED size_t CountEqual(std::span<const uint32_t> numbers, uint32_t wanted) {
  uint32_t count = 0;
  for (const uint32_t number : numbers) count += number == wanted ? 1 : 0;
  return count;
}

FIRN_VECTORISED bool ContinuesOnlyItems(std::span<const uint32_t> repetitions,
                                        std::span<const uint32_t> definitions, uint32_t depth,
                                        uint32_t level) {
  uint32_t faults = 0;
  for (size_t i = 1; i < definitions.size(); ++i) {
    const uint32_t least = std::min(definitions[i - 1], definitions[i]);
    faults |= (repetitions[i] == depth ? 1U : 0U) & (least < level ? 1U : 0U);
  }
  return faults == 0;
}

std::span<uint32_t> Distinct(std::span<const uint32_t> numbers, size_t end,
                             RawVector<uint32_t>& room) {
  if (numbers.size() * 64 < end) {
    room.assign(numbers.begin(), numbers.end());
    std::ranges::sort(room);
    return {room.data(), room.size() - std::ranges::unique(room).size()};
  }
  // The marks lie after the result.
  const size_t most = std::min(numbers.size(), end) + 1;
  uint32_t* const found = Refill(room, most + end / sizeof(uint32_t) + 1).data();
  auto* const marks = reinterpret_cast<uint8_t*>(found + most);
  std::fill_n(marks, end, 0);
#pragma GCC unroll 4
  for (const uint32_t number : numbers) marks[number] = 1;
  size_t count = 0;
#pragma GCC unroll 4
  for (size_t i = 0; i < end; ++i) {
    found[count] = static_cast<uint32_t>(i);
    count += marks[i];
  }
  return {found, count};
}

void Translate(std::span<const uint32_t> numbers, const uint32_t* table, uint32_t* out) {
#pragma GCC unroll 4
  for (const uint32_t number : numbers) *out++ = table[number];
}

FIRN_VECTORISED uint32_t Greatest(std::span<const uint32_t> numbers) {
  uint32_t greatest = 0;
  for (const uint32_t number : numbers) greatest = std::max(greatest, number);
  return greatest;
}

FIRN_VECTORISED bool CountsUp(std::span<const uint32_t> numbers) {
  if (numbers.empty() || numbers.back() - numbers[0] != numbers.size() - 1) return numbers.empty();
  uint32_t gaps = 0;
  for (size_t i = 1; i < numbers.size(); ++i) gaps |= numbers[i] - numbers[i - 1] - 1;
  return gaps == 0;
}

uint32_t Dictionary::Insert(Slot& free, Slot slot, std::string_view value) {
  slot.index = static_cast<uint32_t>(size_++);
  free = slot;
  if (width_ == 0) plain_ += LittleEndian(slot.size);
  plain_ += value;
  if (width_ == 0) starts_.push_back(static_cast<uint32_t>(plain_.size()));
  if (!IsCrowded(size_, slots_.size())) return slot.index;
  mask_ = MoreSlots(slots_.size()) - 1;
  for (const Slot& old : std::exchange(slots_, std::vector<Slot>(mask_ + 1))) {
    if (old.index == kFree) continue;
    size_t at = Hash(old, Entry(old.index));
    while (slots_[at & mask_].index != kFree) ++at;
    slots_[at & mask_] = old;
  }
  return slot.index;
}

template <class Word>
void Dictionary::GrowWords() {
  const size_t slots = std::max(words_.size() * 4, kFirstSlots);
  words_ = std::vector<uint32_t>(slots, kFree);
  for (uint32_t index = 0; index < size_; ++index) {
    size_t at = HomeOf(FromLittleEndian<Word>(Entry(index)), slots);
    while (words_[at] != kFree) at = (at + 1) & (slots - 1);
    words_[at] = index;
  }
}

template <class Word>
void Dictionary::NumberWords(const Values& values, uint32_t* indices) {
  if (words_.empty()) GrowWords<Word>();
  values.VisitFixed(std::integral_constant<size_t, sizeof(Word)>(), [&](auto at) {
    // Room for new entries is made for a stretch of values at once, which keeps the loop short.
    for (size_t i = 0; i < values.count;) {
      if (IsCrowded(size_, words_.size())) GrowWords<Word>();
      const size_t slots = words_.size();
      const size_t end = std::min(values.count, i + std::min<size_t>(slots / 8, 1024));
      plain_.resize((size_ + end - i) * sizeof(Word));
      char* const entries = plain_.data();
      uint32_t* const table = words_.data();
      auto size = static_cast<uint32_t>(size_);
      const size_t expected = slots > kMostSparseSlots ? values.count : 0;
      for (; i < end; ++i) {
        if (i + kLookAhead < expected)
          __builtin_prefetch(&table[HomeOf(FromLittleEndian<Word>(at(i + kLookAhead)), slots)]);
        const auto word = FromLittleEndian<Word>(at(i));
        size_t place = HomeOf(word, slots);
        while (table[place] != kFree &&
               FromLittleEndian<Word>({entries + table[place] * sizeof word, sizeof word}) != word)
          place = (place + 1) & (slots - 1);
        if (table[place] == kFree) {
          std::memcpy(entries + size * sizeof word, &word, sizeof word);
          table[place] = size++;
        }
        indices[i] = table[place];
      }
      size_ = size;
      plain_.resize(size_ * sizeof(Word));
    }
  });
}

void Dictionary::Number(const Values& values, uint32_t* indices) {
  const auto look_up = [&](auto at) {
    const size_t expected = IsLarge() ? values.count : 0;
    for (size_t i = 0; i < values.count; ++i) {
      if (i + kLookAhead < expected) Expect(at(i + kLookAhead));
      indices[i] = IndexOf(at(i));
    }
  };
  switch (width_) {
      // clang-format off
    case 0: values.VisitTexts(look_up); break;
    case 4: NumberWords<uint32_t>(values, indices); break;
    case 8: NumberWords<uint64_t>(values, indices); break;
    default: values.VisitFixed(width_, look_up);
      // clang-format on
  }
}

}  // namespace firn::table
