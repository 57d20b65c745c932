#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "base/numbers.h"
#include "base/result.h"

// Avro's binary encoding and its container files.
namespace firn::iceberg::avro {

inline constexpr int64_t kMaxBlockBytes = 256 * kMiB;

enum class Kind {
  kNull,
  kBoolean,
  kInt,
  kLong,
  kFloat,
  kDouble,
  kBytes,
  kString,
  kFixed,
  kEnum,
  kRecord,
  kArray,
  kMap,
  kUnion,
};

struct Node;

struct Child {
  std::shared_ptr<const Node> node;
  std::string name;  // Of a record's field.
  int32_t id = -1;   // Iceberg's field id, if the schema gives one.
};

// A part of the schema that a file was written with.
struct Node {
  Kind kind = Kind::kNull;
  std::string logical_type;
  std::string connect_name;          // Kafka Connect's name for its logical type.
  std::vector<std::string> symbols;  // Of an enum.
  int64_t size = 0;                  // Of a fixed.
  int32_t precision = 0;
  int32_t scale = 0;
  // A record's fields, a union's branches, or the one item type of an array or map.
  std::vector<Child> children;
  // How many nodes lie at or below this one. Named types could make it grow exponentially.
  int64_t weight = 1;
};

Result<std::shared_ptr<const Node>> ParseSchema(std::string_view text);

// Reads values from a block. Bad bytes make it fail for good and give zeros, so that callers
// check once per record. What a loop over numbers and strings calls is inline, so that the compiler
// can keep a local decoder in registers.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  [[gnu::always_inline]] int64_t Long() {
    uint64_t zigzag = 0;
    for (unsigned shift = 0; !rest_.empty() && shift < 64; shift += 7) {
      const uint64_t byte = static_cast<unsigned char>(rest_[0]);
      rest_.remove_prefix(1);
      zigzag |= (byte & 0x7f) << shift;
      if (byte < 0x80) [[likely]]
        return static_cast<int64_t>((zigzag >> 1) ^ -(zigzag & 1));
    }
    Fail("it ends inside a number");
    return 0;
  }
  [[gnu::always_inline]] std::string_view Fixed(int64_t size) {
    if (static_cast<size_t>(size) > rest_.size()) [[unlikely]] {
      Fail("a length reaches past the end");
      return {};
    }
    const std::string_view bytes = rest_.substr(0, size);
    rest_.remove_prefix(size);
    return bytes;
  }
  [[gnu::always_inline]] std::string_view Bytes() { return Fixed(Long()); }
  // The type of the value that comes next: for a union, the branch that was written.
  // NOLINTNEXTLINE(bugprone-return-const-ref-from-parameter): a schema outlives its decoders.
  const Node& Resolve(const Node& node) { return node.kind == Kind::kUnion ? Branch(node) : node; }
  // The items in the next block of an array or map; 0 at its end.
  [[gnu::always_inline]] int64_t BlockCount() {
    const int64_t written = Long();
    if (written < 0) Long();  // A negative count is followed by the block's size.
    const uint64_t count = written < 0 ? -static_cast<uint64_t>(written) : written;
    if (count > rest_.size()) Fail("an array has more items than bytes");
    return ok() ? static_cast<int64_t>(count) : 0;
  }
  // Calls `read` for each item of an array or map.
  template <class Read>
  void Items(Read read) {
    for (int64_t count = BlockCount(); count > 0; count = BlockCount()) {
      for (; count > 0 && ok(); --count) read();
    }
  }
  void Skip(const Node& node);

  // Keeps the first reason, which must be a literal.
  [[gnu::always_inline]] void Fail(std::string_view why) {
    if (ok()) failure_ = why;
    rest_ = {};
  }
  bool ok() const { return failure_.empty(); }
  std::string_view failure() const { return failure_; }
  std::string_view rest() const { return rest_; }

 private:
  const Node& Branch(const Node& node);

  std::string_view rest_;
  std::string_view failure_;
};

void PutLong(std::string& out, int64_t value);
void PutBytes(std::string& out, std::string_view bytes);

// A container file, whose bytes must outlive it. Reads the codecs null, deflate, snappy and
// zstandard.
class Reader {
 public:
  static Result<Reader> Open(std::string_view file);

  const Node& schema() const { return *schema_; }
  const Properties& metadata() const { return metadata_; }
  // Calls `read` once for each record, which it must consume.
  Status ForEach(const std::function<Status(Decoder&)>& read) const;
  // The same for the records at `positions`, which rise. A block without any is not unpacked.
  Status ForSome(std::span<const int64_t> positions,
                 const std::function<Status(Decoder&)>& read) const;

  // To read a file in pieces: Open needs no more than its header, and these are the bytes after it.
  std::string_view blocks() const { return blocks_; }
  Status ForEachIn(std::string_view whole_blocks,
                   const std::function<Status(Decoder&)>& read) const;

 private:
  struct Block {
    int64_t count = 0;
    std::string_view packed;
  };

  Result<Block> NextBlock(Decoder& blocks) const;
  // `buffer` is room to unpack it in, which the next block uses again.
  Status ReadBlock(const Block& block, std::string& buffer,
                   const std::function<Status(Decoder&)>& read) const;

  std::shared_ptr<const Node> schema_;
  Properties metadata_;
  std::string_view marker_;
  std::string_view blocks_;
};

enum class Codec { kNull, kDeflate };

// Builds a container file.
class Writer {
 public:
  Writer(std::string schema, Properties metadata, Codec codec = Codec::kDeflate);

  // Where to append the next record's bytes.
  std::string& NextRecord();
  std::string Finish() &&;

 private:
  void Flush();

  Codec codec_;
  std::string file_;
  std::string marker_;
  std::string block_;
  int64_t count_ = 0;
};

}  // namespace firn::iceberg::avro
