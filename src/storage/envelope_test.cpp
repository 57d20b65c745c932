#include "storage/envelope.h"

#include "base/test_support.h"
#include "storage/folder_store.h"

namespace firn::storage {
namespace {

TEST(Envelope, NoPieceCanBeChangedMovedOrCutOff) {
  const TempFolder folder;
  const auto store = Must(OpenFolderStore(folder.path() / "objects", folder.path() / "work"));
  const std::string key(32, 'k');
  const auto read = [&](const std::string& name, const std::string& stored) -> Result<std::string> {
    Must(store->Put(name, stored, IfExists::kReplace));
    return ReadWhole(*FIRN_TRY(Decrypting(key, Must(store->Open(name)))), kMiB);
  };
  constexpr size_t kHead = 32;
  constexpr size_t kPiece = 64 * kKiB + 16;
  const std::string plain = SeededIds(1).Bytes(kKiB * 64 * 3);
  const std::string stored = Encrypted(key, "a", plain);
  EXPECT_EQ(Must(read("a", stored)), plain);
  EXPECT_NE(Encrypted(key, "a", plain), stored);
  EXPECT_THAT(read("b", stored), FailsWith(ErrorKind::kInvalid, "does not decrypt"));

  std::vector<std::string> damaged{stored + 'x', stored + std::string(16, 'x'),
                                   stored.substr(0, kHead) + stored.substr(kHead + kPiece, kPiece) +
                                       stored.substr(kHead, kPiece) +
                                       stored.substr(kHead + 2 * kPiece)};
  for (const size_t at : {size_t{0}, kHead - 1, kHead, kHead + 16, kHead + kPiece,
                          kHead + kPiece + 16, stored.size() - 1}) {
    damaged.push_back(stored.substr(0, at));
    damaged.push_back(stored);
    damaged.back()[at] ^= 1;
  }
  for (const std::string& each : damaged)
    EXPECT_THAT(read("a", each), FailsWith(ErrorKind::kInvalid, "does not decrypt")) << each.size();
}

}  // namespace
}  // namespace firn::storage
