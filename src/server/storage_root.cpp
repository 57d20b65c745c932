#include "server/storage_root.h"

#include "base/ids.h"
#include "base/text.h"
#include "storage/folder_store.h"
#include "storage/s3_store.h"
#include "storage/s3_uri.h"

namespace firn::server {
namespace {

constexpr std::string_view kMigrations[] = {R"(
CREATE TABLE storage_root (
  in_folder BIGINT NOT NULL,
  bucket TEXT NOT NULL,
  prefix TEXT NOT NULL
);
)"};

constexpr std::string_view kRecorded = "SELECT in_folder, bucket, prefix FROM storage_root";

Result<storage::S3Uri> ParseRoot(const std::string& text) {
  std::optional<storage::S3Uri> uri = storage::S3Uri::Parse(text);
  if (!uri)
    return Invalid("--storage is '{}'; write it as s3://BUCKET or s3://BUCKET/PREFIX", text);
  if (uri->key.empty()) return *uri;
  if (!uri->key.ends_with('/')) uri->key += '/';
  FIRN_TRY(Within("--storage", storage::CheckKey(uri->key)));
  // Clients read these in a table's location as a URL's query, fragment or escape.
  if (uri->key.find_first_of("?#%") != std::string::npos) {
    return Invalid("the prefix in --storage cannot hold ?, # or %");
  }
  return *uri;
}

}  // namespace

Result<StorageRoot> OpenStorage(const DataFolder& folder, db::Database& database,
                                const std::string& requested) {
  FIRN_TRY(db::Migrate(database, "server", kMigrations));
  const auto recorded = FIRN_TRY(database.QueryOne(kRecorded));
  bool in_folder = requested.empty();
  // No ordinary AWS bucket may end like this, so a client that strays to AWS reaches nobody's.
  storage::S3Uri root{fmt::format("firn-{}--table-s3", Hex(SecretBytes(4))), ""};
  if (!in_folder) root = FIRN_TRY(ParseRoot(requested));
  if (recorded) {
    const storage::S3Uri fixed{recorded->Text(1), recorded->Text(2)};
    const bool was_in_folder = recorded->Int(0) != 0;
    if (!in_folder && (was_in_folder || fixed.bucket != root.bucket || fixed.key != root.key)) {
      return Invalid(
          "the tables of {} are in {}, and --storage cannot move them; leave it out, or use "
          "another --data folder",
          folder.root.string(),
          was_in_folder ? folder.Objects().string()
                        : fmt::format("s3://{}/{}", fixed.bucket, fixed.key));
    }
    in_folder = was_in_folder;
    root = fixed;
  }
  auto store = FIRN_TRY(in_folder ? storage::OpenFolderStore(folder.Objects() / root.bucket,
                                                             folder.Objects() / ".work")
                                  : storage::OpenS3Store(root.bucket, root.key, folder.Scratch()));
  if (!recorded) {
    FIRN_TRY(database.Execute("INSERT INTO storage_root VALUES (?, ?, ?)",
                              {int64_t{in_folder}, root.bucket, root.key}));
  }
  return StorageRoot{std::move(store), std::move(root.bucket), std::move(root.key)};
}

Result<StorageRoot> ReadStorage(const DataFolder& folder, db::Database& database) {
  const auto recorded = FIRN_TRY(database.QueryOne(kRecorded));
  if (!recorded) return Invalid("no server has started on {}", folder.root.string());
  StorageRoot root{nullptr, recorded->Text(1), recorded->Text(2)};
  root.store = recorded->Int(0) != 0 ? storage::ReadFolderStore(folder.Objects() / root.bucket)
                                     : storage::S3Bucket(root.bucket, root.prefix);
  return root;
}

}  // namespace firn::server
