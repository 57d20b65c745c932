#include "table/index/index_builder.h"

#include <arrow/record_batch.h>

#include "base/digest.h"
#include "base/log.h"
#include "base/text.h"
#include "storage/vault.h"
#include "table/settings.h"
#include "table/snapshot/scan.h"

namespace firn::table {
namespace {

constexpr size_t kNameBytes = 16;

std::vector<int32_t> IdsOf(const KeyColumns& columns) {
  std::vector<int32_t> ids = columns.key;
  if (columns.carried != 0) ids.push_back(columns.carried);
  return ids;
}

std::string NameOfFile(const iceberg::Schema& schema, const KeyColumns& columns, std::string text) {
  for (const int32_t id : IdsOf(columns)) {
    const iceberg::Field* field = schema.Find(id);
    text += fmt::format("\n{} {}", id, field == nullptr ? "" : field->type.ToString());
  }
  return Hex(DigestOf(DigestKind::kSha256, text).substr(0, kNameBytes));
}

}  // namespace

std::string IndexName(const iceberg::TableMetadata& table, const KeyColumns& columns,
                      const iceberg::ManifestEntry& data) {
  const iceberg::Schema& schema = table.CurrentSchema();
  const iceberg::DataFile& file = data.file;
  // firn never uses a name twice. Another writer may, once the earlier file has left the table.
  if (IsRewritten(file.path) || LastSegment(file.path).starts_with("load-"))
    return NameOfFile(schema, columns, file.path);
  const auto mapping = table.properties.find("schema.name-mapping.default");
  return NameOfFile(schema, columns,
                    fmt::format("{}\n{} {} {}\n{}", file.path, file.size, file.record_count,
                                data.snapshot_id.value_or(0),
                                mapping == table.properties.end() ? "" : mapping->second));
}

Result<std::string> IndexSecret(const TableFiles& files) {
  if (files.vault() == nullptr) return "";
  const auto protection = FIRN_TRY(files.vault()->Of(files.Key("data")));
  if (protection->encryption.algorithm.empty()) return "";
  // Where the store encrypts, firn has no key of the table's own.
  return files.indexes()->secret() + FIRN_TRY(protection->data_key);
}

KeyColumns UseKey(const Manifests& table, const KeyColumns& wanted) {
  IndexCache* cache = table.files().indexes();
  if (cache == nullptr) return wanted;
  const std::string& table_id = table.files().table_id();
  KeyColumns used = cache->Use(table_id, wanted);
  if (used == wanted || table.metadata().CurrentSchema().Find(used.carried) != nullptr) return used;
  // New files lack the column that only earlier searches needed, and would get no index.
  cache->Retire(table_id, used);
  return UseKey(table, wanted);
}

IndexCache::Hold HoldNewIndexes(const TableFiles& files) {
  return files.indexes() == nullptr ? nullptr : files.indexes()->HoldNew(files.table_id());
}

IndexBuilder::IndexBuilder(const TableFiles& files, const iceberg::Schema& schema,
                           KeyColumns columns, Resources resources)
    : files_(files),
      schema_(schema),
      columns_(std::move(columns)),
      scratch_(resources.scratch),
      sorter_(std::move(resources)) {}

Status IndexBuilder::Add(const arrow::RecordBatch& batch) {
  const int64_t first = std::exchange(rows_, rows_ + batch.num_rows());
  return sorter_.Add(FIRN_TRY(KeyRows::Of(batch, schema_, columns_, first)));
}

Result<bool> IndexBuilder::Finish(const std::string& name) {
  const auto scratch = FIRN_TRY(storage::ScratchFile::Create(scratch_, 0600));
  IndexWriter writer(scratch->file(), {name, FIRN_TRY(IndexSecret(files_))},
                     HasExtras(schema_, columns_));
  const auto write = [&](const Batch& sorted) -> Status {
    const KeyRows rows(*sorted);
    for (int64_t row = 0; row < sorted->num_rows(); ++row) FIRN_TRY(writer.Add(rows[row]));
    return {};
  };
  FIRN_TRY(sorter_.Drain(write, true));
  const int64_t bytes = FIRN_TRY(writer.Finish());
  return files_.indexes()->Add({files_.table_id(), columns_, name}, *scratch, bytes, rows_);
}

NewIndexes::NewIndexes(const TableFiles& files, const iceberg::Schema& schema,
                       int64_t expected_rows, const Resources& resources)
    : schema_(schema) {
  if (files.indexes() == nullptr) return;
  const std::vector<KeyColumns> in_use = files.indexes()->InUse(files.table_id());
  for (const KeyColumns& columns : in_use) {
    const auto is_written = [&](int32_t id) { return schema.Find(id) != nullptr; };
    if (std::ranges::all_of(IdsOf(columns), is_written) &&
        files.indexes()->MakeRoom({files.table_id(), columns}, expected_rows)) {
      builders_.emplace_back(
          files, schema, columns,
          Resources{1, resources.memory / 4 / std::ssize(in_use), resources.scratch});
    }
  }
}

void NewIndexes::Add(const arrow::RecordBatch& batch) {
  builders_.remove_if([&](IndexBuilder& builder) {
    const Status added = builder.Add(batch);
    LogIfFailed("indexing a new file", added);
    return !added;
  });
}

void NewIndexes::Finish(std::string_view uri) {
  for (IndexBuilder& builder : builders_) {
    LogIfFailed("indexing a new file",
                builder.Finish(NameOfFile(schema_, builder.columns(), std::string(uri)))
                    .transform([](bool) {}));
  }
}

}  // namespace firn::table
