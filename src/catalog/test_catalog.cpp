#include "catalog/test_catalog.h"

#include "catalog/test_rows.h"
#include "db/test_database.h"
#include "storage/folder_store.h"
#include "table/snapshot/snapshot_writer.h"

namespace firn::catalog {

void HookedStore::Before(std::string operation, std::string part, std::function<Status()> action) {
  const std::scoped_lock lock(mutex_);
  operation_ = std::move(operation);
  part_ = std::move(part);
  action_ = std::move(action);
}

Status HookedStore::Fire(std::string_view operation, std::string_view key) {
  if (watch) watch(operation, key);
  std::unique_lock lock(mutex_);
  if (!action_ || operation != operation_ || !key.contains(part_)) return {};
  const std::function<Status()> action = std::exchange(action_, nullptr);
  lock.unlock();
  return action();
}

Result<storage::ObjectInfo> HookedStore::Head(std::string_view key) {
  FIRN_TRY(Fire("head", key));
  return inner_->Head(key);
}

Result<std::shared_ptr<storage::ObjectReader>> HookedStore::Open(std::string_view key) {
  FIRN_TRY(Fire("get", key));
  return inner_->Open(key);
}

Result<std::string> HookedStore::Get(std::string_view key, int64_t limit) {
  FIRN_TRY(Fire("get", key));
  return inner_->Get(key, limit);
}

Result<std::unique_ptr<storage::ObjectWriter>> HookedStore::NewWriter(std::string_view key) {
  FIRN_TRY(Fire("write", key));
  return inner_->NewWriter(key);
}

Status HookedStore::Delete(std::string_view key) {
  FIRN_TRY(Fire("delete", key));
  return inner_->Delete(key);
}

db::Database::Work CountingDatabase::Counted(const Work& work, size_t* values) {
  class Counter final : public db::Session {
   public:
    explicit Counter(Session& inner) : inner_(inner) {}
    Result<std::vector<db::Row>> Query(std::string_view sql, db::Parameters parameters) override {
      return Count(parameters).Query(sql, parameters);
    }
    Result<int64_t> Execute(std::string_view sql, db::Parameters parameters) override {
      return Count(parameters).Execute(sql, parameters);
    }
    Status Send(std::string_view sql, db::Parameters parameters) override {
      return Count(parameters).Send(sql, parameters);
    }
    Status Require(std::string_view sql, db::Parameters parameters,
                   const Failure& refusal) override {
      return Count(parameters).Require(sql, parameters, refusal);
    }
    Status Script(const std::string& sql) override { return inner_.Script(sql); }
    std::string UnlockedRows(std::string_view table, std::string_view primary_key,
                             std::string_view selection) const override {
      return inner_.UnlockedRows(table, primary_key, selection);
    }

    int64_t calls = 0;
    size_t marks = 0;

   private:
    Session& Count(db::Parameters parameters) {
      ++calls;
      marks += parameters.size();
      return inner_;
    }

    Session& inner_;
  };
  return [this, &work, values](db::Session& session) {
    Counter counter(session);
    Status outcome = work(counter);
    statements += counter.calls;
    if (values != nullptr) *values = counter.marks;
    return outcome;
  };
}

Status CountingDatabase::Read(const Work& work) {
  Status outcome = inner_->Read(Counted(work));
  if (after_read) after_read();
  return outcome;
}

Status CountingDatabase::WriteFor(const db::Keys& keys, const Work& work) {
  FIRN_TRY(CheckWritable());
  if (before_write) FIRN_TRY(before_write());
  size_t values = 0;
  Status outcome = inner_->WriteFor(keys, Counted(work, &values));
  most_values_in_a_write = std::max<size_t>(most_values_in_a_write, values);
  return outcome;
}

CatalogTest::CatalogTest()
    : store(Must(storage::OpenFolderStore(folder.path() / "objects", folder.path() / "work"))),
      database(std::make_unique<CountingDatabase>(db::OpenTestDatabase(folder.path() / "db"))),
      catalog(std::make_unique<Catalog>(
          Context{*database, warehouse, manifests, clock, ids, features}, kMiB)) {
  Must(catalog->Open());
  const NamespaceName space{std::string(kDefaultBucket), {"n"}};
  Must(catalog->namespaces.Create(space, {}));
  const iceberg::Schema schema{0, {{1, "id", {iceberg::TypeId::kLong}}}};
  table_id = Must(catalog->committer.Create({space, "t"}, {schema}))->files.table_id();
}

table::TablePath CatalogTest::PlaceOf(const iceberg::DataFile& file) const {
  return {table_id, Must(Current()->files.PathOf(file.path))};
}

iceberg::DataFile CatalogTest::WriteRow(int64_t id) {
  const TablePtr table = Current();
  return WriteRows(table->files, ids, table->metadata.CurrentSchema(), {{id}});
}

iceberg::DataFile CatalogTest::WritePositionDelete(const iceberg::DataFile& target,
                                                   int64_t position) {
  return WritePositionDeletes(Current()->files, ids, target, {position});
}

iceberg::DataFile CatalogTest::WriteEqualityDelete(int64_t id) {
  iceberg::DataFile file = WriteRow(id);
  file.content = iceberg::Content::kEqualityDeletes;
  file.equality_ids = {1};
  return file;
}

CommitRequest CatalogTest::Prepare(std::string operation, std::vector<iceberg::DataFile> added,
                                   std::set<std::string> removed) {
  const TablePtr table = Current();
  const iceberg::Snapshot snapshot = Must(table::WriteSnapshot(
      catalog->tables.ManifestsOf(*table), table->metadata.Head(),
      {.operation = std::move(operation), .added = std::move(added), .removed = std::move(removed)},
      ids, clock.NowMs()));
  return {
      .requirements = {{iceberg::Requirement::Kind::kRefSnapshotId, "main", snapshot.parent_id}},
      .updates = {iceberg::AddSnapshot{snapshot}, iceberg::SetRef{"main", {snapshot.id}}},
      .receipt = std::to_string(snapshot.id)};
}

iceberg::DataFile CatalogTest::Append(int64_t id) {
  iceberg::DataFile file = WriteRow(id);
  Must(Commit(Prepare("append", {file})));
  return file;
}

std::vector<int64_t> CatalogTest::ReadIds() const {
  const TablePtr table = Current();
  std::vector<int64_t> found;
  for (const FoundRow& row :
       ReadSnapshot(catalog->tables.ManifestsOf(*table), table->metadata.Head(),
                    table->metadata.CurrentSchema())) {
    found.push_back(std::get<int64_t>(row.values[0]));
  }
  std::ranges::sort(found);
  return found;
}

}  // namespace firn::catalog
