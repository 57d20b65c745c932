#include "catalog/commit/metadata_path.h"

#include "base/test_support.h"

namespace firn::catalog {
namespace {

TEST(MetadataFileNumber, ReadsEveryVersionThatAStreamCanReach) {
  SeededIds ids(1);
  for (const int64_t version : {0L, 99'999L, 9'999'999L, 10'000'000L, 123'456'789'012L})
    EXPECT_EQ(MetadataFileNumber(NewMetadataPath(version, ids)), version);
  EXPECT_EQ(MetadataFileNumber("metadata/12345678-1111-2222-3333-444444444444.metadata.json"),
            std::nullopt);
}

}  // namespace
}  // namespace firn::catalog
