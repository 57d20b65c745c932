#include "storage/envelope.h"

#include <algorithm>

#include "base/digest.h"
#include "base/ids.h"
#include "base/sealer.h"

namespace firn::storage {
namespace {

constexpr int64_t kHeadBytes = 32;
constexpr int64_t kPieceBytes = 64 * kKiB;
constexpr int64_t kStoredPieceBytes = kPieceBytes + kTagBytes;

int64_t PiecesIn(int64_t stored_size) {
  return (stored_size - kHeadBytes + kStoredPieceBytes - 1) / kStoredPieceBytes;
}

uint64_t NonceOf(int64_t piece, bool is_last) { return 2 * piece + (is_last ? 1 : 0); }

std::string KeyOf(std::string_view data_key, std::string head, std::string_view key) {
  return HmacSha256(data_key, head.append(key));
}

Failure Damaged(std::string_view key) {
  return Invalid("'{}' does not decrypt, so it has been changed; restore it from a backup", key);
}

// Turns plain bytes into stored ones. A full piece waits until it is known not to be the last.
class Encoder {
 public:
  Encoder(std::string_view data_key, std::string_view key)
      : ready_(std::string(kEnvelopeMagic) + SecretBytes(kHeadBytes - kEnvelopeMagic.size())),
        key_(KeyOf(data_key, ready_, key)) {}

  std::string Add(std::string_view bytes) {
    while (!bytes.empty()) {
      if (std::ssize(piece_) == kPieceBytes) EndPiece(false);
      const std::string_view part = bytes.substr(0, kPieceBytes - piece_.size());
      piece_ += part;
      bytes.remove_prefix(part.size());
    }
    return std::exchange(ready_, {});
  }

  std::string Finish() {
    EndPiece(true);
    return std::exchange(ready_, {});
  }

 private:
  void EndPiece(bool is_last) {
    Encrypt(key_, NonceOf(pieces_++, is_last), piece_.append(kTagBytes, '\0'));
    ready_ += piece_;
    piece_.clear();
  }

  std::string ready_;
  const std::string key_;
  std::string piece_;
  int64_t pieces_ = 0;
};

class Writer final : public ObjectWriter {
 public:
  Writer(Encoder encoder, std::unique_ptr<ObjectWriter> stored)
      : encoder_(std::move(encoder)), stored_(std::move(stored)) {}

  Status Append(std::string_view bytes) override { return stored_->Append(encoder_.Add(bytes)); }
  Result<ObjectInfo> Commit(IfExists if_exists) override {
    FIRN_TRY(stored_->Append(encoder_.Finish()));
    return stored_->Commit(if_exists).transform(PlainInfo);
  }

 private:
  Encoder encoder_;
  const std::unique_ptr<ObjectWriter> stored_;
};

class Reader final : public ObjectReader {
 public:
  Reader(std::string key, std::shared_ptr<ObjectReader> stored)
      : key_(std::move(key)), stored_(std::move(stored)), info_(PlainInfo(stored_->info())) {}

  const ObjectInfo& info() const override { return info_; }

  Status ReadAt(int64_t offset, std::span<char> out) const override {
    if (offset < 0 || std::ssize(out) > info_.size - offset)
      return Invalid("'{}' ends before byte {}", info_.key, offset + std::ssize(out));
    std::string piece;
    while (!out.empty()) {
      FIRN_TRY(ReadPiece(offset / kPieceBytes, piece));
      const size_t taken = piece.copy(out.data(), out.size(), offset % kPieceBytes);
      out = out.subspan(taken);
      offset += static_cast<int64_t>(taken);
    }
    return {};
  }

  Status ReadPiece(int64_t number, std::string& piece) const {
    const int64_t stored_size = stored_->info().size;
    const int64_t start = kHeadBytes + number * kStoredPieceBytes;
    piece.resize(std::min(kStoredPieceBytes, stored_size - start));
    FIRN_TRY(stored_->ReadAt(start, piece));
    if (!Decrypt(key_, NonceOf(number, number + 1 == PiecesIn(stored_size)), piece))
      return Damaged(info_.key);
    piece.resize(piece.size() - kTagBytes);
    return {};
  }

 private:
  const std::string key_;
  const std::shared_ptr<ObjectReader> stored_;
  const ObjectInfo info_;
};

}  // namespace

ObjectInfo PlainInfo(ObjectInfo stored) {
  stored.size = std::max<int64_t>(0, stored.size - kHeadBytes - PiecesIn(stored.size) * kTagBytes);
  return stored;
}

std::string Encrypted(std::string_view data_key, std::string_view key, std::string_view bytes) {
  Encoder encoder(data_key, key);
  std::string stored = encoder.Add(bytes);
  return stored + encoder.Finish();
}

std::unique_ptr<ObjectWriter> Encrypting(std::string_view data_key, std::string_view key,
                                         std::unique_ptr<ObjectWriter> stored) {
  return std::make_unique<Writer>(Encoder(data_key, key), std::move(stored));
}

Result<std::shared_ptr<ObjectReader>> Decrypting(std::string_view data_key,
                                                 std::shared_ptr<ObjectReader> stored) {
  const ObjectInfo info = stored->info();
  const int64_t last = PiecesIn(info.size) - 1;
  const int64_t last_bytes = info.size - kHeadBytes - last * kStoredPieceBytes;
  if (last < 0 || last_bytes < kTagBytes) return Damaged(info.key);
  std::string head(kHeadBytes, '\0');
  FIRN_TRY(stored->ReadAt(0, head));
  auto reader = std::make_shared<Reader>(KeyOf(data_key, head, info.key), std::move(stored));
  // No read would reach an empty piece.
  if (last_bytes == kTagBytes) FIRN_TRY(reader->ReadPiece(last, head));
  return reader;
}

}  // namespace firn::storage
