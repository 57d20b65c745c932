#include "table/pages/key_order.h"

#include <algorithm>
#include <array>
#include <atomic>
#include <numeric>
#include <ranges>

#include <arrow/array/array_binary.h>

#include "base/numbers.h"
#include "base/parallel.h"

namespace firn::table {
namespace {

using Places = std::span<uint64_t>;

// Fewer keys than this are compared whole, and so are those that tie after this many heads.
constexpr size_t kLeastRowsForHeads = 8;
constexpr int kMostLevels = 16;
constexpr size_t kLeastRadixRows = 256;
constexpr size_t kKeysFetchedAtOnce = 512;
constexpr size_t kRowsPerKeyTask = 65'536;
// A head is made from this many words of a key.
constexpr size_t kWindowWords = 4;

using Window = std::array<uint64_t, kWindowWords>;

// Eight bytes of the key as a big-endian number, with zeros past its end.
[[gnu::always_inline]] inline uint64_t KeyWord(std::string_view key, size_t at) {
  const auto load = [&](size_t from) {
    return std::byteswap(FromLittleEndian<uint64_t>({key.data() + from, 8}));
  };
  if (at + 8 <= key.size()) return load(at);
  if (at >= key.size()) return 0;
  if (key.size() >= 8) return load(key.size() - 8) << (8 * (at + 8 - key.size()));
  uint64_t word = 0;
  for (size_t i = at; i < key.size(); ++i)
    word |= uint64_t{static_cast<uint8_t>(key[i])} << (56 - 8 * (i - at));
  return word;
}

// Bits of a key's word, which go into its head.
struct BitRun {
  size_t at = 0;  // The word's first byte.
  int skipped = 0;
  int bits = 0;
};

// Stable. `spare` is room to work in.
void SortByByte(Places places, int bit, std::vector<uint64_t>& spare) {
  size_t starts[256] = {};
  for (const uint64_t place : places) ++starts[place >> bit & 0xff];
  if (starts[places[0] >> bit & 0xff] == places.size()) return;
  std::exclusive_scan(starts, starts + 256, starts, size_t{0});
  spare.assign(places.begin(), places.end());
  for (const uint64_t place : spare) places[starts[place >> bit & 0xff]++] = place;
}

// The stretches of places that agree in their bits from `shift` on.
auto Ties(Places places, int shift) {
  return std::views::chunk_by(places,
                              [shift](uint64_t a, uint64_t b) { return (a ^ b) >> shift == 0; });
}

// Sorts by heads, which ride in the free bits of each place. A head is the first of the bits in
// which the keys differ, so the digits of a text or several small numbers fit in one.
class KeySorter {
 public:
  KeySorter(std::span<const Column> keys, const RowOrder& order)
      : order_(order), place_bits_(order.row_bits + order.batch_bits) {
    for (const Column& each : keys) {
      const auto& array = static_cast<const arrow::BinaryArray&>(*each);
      keys_.push_back({array.raw_value_offsets(), reinterpret_cast<const char*>(array.raw_data())});
    }
  }

  // The keys of `places` agree up to the byte `depth`, and the places rise.
  Status Sort(Places places, size_t depth, int level, int threads) const {
    if (places.size() < kLeastRowsForHeads || level == kMostLevels) {
      std::ranges::sort(places, [&](uint64_t a, uint64_t b) {
        const std::string_view left = KeyOf(a);
        const std::string_view right = KeyOf(b);
        for (size_t at = depth; at < left.size(); at += 8) {
          const auto order = KeyWord(left, at) <=> KeyWord(right, at);
          if (order != 0) return order < 0;
        }
        return a < b;
      });
      return {};
    }
    const Heads heads = FIRN_TRY(SetHeads(places, depth, threads));
    if (heads.bits == 0)
      return heads.next_depth ? Sort(places, *heads.next_depth, level + 1, threads) : Status();
    if (threads == 1) return SortByHeads(places, heads, 64, level);
    const std::vector<Places> parts = FIRN_TRY(SplitByFirstByte(places, threads));
    return ParallelFor(parts.size(), threads,
                       [&](size_t i) { return SortByHeads(parts[i], heads, 56, level); });
  }

  std::string_view KeyOf(uint64_t place) const {
    const auto& [offsets, bytes] = keys_[order_.BatchOf(place)];
    const int32_t* at = offsets + order_.RowOf(place);
    return {bytes + at[0], static_cast<size_t>(at[1] - at[0])};
  }

 private:
  struct Keys {
    const int32_t* offsets;
    const char* bytes;
  };
  struct Heads {
    int bits = 0;
    // Keys with equal heads agree up to this byte. Nothing if they are equal.
    std::optional<size_t> next_depth;
  };
  struct Differences {
    Window bits{};
    size_t longest = 0;
  };

  // Calls `work` with the number and the places of each stretch of rows.
  template <class Work>
  static Status InStretches(Places places, int threads, const Work& work) {
    if (places.size() <= kRowsPerKeyTask) {
      work(0, places);
      return {};
    }
    const auto stretches = std::views::chunk(places, kRowsPerKeyTask);
    return ParallelFor(stretches.size(), threads, [&](size_t i) {
      work(i, Places(stretches[static_cast<ptrdiff_t>(i)]));
      return Status();
    });
  }

  // Stable. It makes parts for the threads, each of which is likely to fit a cache.
  static Result<std::vector<Places>> SplitByFirstByte(Places places, int threads) {
    const auto spare = std::make_unique_for_overwrite<uint64_t[]>(places.size());
    std::vector<std::array<size_t, 256>> starts(places.size() / kRowsPerKeyTask + 1);
    FIRN_TRY(InStretches(places, threads, [&](size_t stretch, Places some) {
      for (const uint64_t place : some) ++starts[stretch][place >> 56];
      std::ranges::copy(some, &spare[stretch * kRowsPerKeyTask]);
    }));
    std::vector<Places> parts;
    for (size_t byte = 0, end = 0; byte < 256; ++byte) {
      const size_t first = end;
      for (auto& of_stretch : starts) end += std::exchange(of_stretch[byte], end);
      if (end > first) parts.push_back(places.subspan(first, end - first));
    }
    FIRN_TRY(InStretches({spare.get(), places.size()}, threads, [&](size_t stretch, Places some) {
      for (const uint64_t place : some) places[starts[stretch][place >> 56]++] = place;
    }));
    return parts;
  }

  Result<Differences> DifferencesAt(Places places, size_t depth, int threads) const {
    Window first{};
    for (size_t i = 0; i < kWindowWords; ++i) first[i] = KeyWord(KeyOf(places[0]), depth + 8 * i);
    std::vector<Differences> parts(places.size() / kRowsPerKeyTask + 1);
    const auto compare = [&](size_t part, Places some) {
      Differences found;
      for (const uint64_t place : some) {
        const std::string_view key = KeyOf(place);
        found.longest = std::max(found.longest, key.size());
#pragma GCC unroll 4
        for (size_t i = 0; i < kWindowWords; ++i)
          found.bits[i] |= KeyWord(key, depth + 8 * i) ^ first[i];
      }
      parts[part] = found;
    };
    FIRN_TRY(InStretches(places, threads, compare));
    Differences all;
    for (const Differences& part : parts) {
      all.longest = std::max(all.longest, part.longest);
      for (size_t i = 0; i < kWindowWords; ++i) all.bits[i] |= part.bits[i];
    }
    return all;
  }

  Result<Heads> SetHeads(Places places, size_t depth, int threads) const {
    const Differences differences = FIRN_TRY(DifferencesAt(places, depth, threads));
    Heads heads;
    if (differences.longest > depth + sizeof(Window)) heads.next_depth = depth + sizeof(Window);
    std::vector<BitRun> runs;
    for (size_t i = 0; i < kWindowWords; ++i) {
      for (uint64_t left = differences.bits[i]; left != 0;) {
        const int skipped = std::countl_zero(left);
        const int bits = std::min(std::countl_one(left << skipped), 64 - place_bits_ - heads.bits);
        if (bits == 0) {
          heads.next_depth =
              std::min(heads.next_depth.value_or(SIZE_MAX), depth + 8 * i + skipped / 8);
          break;
        }
        runs.push_back({depth + 8 * i, skipped, bits});
        heads.bits += bits;
        left &= UINT64_MAX >> skipped >> bits;
      }
    }
    if (runs.empty()) return heads;
    const uint64_t place_mask = (uint64_t{1} << place_bits_) - 1;
    FIRN_TRY(InStretches(places, threads, [&](size_t /*part*/, Places some) {
      for (uint64_t& place : some) {
        const std::string_view key = KeyOf(place);
        uint64_t head = 0;
        for (const BitRun& run : runs)
          head = head << run.bits | KeyWord(key, run.at) << run.skipped >> (64 - run.bits);
        place = std::rotr(head, heads.bits) | (place & place_mask);
      }
    }));
    return heads;
  }

  // The heads are equal from the bit `end` on.
  Status SortByHeads(Places places, const Heads& heads, int end, int level) const {
    if (places.size() < kLeastRadixRows) {
      std::ranges::sort(places);
    } else {
      std::vector<uint64_t> spare;
      for (int bit = 64 - heads.bits; bit < end; bit += 8) SortByByte(places, bit, spare);
    }
    if (!heads.next_depth) return {};
    // The next level overwrites the heads, so each stretch is found before it is sorted.
    for (size_t first = 0, fetched = 0; first < places.size();) {
      const size_t count = Ties(places.subspan(first), place_bits_).front().size();
      if (first + count > fetched) {
        fetched = std::min(first + kKeysFetchedAtOnce, places.size());
        FetchTiedKeys(places.subspan(first, fetched - first), *heads.next_depth);
      }
      if (count > 1) FIRN_TRY(Sort(places.subspan(first, count), *heads.next_depth, level + 1, 1));
      first += count;
    }
    return {};
  }

  // Each key misses the cache twice. In this loop the misses overlap, as they cannot in a sort.
  void FetchTiedKeys(Places places, size_t depth) const {
    for (size_t i = 1; i < places.size(); ++i) {
      if ((places[i - 1] ^ places[i]) >> place_bits_ != 0) continue;
      for (const uint64_t place : {places[i - 1], places[i]}) {
        const std::string_view key = KeyOf(place);
        __builtin_prefetch(key.data() + std::min(depth, key.size()));
      }
    }
    // GCC would else take a function that only prefetches as having no effect.
    std::atomic_signal_fence(std::memory_order_seq_cst);
  }

  const RowOrder& order_;
  const int place_bits_;
  std::vector<Keys> keys_;
};

}  // namespace

Result<RowOrder> OrderByKeys(std::span<const Column> keys, int threads) {
  RowOrder order{.batch_bits = std::max(1, std::bit_width(keys.size()))};
  int64_t rows = 0;
  for (const Column& each : keys) {
    order.row_bits =
        std::max(order.row_bits, std::bit_width(static_cast<uint64_t>(each->length())));
    rows += each->length();
  }
  Check(order.row_bits + order.batch_bits <= 56);
  order.places.reserve(rows);
  for (uint64_t batch = 0; batch < keys.size(); ++batch) {
    const uint64_t first = batch << order.row_bits;
    order.places.append_range(std::views::iota(first, first + keys[batch]->length()));
  }
  const KeySorter sorter(keys, order);
  // Rows often come in the order of their keys. Others show that they do not within a few rows.
  if (!std::ranges::is_sorted(order.places, {},
                              [&](uint64_t place) { return sorter.KeyOf(place); }))
    FIRN_TRY(sorter.Sort(order.places, 0, 0, order.places.size() > kRowsPerKeyTask ? threads : 1));
  return order;
}

}  // namespace firn::table
