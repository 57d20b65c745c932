#include "table/pages/chunk_encoder.h"

#include <arrow/io/interfaces.h>
#include <parquet/bloom_filter.h>
#include <parquet/exception.h>
#include <parquet/geospatial/statistics.h>
#include <parquet/metadata.h>
#include <parquet/page_index.h>
#include <parquet/size_statistics.h>
#include <parquet/statistics.h>
#include <parquet/xxhasher.h>

namespace firn::table {
namespace {

using iceberg::TypeId;
using parquet::Encoding;

constexpr size_t kBoundLength = 64;
// DuckDB reads this many rows at a time, and takes a slower way where they span two pages.
constexpr int64_t kVectorRows = 2048;
constexpr uint32_t kUnmapped = UINT32_MAX;
// Whatever the table's settings say, a page's size must fit its header.
constexpr int64_t kMostPageBytes = 512 * kMiB;
constexpr size_t kLeastOfferedBytes = 32 * kKiB;
constexpr size_t kLongStringBytes = 64;
constexpr size_t kMostFilterValues = 1 << 22;

// Room for one call's work, which stays in the processor's cache from one column to the next.
RawVector<uint32_t>& ThreadRoom(int which) {
  static thread_local RawVector<uint32_t> rooms[2];
  return rooms[which];
}

template <class T>
void AppendAll(RawVector<T>& all, std::span<const T> more) {
  std::ranges::copy(more, Extend(all, more.size()).begin());
}

bool AreLongStrings(const Values& values) {
  return values.width == 0 && values.picks == nullptr &&
         values.PlainBytes() > values.count * kLongStringBytes;
}

parquet::EncodedStatistics StatisticsOf(const Leaf& leaf, const ColumnStats& stats) {
  const iceberg::Type& type = leaf.field->type;
  parquet::EncodedStatistics encoded;
  encoded.set_null_count(stats.nulls);
  encoded.all_null_value = stats.nulls == stats.values;
  // Parquet has no count of NaNs, so a reader would trust bounds that leave them out.
  if (!stats.HasPortableBounds() || stats.nans > 0) return encoded;
  if (leaf.width == 0) {
    const auto& lower = std::get<std::string>(stats.lower);
    const auto& upper = std::get<std::string>(stats.upper);
    const std::optional<std::string> cut = iceberg::CutUpperBound(type, upper, kBoundLength);
    if (!cut) return encoded;
    encoded.set_min(iceberg::CutLowerBound(type, lower, kBoundLength)).set_max(*cut);
    encoded.is_min_value_exact = encoded.min() == lower;
    encoded.is_max_value_exact = encoded.max() == upper;
    return encoded;
  }
  const auto stored = [&](const iceberg::Value& bound, double zero) {
    if (const auto* unscaled = std::get_if<Int128>(&bound)) {
      std::string digits(leaf.width, '\0');
      PutInteger(*unscaled, type, digits);
      return digits;
    }
    // To Parquet the two zeros are equal, and a bound must take in both.
    return iceberg::ToBytes(type, bound == iceberg::Value(0.0) ? zero : bound);
  };
  encoded.set_min(stored(stats.lower, -0.0)).set_max(stored(stats.upper, 0.0));
  encoded.is_min_value_exact = encoded.is_max_value_exact = true;
  encoded.set_is_signed(!std::holds_alternative<std::string>(stats.lower) &&
                        type.id != TypeId::kBoolean);
  return encoded;
}

}  // namespace

Status EncodedPage::Compress(const PageCodec& codec) {
  if (bytes.size() > INT32_MAX) return TooLarge("a row has more than 2 GB in one column");
  header.unpacked = static_cast<int32_t>(bytes.size());
  bytes = FIRN_TRY(codec.Compress({bytes.data(), bytes.size()}, has_long_strings));
  Seal();
  return {};
}

void EncodedPage::Seal() {
  header.packed = static_cast<int32_t>(bytes.size());
  header.crc = PageChecksum({bytes.data(), bytes.size()});
}

bool PageHelpers::Offer(EncodedPage& page) {
  const std::scoped_lock lock(mutex_);
  if (pages_.size() >= 2 * helpers_) return false;
  pages_.push_back(&page);
  changed_.notify_one();
  return true;
}

void PageHelpers::EndColumn() {
  const std::scoped_lock lock(mutex_);
  if (--columns_ == 0) changed_.notify_all();
}

Status PageHelpers::Help(const PageCodec& codec) {
  std::unique_lock lock(mutex_);
  ++helpers_;
  while (true) {
    changed_.wait(lock, [&] { return columns_ == 0 || !pages_.empty(); });
    if (pages_.empty()) return {};
    EncodedPage& page = *pages_.front();
    pages_.pop_front();
    lock.unlock();
    FIRN_TRY(page.Compress(codec));
    lock.lock();
  }
}

ChunkEncoder::ChunkEncoder(const Options& options)
    : options_(options),
      leaf_(options.leaf),
      settings_(options.settings),
      dictionary_(leaf_.width),
      uses_dictionary_(leaf_.field->type.id != TypeId::kBoolean) {
  if (leaf_.field->type.id == TypeId::kGeometry)
    box_ = std::make_unique<parquet::geospatial::GeoStatistics>();
}

ChunkEncoder::~ChunkEncoder() = default;

Status ChunkEncoder::Add(LeafRun run, PageHelpers& helpers) {
  if (run.page != nullptr && MayCarry(run) && FIRN_TRY(Carry(run, helpers))) return {};
  while (run.entries > 0) {
    // A page must begin with a row, so it ends only once the next row has come.
    const bool begins_row = run.repetitions.empty() || run.repetitions[0] == 0;
    if (begins_row && (RowsLeftInPage() <= 0 || RoomInPage() <= 0 || IsOvergrown()))
      FIRN_TRY(EndPage(helpers));
    const size_t room = std::max(RoomInPage(), settings_.page_bytes / 8);
    const bool is_small = uses_dictionary_ && run.values.Unpicked().PlainBytes() <= room;
    size_t rows = std::min<size_t>(run.rows, std::max<int64_t>(RowsLeftInPage(), 0));
    while (!is_small && rows > 1) {
      const size_t bytes = LeafRun(run).TakeRows(rows, leaf_).values.PlainBytes();
      if (bytes <= room) break;
      rows = std::clamp<size_t>(rows * room / bytes, 1, rows - (rows + 7) / 8);
    }
    const LeafRun part = run.TakeRows(rows, leaf_);
    AddLevels(part);
    uses_dictionary_ ? AddIndices(part) : AddPlain(part.values);
  }
  return {};
}

// No page tells its level of compression, and small pages are better merged.
bool ChunkEncoder::MayCarry(const LeafRun& run) const {
  const StoredPage& page = *run.page;
  const auto rows = static_cast<int64_t>(run.rows);
  // Long strings gain most from a full page and a higher level.
  const bool large =
      AreLongStrings(run.values)
          ? page.size >= settings_.page_bytes / 4 * 3 || rows >= settings_.page_rows / 4 * 3
          : rows >= settings_.page_rows / 4 || page.size >= settings_.page_bytes / 4;
  // Writers end a page a little after it is full.
  const bool fits =
      rows > 0 && rows <= settings_.page_rows && page.size / 9 * 8 <= settings_.page_bytes;
  // Indices can only stay as they are in the dictionary that the chunk began with.
  const bool begins = pages_.empty() && page_entries_ == 0;
  return large && fits && page.codec == options_.codec.kind() && !settings_.codec_level &&
         page.has_indices == uses_dictionary_ &&
         (!page.has_indices || begins || (keeps_indices_ && run.dictionary == followed_.lock()));
}

// False if the run has not been added.
Result<bool> ChunkEncoder::Carry(const LeafRun& run, PageHelpers& helpers) {
  const StoredPage& stored = *run.page;
  FIRN_TRY(EndPage(helpers));
  if (stored.has_indices != uses_dictionary_) return false;
  AddLevels(run);
  bool stays = true;
  if (stored.has_indices) {
    AddIndices(run);
    DropDictionaryIfUseless();
    stays = uses_dictionary_ && keeps_indices_ && !indices_.empty();
  }
  RawVector<char> levels;
  if (stays && !stored.has_levels) PutLevels(levels);
  std::optional<RawVector<char>> bytes;
  if (stays)
    bytes = options_.codec.Prepend({levels.data(), levels.size()}, stored.bytes, stored.size);
  if (!bytes) {
    if (!stored.has_indices) AddPlain(run.values);
    return true;
  }
  EncodedPage& page = NewPage(run.values);
  page.header.unpacked = static_cast<int32_t>(std::ssize(levels) + stored.size);
  page.bytes = *std::move(bytes);
  page.Seal();
  own_page_bytes_ += page.header.packed;
  return true;
}

int64_t ChunkEncoder::RoomInPage() const {
  return std::min(settings_.page_bytes, kMostPageBytes) -
         static_cast<int64_t>(plain_.size() + indices_.size() * 2 + repetitions_.size() / 2);
}

int64_t ChunkEncoder::RowsLeftInPage() const {
  const int64_t most = settings_.page_rows;
  const int64_t over = most < 4 * kVectorRows ? 0 : (rows_ + most % kVectorRows) % kVectorRows;
  return most - over - page_rows_;
}

bool ChunkEncoder::IsOvergrown() const {
  return uses_dictionary_ &&
         std::ssize(dictionary_.plain()) >= std::min(settings_.dictionary_bytes, kMostPageBytes);
}

void ChunkEncoder::AddLevels(const LeafRun& run) {
  if (!run.definitions.empty() || !definitions_.empty()) {
    definitions_.resize(page_entries_ + run.entries - run.definitions.size(), leaf_.max_definition);
    AppendAll(definitions_, run.definitions);
  }
  AppendAll(repetitions_, run.repetitions);
  page_entries_ += run.entries;
  page_rows_ += static_cast<int64_t>(run.rows);
}

void ChunkEncoder::AddIndices(const LeafRun& run) {
  const Values& values = run.values;
  if (values.count == 0) return;
  uint32_t* const indices = Extend(indices_, values.count).data();
  if (!run.dictionary) {
    dictionary_.Number(values, indices);
    return;
  }
  if (followed_.lock() != run.dictionary) {
    followed_ = run.dictionary;
    mapping_.assign(values.stored, kUnmapped);
    unmapped_ = values.stored;
    keeps_indices_ = true;
  }
  const std::span picks(values.picks, values.count);
  if (unmapped_ > 0) {
    std::span fresh = Distinct(picks, values.stored, ThreadRoom(0));
    if (unmapped_ < values.stored) {
      size_t count = 0;
      for (const uint32_t entry : fresh) {
        fresh[count] = entry;
        count += mapping_[entry] == kUnmapped ? 1 : 0;
      }
      fresh = fresh.first(count);
    }
    const std::span numbers = Refill(ThreadRoom(1), fresh.size());
    dictionary_.Number(values.Pick(fresh), numbers.data());
    for (size_t i = 0; i < fresh.size(); ++i) mapping_[fresh[i]] = numbers[i];
    unmapped_ -= fresh.size();
    keeps_indices_ = keeps_indices_ && std::ranges::equal(fresh, numbers);
  }
  Translate(picks, mapping_.data(), indices);
}

void ChunkEncoder::AddPlain(const Values& values) {
  if (values.count == 0) return;
  const size_t before = plain_.size();
  const std::span out = Extend(plain_, values.PlainBytes());
  if (values.width == 0) {
    uint32_t* const ends = Extend(starts_, values.count).data();
    values.VisitTexts([&, count = values.count](auto at) {
      size_t end = 0;
      for (size_t i = 0; i < count; ++i) {
        const std::string_view value = at(i);
        const auto size = static_cast<uint32_t>(value.size());
        std::memcpy(&out[end], &size, kLengthBytes);
        std::memcpy(out.data() + end + kLengthBytes, value.data(), size);
        end += kLengthBytes + value.size();
        ends[i] = static_cast<uint32_t>(before + end);
      }
    });
  } else if (values.picks == nullptr) {
    std::memcpy(out.data(), values.bytes, out.size());
  } else {
    values.Visit([out, count = values.count](auto at) {
      for (size_t i = 0; i < count; ++i)
        std::memcpy(&out[i * at(i).size()], at(i).data(), at(i).size());
    });
  }
}

// The first page shows whether nearly every value is new. If some have come twice, their share
// tells how many there are in all, and so whether most rows of the group will repeat one.
void ChunkEncoder::DropDictionaryIfUseless() {
  if (!uses_dictionary_ || !pages_.empty() || dictionary_.size() * 10 <= indices_.size() * 9)
    return;
  const auto seen = static_cast<double>(indices_.size());
  const auto distinct = static_cast<double>(dictionary_.size());
  if (seen >= distinct + 100) {
    const double all = seen * distinct / (2 * (seen - distinct));
    const double coming =
        seen * static_cast<double>(options_.expected_rows) / static_cast<double>(page_rows_);
    const double bytes = all * static_cast<double>(dictionary_.plain().size()) / distinct;
    if (coming >= 2.5 * all && bytes < static_cast<double>(settings_.dictionary_bytes)) return;
  }
  AddPlain(dictionary_.values().Pick(View(indices_)));
  indices_ = {};
  dictionary_ = Dictionary(leaf_.width);
  uses_dictionary_ = false;
}

void ChunkEncoder::PutLevels(RawVector<char>& out) const {
  const auto put = [&](const RawVector<uint32_t>& levels, uint32_t most) {
    if (most == 0) return;
    const size_t start = out.size();
    Extend(out, sizeof(uint32_t));
    if (levels.empty()) PutRun(most, page_entries_, std::bit_width(most), out);
    PutRunsAndBits(View(levels), std::bit_width(most), out);
    const auto size = static_cast<uint32_t>(out.size() - start - sizeof(uint32_t));
    std::memcpy(&out[start], &size, sizeof size);
  };
  put(repetitions_, leaf_.max_repetition);
  put(definitions_, leaf_.max_definition);
}

Status ChunkEncoder::EndPage(PageHelpers& helpers) {
  if (page_entries_ == 0) return {};
  DropDictionaryIfUseless();
  // Some readers fail on an empty dictionary, or on plain pages before those that use one.
  if (dictionary_.size() == 0) uses_dictionary_ = false;
  RawVector<char> bytes;
  bytes.reserve(plain_.size() + indices_.size() * 3 + page_entries_ + 64);
  PutLevels(bytes);
  if (uses_dictionary_) {
    const int bits = std::max(1, std::bit_width(dictionary_.size() - 1));
    bytes.push_back(static_cast<char>(bits));
    PutRunsAndBits(View(indices_), bits, bytes);
  } else if (leaf_.field->type.id == TypeId::kBoolean) {
    PackFlags({plain_.data(), plain_.size()}, Extend(bytes, (plain_.size() + 7) / 8).data());
  } else {
    AppendAll(bytes, View(plain_));
  }
  const size_t count = leaf_.width == 0 ? starts_.size() - 1 : plain_.size() / leaf_.width;
  EncodedPage& page = NewPage({leaf_.width, plain_.data(), count, starts_.data(), kLengthBytes});
  page.bytes = std::move(bytes);
  return Compress(page, helpers);
}

Status ChunkEncoder::Compress(EncodedPage& page, PageHelpers& helpers) {
  if (page.bytes.size() >= kLeastOfferedBytes && helpers.Offer(page)) return {};
  FIRN_TRY(page.Compress(options_.codec));
  own_page_bytes_ += page.header.packed;
  return {};
}

// Measures the open page, and empties it. `values` are its own, unless it has indices.
EncodedPage& ChunkEncoder::NewPage(const Values& values) {
  const iceberg::Type& type = leaf_.field->type;
  const Values all = uses_dictionary_ ? dictionary_.values().Pick(View(indices_)) : values;
  EncodedPage& page = pages_.emplace_back();
  page.header = {.type = parquet::PageType::DATA_PAGE,
                 .entries = static_cast<int32_t>(page_entries_),
                 .encoding = uses_dictionary_ ? Encoding::RLE_DICTIONARY : Encoding::PLAIN,
                 .definition_encoding = Encoding::RLE,
                 .repetition_encoding = Encoding::RLE};
  page.first_row = rows_;
  page.has_long_strings = AreLongStrings(all);
  // A string is slow to compare, so each entry is looked at once. A NaN counts for each row.
  const bool by_entry =
      uses_dictionary_ && (leaf_.width == 0 || dictionary_.size() * 4 < all.count);
  if (by_entry)
    page.stats.Widen(type, all.Pick(Distinct(View(indices_), dictionary_.size(), ThreadRoom(0))));
  if (!by_entry || std::exchange(page.stats.nans, 0) > 0) page.stats.Widen(type, all);
  page.stats.values = page.header.entries;
  page.stats.nulls = static_cast<int64_t>(page_entries_ - all.count);
  stats_.Add(page.stats);
  // Pages wait for their row group's end, so they keep only what shows that a bound was cut.
  for (iceberg::Value* bound : {&page.stats.lower, &page.stats.upper}) {
    const auto* text = std::get_if<std::string>(bound);
    if (leaf_.width == 0 && text != nullptr && text->size() > kBoundLength)
      *bound = iceberg::CutLowerBound(type, *text, kBoundLength + 1);
  }
  if (leaf_.width == 0)
    text_bytes_ += static_cast<int64_t>(all.PlainBytes() - all.count * kLengthBytes);
  if (!uses_dictionary_) NoteDistinct(all);

  rows_ += std::exchange(page_rows_, 0);
  page_entries_ = 0;
  for (RawVector<uint32_t>* each : {&definitions_, &repetitions_, &indices_}) each->clear();
  plain_.clear();
  starts_.resize(1);
  if (IsOvergrown()) uses_dictionary_ = false;
  return page;
}

// Feeds what needs to hear of each value only once: the bloom filter, and a geometry's box.
void ChunkEncoder::NoteDistinct(const Values& values) {
  if (values.count == 0 || (options_.filter == nullptr && !box_)) return;
  const parquet::XxHasher hasher;
  values.Visit([&](auto at) {
    for (size_t i = 0; i < values.count; ++i) {
      const parquet::ByteArray value(at(i));
      if (options_.filter != nullptr) hashes_.push_back(hasher.Hash(&value));
      if (box_) box_->Update(&value, 1);
    }
  });
}

void ChunkEncoder::MakeFilter() {
  const BloomFilter& wanted = *options_.filter;
  const size_t most =
      std::min<size_t>(wanted.distinct_values.value_or(kMostFilterValues), kMostFilterValues);
  auto filter = std::make_unique<parquet::BlockSplitBloomFilter>();
  filter->Init(parquet::BlockSplitBloomFilter::OptimalNumOfBytes(std::min(hashes_.size(), most),
                                                                 wanted.false_positives));
  filter->InsertHashes(hashes_.data(), static_cast<int>(hashes_.size()));
  // Values may have come many times, and then need less room.
  filter->FoldToTargetFpp(wanted.false_positives);
  filter_ = std::move(filter);
  hashes_ = std::vector<uint64_t>();
}

Status ChunkEncoder::Finish(PageHelpers& helpers) {
  FIRN_TRY(EndPage(helpers));
  NoteDistinct(dictionary_.values());
  if (options_.filter != nullptr) MakeFilter();
  if (dictionary_.size() == 0) return {};
  EncodedPage& page = dictionary_page_.emplace();
  page.header = {.type = parquet::PageType::DICTIONARY_PAGE,
                 .entries = static_cast<int32_t>(dictionary_.size()),
                 .encoding = Encoding::PLAIN};
  page.has_long_strings = AreLongStrings(dictionary_.values());
  AppendAll<char>(page.bytes, dictionary_.plain());
  dictionary_ = Dictionary(leaf_.width);
  return Compress(page, helpers);
}

int64_t ChunkEncoder::WriteTo(arrow::io::OutputStream& out,
                              parquet::ColumnChunkMetaDataBuilder& chunk,
                              parquet::ColumnIndexBuilder* bounds,
                              parquet::OffsetIndexBuilder& offsets) const {
  PARQUET_ASSIGN_OR_THROW(const int64_t start, out.Tell());
  int64_t end = start;
  int64_t unpacked = 0;
  std::map<Encoding::type, int32_t> dictionary_pages;
  std::map<Encoding::type, int32_t> data_pages;
  const auto write = [&](const EncodedPage& page, auto& counts) {
    const std::string header = page.header.Encode();
    PARQUET_THROW_NOT_OK(out.Write(header));
    PARQUET_THROW_NOT_OK(out.Write(page.bytes.data(), page.header.packed));
    end += std::ssize(header) + page.header.packed;
    unpacked += std::ssize(header) + page.header.unpacked;
    ++counts[static_cast<Encoding::type>(page.header.encoding)];
  };
  if (dictionary_page_) write(*dictionary_page_, dictionary_pages);
  const int64_t data_start = end;
  for (const EncodedPage& page : pages_) {
    const int64_t offset = end;
    write(page, data_pages);
    offsets.AddPage(offset, static_cast<int32_t>(end - offset), page.first_row);
    if (bounds != nullptr) bounds->AddPage(StatisticsOf(leaf_, page.stats), {});
  }
  offsets.Finish(0);
  if (bounds != nullptr) bounds->Finish();
  chunk.SetStatistics(StatisticsOf(leaf_, stats_));
  if (leaf_.width == 0) chunk.SetSizeStatistics({.unencoded_byte_array_data_bytes = text_bytes_});
  if (const auto box = box_ ? box_->Encode() : std::nullopt) chunk.SetGeoStatistics(*box);
  chunk.Finish(stats_.values, dictionary_page_ ? start : 0, -1, data_start, end - start, unpacked,
               dictionary_page_.has_value(), dictionary_page_ && !uses_dictionary_,
               dictionary_pages, data_pages);
  return unpacked;
}

int64_t ChunkEncoder::MemoryBytes() {
  for (; counted_pages_ < pages_.size(); ++counted_pages_)
    counted_bytes_ += pages_[counted_pages_].header.packed + int64_t{sizeof(EncodedPage)};
  own_page_bytes_ = counted_bytes_;
  const size_t numbers = definitions_.capacity() + repetitions_.capacity() + indices_.capacity() +
                         starts_.capacity() + mapping_.capacity() + hashes_.capacity() * 2;
  return counted_bytes_ +
         static_cast<int64_t>(dictionary_.MemoryBytes() + plain_.capacity() + numbers * 4);
}

}  // namespace firn::table
