#pragma once

#include <functional>

#include "base/test_support.h"
#include "catalog/catalog.h"

namespace firn::catalog {

// Calls hooks around the real store's operations, to run a rival at an exact moment or to fail.
class HookedStore final : public storage::ObjectStore {
 public:
  explicit HookedStore(std::unique_ptr<ObjectStore> inner) : inner_(std::move(inner)) {}
  // Runs `action` once, before the next "head", "get", "write" or "delete" of a key that holds
  // `part`. An error from it fails that call.
  void Before(std::string operation, std::string part, std::function<Status()> action);

  // Is told of each such call.
  std::function<void(std::string_view operation, std::string_view key)> watch;

  Result<storage::ObjectInfo> Head(std::string_view key) override;
  Result<std::shared_ptr<storage::ObjectReader>> Open(std::string_view key) override;
  Result<std::string> Get(std::string_view key, int64_t limit) override;
  Result<std::unique_ptr<storage::ObjectWriter>> NewWriter(std::string_view key) override;
  Status Delete(std::string_view key) override;
  Result<std::vector<storage::ObjectInfo>> List(std::string_view prefix, std::string_view after,
                                                size_t limit) override {
    return inner_->List(prefix, after, limit);
  }
  Result<std::string> BeginUpload(std::string_view key) override {
    return inner_->BeginUpload(key);
  }
  Result<std::unique_ptr<storage::ObjectWriter>> NewPartWriter(std::string_view key,
                                                               std::string_view upload,
                                                               int number) override {
    return inner_->NewPartWriter(key, upload, number);
  }
  Result<storage::ObjectInfo> FinishUpload(std::string_view key, std::string_view upload,
                                           std::span<const storage::Part> parts,
                                           storage::IfExists if_exists) override {
    return inner_->FinishUpload(key, upload, parts, if_exists);
  }
  Status AbortUpload(std::string_view key, std::string_view upload) override {
    return inner_->AbortUpload(key, upload);
  }

 private:
  Status Fire(std::string_view operation, std::string_view key);

  std::unique_ptr<ObjectStore> inner_;
  std::mutex mutex_;
  std::string operation_;
  std::string part_;
  std::function<Status()> action_;
};

// Counts what is asked of the real database, and can fail a write.
class CountingDatabase final : public db::Database {
 public:
  explicit CountingDatabase(std::unique_ptr<Database> inner) : inner_(std::move(inner)) {}

  Status Read(const Work& work) override;
  Status Write(const Work& work) override { return WriteFor({}, work); }
  Status WriteFor(const db::Keys& keys, const Work& work) override;
  Status ReadDuring(db::Session& writing, const Work& work) override {
    return inner_->ReadDuring(writing, work);
  }
  Status Scrub() override { return inner_->Scrub(); }
  bool IsShared() const override { return inner_->IsShared(); }

  std::atomic<int64_t> statements = 0;
  std::atomic<size_t> most_values_in_a_write = 0;  // Of all its statements' parameters.
  std::function<Status()> before_write;
  std::function<void()> after_read;

 private:
  Work Counted(const Work& work, size_t* values = nullptr);

  std::unique_ptr<Database> inner_;
};

// A real catalog on a folder, with one table that has a column `id`.
class CatalogTest : public testing::Test {
 protected:
  CatalogTest();

  TablePtr Current() const { return Must(catalog->tables.LoadById(table_id)); }
  table::TablePath PlaceOf(const iceberg::DataFile& file) const;
  iceberg::DataFile WriteRow(int64_t id);
  iceberg::DataFile WritePositionDelete(const iceberg::DataFile& target, int64_t position);
  iceberg::DataFile WriteEqualityDelete(int64_t id);
  // Writes the snapshot's files now, as a client would, and commits nothing.
  CommitRequest Prepare(std::string operation, std::vector<iceberg::DataFile> added,
                        std::set<std::string> removed = {});
  Result<TablePtr> Commit(const CommitRequest& request) const {
    return catalog->committer.Commit(table_id, request);
  }
  iceberg::DataFile Append(int64_t id);
  // Of the head's rows, sorted.
  std::vector<int64_t> ReadIds() const;

  TempFolder folder;
  ManualClock clock;
  SeededIds ids{1};
  HookedStore store;
  table::Warehouse warehouse{store, "bucket", "root/"};
  table::ManifestCache manifests{kMiB};
  std::unique_ptr<CountingDatabase> database;
  Features features;
  std::unique_ptr<Catalog> catalog;
  std::string table_id;
};

}  // namespace firn::catalog
