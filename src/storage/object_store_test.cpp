// The contract of ObjectStore, for every store.
#include "storage/object_store.h"

#include "base/test_support.h"
#include "storage/folder_store.h"
#include "storage/s3_store.h"
#include "storage/tree_store.h"

namespace firn::storage {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class AnyStore : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (GetParam() == "folder") {
      store = Must(OpenFolderStore(folder.path() / "root", folder.path() / "work"));
      return;
    }
    const std::string bucket = Environment("FIRN_TEST_BUCKET");
    if (bucket.empty()) GTEST_SKIP() << "make test runs this, with MinIO";
    store = Must(OpenS3Store(bucket, RandomIds().Uuid() + "/", {folder.path()}));
  }

  void Put(std::string_view key, std::string_view bytes = "x") const {
    Must(store->Put(key, bytes, IfExists::kReplace));
  }

  std::vector<std::string> Keys(std::string_view prefix, std::string_view after = "",
                                size_t limit = 99) const {
    std::vector<std::string> keys;
    for (const ObjectInfo& info : Must(store->List(prefix, after, limit))) keys.push_back(info.key);
    return keys;
  }

  Part Upload(const std::string& upload, int number, std::string_view bytes) const {
    const auto writer = Must(store->NewPartWriter("big", upload, number));
    Must(writer->Append(bytes));
    return {number, Must(writer->Commit(IfExists::kReplace)).version};
  }

  TempFolder folder;
  std::unique_ptr<ObjectStore> store;
};

TEST_P(AnyStore, GivesBackWhatItWasGiven) {
  for (const size_t size : {0, 1, 3'000'000}) {
    const std::string bytes = SeededIds(size).Bytes(size);
    const std::string key = fmt::format("a b/é+%20&?#/{}", size);
    const ObjectInfo stored = Must(store->Put(key, bytes, IfExists::kFail));
    EXPECT_EQ(Must(store->Get(key, kGiB)), bytes);
    EXPECT_EQ(Must(store->Head(key)).version, stored.version);
    const auto reader = Must(store->Open(key));
    EXPECT_EQ(reader->info().size, size);
    std::string half(size / 2, '\0');
    Must(reader->ReadAt(static_cast<int64_t>(size / 3), half));
    EXPECT_EQ(half, bytes.substr(size / 3, size / 2));
  }
}

TEST_P(AnyStore, SaysWhatIsMissingOrTooLarge) {
  Put("folder/file", "12345");
  for (const char* key : {"absent", "folder", "folder/file/below"}) {
    EXPECT_THAT(store->Head(key), FailsWith(ErrorKind::kNotFound, key));
    EXPECT_THAT(store->Get(key, 9), FailsWith(ErrorKind::kNotFound, key));
    EXPECT_THAT(store->Delete(key), Succeeds());
  }
  EXPECT_EQ(Must(store->Get("folder/file", 5)), "12345");
  EXPECT_THAT(store->Get("folder/file", 4), FailsWith(ErrorKind::kTooLarge, "limit"));
}

TEST_P(AnyStore, ReplacesOnlyTheVersionThatItIsGiven) {
  const ObjectInfo first = Must(store->Put("big", "first", IfExists::kFail));
  const IfExists if_first = IfExists::ReplaceVersion(first.version);
  const ObjectInfo second = Must(store->Put("big", "the second", if_first));
  EXPECT_THAT(store->Put("big", "late", if_first), FailsWith(ErrorKind::kAlreadyExists, "big"));
  const std::string upload = Must(store->BeginUpload("big"));
  const Part parts[] = {Upload(upload, 1, "in parts")};
  EXPECT_THAT(store->FinishUpload("big", upload, parts, if_first),
              FailsWith(ErrorKind::kAlreadyExists, "big"));
  EXPECT_EQ(Must(store->Get("big", 99)), "the second");
  Must(store->FinishUpload("big", upload, parts, IfExists::ReplaceVersion(second.version)));
  EXPECT_EQ(Must(store->Get("big", 99)), "in parts");
}

TEST_P(AnyStore, MovesAndRemovesOnlyTheVersionThatItIsGiven) {
  TreeStore& tree = AsTree(*store);
  const ObjectInfo stale = Must(store->Put("a", "stale", IfExists::kFail));
  const ObjectInfo fresh = Must(store->Put("a", "the fresh one", IfExists::kReplace));
  EXPECT_THAT(tree.MoveOrCopy(stale, "b", IfExists::kFail, nullptr),
              FailsWith(ErrorKind::kConflict, "'a'"));
  // MinIO ignores the conditions of a DELETE, and those on a copy's target.
  if (!store->IsRemote()) {
    EXPECT_THAT(tree.DeleteVersion(stale, nullptr), FailsWith(ErrorKind::kConflict, "'a'"));
    Put("taken");
    for (const IfExists each : {IfExists::kFail, IfExists::ReplaceVersion(stale.version)})
      EXPECT_THAT(tree.MoveOrCopy(fresh, "taken", each, nullptr),
                  FailsWith(ErrorKind::kAlreadyExists, "taken"));
    Must(store->Delete("taken"));
  }
  const ObjectInfo moved = Must(tree.MoveOrCopy(fresh, "b", IfExists::kFail, nullptr));
  if (store->IsRemote()) Must(tree.DeleteVersion(fresh, nullptr));
  EXPECT_EQ(Keys(""), std::vector<std::string>{"b"});
  Must(tree.DeleteVersion(moved, nullptr));
  EXPECT_TRUE(Keys("").empty());
}

TEST_P(AnyStore, ReplacesOnlyWhenToldTo) {
  Put("a", "old");
  const auto reader = Must(store->Open("a"));
  EXPECT_THAT(store->Put("a", "new", IfExists::kFail), FailsWith(ErrorKind::kAlreadyExists, "'a'"));
  EXPECT_EQ(Must(store->Get("a", 9)), "old");
  Put("a", "new");
  EXPECT_NE(Must(store->Head("a")).version, reader->info().version);
  std::string seen = "old";
  std::ignore = reader->ReadAt(0, seen);
  EXPECT_EQ(seen, "old");
}

TEST_P(AnyStore, ShowsNothingOfAWriteThatIsDropped) {
  Must(Must(store->NewWriter("a"))->Append(std::string(2 * kMiB, 'x')));
  EXPECT_THAT(Keys(""), IsEmpty());
  for (const auto& entry : std::filesystem::recursive_directory_iterator(folder.path())) {
    EXPECT_TRUE(entry.is_directory()) << entry.path();
  }
}

TEST_P(AnyStore, ListsInByteOrder) {
  for (const char* key : {"b", "a/2", "a.x", "a/1/deep", "a0", "é"}) Put(key);
  Put("a/", "");
  EXPECT_THAT(Keys(""), ElementsAre("a.x", "a/", "a/1/deep", "a/2", "a0", "b", "é"));
  EXPECT_THAT(Keys("a/1"), ElementsAre("a/1/deep"));
  EXPECT_THAT(Keys("a", "a/", 2), ElementsAre("a/1/deep", "a/2"));
  EXPECT_THAT(Keys("none/"), IsEmpty());
  Must(store->Delete("a/1/deep"));
  Put("a/1");
  EXPECT_THAT(Keys("a/"), ElementsAre("a/", "a/1", "a/2"));
}

TEST_P(AnyStore, JoinsParts) {
  const std::string first = SeededIds(1).Bytes(5 * kMiB);
  const std::string upload = Must(store->BeginUpload("big"));
  Upload(upload, 2, "left out");
  const Part parts[] = {Upload(upload, 1, first), Upload(upload, 3, "end")};
  EXPECT_THAT(Keys(""), IsEmpty());
  const ObjectInfo joined = Must(store->FinishUpload("big", upload, parts, IfExists::kFail));
  EXPECT_EQ(joined.version, Must(store->Head("big")).version);
  EXPECT_EQ(Must(store->Get("big", kGiB)), first + "end");

  const std::string rival = Must(store->BeginUpload("big"));
  const Part only[] = {Upload(rival, 1, "rival")};
  EXPECT_THAT(store->FinishUpload("big", rival, only, IfExists::kFail),
              FailsWith(ErrorKind::kAlreadyExists, "'big'"));
  for (int i = 0; i < 2; ++i) EXPECT_THAT(store->AbortUpload("big", rival), Succeeds());
  EXPECT_EQ(Must(store->Head("big")).size, joined.size);
}

TEST_P(AnyStore, RefusesKeysThatCouldLeaveTheRoot) {
  for (const char* key : {"", "/a", "..", "../a", "a/../../b", "a//b", "a/./b", "a\nb", "\xff"}) {
    EXPECT_THAT(store->Put(key, "x", IfExists::kReplace), FailsWith(ErrorKind::kInvalid, "key"))
        << key;
    EXPECT_THAT(store->Head(key), FailsWith(ErrorKind::kInvalid, "key")) << key;
    EXPECT_THAT(store->Delete(key), FailsWith(ErrorKind::kInvalid, "key")) << key;
  }
  EXPECT_THAT(Keys("../"), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(Stores, AnyStore, testing::Values("folder", "s3"),
                         [](const auto& each) { return each.param; });

}  // namespace
}  // namespace firn::storage
