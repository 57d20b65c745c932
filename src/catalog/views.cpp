#include "catalog/views.h"

#include "base/log.h"
#include "base/text.h"
#include "catalog/files/references.h"

namespace firn::catalog {
namespace {

constexpr int kMaxViewAttempts = 20;

}  // namespace

Result<StoredView> Views::Create(const TableName& name,
                                 std::span<const iceberg::ViewUpdate> updates) {
  const std::string id = context_.ids.Uuid();
  auto metadata =
      FIRN_TRY(iceberg::ApplyViewUpdates({.uuid = id}, updates, context_.clock.NowMs()));
  return Write(FIRN_TRY(tables_.Reserve(name, id, TableState::kStaged, Kind::kView)),
               std::move(metadata));
}

Result<StoredView> Views::Load(const TableRecord& record) const {
  const table::TableFiles files(context_.warehouse, record.id);
  std::string location = files.Uri(record.metadata_path);
  auto metadata =
      files.ReadUnzipped(location, kMaxMetadataBytes).and_then(iceberg::ParseViewMetadata);
  if (metadata) return StoredView{std::move(location), *std::move(metadata)};
  return Unavailable("cannot load {} from {}: {}", record.name.ToString(), location,
                     metadata.error());
}

Result<StoredView> Views::Commit(std::string_view view_id, const std::optional<std::string>& uuid,
                                 std::span<const iceberg::ViewUpdate> updates) {
  for (int attempt = 0; attempt < kMaxViewAttempts; ++attempt) {
    const TableRecord record = FIRN_TRY(tables_.FindById(view_id));
    if (record.state != TableState::kLive) return NoSuchView(record.name.ToString());
    StoredView base = FIRN_TRY(Load(record));
    if (uuid && !EqualsIgnoringCase(*uuid, base.metadata.uuid)) {
      return Conflict("Requirement failed: view UUID does not match: expected {} != {}",
                      base.metadata.uuid, *uuid);
    }
    if (updates.empty()) return base;
    auto next = FIRN_TRY(iceberg::ApplyViewUpdates(base.metadata, updates, context_.clock.NowMs()));
    Result<StoredView> stored = Write(record, std::move(next));
    if (stored || stored.error().code != kLostSwap) return stored;
  }
  return Conflict("the view kept changing during the commit; send it again");
}

Result<StoredView> Views::Register(const TableName& name, std::string_view metadata_uri) {
  TableRecord record = FIRN_TRY(tables_.FindForRegistering(name, metadata_uri, Kind::kView));
  record.name = name;
  record.metadata_path =
      FIRN_TRY(table::TableFiles(context_.warehouse, record.id).PathOf(metadata_uri));
  Result<StoredView> view = Load(record);
  if (!view) return Invalid("{}", view.error());
  FIRN_TRY(context_.database.Write(Publishing(record, record.metadata_path)));
  return view;
}

// A view holds no data, so its location is only a label. Its metadata stays in firn's folder.
Result<std::string> Views::Store(const TableRecord& record, iceberg::ViewMetadata& metadata) {
  const table::TableFiles files(context_.warehouse, record.id);
  if (metadata.location.empty()) metadata.location = files.Location();
  const std::string json = iceberg::ToJsonText(metadata);
  if (std::ssize(json) > kMaxMetadataBytes) {
    return TooLarge("the view's metadata is too large; lower version.history.num-entries");
  }
  std::string path =
      fmt::format("metadata/{:05}-{}.metadata.json", record.version, context_.ids.Uuid());
  FIRN_TRY(files.Create(path, json));
  return path;
}

Result<db::Database::Work> Views::Prepare(const TableRecord& record,
                                          iceberg::ViewMetadata metadata) {
  return Publishing(record, FIRN_TRY(Store(record, metadata)));
}

Result<StoredView> Views::Write(const TableRecord& record, iceberg::ViewMetadata metadata) {
  const table::TableFiles files(context_.warehouse, record.id);
  const std::string path = FIRN_TRY(Store(record, metadata));
  const Status published = context_.database.Write(Publishing(record, path));
  if (!published && !Is(published, ErrorKind::kOutcomeUnknown)) {
    LogIfFailed("removing unused metadata", files.store().Delete(files.Key(path)));
  }
  FIRN_TRY(published);
  return StoredView{files.Uri(path), std::move(metadata)};
}

db::Database::Work Views::Publishing(const TableRecord& record, const std::string& path) {
  const TableRecord next{.name = record.name,
                         .version = record.version + 1,
                         .metadata_path = path,
                         .modified_ms = context_.clock.NowMs()};
  return [=, this](db::Session& session) -> Status {
    FIRN_TRY(SwapVersion(session, record, next));
    return AddReferences(session, {context_.warehouse, record.id}, {path}, next.version);
  };
}

}  // namespace firn::catalog
