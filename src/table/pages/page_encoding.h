// The parts of Parquet's encodings of levels, booleans and dictionaries.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "table/pages/values.h"

namespace firn::table {

void PutVarint(uint64_t number, RawVector<char>& out);
// Appends numbers of `bits` bits each, in the hybrid of run lengths and bit packing.
void PutRunsAndBits(std::span<const uint32_t> numbers, int bits, RawVector<char>& out);
void PutRun(uint32_t number, size_t count, int bits, RawVector<char>& out);

// The reverse. False unless `bytes` holds enough to fill `numbers`.
bool TakeRunsAndBits(std::string_view bytes, int bits, std::span<uint32_t> numbers);

// Whether `bytes` starts with a run of `count` times `level`, which is its column's greatest.
bool IsOneRun(std::string_view bytes, uint32_t level, size_t count);

// Between a bit and a byte for each boolean. Both write whole groups of eight.
void UnpackFlags(std::string_view bits, char* flags);
void PackFlags(std::string_view flags, char* bits);

bool IsAscii(std::string_view bytes);
size_t CountEqual(std::span<const uint32_t> numbers, uint32_t wanted);
// Whether each entry after the first that repeats at `depth`, and the entry before it, are defined
// at least to `level`. With no definitions, all are.
bool ContinuesOnlyItems(std::span<const uint32_t> repetitions,
                        std::span<const uint32_t> definitions, uint32_t depth, uint32_t level);
// Which of the numbers below `end` occur, in rising order. All must be below it.
std::span<uint32_t> Distinct(std::span<const uint32_t> numbers, size_t end,
                             RawVector<uint32_t>& room);
void Translate(std::span<const uint32_t> numbers, const uint32_t* table, uint32_t* out);
uint32_t Greatest(std::span<const uint32_t> numbers);
// Whether each is one more than the one before.
bool CountsUp(std::span<const uint32_t> numbers);

// Numbers the distinct values of a column chunk in the order in which they are first seen.
class Dictionary {
 public:
  // `width` is that of every value, or 0 if they differ.
  explicit Dictionary(size_t width) : width_(width), slots_(kFirstSlots) {}

  // Writes the index of each value. A dictionary is filled by this or by IndexOf, never by both.
  void Number(const Values& values, uint32_t* indices);

  // Whether its slots outgrow the processor's nearer caches.
  bool IsLarge() const { return slots_.size() > 4096; }
  // Starts fetching what IndexOf will need for it.
  [[gnu::always_inline]] void Expect(std::string_view value) const {
    if (value.size() <= kSlotBytes)
      __builtin_prefetch(&slots_[Hash(SlotFor(value), value) & mask_]);
  }

  [[gnu::always_inline]] uint32_t IndexOf(std::string_view value) {
    const Slot wanted = SlotFor(value);
    for (size_t at = Hash(wanted, value);; ++at) {
      Slot& slot = slots_[at & mask_];
      if (slot.index == kFree) return Insert(slot, wanted, value);
      if (slot.head == wanted.head && slot.tail == wanted.tail && slot.size == wanted.size &&
          (value.size() <= kSlotBytes || Entry(slot.index) == value)) {
        return slot.index;
      }
    }
  }

  std::string_view Entry(uint32_t index) const {
    if (width_ > 0) return {plain_.data() + index * width_, width_};
    const size_t start = starts_[index] + kLengthBytes;
    return {plain_.data() + start, starts_[index + 1] - start};
  }

  size_t size() const { return size_; }
  Values values() const { return {width_, plain_.data(), size_, starts_.data(), kLengthBytes}; }
  // The values in Parquet's plain encoding.
  const std::string& plain() const { return plain_; }
  size_t MemoryBytes() const {
    return plain_.capacity() + slots_.size() * sizeof(Slot) + words_.size() * sizeof(uint32_t);
  }

 private:
  static constexpr size_t kFirstSlots = 64;
  static constexpr size_t kSlotBytes = 16;
  static constexpr uint32_t kFree = UINT32_MAX;

  // A value's first and last bytes, which for a short one are all of them.
  struct Slot {
    uint64_t head = 0;
    uint64_t tail = 0;
    uint32_t size = 0;
    uint32_t index = kFree;
  };

  [[gnu::always_inline]] static Slot SlotFor(std::string_view value) {
    const auto size = static_cast<uint32_t>(value.size());
    const auto ends = [&]<class Word>(Word) {
      return Slot{FromLittleEndian<Word>(value),
                  FromLittleEndian<Word>({value.end() - sizeof(Word), sizeof(Word)}), size};
    };
    if (size >= 8) return ends(uint64_t{});
    if (size >= 4) return ends(uint32_t{});
    if (size >= 2) return ends(uint16_t{});
    return size == 1 ? ends(uint8_t{}) : Slot();
  }

  static size_t Hash(const Slot& slot, std::string_view value) {
    if (value.size() > kSlotBytes) return std::hash<std::string_view>()(value);
    const auto product = static_cast<unsigned __int128>(slot.head ^ 0x9e3779b97f4a7c15) *
                         ((slot.tail + slot.size) ^ 0xc2b2ae3d27d4eb4f);
    return static_cast<size_t>(product >> 64) ^ static_cast<size_t>(product);
  }

  uint32_t Insert(Slot& free, Slot slot, std::string_view value);
  template <class Word>
  void NumberWords(const Values& values, uint32_t* indices);
  template <class Word>
  void GrowWords();

  size_t width_;
  size_t size_ = 0;
  std::vector<uint32_t> words_;  // For values of 4 or 8 bytes, a slot is only an index.
  std::vector<Slot> slots_;
  size_t mask_ = kFirstSlots - 1;
  std::string plain_;
  std::vector<uint32_t> starts_{0};  // Of strings.
};

}  // namespace firn::table
