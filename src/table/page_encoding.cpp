#include "table/page_encoding.h"

#include <algorithm>
#include <utility>

namespace firn::table {
namespace {

constexpr size_t kGroup = 8;
// As many as a header of one byte can count, which is the most that other writers put in a run.
constexpr size_t kMostPacked = 63 * kGroup;
constexpr size_t kLeastRun = 2 * kGroup;

void PutVarint(uint64_t number, std::string& out) {
  for (; number >= 0x80; number >>= 7) out += static_cast<char>(number | 0x80);
  out += static_cast<char>(number);
}

size_t RunLength(std::span<const uint32_t> numbers, size_t most) {
  size_t length = 1;
  while (length < std::min(most, numbers.size()) && numbers[length] == numbers[0]) ++length;
  return length;
}

// The last group is filled up with zeros.
void PutPacked(std::span<const uint32_t> numbers, int bits, std::string& out) {
  const size_t groups = (numbers.size() + kGroup - 1) / kGroup;
  PutVarint(groups << 1 | 1, out);
  const size_t start = out.size();
  out.resize(start + groups * bits + sizeof(uint64_t));
  char* to = &out[start];
  uint64_t pending = 0;
  int used = 0;
  for (const uint32_t number : numbers) {
    pending |= uint64_t{number} << used;
    std::memcpy(to, &pending, sizeof pending);
    used += bits;
    to += used / 8;
    pending >>= used & ~7;
    used &= 7;
  }
  out.resize(start + groups * bits);
}

}  // namespace

void PutRun(uint32_t number, size_t count, int bits, std::string& out) {
  PutVarint(count << 1, out);
  out.append(LittleEndian(number), 0, (bits + 7) / 8);
}

void PutRunsAndBits(std::span<const uint32_t> numbers, int bits, std::string& out) {
  while (!numbers.empty()) {
    size_t taken = RunLength(numbers, SIZE_MAX);
    if (taken >= kLeastRun) {
      PutRun(numbers[0], taken, bits, out);
    } else {
      const size_t most = std::min(numbers.size(), kMostPacked);
      taken = kGroup;
      while (taken < most && RunLength(numbers.subspan(taken), kLeastRun) < kLeastRun) {
        taken += kGroup;
      }
      taken = std::min(taken, most);
      PutPacked(numbers.first(taken), bits, out);
    }
    numbers = numbers.subspan(taken);
  }
}

uint32_t Dictionary::Insert(Slot& free, Slot slot, std::string_view value) {
  slot.index = static_cast<uint32_t>(size());
  free = slot;
  if (width_ == 0) plain_ += LittleEndian(slot.size);
  plain_ += value;
  starts_.push_back(plain_.size());
  if (size() * 2 <= slots_.size()) return slot.index;
  for (const Slot& old : std::exchange(slots_, std::vector<Slot>(slots_.size() * 2))) {
    if (old.index == kFree) continue;
    size_t at = Hash(old, Entry(old.index));
    while (slots_[at & (slots_.size() - 1)].index != kFree) ++at;
    slots_[at & (slots_.size() - 1)] = old;
  }
  return slot.index;
}

}  // namespace firn::table
