#include "table/index/index_file.h"

#include "base/ids.h"
#include "base/sealer.h"
#include "iceberg/avro.h"

namespace firn::table {
namespace {

// Raise it with any change of the form, so that earlier indexes count as damaged.
constexpr char kIndexVersion = '1';
// A search decodes half a leaf for each key, so leaves are small.
constexpr size_t kLeafBytes = kKiB;
constexpr size_t kInnerNodeBytes = 4 * kKiB;
// With a byte for each key, about 3% of the keys that a leaf lacks pass its filter.
constexpr int kFilterProbes = 3;
constexpr size_t kWriteBytes = 256 * kKiB;
// Reading this much more costs less than another call.
constexpr int64_t kMostGapBytes = 4 * kKiB;
constexpr int64_t kSaltBytes = 16;
constexpr int64_t kTrailerBytes = kSaltBytes + sizeof(int64_t);
constexpr size_t kChecksumBytes = 4;
constexpr int64_t kIsInner = 1;
constexpr int64_t kHasExtras = 2;

size_t SharedBytes(std::string_view a, std::string_view b) {
  return std::ranges::mismatch(a, b).in1 - a.begin();
}

void PutChanged(std::string& out, std::string_view base, std::string_view text) {
  const size_t shared = SharedBytes(base, text);
  iceberg::avro::PutLong(out, static_cast<int64_t>(shared));
  iceberg::avro::PutBytes(out, text.substr(shared));
}

size_t FilterBit(uint32_t hash, int probe, size_t filter_bytes) {
  return uint64_t{std::rotl(hash, 11 * probe)} * (8 * filter_bytes) >> 32;
}

std::string FilterOf(std::span<const uint32_t> hashes) {
  std::string filter(hashes.size(), '\0');
  for (const uint32_t hash : hashes) {
    for (int probe = 0; probe < kFilterProbes; ++probe) {
      const size_t bit = FilterBit(hash, probe, filter.size());
      filter[bit / 8] = static_cast<char>(filter[bit / 8] | 1 << bit % 8);
    }
  }
  return filter;
}

bool PassesFilter(std::string_view filter, uint32_t hash) {
  for (int probe = 0; probe < kFilterProbes && !filter.empty(); ++probe) {
    const size_t bit = FilterBit(hash, probe, filter.size());
    if ((filter[bit / 8] >> bit % 8 & 1) == 0) return false;
  }
  return true;
}

// Row ids are other writers' numbers, so their difference may wrap round.
int64_t Wrapping(uint64_t number) { return static_cast<int64_t>(number); }

class NodeCursor {
 public:
  // `buffers` are for an entry's key and its carried text.
  NodeCursor(std::string_view node, std::pair<std::string, std::string>& buffers)
      : in_(node), flags_(in_.Long()), key_(buffers.first), carried_(buffers.second) {
    // No key is longer than its node.
    if (key_.size() < node.size()) key_.resize(node.size());
  }

  bool is_inner() const { return (flags_ & kIsInner) != 0; }
  std::string_view key() const { return entry_.key; }
  // How many bytes of the key are those of the one before.
  size_t shared() const { return shared_; }

  bool Next() {
    if (in_.rest().empty()) return false;
    shared_ = std::min<size_t>(in_.Long(), entry_.key.size());
    size_t size = shared_;
    // Mostly a byte or two, for which a call would cost more.
    for (const char byte : in_.Bytes()) key_[size++] = byte;
    const bool is_first = entry_.key.data() == nullptr;
    entry_.key = {key_.data(), size};
    entry_.position += in_.Long();
    if ((flags_ & kHasExtras) == 0) return in_.ok();
    entry_.row_id = Wrapping(static_cast<uint64_t>(entry_.row_id) + in_.Long());
    carried_shared_ = in_.Long();
    entry_.carried = in_.Bytes();
    if (is_first) first_carried_ = entry_.carried;
    return in_.ok();
  }

  IndexEntry Entry() {
    IndexEntry whole = entry_;
    if (carried_shared_ > 0)
      whole.carried = carried_.assign(first_carried_, 0, carried_shared_).append(entry_.carried);
    return whole;
  }

 private:
  iceberg::avro::Decoder in_;
  const int64_t flags_;
  std::string& key_;
  std::string& carried_;
  IndexEntry entry_;  // With only the end of its carried text.
  size_t shared_ = 0;
  size_t carried_shared_ = 0;
  std::string_view first_carried_;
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
    std::pair<std::string, std::string> buffers;
    while (!children.empty()) {
      const auto end_of = [&](size_t i) { return children[i].offset + children[i].size; };
      size_t count = 1;
      while (count < children.size() && children[count].offset - end_of(count - 1) <= kMostGapBytes)
        ++count;
      const int64_t start = children[0].offset;
      const auto size = static_cast<size_t>(end_of(count - 1) - start);
      if (bytes.size() < size) bytes.resize(size);
      FIRN_TRY(file.ReadAt(start, std::span(bytes).first(size)));
      for (const Child& child : children.first(count)) {
        const auto node =
            seal.Open(child.offset, std::span(bytes).subspan(child.offset - start, child.size));
        if (!node) return Invalid("{} is damaged", file.path().string());
        FIRN_TRY(Search(NodeCursor(*node, buffers), child.first, child.end));
      }
      children = children.subspan(count);
    }
    return {};
  }

  const File& file;
  const NodeSeal seal;
  const std::span<const HashedKey> keys;
  const EntrySink& visit;

 private:
  Status Search(NodeCursor node, size_t at, size_t end) const {
    std::vector<Child> children;
    size_t agreed = SIZE_MAX;  // If the last entry was below keys[at], the bytes that they share.
    while (at < end && node.Next()) {
      // It has the last entry's byte where that fell below.
      if (node.shared() > agreed) continue;
      const std::string_view key = node.key();
      agreed = SharedBytes(key, keys[at].bytes);
      if (agreed < keys[at].bytes.size() &&
          (agreed == key.size() ||
           static_cast<uint8_t>(key[agreed]) < static_cast<uint8_t>(keys[at].bytes[agreed])))
        continue;
      agreed = SIZE_MAX;
      const size_t first = at;
      at = Reach(key, at, end);
      // An equal key stays, since the next entry may have it too.
      const bool is_equal = at < end && keys[at].bytes == key;
      if (node.is_inner()) {
        AddChild(node.Entry(), first, is_equal ? at + 1 : at, children);
      } else if (is_equal) {
        visit(at, node.Entry());
      }
    }
    return children.empty() ? Status() : Visit(children);
  }

  // The first of the keys from `at` on that is not below `key`. It is mostly near.
  size_t Reach(std::string_view key, size_t at, size_t end) const {
    size_t step = 1;
    for (; at + step <= end && keys[at + step - 1].bytes < key; step *= 2) at += step;
    const auto rest = keys.subspan(at, std::min(step - 1, end - at));
    return at + (std::ranges::lower_bound(rest, key, {}, &HashedKey::bytes) - rest.begin());
  }

  void AddChild(const IndexEntry& entry, size_t first, size_t end,
                std::vector<Child>& children) const {
    while (first < end && !PassesFilter(entry.carried, keys[first].hash)) ++first;
    while (first + 1 < end && !PassesFilter(entry.carried, keys[end - 1].hash)) --end;
    if (first < end) children.emplace_back(entry.position, entry.row_id, first, end);
  }
};

}  // namespace

NodeSeal::NodeSeal(const IndexSeal& seal, std::string_view salt)
    : key_(kIndexVersion + std::string(salt) + seal.name), encrypts_(!seal.secret.empty()) {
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

Status IndexWriter::Add(const IndexEntry& entry) {
  FIRN_TRY(AddTo(0, entry));
  hashes_.push_back(Murmur3(entry.key));
  return {};
}

Status IndexWriter::AddTo(size_t level, const IndexEntry& entry) {
  if (level == levels_.size()) levels_.emplace_back();
  // Two entries at least, so that the tree ends however long the keys are.
  if (levels_[level].bytes.size() >= (level == 0 ? kLeafBytes : kInnerNodeBytes) &&
      levels_[level].entries > 1)
    FIRN_TRY(CloseNode(level));
  OpenNode& node = levels_[level];
  const bool has_extras = has_extras_ || level > 0;
  const bool is_first = node.entries++ == 0;
  if (is_first)
    iceberg::avro::PutLong(node.bytes, (level > 0 ? kIsInner : 0) | (has_extras ? kHasExtras : 0));
  PutChanged(node.bytes, node.key, entry.key);
  node.key = entry.key;
  iceberg::avro::PutLong(node.bytes, entry.position - std::exchange(node.position, entry.position));
  if (!has_extras) return {};
  iceberg::avro::PutLong(node.bytes, Wrapping(static_cast<uint64_t>(entry.row_id) -
                                              std::exchange(node.row_id, entry.row_id)));
  PutChanged(node.bytes, node.first_carried, entry.carried);
  if (is_first) node.first_carried = entry.carried;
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
  levels_[level].bytes.reserve(2 * kLeafBytes);
  if (unwritten_.size() >= kWriteBytes) {
    FIRN_TRY(file_.Write(unwritten_));
    unwritten_.clear();
  }
  const std::string filter = FilterOf(hashes_);
  hashes_.clear();
  return AddTo(level + 1, {closed.key, size_ - size, size, filter});
}

Result<int64_t> IndexWriter::Finish() {
  for (size_t level = 0; level + 1 < levels_.size(); ++level) FIRN_TRY(CloseNode(level));
  const int64_t root_bytes = Emit(levels_.size() - 1);
  FIRN_TRY(file_.Write(unwritten_ + salt_ + LittleEndian(root_bytes)));
  return size_ + kTrailerBytes;
}

Status SearchIndex(const File& file, const IndexSeal& seal, std::span<const HashedKey> keys,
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
