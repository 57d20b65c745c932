#include "server/storage_root.h"

#include "base/ids.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/encrypted_store.h"
#include "storage/folder_store.h"
#include "storage/key_file.h"
#include "storage/s3_store.h"
#include "storage/s3_uri.h"

namespace firn::server {
namespace {

constexpr std::string_view kMigrations[] = {
    R"(
CREATE TABLE storage_root (
  in_folder BIGINT NOT NULL,
  bucket TEXT NOT NULL,
  prefix TEXT NOT NULL
);
)",
    "ALTER TABLE storage_root ADD COLUMN key_file TEXT NOT NULL DEFAULT '';"};

constexpr std::string_view kRecorded =
    "SELECT in_folder, bucket, prefix, key_file FROM storage_root";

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

// `parts` is null for a reader.
StorageRoot InFolder(std::string bucket, const std::shared_ptr<storage::ObjectStore>& plain,
                     const Path& key_file, std::unique_ptr<storage::ObjectStore> parts) {
  auto vault = std::make_unique<storage::Vault>(plain, storage::Vault::By::kFirn, key_file);
  auto store = storage::EncryptedStore(plain, *vault, std::move(parts));
  return {std::move(vault), std::move(store), std::move(bucket)};
}

Result<StorageRoot> OpenFolder(const DataFolder& folder, const std::string& bucket,
                               const Path& given_key, const Path& recorded_key) {
  const Path work = folder.Objects() / ".work";
  const std::shared_ptr plain = FIRN_TRY(storage::OpenFolderStore(folder.Objects() / bucket, work));
  auto parts = FIRN_TRY(storage::OpenFolderStore(work / "encrypted/parts", work / "encrypted"));
  if (!given_key.empty() && recorded_key.empty() && !std::filesystem::exists(given_key)) {
    FIRN_TRY(storage::AddToKeyFile(given_key));
    Log(LogLevel::kWarning,
        "made the key file {}; back it up, as new tables cannot be read without it",
        given_key.string());
  }
  StorageRoot root =
      InFolder(bucket, plain, given_key.empty() ? recorded_key : given_key, std::move(parts));
  if (!given_key.empty()) {
    FIRN_TRY(Within("--encryption-key", root.vault->CheckKeyFile()));
  } else if (!recorded_key.empty()) {
    LogIfFailed("opening the key file", root.vault->CheckKeyFile());
  }
  return root;
}

Result<StorageRoot> OpenBucket(const DataFolder& folder, const storage::S3Uri& uri,
                               const Path& given_key) {
  if (!given_key.empty())
    return Invalid(
        "--encryption-key is for tables in a folder; on S3 the store encrypts them, as "
        "PutTableBucketEncryption asks");
  auto vault = std::make_unique<storage::Vault>(storage::S3Bucket(uri.bucket, uri.key),
                                                storage::Vault::By::kStore);
  auto store = FIRN_TRY(storage::OpenS3Store(uri.bucket, uri.key, folder.Scratch(), vault.get()));
  return StorageRoot{std::move(vault), std::move(store), uri.bucket, uri.key};
}

}  // namespace

Result<StorageRoot> OpenStorage(const DataFolder& folder, db::Database& database,
                                const std::string& requested, const Path& key_file) {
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
  const Path given_key = key_file.empty() ? key_file : std::filesystem::absolute(key_file);
  const Path recorded_key = recorded ? recorded->Text(3) : "";
  StorageRoot opened = FIRN_TRY(in_folder ? OpenFolder(folder, root.bucket, given_key, recorded_key)
                                          : OpenBucket(folder, root, given_key));
  if (!recorded) {
    FIRN_TRY(database.Execute("INSERT INTO storage_root VALUES (?, ?, ?, '')",
                              {int64_t{in_folder}, root.bucket, root.key}));
  }
  if (!given_key.empty() && given_key != recorded_key)
    FIRN_TRY(database.Execute("UPDATE storage_root SET key_file = ?", {given_key.string()}));
  return opened;
}

Result<StorageRoot> ReadStorage(const DataFolder& folder, db::Database& database) {
  const auto recorded = FIRN_TRY(database.QueryOne(kRecorded));
  if (!recorded) return Invalid("no server has started on {}", folder.root.string());
  const std::string bucket = recorded->Text(1);
  if (recorded->Int(0) == 0)
    return StorageRoot{nullptr, storage::S3Bucket(bucket, recorded->Text(2)), bucket,
                       recorded->Text(2)};
  return InFolder(bucket, storage::ReadFolderStore(folder.Objects() / bucket), recorded->Text(3),
                  nullptr);
}

}  // namespace firn::server
