#include "table/snapshot/scan.h"

#include "base/test_support.h"
#include "iceberg/path_rewrite.h"

namespace firn::table {
namespace {

// An empty bound is absent.
iceberg::ManifestEntry DeletesBetween(const std::string& lower, const std::string& upper) {
  iceberg::DataFile file{.content = iceberg::Content::kPositionDeletes, .path = "own/deletes"};
  if (!lower.empty()) file.lower_bounds = {{kDeletedPathId, lower}};
  if (!upper.empty()) file.upper_bounds = {{kDeletedPathId, upper}};
  return {.snapshot_id = 1, .sequence_number = 1, .file_sequence_number = 1, .file = file};
}

TEST(DeleteIndex, GoesByTheBoundsOnPaths) {
  struct Case {
    std::string lower, upper, path;
    bool reaches;
  };
  const Case cases[] = {
      {"b1", "d1", "b1", true},  {"b1", "d1", "c", true},      {"b1", "d1", "d1", true},
      {"b1", "d1", "b0", false}, {"b1", "d1", "d2", false},    {"b", "d", "d9", true},
      {"b1", "b1", "b1", true},  {"b1", "b1", "b2", false},    {"b1", "", "a", true},
      {"", "", "a", true},       {"a", "\xc3\xa9", "z", true},
  };
  const iceberg::TableMetadata table;
  for (const auto& [lower, upper, path, reaches] : cases) {
    DeleteIndex index(table);
    index.Add(std::make_shared<const iceberg::ManifestEntry>(DeletesBetween(lower, upper)));
    EXPECT_EQ(index.For({.sequence_number = 1, .file = {.path = path}}).size(), reaches ? 1U : 0U)
        << path << " in " << lower << " to " << upper;
    EXPECT_TRUE(index.For({.sequence_number = 2, .file = {.path = path}}).empty());
  }
}

TEST(PathBounds, MoveWithACopyOnlyIfBothDo) {
  const iceberg::Rewritten rewritten{1};
  const iceberg::PathChange change{
      [](std::string_view uri) {
        return uri.starts_with("own/") ? std::optional("z/" + std::string(uri)) : std::nullopt;
      },
      [&](std::string_view) { return &rewritten; }};
  const auto copy = [&](const iceberg::ManifestEntry& entry) {
    const std::string bytes = Must(iceberg::EncodeManifest({&entry, 1}, {}, {}, 2));
    return Must(iceberg::DecodeManifest(Must(iceberg::RewriteManifestPaths(bytes, change)),
                                        {.has_deletes = true}, {}))
        .at(0)
        .file;
  };
  EXPECT_EQ(copy(DeletesBetween("own/a", "own/b")).lower_bounds,
            DeletesBetween("z/own/a", "").file.lower_bounds);
  const iceberg::DataFile mixed = copy(DeletesBetween("own/a", "source/b"));
  EXPECT_TRUE(mixed.lower_bounds.empty() && mixed.upper_bounds.empty());
}

}  // namespace
}  // namespace firn::table
