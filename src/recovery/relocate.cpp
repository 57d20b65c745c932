#include "recovery/relocate.h"

#include "base/log.h"
#include "base/parallel.h"
#include "catalog/backup/reinstate.h"
#include "catalog/commit/metadata_path.h"
#include "catalog/files/encryption.h"
#include "storage/vault.h"
#include "table/table_copier.h"

namespace firn::recovery {
namespace {

using catalog::TableRecord;

constexpr int kParallelMoves = 4;
constexpr int kParallelFiles = 16;

struct Moved {
  std::optional<catalog::TableVersion> table;
  catalog::Paths paths;
  catalog::Checksums checksums;  // Of the files that are as they were.
};

class Relocation {
 public:
  Relocation(const catalog::Tables& tables, const catalog::Views& views, const table::Warehouse& to)
      : tables_(tables), views_(views), to_(to) {}

  Result<Moved> Move(const TableRecord& record) {
    const table::TableFiles from(context_.warehouse, record.id);
    const table::TableFiles files(to_, record.id);
    // What firn encrypted, the store now does.
    const storage::Encryption encryption = FIRN_TRY(catalog::EncryptionOf(from, context_));
    if (!encryption.algorithm.empty() &&
        FIRN_TRY(to_.vault->Of(files.Key("")))->encryption != encryption)
      FIRN_TRY(to_.vault->Protect(files.Folder(), encryption));
    Moved moved;
    if (record.metadata_path.empty()) return moved;
    catalog::TableVersion& table = moved.table.emplace(files, record.version + 1);
    std::string json;
    if (record.kind == catalog::Kind::kView) {
      iceberg::ViewMetadata view = FIRN_TRY(views_.Load(record)).metadata;
      if (view.location == from.Location()) view.location = files.Location();
      json = iceberg::ToJsonText(view);
    } else {
      table.metadata = FIRN_TRY(MoveSnapshots(record, files, moved));
      json = iceberg::ToJsonText(table.metadata);
    }
    const std::string path = catalog::NewMetadataPath(record.version, context_.ids);
    table.metadata_location = FIRN_TRY(files.Create(path, json));
    moved.paths.insert(path);
    return moved;
  }

  // What an earlier run left may have been erased or purged since.
  Status RemoveOthers(const std::string& table_id, const catalog::Paths& kept) const {
    const auto objects =
        FIRN_TRY(to_.store.List(table::TablePath{table_id, ""}.Key(), "", SIZE_MAX));
    return ParallelFor(objects.size(), kParallelFiles, [&](size_t i) {
      return kept.contains(table::TablePath::OfKey(objects[i].key)->path)
                 ? Status()
                 : to_.store.Delete(objects[i].key);
    });
  }

  Status CopyAuditLog(access::AuditLog& audit) {
    storage::ObjectStore& store = context_.warehouse.store;
    FIRN_TRY(audit.Ship());
    const auto objects = FIRN_TRY(store.List("audit/", "", SIZE_MAX));
    return ParallelFor(objects.size(), kParallelFiles, [&](size_t i) -> Status {
      FIRN_TRY(storage::Copy(*FIRN_TRY(store.Open(objects[i].key)), to_.store, objects[i].key,
                             storage::IfExists::kReplace,
                             [](std::string_view) { return Status(); }));
      return {};
    });
  }

  std::atomic<int64_t> bytes = 0;

 private:
  Result<iceberg::TableMetadata> MoveSnapshots(const TableRecord& record,
                                               const table::TableFiles& files, Moved& moved) {
    const catalog::TablePtr source = FIRN_TRY(tables_.Load(record));
    const catalog::Checksums recorded =
        FIRN_TRY(catalog::ChecksumsOf(context_.database, record.id));
    const auto checksum_of = [&](const std::string& path) {
      return recorded.contains(path) ? recorded.at(path) : "";
    };
    const auto progress = [&](int64_t more) {
      bytes += more;
      return Status();
    };
    const table::Manifests manifests = tables_.ManifestsOf(*source);
    table::MoveTarget target(to_.store, files.Folder(), files.Location());
    table::TableCopier copier(manifests, target, {checksum_of, progress});
    std::set<int64_t> all;
    for (const auto& snapshot : source->metadata.snapshots) all.insert(snapshot->id);
    catalog::TableVersion copy{files, 0, files.Uri(record.metadata_path),
                               FIRN_TRY(copier.Move(all, {}))};
    // Read back from the new place, which shows that the manifests there are whole.
    moved.paths.insert_range(FIRN_TRY(catalog::ReachableFilesOf(copy, context_.manifests)).paths);
    moved.paths.erase(record.metadata_path);
    for (const std::string& path : moved.paths) {
      if (!copier.IsRewritten(path) && !checksum_of(path).empty())
        moved.checksums[path] = checksum_of(path);
    }
    return std::move(copy.metadata);
  }

  const catalog::Tables& tables_;
  const catalog::Views& views_;
  const catalog::Context& context_ = tables_.context();
  const table::Warehouse& to_;
};

}  // namespace

Result<JsonObject> Relocate(catalog::Catalog& catalog, const table::Warehouse& to,
                            const db::Database::Work& also) {
  db::Database& database = catalog.context.database;
  const std::vector<std::string> ids = FIRN_TRY(catalog::AllTableIds(database));
  Relocation relocation(catalog.tables, catalog.views, to);
  std::vector<Moved> moves(ids.size());
  FIRN_TRY(ParallelFor(ids.size(), kParallelMoves, [&](size_t i) -> Status {
    const TableRecord record = FIRN_TRY(catalog.tables.FindById(ids[i]));
    if (record.state == catalog::TableState::kPurged) return {};
    Result<Moved> moved = relocation.Move(record);
    // Its client may have deleted its files.
    if (record.state == catalog::TableState::kDropped && !moved &&
        (moved.error().code == catalog::kBrokenMetadata || Is(moved, ErrorKind::kNotFound)))
      return {};
    moves[i] = FIRN_TRY(Within(record.name.ToString(), std::move(moved)));
    Log(LogLevel::kInfo, "copied {}", record.name.ToString());
    return {};
  }));
  FIRN_TRY(ParallelFor(ids.size(), kParallelMoves,
                       [&](size_t i) { return relocation.RemoveOthers(ids[i], moves[i].paths); }));
  JsonObject report{{"storage", to.Uri("")},
                    {"tables", 0},
                    {"files", 0},
                    {"bytes_copied", relocation.bytes.load()}};
  std::vector<db::Database::Work> switches;
  for (catalog::Feature* feature : catalog.context.features) {
    if (auto work = FIRN_TRY(feature->Relocate(to.store, report)))
      switches.push_back(std::move(work));
  }
  FIRN_TRY(relocation.CopyAuditLog(catalog.audit));

  FIRN_TRY(database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(catalog::ForgetAllFiles(session));
    for (const Moved& moved : moves) {
      if (!moved.table) continue;
      FIRN_TRY(catalog::Reinstate(session, catalog, *moved.table, moved.paths));
      FIRN_TRY(catalog::RecordChecksums(session, moved.table->files.table_id(), moved.checksums));
      FIRN_TRY(catalog::MoveLocks(session, *moved.table));
      ++report["tables"].as_int64();
      report["files"].as_int64() += std::ssize(moved.paths);
    }
    for (const db::Database::Work& work : switches) FIRN_TRY(work(session));
    FIRN_TRY(catalog::CatalogBackup::ForgetFiles(session));
    return also(session);
  }));
  return report;
}

}  // namespace firn::recovery
