#pragma once

#include <set>

#include "base/json.h"
#include "storage/external_files.h"
#include "table/table_files.h"

namespace firn::imports {

// So that what an import knows of them fits in memory.
inline constexpr size_t kMaxFiles = 250'000;

// The server's own places, which no import may read.
struct Home {
  const table::Warehouse& warehouse;
  std::string data_folder;  // A resolved URI.

  bool Holds(std::string_view uri) const;
};

// What one import may read. A source's metadata can name any file, so every read passes here.
class SourceAccess final : public table::LinkedFiles {
 public:
  // `allowed` are the bucket's locations. A trusted caller may also read what Trust is given.
  SourceAccess(const Home& home, std::vector<std::string> allowed, bool is_trusted,
               const storage::S3Options& s3)
      : home_(home),
        allowed_(std::move(allowed)),
        is_trusted_(is_trusted),
        is_other_store_(!s3.endpoint.empty()),
        is_server_reach_unproven_(is_other_store_ || !s3.access_key.empty()),
        external_files_(s3) {}

  // Of a folder that the source is said to lie in. Not while other threads read.
  Status Trust(std::string_view folder);
  // What to link for a file that is to stay where it is: `root` if it lies in that, or else itself.
  Result<std::string> LinkFor(std::string_view uri, std::string_view root);

  Status Permit(std::string_view uri) const;
  Result<std::shared_ptr<storage::ObjectReader>> Open(std::string_view uri) const;
  Result<std::string> Read(std::string_view uri) const;
  Result<Json> ReadJson(std::string_view uri) const;
  // As ExternalFiles's.
  Result<std::vector<storage::ObjectInfo>> List(std::string_view folder) const;
  Result<std::vector<storage::ObjectInfo>> ListChecked(std::string_view folder) const;
  Result<std::vector<storage::ObjectInfo>> ListPage(std::string_view folder, std::string_view after,
                                                    size_t limit) const;
  Result<bool> HasFiles(std::string_view folder) const;

  // The nearest folder above that holds a table's log, as far up as partitions go. Empty if none.
  std::string TableAbove(std::string_view folder) const;

  Result<bool> Covers(std::string_view, std::string_view) const override { return true; }
  Result<std::shared_ptr<storage::ObjectReader>> Open(std::string_view,
                                                      std::string_view uri) const override {
    return Open(FIRN_TRY(storage::NormalUri(uri)));
  }

 private:
  // Files in place are read with the server's own settings, and not with the import's.
  Status ProveServerReaches(std::string_view uri);

  const Home& home_;
  const std::vector<std::string> allowed_;
  const bool is_trusted_;
  const bool is_other_store_;
  bool is_server_reach_unproven_;
  std::set<std::string, std::less<>> trusted_;
  const storage::ExternalFiles external_files_;
};

}  // namespace firn::imports
