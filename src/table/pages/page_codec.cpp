#include "table/pages/page_codec.h"

#include <mutex>

#include <parquet/types.h>
#include <zstd.h>

#include "base/numbers.h"

namespace firn::table {
namespace {

using arrow::Compression;

constexpr std::string_view kZstdMagic = "\x28\xb5\x2f\xfd";

// Lends zstd's contexts. Arrow makes one for each page, which costs as much as a small page does.
template <class Context, Context* (*Create)(), size_t (*Free)(Context*)>
class Pool {
 public:
  template <class Use>
  size_t With(Use use) {
    Owned context(nullptr, Free);
    if (const std::scoped_lock lock(mutex_); !idle_.empty()) {
      context = std::move(idle_.back());
      idle_.pop_back();
    }
    if (!context) context.reset(Create());
    if (!context) throw std::bad_alloc();
    const size_t result = use(context.get());
    if (const std::scoped_lock lock(mutex_); idle_.size() < kMostIdle)
      idle_.push_back(std::move(context));
    return result;
  }

 private:
  static constexpr size_t kMostIdle = 8;
  using Owned = std::unique_ptr<Context, size_t (*)(Context*)>;

  std::mutex mutex_;
  std::vector<Owned> idle_;
};

const uint8_t* Raw(std::string_view bytes) {
  return reinterpret_cast<const uint8_t*>(bytes.data());
}

// In no more memory than they need.
RawVector<char> Joined(std::initializer_list<std::string_view> parts) {
  size_t size = 0;
  for (const std::string_view part : parts) size += part.size();
  RawVector<char> all;
  char* to = Refill(all, size).data();
  for (const std::string_view part : parts) to = std::ranges::copy(part, to).out;
  return all;
}

// The blocks of `packed`, if it is one ordinary frame, as RFC 8878 lays that out. Else empty.
std::string_view ZstdBlocks(std::string_view packed) {
  if (!packed.starts_with(kZstdMagic) ||
      ZSTD_findFrameCompressedSize(packed.data(), packed.size()) != packed.size()) {
    return {};
  }
  const auto flags = static_cast<uint8_t>(packed[4]);
  if ((flags & 3) != 0) return {};  // It needs a dictionary.
  const bool single_segment = (flags & 0x20) != 0;
  const size_t size_field = flags >> 6 != 0 ? size_t{1} << (flags >> 6) : size_t{single_segment};
  packed.remove_prefix(5 + (single_segment ? 0 : 1) + size_field);
  packed.remove_suffix((flags & 4) != 0 ? 4 : 0);  // The checksum.
  return packed;
}

}  // namespace

Result<PageCodec> PageCodec::Make(Compression::type kind, int level) {
  PageCodec codec;
  codec.kind_ = kind;
  if (level != arrow::util::kUseDefaultCompressionLevel) codec.level_ = level;
  if (kind == Compression::ZSTD || kind == Compression::UNCOMPRESSED) return codec;
  codec.other_ = FIRN_TRY(FromArrow(arrow::util::Codec::Create(kind, level)));
  return codec;
}

Result<RawVector<char>> PageCodec::Compress(std::string_view bytes, bool has_long_strings) const {
  if (kind_ == Compression::UNCOMPRESSED) return Joined({bytes});
  const size_t room = other_ ? other_->MaxCompressedLen(std::ssize(bytes), Raw(bytes))
                             : ZSTD_compressBound(bytes.size());
  const auto out = std::make_unique_for_overwrite<char[]>(room);
  size_t size = 0;
  if (other_) {
    size = FIRN_TRY(
        FromArrow(other_->Compress(std::ssize(bytes), Raw(bytes), static_cast<int64_t>(room),
                                   reinterpret_cast<uint8_t*>(out.get()))));
  } else {
    static Pool<ZSTD_CCtx, ZSTD_createCCtx, ZSTD_freeCCtx> pool;
    const int level = level_.value_or(has_long_strings ? 3 : 1);
    const auto compress = [&](ZSTD_CCtx* context) {
      return ZSTD_compressCCtx(context, out.get(), room, bytes.data(), bytes.size(), level);
    };
    // The contexts of high levels are too large to keep.
    size = level > 3 ? ZSTD_compress(out.get(), room, bytes.data(), bytes.size(), level)
                     : pool.With(compress);
    if (ZSTD_isError(size) != 0) return Unavailable("zstd failed: {}", ZSTD_getErrorName(size));
  }
  return Joined({{out.get(), size}});
}

Status PageCodec::Decompress(std::string_view packed, std::span<char> out) const {
  size_t size = packed.size();
  if (other_) {
    size = FIRN_TRY(FromArrow(other_->Decompress(std::ssize(packed), Raw(packed), std::ssize(out),
                                                 reinterpret_cast<uint8_t*>(out.data()))));
  } else if (kind_ == Compression::ZSTD) {
    static Pool<ZSTD_DCtx, ZSTD_createDCtx, ZSTD_freeDCtx> pool;
    size = pool.With([&](ZSTD_DCtx* context) {
      return ZSTD_decompressDCtx(context, out.data(), out.size(), packed.data(), packed.size());
    });
  } else {
    packed.copy(out.data(), out.size());
  }
  return size == out.size() ? Status() : Invalid("a page does not unpack to its stated size");
}

// A zstd block refers to earlier bytes only by their distance, and a raw block changes no other
// state. So one can go first, under a new header, and the result is still one plain frame.
std::optional<RawVector<char>> PageCodec::Prepend(std::string_view front, std::string_view packed,
                                                  int64_t size) const {
  std::string header;
  if (kind_ == Compression::ZSTD && !front.empty()) {
    packed = ZstdBlocks(packed);
    const int64_t total = std::ssize(front) + size;
    // The window is the whole frame. No block may be larger, and not every reader takes over 8 MB.
    if (packed.empty() || std::min<int64_t>(std::ssize(packed), ZSTD_BLOCKSIZE_MAX) > total ||
        total > 8 * kMiB || front.size() > ZSTD_BLOCKSIZE_MAX) {
      return std::nullopt;
    }
    constexpr char kSingleSegmentWithSize = '\xa0';
    header.append(kZstdMagic) += kSingleSegmentWithSize;
    header += LittleEndian(static_cast<uint32_t>(total));
    header.append(LittleEndian(front.size() << 3), 0, 3);
  } else if (kind_ != Compression::UNCOMPRESSED && !front.empty()) {
    return std::nullopt;
  }
  return Joined({header, front, packed});
}

}  // namespace firn::table
