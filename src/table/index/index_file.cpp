#include "table/index/index_file.h"

#include "base/digest.h"
#include "base/ids.h"
#include "base/sealer.h"
#include "iceberg/avro.h"

namespace firn::table {
namespace {

// A search decodes half a node for each key, so nodes are small.
constexpr size_t kNodeBytes = kKiB;
constexpr size_t kWriteBytes = 256 * kKiB;
// Reading this much more costs less than another call.
constexpr int64_t kMostGapBytes = 4 * kKiB;
constexpr int64_t kSaltBytes = 16;
constexpr int64_t kTrailerBytes = kSaltBytes + sizeof(int64_t);
constexpr size_t kChecksumBytes = 4;
constexpr int64_t kIsInner = 1;
constexpr int64_t kHasExtras = 2;

void PutChanged(std::string& out, std::string& last, std::string_view text) {
  const size_t shared = std::ranges::mismatch(last, text).in2 - text.begin();
  iceberg::avro::PutLong(out, static_cast<int64_t>(shared));
  iceberg::avro::PutBytes(out, text.substr(shared));
  last = text;
}

// Row ids are other writers' numbers, so their difference may wrap round.
int64_t Wrapping(uint64_t number) { return static_cast<int64_t>(number); }

class NodeCursor {
 public:
  explicit NodeCursor(std::string_view node) : in_(node), flags_(in_.Long()) {}

  bool is_inner() const { return (flags_ & kIsInner) != 0; }
  const IndexEntry& entry() const { return entry_; }

  bool Next() {
    if (in_.rest().empty()) return false;
    entry_.key = Changed(key_);
    entry_.position += in_.Long();
    if ((flags_ & kHasExtras) == 0) return in_.ok();
    entry_.row_id = Wrapping(static_cast<uint64_t>(entry_.row_id) + in_.Long());
    entry_.carried = Changed(carried_);
    return in_.ok();
  }

 private:
  // The buffer only grows, which spares a call for each entry.
  std::string_view Changed(std::string& buffer) {
    const size_t shared = std::min<size_t>(in_.Long(), buffer.size());
    const std::string_view rest = in_.Bytes();
    if (buffer.size() < shared + rest.size()) buffer.resize(shared + rest.size());
    rest.copy(buffer.data() + shared, rest.size());
    return {buffer.data(), shared + rest.size()};
  }

  iceberg::avro::Decoder in_;
  const int64_t flags_;
  IndexEntry entry_;
  std::string key_;
  std::string carried_;
};

class TreeSearch {
 public:
  // A node, and the keys that it may have.
  struct Child {
    int64_t offset;
    int64_t size;
    size_t first;
    size_t end;
  };

  // Nodes that lie close together are read in one call.
  Status Visit(std::span<const Child> children) const {
    std::string bytes;
    while (!children.empty()) {
      const auto end_of = [&](size_t i) { return children[i].offset + children[i].size; };
      size_t count = 1;
      while (count < children.size() && children[count].offset - end_of(count - 1) <= kMostGapBytes)
        ++count;
      const int64_t start = children[0].offset;
      bytes.resize(end_of(count - 1) - start);
      FIRN_TRY(file.ReadAt(start, bytes));
      for (const Child& child : children.first(count)) {
        const auto node =
            seal.Open(child.offset, std::span(bytes).subspan(child.offset - start, child.size));
        if (!node) return Invalid("{} is damaged", file.path().string());
        FIRN_TRY(Search(NodeCursor(*node), child.first, child.end));
      }
      children = children.subspan(count);
    }
    return {};
  }

  const File& file;
  const NodeSeal seal;
  const std::span<const std::string_view> keys;
  const EntrySink& visit;

 private:
  Status Search(NodeCursor node, size_t at, size_t end) const {
    std::vector<Child> children;
    while (at < end && node.Next()) {
      const IndexEntry& entry = node.entry();
      if (entry.key < keys[at]) continue;
      const size_t first = at;
      at = std::ranges::lower_bound(keys.subspan(at, end - at), entry.key) - keys.begin();
      // An equal key stays, since the next entry may have it too.
      const bool is_equal = at < end && keys[at] == entry.key;
      if (node.is_inner()) {
        children.emplace_back(entry.position, entry.row_id, first, is_equal ? at + 1 : at);
      } else if (is_equal) {
        visit(at, entry);
      }
    }
    return Visit(children);
  }
};

}  // namespace

NodeSeal::NodeSeal(const IndexSeal& seal, std::string_view salt)
    : key_(std::string(salt) + seal.name), encrypts_(!seal.secret.empty()) {
  if (encrypts_) key_ = HmacSha256(seal.secret, key_);
}

std::string NodeSeal::Checksum(int64_t offset, std::string_view node) const {
  Digest crc(DigestKind::kCrc32c);
  crc.Update(key_);
  crc.Update(LittleEndian(offset));
  crc.Update(node);
  return crc.Finish();
}

void NodeSeal::Close(int64_t offset, std::string& node) const {
  if (encrypts_) {
    Encrypt(key_, offset, node.append(kTagBytes, '\0'));
  } else {
    node += Checksum(offset, node);
  }
}

std::optional<std::string_view> NodeSeal::Open(int64_t offset, std::span<char> node) const {
  const size_t seal_bytes = encrypts_ ? kTagBytes : kChecksumBytes;
  if (node.size() < seal_bytes) return std::nullopt;
  const std::string_view text(node.first(node.size() - seal_bytes));
  const bool is_whole = encrypts_
                            ? Decrypt(key_, offset, node)
                            : Checksum(offset, text) == std::string_view(node.last(seal_bytes));
  return is_whole ? std::optional(text) : std::nullopt;
}

IndexWriter::IndexWriter(const File& file, const IndexSeal& seal, bool has_extras)
    : file_(file), salt_(SecretBytes(kSaltBytes)), seal_(seal, salt_), has_extras_(has_extras) {}

Status IndexWriter::AddTo(size_t level, const IndexEntry& entry) {
  if (level == levels_.size()) levels_.emplace_back();
  // Two entries at least, so that the tree ends however long the keys are.
  if (levels_[level].bytes.size() >= kNodeBytes && levels_[level].entries > 1)
    FIRN_TRY(CloseNode(level));
  OpenNode& node = levels_[level];
  const bool has_extras = has_extras_ || level > 0;
  if (node.entries++ == 0) {
    iceberg::avro::PutLong(node.bytes, (level > 0 ? kIsInner : 0) | (has_extras ? kHasExtras : 0));
    node.row_id = IndexEntry().row_id;
  }
  PutChanged(node.bytes, node.key, entry.key);
  iceberg::avro::PutLong(node.bytes, entry.position - std::exchange(node.position, entry.position));
  if (!has_extras) return {};
  iceberg::avro::PutLong(node.bytes, Wrapping(static_cast<uint64_t>(entry.row_id) -
                                              std::exchange(node.row_id, entry.row_id)));
  PutChanged(node.bytes, node.carried, entry.carried);
  return {};
}

int64_t IndexWriter::Emit(size_t level) {
  std::string& bytes = levels_[level].bytes;
  seal_.Close(size_, bytes);
  unwritten_ += bytes;
  size_ += std::ssize(bytes);
  return std::ssize(bytes);
}

Status IndexWriter::CloseNode(size_t level) {
  const int64_t size = Emit(level);
  const OpenNode closed = std::exchange(levels_[level], {});
  levels_[level].bytes.reserve(2 * kNodeBytes);
  if (unwritten_.size() >= kWriteBytes) {
    FIRN_TRY(file_.Write(unwritten_));
    unwritten_.clear();
  }
  return AddTo(level + 1, {closed.key, size_ - size, size});
}

Result<int64_t> IndexWriter::Finish() {
  for (size_t level = 0; level + 1 < levels_.size(); ++level) FIRN_TRY(CloseNode(level));
  const int64_t root_bytes = Emit(levels_.size() - 1);
  FIRN_TRY(file_.Write(unwritten_ + salt_ + LittleEndian(root_bytes)));
  return size_ + kTrailerBytes;
}

Status SearchIndex(const File& file, const IndexSeal& seal, std::span<const std::string_view> keys,
                   const EntrySink& visit) {
  const int64_t end = FIRN_TRY(file.Size()) - kTrailerBytes;
  std::string trailer(kTrailerBytes, '\0');
  FIRN_TRY(file.ReadAt(std::max<int64_t>(end, 0), trailer));
  const auto size = FromLittleEndian<int64_t>(std::string_view(trailer).substr(kSaltBytes));
  if (size <= 0 || size > end) return Invalid("{} is cut off", file.path().string());
  const TreeSearch::Child root{end - size, size, 0, keys.size()};
  return TreeSearch{file, {seal, std::string_view(trailer).substr(0, kSaltBytes)}, keys, visit}
      .Visit({&root, 1});
}

}  // namespace firn::table
