#include "table/pages/chunk_reader.h"

#include <algorithm>
#include <numeric>

#include <parquet/types.h>

#include "base/text.h"
#include "table/pages/page_encoding.h"
#include "table/pages/thrift.h"

namespace firn::table {
namespace {

using parquet::Encoding;
using parquet::PageType;

constexpr size_t kMadeUpRows = 4096;
// Its levels, its index or place, and its value once that is widened.
constexpr int64_t kDecodedEntryBytes = 32;

struct RawPage {
  PageHeader header;
  std::string_view body;  // As stored.

  static std::optional<RawPage> Take(std::string_view& pages) {
    const std::optional<PageHeader> header = PageHeader::Take(pages);
    if (!header || header->packed > std::ssize(pages) ||
        int64_t{header->definition_bytes} + header->repetition_bytes >
            std::min(header->packed, header->unpacked)) {
      return std::nullopt;
    }
    return RawPage{*header,
                   std::exchange(pages, pages.substr(header->packed)).substr(0, header->packed)};
  }

  // Version 2 keeps its levels out of these.
  std::string_view packed() const {
    return body.substr(header.definition_bytes + header.repetition_bytes);
  }
  size_t unpacked_size() const {
    return header.unpacked - header.definition_bytes - header.repetition_bytes;
  }
  bool NeedsCodec(arrow::Compression::type codec) const {
    return codec != arrow::Compression::UNCOMPRESSED && header.is_packed && !packed().empty();
  }
};

// Values with the memory that they lie in, unless that is the file's.
struct HeldValues {
  RawVector<char> unpacked;
  RawVector<char> converted;
  RawVector<uint32_t> starts;
  Values values;
  bool is_exact = false;  // Whether the page has nothing after them.
};

}  // namespace

Failure NeedsArrow() { return Coded(kNeedsArrow, Unsupported("a page is not of a usual form")); }

// Decodes a chunk page by page, as far as levels, and indices or plain values.
class ChunkReader {
 public:
  ChunkReader(const StoredChunk& chunk, PageCodec codec)
      : leaf_(chunk.leaf_),
        source_(chunk.source_),
        sequence_(chunk.sequence_),
        codec_(std::move(codec)),
        pages_(chunk.pages_),
        unpacked_(chunk.unpacked_.data(), chunk.unpacked_.size()),
        deleted_(chunk.deleted_),
        rows_(chunk.rows_) {}

  // True once all rows are taken.
  Result<bool> Read(size_t rows, const std::function<Status(LeafRun)>& sink) {
    while (true) {
      if (run_.entries > 0) {
        LeafRun part = run_.TakeRows(rows, leaf_);
        if (part.entries == 0) return false;
        rows -= part.rows;
        FIRN_TRY(sink(std::move(part)));
      } else if (source_.column < 0 ? rows_decoded_ < rows_ : !pages_.empty()) {
        FIRN_TRY(source_.column < 0 ? MakeUpRun() : DecodePage());
        DropDeleted();
        if (rows_decoded_ > rows_) return NeedsArrow();
      } else {
        if (rows > 0 || rows_decoded_ != rows_) return NeedsArrow();
        return true;
      }
    }
  }

 private:
  Status MakeUpRun() {
    const size_t count = std::min<size_t>(kMadeUpRows, rows_ - rows_decoded_);
    run_ = {.entries = count, .rows = count, .values = {leaf_.width}};
    if (!sequence_) {
      definitions_.assign(count, 0);
      repetitions_.assign(leaf_.max_repetition > 0 ? count : 0, 0);
      run_.definitions = View(definitions_);
      run_.repetitions = View(repetitions_);
      return {};
    }
    const std::span out = Refill(plain_.converted, count * sizeof(int64_t));
    for (size_t i = 0; i < count; ++i) {
      const int64_t number =
          sequence_->first + (rows_decoded_ + static_cast<int64_t>(i)) * sequence_->step;
      std::memcpy(&out[i * sizeof number], &number, sizeof number);
    }
    run_.values = {sizeof(int64_t), out.data(), count};
    return {};
  }

  Result<std::string_view> Unpack(const RawPage& page, RawVector<char>& room) {
    if (!page.NeedsCodec(codec_.kind())) return page.packed();
    const size_t size = page.unpacked_size();
    if (!unpacked_.empty()) return std::exchange(unpacked_, unpacked_.substr(size)).substr(0, size);
    const std::span out = Refill(room, size);
    if (!codec_.Decompress(page.packed(), out)) return NeedsArrow();
    return std::string_view(out);
  }

  Status DecodePage() {
    const RawPage page = *RawPage::Take(pages_);
    const PageHeader& header = page.header;
    const bool is_dictionary = header.type == PageType::DICTIONARY_PAGE;
    if (is_dictionary) dictionary_ = std::make_shared<HeldValues>();
    std::string_view bytes =
        FIRN_TRY(Unpack(page, (is_dictionary ? *dictionary_ : plain_).unpacked));
    StoredPage& stored = is_dictionary ? dictionary_page_ : page_;
    stored = {page.NeedsCodec(codec_.kind()) ? codec_.kind() : arrow::Compression::UNCOMPRESSED,
              page.packed(), std::ssize(bytes), false, header.HasIndices()};
    if (is_dictionary) return DecodePlain(bytes, header.entries, *dictionary_);

    const size_t size_with_levels = bytes.size();
    const size_t present = FIRN_TRY(DecodeLevels(page, bytes));
    page_.has_levels = bytes.size() < size_with_levels;
    bool may_stay = !page_.has_levels || source_.has_same_levels;
    if (page_.has_indices) {
      FIRN_TRY(DecodeIndices(bytes, present));
      if (!page_.has_indices) may_stay = dictionary_->is_exact;
    } else if (header.encoding == Encoding::RLE) {
      FIRN_TRY(DecodeFlags(bytes, present));
      may_stay = false;
    } else {
      FIRN_TRY(DecodePlain(bytes, present, plain_));
      run_.values = plain_.values;
      may_stay = may_stay && plain_.is_exact;
    }
    // Some writers end a page of version 1 within a row, which a page index does not allow.
    const bool has_whole_rows =
        run_.repetitions.empty() ||
        (run_.repetitions[0] == 0 && (pages_.empty() || header.type == PageType::DATA_PAGE_V2));
    if (may_stay && has_whole_rows && source_.widening == LeafSource::Widening::kNone)
      run_.page = &page_;
    return {};
  }

  // Starts the run, and returns how many of its entries have a value.
  Result<size_t> DecodeLevels(const RawPage& page, std::string_view& bytes) {
    const PageHeader& header = page.header;
    const size_t count = header.entries;
    run_ = {.entries = count, .rows = count};
    std::string_view second = page.body;
    const auto take = [&](int32_t size) -> std::string_view {
      if (header.type == PageType::DATA_PAGE_V2)
        return std::exchange(second, second.substr(size)).substr(0, size);
      if (bytes.size() < 4 || FromLittleEndian<uint32_t>(bytes) > bytes.size() - 4) return {};
      const std::string_view levels = bytes.substr(4, FromLittleEndian<uint32_t>(bytes));
      bytes.remove_prefix(4 + levels.size());
      return levels;
    };
    const auto decode = [&](std::string_view levels, uint32_t most, RawVector<uint32_t>& out) {
      return TakeRunsAndBits(levels, std::bit_width(most), Refill(out, count)) &&
             (std::has_single_bit(most + 1) || Greatest(View(out)) <= most);
    };
    second.remove_prefix(leaf_.max_repetition > 0 ? 0 : header.repetition_bytes);
    if (leaf_.max_repetition > 0) {
      if (!decode(take(header.repetition_bytes), leaf_.max_repetition, repetitions_))
        return NeedsArrow();
      run_.repetitions = View(repetitions_);
      run_.rows = CountEqual(run_.repetitions, 0);
    }
    const auto most = static_cast<uint32_t>(source_.definitions.size() - 1);
    const std::string_view levels = most > 0 ? take(header.definition_bytes) : "";
    size_t present = count;
    if (most > 0 && !IsOneRun(levels, most, count)) {
      if (!decode(levels, most, definitions_)) return NeedsArrow();
      present = CountEqual(View(definitions_), most);
    }
    if (present < count) {
      if (!source_.has_same_levels) {
        for (uint32_t& level : definitions_) level = source_.definitions[level];
        if (Greatest(View(definitions_)) == LeafSource::kForbidden) return NeedsArrow();
      }
      run_.definitions = View(definitions_);
    }
    if (!ListsAreSound()) return NeedsArrow();
    return present;
  }

  // An entry can only continue a list that both it and the entry before it are in.
  bool ListsAreSound() {
    if (run_.repetitions.empty()) return true;
    bool sound = true;
    uint32_t level = 0;
    uint32_t depth = 0;
    const uint32_t first = run_.definitions.empty() ? leaf_.max_definition : run_.definitions[0];
    for (const Leaf::Step& step : leaf_.path) {
      level += (step.optional ? 1 : 0) + (step.repeats ? 1 : 0);
      if (!step.repeats) continue;
      ++depth;
      sound = sound && (run_.repetitions[0] != depth || std::min(last_definition_, first) >= level);
      sound = sound && ContinuesOnlyItems(run_.repetitions, run_.definitions, depth, level);
    }
    last_definition_ = run_.definitions.empty() ? leaf_.max_definition : run_.definitions.back();
    return sound;
  }

  Status DecodeIndices(std::string_view bytes, size_t present) {
    if (!dictionary_ || (bytes.empty() && present > 0)) return NeedsArrow();
    const std::span indices = Refill(picks_, present);
    const Values& entries = dictionary_->values;
    if (present > 0 &&
        (!TakeRunsAndBits(bytes.substr(1), static_cast<uint8_t>(bytes[0]), indices) ||
         Greatest(indices) >= entries.count)) {
      return NeedsArrow();
    }
    // Writers number values as they meet them. So where all differ, the dictionary is the page.
    if (present == entries.count && CountsUp(indices)) {
      page_ = dictionary_page_;
      run_.values = entries;
      return {};
    }
    run_.values = entries.Pick(indices);
    run_.dictionary = dictionary_;
    return {};
  }

  Status DecodeFlags(std::string_view bytes, size_t present) {
    if (present > 0 &&
        (bytes.size() < 4 || !TakeRunsAndBits(bytes.substr(4), 1, Refill(picks_, present)))) {
      return NeedsArrow();
    }
    run_.values = Values{1, "\0\1", 2}.Pick({picks_.data(), present});
    return {};
  }

  Status DecodePlain(std::string_view bytes, size_t count, HeldValues& held) const {
    held.values = {source_.width, std::to_address(bytes.begin()), count};
    size_t size = count * source_.width;
    if (leaf_.field->type.id == iceberg::TypeId::kBoolean) {
      size = (count + 7) / 8;
      if (size > bytes.size()) return NeedsArrow();
      UnpackFlags(bytes.substr(0, size), Refill(held.converted, size * 8).data());
      held.values.bytes = held.converted.data();
    } else if (source_.width == 0) {
      const std::span starts = Refill(held.starts, count + 1);
      for (uint32_t& start : starts.first(count)) {
        if (size + kLengthBytes > bytes.size()) return NeedsArrow();
        start = static_cast<uint32_t>(size);
        size += size_t{kLengthBytes} + FromLittleEndian<uint32_t>({&bytes[size], kLengthBytes});
      }
      starts.back() = static_cast<uint32_t>(size);
      held.values.starts = starts.data();
      held.values.gap = kLengthBytes;
    }
    if (size > bytes.size()) return NeedsArrow();
    if (source_.is_checked && !AreValid(held.values, bytes.substr(0, size))) return NeedsArrow();
    held.is_exact = size == bytes.size();
    if (source_.widening != LeafSource::Widening::kNone) Widen(held);
    return {};
  }

  // `values` are as the file stores them, in `bytes`.
  bool AreValid(const Values& values, std::string_view bytes) const {
    bool valid = true;
    if (leaf_.field->type.id == iceberg::TypeId::kString && !IsAscii(bytes)) {
      values.VisitTexts([&](auto at) {
        for (size_t i = 0; valid && i < values.count; ++i) valid = IsUtf8(at(i));
      });
    }
    for (size_t i = 0; source_.range && valid && i < values.count; ++i) {
      const Int128 number =
          NumberOf(bytes.substr(i * values.width, values.width), source_.is_big_endian);
      valid = number >= source_.range->first && number <= source_.range->second;
    }
    return valid;
  }

  static Int128 NumberOf(std::string_view stored, bool is_big_endian) {
    if (is_big_endian) return *iceberg::DecimalFromBytes(stored);
    return stored.size() == 4 ? FromLittleEndian<int32_t>(stored)
                              : FromLittleEndian<int64_t>(stored);
  }

  void Widen(HeldValues& held) const {
    const std::span out = Refill(held.converted, held.values.count * leaf_.width);
    for (size_t i = 0; i < held.values.count; ++i) {
      const std::string_view value(held.values.bytes + i * source_.width, source_.width);
      const std::span to = out.subspan(i * leaf_.width, leaf_.width);
      if (source_.widening == LeafSource::Widening::kFloat) {
        const double number = FromLittleEndian<float>(value);
        std::memcpy(to.data(), &number, sizeof number);
      } else {
        PutInteger(NumberOf(value, source_.widening == LeafSource::Widening::kBigEndian),
                   leaf_.field->type, to);
      }
    }
    held.values = {leaf_.width, out.data(), held.values.count};
  }

  void DropDeleted() {
    int64_t row = rows_decoded_ - 1;  // The first entries may continue this one.
    rows_decoded_ += static_cast<int64_t>(run_.rows);
    while (!deleted_.empty() && deleted_[0] < row + (run_.repetitions.empty() ? 1 : 0))
      deleted_ = deleted_.subspan(1);
    if (deleted_.empty() || deleted_[0] >= rows_decoded_) return;
    if (run_.values.picks == nullptr) std::ranges::iota(Refill(picks_, run_.values.count), 0U);

    // Each stretch of rows between two deleted ones moves up.
    LeafRun rest = run_;
    rest.values = rest.values.Pick({picks_.data(), run_.values.count});
    size_t entries = 0;
    size_t present = 0;
    const auto keep = [&](const LeafRun& part) {
      const auto move = [](const uint32_t* from, size_t count, RawVector<uint32_t>& all,
                           size_t at) {
        if (count > 0) std::memmove(&all[at], from, count * sizeof(uint32_t));
      };
      move(part.definitions.data(), part.definitions.size(), definitions_, entries);
      move(part.repetitions.data(), part.repetitions.size(), repetitions_, entries);
      move(part.values.picks, part.values.count, picks_, present);
      entries += part.entries;
      present += part.values.count;
    };
    rest.dictionary.reset();
    for (const int64_t gone : deleted_) {
      if (gone >= rows_decoded_) break;
      if (gone > row) keep(rest.TakeRows(gone - row - 1, leaf_));
      run_.rows -= rest.TakeRows(gone > row ? 1 : 0, leaf_).rows;
      row = gone;
    }
    keep(rest);
    run_.entries = entries;
    if (!run_.definitions.empty()) run_.definitions = run_.definitions.first(entries);
    if (!run_.repetitions.empty()) run_.repetitions = run_.repetitions.first(entries);
    run_.values = run_.values.Pick({picks_.data(), present});
    run_.page = nullptr;
  }

  const Leaf& leaf_;
  const LeafSource& source_;
  const std::optional<StoredChunk::Sequence> sequence_;
  const PageCodec codec_;
  // What is left of each.
  std::string_view pages_;
  std::string_view unpacked_;
  std::span<const int64_t> deleted_;
  const int64_t rows_;
  int64_t rows_decoded_ = 0;
  uint32_t last_definition_ = 0;

  std::shared_ptr<HeldValues> dictionary_;
  StoredPage dictionary_page_;

  // What is left of the current page, and the memory that it lies in.
  LeafRun run_;
  StoredPage page_;
  HeldValues plain_;
  RawVector<uint32_t> definitions_;
  RawVector<uint32_t> repetitions_;
  RawVector<uint32_t> picks_;
};

StoredChunk::StoredChunk(const Leaf& leaf, const LeafSource& source, int64_t rows,
                         std::span<const int64_t> deleted)
    : leaf_(leaf), source_(source), rows_(rows), deleted_(deleted) {}
StoredChunk::StoredChunk(StoredChunk&&) noexcept = default;
StoredChunk::~StoredChunk() = default;

Result<int64_t> StoredChunk::Open(std::string_view pages, arrow::Compression::type codec,
                                  int64_t entries) {
  pages_ = pages;
  codec_ = codec;
  if (leaf_.max_repetition == 0 && entries != rows_) return NeedsArrow();
  const bool is_boolean = leaf_.field->type.id == iceberg::TypeId::kBoolean;
  int64_t largest[2] = {};  // Of the data pages, and of the dictionary.
  while (entries > 0) {
    const bool is_first = pages.size() == pages_.size();
    const std::optional<RawPage> page = RawPage::Take(pages);
    if (!page) return NeedsArrow();
    const PageHeader& header = page->header;
    const bool is_dictionary = header.type == PageType::DICTIONARY_PAGE;
    const bool has_usual_levels =
        header.type != PageType::DATA_PAGE ||
        ((source_.definitions.size() == 1 || header.definition_encoding == Encoding::RLE) &&
         (leaf_.max_repetition == 0 || header.repetition_encoding == Encoding::RLE));
    const bool has_usual_values =
        header.encoding == Encoding::PLAIN ||
        (is_dictionary ? header.encoding == Encoding::PLAIN_DICTIONARY
                       : header.HasIndices() || (is_boolean && header.encoding == Encoding::RLE));
    if (!has_usual_levels || !has_usual_values || header.type == PageType::INDEX_PAGE ||
        (is_dictionary && !is_first) || (header.crc && *header.crc != PageChecksum(page->body))) {
      return NeedsArrow();
    }
    if (!is_dictionary) entries -= header.entries;
    if (page->NeedsCodec(codec)) unpacked_bytes_ += static_cast<int64_t>(page->unpacked_size());
    int64_t& most = largest[is_dictionary ? 1 : 0];
    most = std::max(most, header.unpacked + header.entries * kDecodedEntryBytes);
  }
  if (entries < 0) return NeedsArrow();
  pages_.remove_suffix(pages.size());
  return largest[0] + largest[1];
}

Status StoredChunk::UnpackAll() {
  const PageCodec codec = FIRN_TRY(PageCodec::Make(codec_));
  unpacked_.reserve(unpacked_bytes_);
  for (std::string_view pages = pages_; !pages.empty();) {
    const RawPage page = *RawPage::Take(pages);
    if (page.NeedsCodec(codec_) &&
        !codec.Decompress(page.packed(), Extend(unpacked_, page.unpacked_size())))
      return NeedsArrow();
  }
  return {};
}

Status StoredChunk::Read(int64_t rows, const std::function<Status(LeafRun)>& sink) {
  if (!reader_) reader_ = std::make_unique<ChunkReader>(*this, FIRN_TRY(PageCodec::Make(codec_)));
  if (FIRN_TRY(reader_->Read(rows, sink))) {
    reader_.reset();
    unpacked_ = RawVector<char>();
  }
  return {};
}

}  // namespace firn::table
