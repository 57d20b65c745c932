// The form of a key index: a B-tree that is written once, from the leaves up.
//
// A node is a byte of flags, its entries, and a CRC-32C or an AES-GCM tag, which covers the node's
// offset and the index's name too. An entry gives what differs from the one before, but its carried
// text what differs from the node's first. In an inner node it has a child's last key, offset and
// size, and carries a Bloom filter if the child is a leaf. The root comes last, then a salt and its
// size.
#pragma once

#include <functional>
#include <vector>

#include "base/digest.h"
#include "base/file.h"

namespace firn::table {

// One row of a data file.
struct IndexEntry {
  std::string_view key;
  int64_t position = 0;
  int64_t row_id = -1;  // If the file stores one.
  std::string_view carried;
};

// A key that is sought.
struct HashedKey {
  explicit HashedKey(std::string_view key) : bytes(key), hash(Murmur3(key)) {}

  std::string_view bytes;
  uint32_t hash;
};

// What ties an index to its data file.
struct IndexSeal {
  std::string name;
  std::string secret;  // If not empty, the index is encrypted.
};

// Checks or encrypts the nodes of one index.
class NodeSeal {
 public:
  NodeSeal(const IndexSeal& seal, std::string_view salt);

  void Close(int64_t offset, std::string& node) const;
  // Nothing if a byte has changed. It decrypts in place.
  std::optional<std::string_view> Open(int64_t offset, std::span<char> node) const;

 private:
  std::string Checksum(int64_t offset, std::string_view node) const;

  std::string key_;
  bool encrypts_;
};

// `file` must outlive it. It is not synced, since a damaged index is noticed and built again.
class IndexWriter {
 public:
  // Without `has_extras`, entries keep only their key and position.
  IndexWriter(const File& file, const IndexSeal& seal, bool has_extras);

  // In the order of the keys, which may repeat.
  Status Add(const IndexEntry& entry);
  // Returns the file's size.
  Result<int64_t> Finish();

 private:
  struct OpenNode {
    std::string bytes;
    int entries = 0;
    std::string first_carried;
    // Of the last entry.
    std::string key;
    int64_t position = 0;
    int64_t row_id = IndexEntry().row_id;
  };

  Status AddTo(size_t level, const IndexEntry& entry);
  Status CloseNode(size_t level);
  // Returns the node's size.
  int64_t Emit(size_t level);

  const File& file_;
  const std::string salt_;
  const NodeSeal seal_;
  const bool has_extras_;
  std::vector<OpenNode> levels_{1};  // The leaves' comes first.
  std::vector<uint32_t> hashes_;     // Of the open leaf's keys.
  std::string unwritten_;
  int64_t size_ = 0;
};

// Hears the number of a key among those sought, and an entry that has it.
using EntrySink = std::function<void(size_t, const IndexEntry&)>;

// Visits each entry whose key is among `keys`, which must be in order. Fails if the index is
// damaged, perhaps after some visits, but never visits an entry that the index was not given.
Status SearchIndex(const File& file, const IndexSeal& seal, std::span<const HashedKey> keys,
                   const EntrySink& visit);

}  // namespace firn::table
