#include "table/index/index_file.h"

#include <fcntl.h>
#include <unistd.h>

#include <random>

#include "base/test_support.h"

namespace firn::table {
namespace {

struct IndexedRow {
  std::string key;
  int64_t position;
  int64_t row_id;
  std::string carried;

  auto operator<=>(const IndexedRow&) const = default;
};

class IndexFile : public testing::Test {
 protected:
  void Write(std::span<const IndexedRow> rows) {
    file_ = Must(File::Open(folder_.path() / "index", O_RDWR | O_CREAT | O_TRUNC));
    IndexWriter writer(*file_, seal_, true);
    for (const IndexedRow& row : rows)
      ASSERT_TRUE(writer.Add({row.key, row.position, row.row_id, row.carried}));
    const int64_t size = Must(writer.Finish());
    EXPECT_EQ(size, Must(file_->Size()));
  }

  Status Search(const std::set<std::string>& sought, std::vector<IndexedRow>& found) const {
    const std::vector<HashedKey> keys(sought.begin(), sought.end());
    return SearchIndex(*file_, seal_, keys, [&](size_t key, const IndexEntry& entry) {
      EXPECT_EQ(keys[key].bytes, entry.key);
      found.emplace_back(std::string(entry.key), entry.position, entry.row_id,
                         std::string(entry.carried));
    });
  }

  TempFolder folder_;
  IndexSeal seal_{"name"};
  std::optional<File> file_;
};

TEST_F(IndexFile, FindsExactlyTheRowsOfItsKeys) {
  struct Case {
    std::string why;
    int rows;
    int distinct;
    size_t padding;
  };
  const Case cases[] = {
      {"no rows", 0, 1, 0},
      {"one leaf", 5, 10, 0},
      {"three levels", 60'000, 1'000'000, 0},
      {"one key over many leaves", 5'000, 3, 0},
      {"keys longer than a node", 200, 300, 3'000},
  };
  std::mt19937_64 random(1);  // NOLINT(cert-*,bugprone-random-generator-seed): to be repeatable.
  for (const auto& [why, count, distinct, padding] : cases) {
    const auto any_key = [&] {
      return std::to_string(random() % distinct) + std::string(padding, '.');
    };
    std::vector<IndexedRow> rows;
    std::set<std::string> sought{"", "~"};
    for (int i = 0; i < count; ++i) {
      rows.emplace_back(any_key(), i, i % 3 == 0 ? -1 : static_cast<int64_t>(random()),
                        i % 5 == 0 ? "" : std::to_string(i));
      if (i % 40 == 0) sought.insert({rows.back().key, any_key()});
    }
    std::ranges::sort(rows);
    std::vector<IndexedRow> expected = rows;
    std::erase_if(expected, [&](const IndexedRow& row) { return !sought.contains(row.key); });
    for (const char* secret : {"", "secret"}) {
      seal_.secret = secret;
      Write(rows);
      std::vector<IndexedRow> found;
      ASSERT_TRUE(Search(sought, found)) << why;
      EXPECT_TRUE(found == expected) << why;
    }
  }
}

TEST_F(IndexFile, NoticesEveryChangedByteAndEveryCut) {
  std::vector<IndexedRow> rows;
  std::set<std::string> all;
  for (int i = 100; i < 300; ++i) all.insert(rows.emplace_back(std::to_string(i), i, i, "x").key);
  for (const char* secret : {"", "secret"}) {
    seal_.secret = secret;
    Write(rows);
    const std::string bytes = *ReadFile(file_->path());
    std::vector<IndexedRow> found;
    for (int64_t at = std::ssize(bytes) - 1; at >= 0; --at) {
      ASSERT_TRUE(file_->WriteAt(at, std::string(1, static_cast<char>(bytes[at] ^ 4))));
      EXPECT_FALSE(Search(all, found)) << "changed at " << at;
      ASSERT_TRUE(file_->WriteAt(at, bytes.substr(at, 1)));
    }
    for (int64_t size = std::ssize(bytes) - 1; size >= 0; --size) {
      ASSERT_EQ(ftruncate(file_->fd(), size), 0);
      EXPECT_FALSE(Search(all, found)) << "cut to " << size;
    }
    for (const IndexedRow& row : found) ASSERT_TRUE(std::ranges::binary_search(rows, row));
  }
}

TEST_F(IndexFile, CannotStandInForAnother) {
  const IndexedRow row{"a key that must not show", 0, 0, ""};
  std::vector<IndexedRow> found;
  Write({&row, 1});
  seal_.name = "other";
  EXPECT_FALSE(Search({row.key}, found));
  seal_.secret = "secret";
  Write({&row, 1});
  EXPECT_FALSE(ReadFile(file_->path())->contains(row.key));
  seal_.secret = "other";
  EXPECT_FALSE(Search({row.key}, found));
  EXPECT_TRUE(found.empty());
}

}  // namespace
}  // namespace firn::table
