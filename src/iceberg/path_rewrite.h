#pragma once

#include <functional>
#include <optional>
#include <string>

#include "iceberg/table_metadata.h"

// Gives Iceberg's files other paths, and leaves all else in them as it is.
namespace firn::iceberg {

// What has become of a file that was itself rewritten.
struct Rewritten {
  int64_t size = 0;
  std::string format;  // Empty if it is the same.
};

struct PathChange {
  // Nothing for a URI that stays.
  std::function<std::optional<std::string>(std::string_view uri)> moved;
  std::function<const Rewritten*(std::string_view uri)> rewritten;
};

// Of a manifest or a manifest list.
Result<std::string> RewriteManifestPaths(std::string_view bytes, const PathChange& change);
// Every blob keeps its offset.
Result<std::string> RewritePuffinPaths(std::string bytes, const PathChange& change);
// Without its metadata log.
TableMetadata RewriteMetadataPaths(TableMetadata table, const PathChange& change);

}  // namespace firn::iceberg
