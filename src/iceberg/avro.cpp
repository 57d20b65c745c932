#include "iceberg/avro.h"

#define ZLIB_CONST
#include <isa-l/igzip_lib.h>

#include <snappy.h>
#include <zlib.h>
#include <zstd.h>

#include "base/digest.h"
#include "base/lru_cache.h"
#include "base/units.h"

namespace firn::iceberg::avro {
namespace {

constexpr std::string_view kMagic = "Obj\x01";
constexpr size_t kBlockBytes = 64 * kKiB;
constexpr int kRawDeflate = -15;

Failure Malformed(std::string_view why) { return Invalid("malformed Avro: {}", why); }

Failure BlockTooLarge() {
  return TooLarge("an Avro block unpacks to more than the limit of {}", FormatSize(kMaxBlockBytes));
}

// Makes room after the `used` bytes of `out`.
Status Grow(std::string& out, size_t used) {
  if (used < out.size()) return {};
  if (used >= kMaxBlockBytes) return BlockTooLarge();
  out.resize(std::max<size_t>(4096, used * 2));
  return {};
}

// A block does not state its unpacked size, so one that overflows `out` is unpacked again.
Result<std::string_view> Inflate(std::string_view block, std::string& out) {
  if (block.size() > kMaxBlockBytes) return BlockTooLarge();
  const auto state = std::make_unique_for_overwrite<inflate_state>();
  if (out.empty()) out.resize(std::min<size_t>(std::bit_ceil(block.size() * 6), kMiB));
  while (true) {
    isal_inflate_init(state.get());
    state->next_in = reinterpret_cast<uint8_t*>(const_cast<char*>(block.data()));
    state->avail_in = static_cast<uint32_t>(block.size());
    state->next_out = reinterpret_cast<uint8_t*>(out.data());
    state->avail_out = static_cast<uint32_t>(out.size());
    const int code = isal_inflate_stateless(state.get());
    if (code == ISAL_DECOMP_OK) return std::string_view(out).substr(0, state->total_out);
    if (code != ISAL_OUT_OVERFLOW) return Malformed("a deflate block is damaged");
    FIRN_TRY(Grow(out, out.size()));
  }
}

std::string Deflate(std::string_view block) {
  z_stream stream{};
  Check(deflateInit2(&stream, 3, Z_DEFLATED, kRawDeflate, 8, Z_DEFAULT_STRATEGY) == Z_OK);
  std::string out(deflateBound(&stream, block.size()), '\0');
  stream.next_in = reinterpret_cast<const Bytef*>(block.data());
  stream.avail_in = block.size();
  stream.next_out = reinterpret_cast<Bytef*>(out.data());
  stream.avail_out = out.size();
  Check(deflate(&stream, Z_FINISH) == Z_STREAM_END);
  out.resize(stream.total_out);
  deflateEnd(&stream);
  return out;
}

Result<std::string_view> Unzstd(std::string_view block, std::string& out) {
  const std::unique_ptr<ZSTD_DCtx, size_t (*)(ZSTD_DCtx*)> context(ZSTD_createDCtx(),
                                                                   ZSTD_freeDCtx);
  ZSTD_inBuffer in{block.data(), block.size(), 0};
  size_t used = 0;
  for (size_t wanted = 1; wanted != 0 || in.pos < in.size;) {
    FIRN_TRY(Grow(out, used));
    ZSTD_outBuffer room{out.data(), out.size(), used};
    wanted = ZSTD_decompressStream(context.get(), &room, &in);
    const bool cut_short = wanted != 0 && in.pos == in.size && room.pos < room.size;
    if (ZSTD_isError(wanted) != 0 || cut_short) return Malformed("a zstandard block is damaged");
    used = room.pos;
  }
  return std::string_view(out).substr(0, used);
}

Result<std::string_view> Unsnappy(std::string_view block, std::string& out) {
  const std::string_view body = block.substr(0, std::max<size_t>(block.size(), 4) - 4);
  size_t size = 0;
  if (snappy::GetUncompressedLength(body.data(), body.size(), &size) && size > kMaxBlockBytes) {
    return BlockTooLarge();
  }
  if (!snappy::Uncompress(body.data(), body.size(), &out) ||
      DigestOf(DigestKind::kCrc32, out) != block.substr(body.size())) {
    return Malformed("a snappy block is damaged");
  }
  return out;
}

Result<std::string_view> Unpack(std::string_view codec, std::string_view block,
                                std::string& buffer) {
  if (codec == "null") return block;
  if (codec == "deflate") return Inflate(block, buffer);
  if (codec == "zstandard") return Unzstd(block, buffer);
  if (codec == "snappy") return Unsnappy(block, buffer);
  return Invalid("the Avro codec '{}' is not supported; use deflate, zstandard or snappy", codec);
}

// Parsing it takes longer than reading a small file, and a table's files have few between them.
Result<std::shared_ptr<const Node>> SchemaOf(const std::string& text) {
  static LruCache<Node> known(kMiB);
  if (auto schema = known.Get(text)) return schema;
  auto schema = FIRN_TRY(Within("malformed Avro schema", ParseSchema(text)));
  known.Put(text, schema, 8 * std::ssize(text));
  return schema;
}

}  // namespace

const Node& Decoder::Branch(const Node& node) {
  static const Node null;
  const Node* at = &node;
  while (at->kind == Kind::kUnion) {
    const auto branch = static_cast<uint64_t>(Long());
    if (branch >= at->children.size()) {
      Fail("a union has no such branch");
      return null;
    }
    at = at->children[branch].node.get();
  }
  return *at;
}

void Decoder::Skip(const Node& node) {
  switch (node.kind) {
    case Kind::kNull:
      break;
    case Kind::kBoolean:
      Fixed(1);
      break;
    case Kind::kInt:
    case Kind::kLong:
    case Kind::kEnum:
      Long();
      break;
    case Kind::kFloat:
    case Kind::kDouble:
      Fixed(node.kind == Kind::kFloat ? 4 : 8);
      break;
    case Kind::kBytes:
    case Kind::kString:
      Bytes();
      break;
    case Kind::kFixed:
      Fixed(node.size);
      break;
    case Kind::kRecord:
      for (const Child& field : node.children) {
        const Kind kind = field.node->kind;
        if (kind == Kind::kInt || kind == Kind::kLong) {
          Long();
        } else {
          Skip(*field.node);
        }
      }
      break;
    case Kind::kArray:
    case Kind::kMap:
      Items([&] {
        const size_t before = rest_.size();
        if (node.kind == Kind::kMap) Bytes();
        Skip(*node.children[0].node);
        if (rest_.size() == before) Fail("an array's items are empty");
      });
      break;
    case Kind::kUnion:
      Skip(Resolve(node));
  }
}

void PutLong(std::string& out, int64_t value) {
  uint64_t zigzag = (static_cast<uint64_t>(value) << 1) ^ static_cast<uint64_t>(value >> 63);
  for (; zigzag >= 0x80; zigzag >>= 7) out += static_cast<char>(zigzag | 0x80);
  out += static_cast<char>(zigzag);
}

void PutBytes(std::string& out, std::string_view bytes) {
  PutLong(out, std::ssize(bytes));
  out += bytes;
}

Result<Reader> Reader::Open(std::string_view file) {
  Decoder in(file);
  if (in.Fixed(4) != kMagic) return Malformed("the file does not start as Avro files do");
  Reader reader;
  in.Items([&] {
    const std::string key(in.Bytes());
    reader.metadata_[key] = in.Bytes();
  });
  reader.marker_ = in.Fixed(16);
  if (!in.ok()) return Malformed("the header is cut short");
  reader.blocks_ = in.rest();
  reader.metadata_.emplace("avro.codec", "null");
  reader.schema_ = FIRN_TRY(SchemaOf(reader.metadata_["avro.schema"]));
  return reader;
}

Status Reader::ForEach(const std::function<Status(Decoder&)>& read) const {
  return ForEachIn(blocks_, read);
}

Status Reader::ForEachIn(std::string_view whole_blocks,
                         const std::function<Status(Decoder&)>& read) const {
  std::string buffer;
  for (Decoder blocks(whole_blocks); !blocks.rest().empty();)
    FIRN_TRY(ReadBlock(FIRN_TRY(NextBlock(blocks)), buffer, read));
  return {};
}

Status Reader::ForSome(std::span<const int64_t> positions,
                       const std::function<Status(Decoder&)>& read) const {
  int64_t at = 0;
  const auto read_or_skip = [&](Decoder& in) {
    const bool wanted = !positions.empty() && positions[0] == at++;
    positions = positions.subspan(wanted ? 1 : 0);
    if (!wanted) in.Skip(*schema_);
    return wanted ? read(in) : Status();
  };
  std::string buffer;
  for (Decoder blocks(blocks_); !positions.empty();) {
    const Block block = FIRN_TRY(NextBlock(blocks));
    if (positions[0] - at < block.count) {
      FIRN_TRY(ReadBlock(block, buffer, read_or_skip));
    } else {
      at += block.count;
    }
  }
  return {};
}

Result<Reader::Block> Reader::NextBlock(Decoder& blocks) const {
  const Block block{std::max<int64_t>(blocks.Long(), 0), blocks.Bytes()};
  if (blocks.Fixed(16) != marker_) return Malformed("a block is cut short or damaged");
  return block;
}

Status Reader::ReadBlock(const Block& block, std::string& buffer,
                         const std::function<Status(Decoder&)>& read) const {
  const std::string_view bytes = FIRN_TRY(Unpack(metadata_.at("avro.codec"), block.packed, buffer));
  if (block.count > std::ssize(bytes)) return Malformed("a block has more records than bytes");
  Decoder in(bytes);
  for (int64_t i = 0; i < block.count; ++i) {
    Status status = read(in);
    if (!in.ok()) return Malformed(in.failure());
    FIRN_TRY(std::move(status));
  }
  return in.rest().empty() ? Status() : Malformed("a block has bytes after its last record");
}

Writer::Writer(std::string schema, Properties metadata, Codec codec)
    : codec_(codec), file_(kMagic) {
  metadata["avro.schema"] = std::move(schema);
  metadata["avro.codec"] = codec == Codec::kNull ? "null" : "deflate";
  PutLong(file_, std::ssize(metadata));
  for (const auto& [key, value] : metadata) {
    PutBytes(file_, key);
    PutBytes(file_, value);
  }
  PutLong(file_, 0);
  marker_ = DigestOf(DigestKind::kMd5, file_);  // Not random, so that a seeded run repeats.
  file_ += marker_;
}

std::string& Writer::NextRecord() {
  if (block_.size() >= kBlockBytes) Flush();
  ++count_;
  return block_;
}

void Writer::Flush() {
  PutLong(file_, std::exchange(count_, 0));
  PutBytes(file_, codec_ == Codec::kNull ? block_ : Deflate(block_));
  file_ += marker_;
  block_.clear();
}

std::string Writer::Finish() && {
  if (count_ > 0) Flush();
  return std::move(file_);
}

}  // namespace firn::iceberg::avro
