#include "catalog/tables.h"

#include <algorithm>

#include "base/log.h"
#include "base/text.h"
#include "catalog/commit/locks.h"
#include "catalog/drops.h"
#include "catalog/feature.h"
#include "catalog/files/encryption.h"
#include "catalog/files/tiering.h"
#include "catalog/namespaces.h"
#include "catalog/reserved_names.h"
#include "storage/vault.h"

namespace firn::catalog {
namespace {

// In the order of TableState.
constexpr std::string_view kStates[] = {"staged", "live", "dropped", "released", "purged"};

const char* WordFor(Kind kind) { return kind == Kind::kView ? "view" : "table"; }
const char* TitleOf(Kind kind) { return kind == Kind::kView ? "View" : "Table"; }

Failure NoSuch(Kind kind, const TableName& name) {
  return kind == Kind::kView ? NoSuchView(name.ToString()) : NoSuchTable(name.ToString());
}

Result<std::vector<TableRecord>> Select(db::Session& session, std::string_view condition,
                                        db::Parameters parameters) {
  constexpr std::string_view kSelect =
      "SELECT id, bucket, namespace, name, state, version, metadata_path, overwrites, kind, "
      "created_ms, modified_ms, source, is_tiered FROM tables WHERE ";
  std::vector<TableRecord> records;
  for (const db::Row& row :
       FIRN_TRY(session.Query(std::string(kSelect).append(condition), parameters))) {
    records.push_back({row.Text(0),
                       {NamespaceName::FromJoined(row.Text(1), row.Text(2)), row.Text(3)},
                       row.Text(8) == "view" ? Kind::kView : Kind::kTable,
                       static_cast<TableState>(std::ranges::find(kStates, row.Text(4)) - kStates),
                       row.Int(5),
                       row.Text(6),
                       row.Int(7),
                       row.Int(9),
                       row.Int(10),
                       row.Text(11),
                       row.Int(12) != 0});
  }
  return records;
}

// Of either kind.
Result<std::optional<TableRecord>> FindLive(db::Session& session, const TableName& name) {
  if (!CheckName(name)) return std::nullopt;
  auto records =
      FIRN_TRY(Select(session, "bucket = ? AND namespace = ? AND name = ? AND state = 'live'",
                      {name.space.bucket, name.space.Joined(), name.name}));
  if (records.empty()) return std::nullopt;
  return std::move(records.front());
}

Status Confirm(db::Session& session, const TableRecord& record, IfChanged if_changed) {
  const TableRecord now = FIRN_TRY(Select(session, "id = ?", {record.id})).at(0);
  if (now.state != record.state || now.name != record.name) return NoSuch(record.kind, record.name);
  if (if_changed == IfChanged::kFail && now.version != record.version) return LostSwap();
  return {};
}

}  // namespace

std::string_view NameOf(TableState state) { return kStates[static_cast<size_t>(state)]; }

Failure LostSwap() { return Coded(kLostSwap, Conflict("the table changed meanwhile")); }

// Clients match Java's messages.
Status RequireFreeName(db::Session& session, const TableName& name, Kind kind) {
  FIRN_TRY(ReadNamespace(session, name.space));
  FIRN_TRY(CheckName(name));
  const std::optional<TableRecord> rival = FIRN_TRY(FindLive(session, name));
  if (!rival) return CheckHidesNothing(session, name);
  return AlreadyExists(
      "{} {}already exists: {}", TitleOf(rival->kind), rival->kind == kind ? "" : "with same name ",
      Message::Naming(rival->kind == Kind::kView ? Mention::Kind::kView : Mention::Kind::kTable,
                      name.ToString()));
}

Status SwapVersion(db::Session& session, const TableRecord& record, const TableRecord& next,
                   access::Save save) {
  // An erasure leaves a dropped table dropped, and with the time of its drop.
  const bool stays_dropped = next.state == TableState::kDropped;
  const int64_t modified_ms = stays_dropped ? record.modified_ms : next.modified_ms;
  FIRN_TRY(
      session.Require("UPDATE tables SET version = ?, metadata_path = ?, modified_ms = ?, "
                      "unswept_ms = COALESCE(unswept_ms, ?) "
                      "WHERE id = ? AND version = ? AND overwrites = ? AND state = ?",
                      {next.version, next.metadata_path, modified_ms, next.modified_ms, record.id,
                       record.version, record.overwrites, NameOf(record.state)},
                      LostSwap()));
  if (record.state == TableState::kLive || stays_dropped)
    return access::NoteUnsaved(session, record.id, save);
  const TableName& name = next.name;
  FIRN_TRY(RequireFreeName(session, name, record.kind));
  FIRN_TRY(session.Send(
      "UPDATE tables SET state = 'live', bucket = ?, namespace = ?, name = ? WHERE id = ?",
      {name.space.bucket, name.space.Joined(), name.name, record.id}));
  return access::NoteUnsaved(session, record.id);
}

Status RecheckCommits(db::Session& session, std::string_view table_id) {
  FIRN_TRY(
      session.Execute("UPDATE tables SET overwrites = overwrites + 1 WHERE id = ?", {table_id}));
  return {};
}

Status ClearSource(db::Session& session, std::string_view table_id) {
  FIRN_TRY(session.Execute("UPDATE tables SET source = '' WHERE id = ?", {table_id}));
  return {};
}

Result<TableRecord> Tables::Find(const TableName& name, Kind kind) const {
  auto record = FIRN_TRY(
      context_.database.FetchOnce([&](db::Session& session) { return FindLive(session, name); }));
  if (!record || record->kind != kind) return NoSuch(kind, name);
  return *std::move(record);
}

Result<TableRecord> FindTable(db::Session& session, std::string_view id) {
  auto records = FIRN_TRY(Select(session, "id = ?", {id}));
  if (records.empty()) return NoSuchTable(id);
  return std::move(records.front());
}

Result<std::vector<TableRecord>> FindBoth(db::Session& session, std::string_view id,
                                          std::string_view other_id) {
  return Select(session, "id IN (?, ?)", {id, other_id});
}

Result<TableRecord> Tables::FindById(std::string_view id) const {
  return context_.database.FetchOnce([&](db::Session& session) { return FindTable(session, id); });
}

Result<std::optional<TableRecord>> Tables::FindReplica(std::string_view source,
                                                       const TableName& name) const {
  auto records = FIRN_TRY(context_.database.FetchOnce([&](db::Session& session) {
    return Select(session,
                  "source = ? AND bucket = ? AND (state = 'live' OR "
                  "(state = 'staged' AND namespace = ? AND name = ?)) ORDER BY state",
                  {source, name.space.bucket, name.space.Joined(), name.name});
  }));
  if (records.empty()) return std::nullopt;
  return std::move(records.front());
}

Result<std::vector<TableRecord>> Tables::List(const NamespaceName& space, const Page& page,
                                              Kind kind) const {
  return context_.database.Fetch([&](db::Session& session) -> Result<std::vector<TableRecord>> {
    FIRN_TRY(ReadNamespace(session, space));
    return Select(session,
                  "bucket = ? AND namespace = ? AND name > ? AND state = 'live' AND kind = ? "
                  "AND substr(name, 1, length(?)) = ? ORDER BY name LIMIT ?",
                  {space.bucket, space.Joined(), page.after, WordFor(kind), page.prefix,
                   page.prefix, page.limit});
  });
}

std::string Tables::PageKey(const TableName& name) {
  return name.name + kLevelSeparator + name.space.Joined();
}

Result<std::vector<TableRecord>> Tables::ListBucket(std::string_view bucket, const Page& page,
                                                    TableState state) const {
  const auto [name, space] = Cut(page.after, kLevelSeparator);
  return context_.database.Fetch([&](db::Session& session) {
    return Select(
        session,
        "bucket = ? AND state = ? AND kind = 'table' AND (namespace, name) > (?, ?) "
        "AND substr(name, 1, length(?)) = ? ORDER BY namespace, name, modified_ms DESC LIMIT ?",
        {bucket, NameOf(state), space, name, page.prefix, page.prefix, page.limit});
  });
}

Result<TablePtr> Tables::Load(const TableRecord& record) const {
  if (record.metadata_path.empty()) {
    return Coded("NoSuchTable",
                 NotFound("Table does not exist: {} has a name but no metadata; give it some "
                          "with UpdateTableMetadataLocation, or drop it",
                          record.name.ToString()));
  }
  TablePtr cached = cache_.Get(record.id);
  if (cached && cached->version == record.version) return cached;
  TablePtr table = FIRN_TRY(Read(record));
  if (!cached || cached->version < table->version) Remember(table);
  return table;
}

Result<TablePtr> Tables::Read(const TableRecord& record) const {
  table::TableFiles files(context_.warehouse, record.id);
  std::string location = files.Uri(record.metadata_path);

  // Whatever is wrong with the file, the request is not at fault and the table does exist.
  const auto broken = [&](const Error& error) {
    const Failure failure =
        Unavailable("cannot load {} from {}: {}", record.name.ToString(), location, error);
    return error.kind == ErrorKind::kUnavailable ? failure : Coded(kBrokenMetadata, failure);
  };
  Result<std::string> json = files.ReadUnzipped(location, kMaxMetadataBytes + kMiB);
  if (!json) return broken(json.error());
  Result<iceberg::TableMetadata> metadata = iceberg::ParseTableMetadata(*json);
  if (!metadata) return broken(metadata.error());
  return std::make_shared<const TableVersion>(std::move(files), record.version, std::move(location),
                                              *std::move(metadata), *std::move(json));
}

Result<TablePtr> Tables::LoadById(std::string_view id) const {
  const TableRecord record = FIRN_TRY(FindById(id));
  if (record.state != TableState::kLive || record.kind != Kind::kTable)
    return NoSuchTable(record.name.ToString());
  return Load(record);
}

void Tables::Remember(const TablePtr& table) const {
  // The text, each part's own text, and the parts as values.
  cache_.Put(table->files.table_id(), table, 5 * std::ssize(table->json));
}

Result<TableRecord> Tables::Reserve(const TableName& name, const std::string& id, TableState state,
                                    Kind kind, const Traits& traits) {
  return Insert(name, id, state, kind, traits, true);
}

Result<TableRecord> Tables::ReserveAhead(const TableName& name, Kind kind) {
  FIRN_TRY(CheckName(name));
  return Insert(name, context_.ids.Uuid(), TableState::kStaged, kind, {}, false);
}

Result<TableRecord> Tables::Insert(const TableName& name, const std::string& id, TableState state,
                                   Kind kind, const Traits& traits, bool needs_name) {
  const int64_t now_ms = context_.clock.NowMs();
  std::optional<storage::Encryption> encryption = traits.encryption;
  if (!encryption) encryption = FIRN_TRY(DefaultEncryption(context_, name.space.bucket));
  const bool is_tiered =
      traits.is_tiered.value_or(FIRN_TRY(IsTieredByDefault(context_, name.space.bucket)));
  // One that is released has files already.
  const bool encrypts = state != TableState::kReleased && !encryption->algorithm.empty();
  const table::TableFiles files(context_.warehouse, id);
  const std::string folder = files.Folder();
  if (encrypts) FIRN_TRY(context_.warehouse.vault->Protect(folder, *encryption));
  if (state == TableState::kReleased) encryption = FIRN_TRY(EncryptionOf(files, context_));
  const Status reserved = changes_.Write([&](db::Session& session) -> Status {
    if (needs_name) FIRN_TRY(RequireFreeName(session, name, kind));
    FIRN_TRY(session.Send(
        "INSERT INTO tables (id, bucket, namespace, name, kind, state, created_ms, modified_ms, "
        "source, is_tiered) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        {id, name.space.bucket, name.space.Joined(), name.name, WordFor(kind), NameOf(state),
         now_ms, now_ms, traits.source, int64_t{is_tiered}}));
    if (!encryption->algorithm.empty()) FIRN_TRY(MarkEncrypted(session, id));
    if (state == TableState::kLive) {
      FIRN_TRY(context_.features.Each(&Feature::OnTableName, session,
                                      TableRecord{.id = id, .name = name, .kind = kind},
                                      TableOutline(), nullptr, &name));
    }
    FIRN_TRY(access::NoteUnsaved(
        session, id,
        state == TableState::kStaged ? access::Save::kSoon : access::Save::kBeforeAnswer));
    return state == TableState::kStaged ? changes_.NoteStaged(session, id)
                                        : changes_.NoteSettings(session, id);
  });
  if (encrypts && !reserved && !Is(reserved, ErrorKind::kOutcomeUnknown))
    LogIfFailed("removing an unused key", context_.warehouse.vault->Forget(folder));
  FIRN_TRY(reserved);
  return TableRecord{.id = id,
                     .name = name,
                     .kind = kind,
                     .state = state,
                     .created_ms = now_ms,
                     .modified_ms = now_ms,
                     .source = traits.source,
                     .is_tiered = is_tiered};
}

Result<TableRecord> Tables::FindForRegistering(const TableName& name, std::string_view metadata_uri,
                                               Kind kind) {
  FIRN_TRY(context_.database.Read(
      [&](db::Session& session) { return RequireFreeName(session, name, kind); }));
  const auto place = context_.warehouse.PlaceOf(metadata_uri);
  if (!place || !ParseUuid(place->table_id)) {
    return Invalid(
        "firn keeps each {} in a folder of its own, and can register only a metadata file "
        "under {}UUID/; copy the rows into a new one",
        WordFor(kind), context_.warehouse.Uri("tables/"));
  }
  const Result<TableRecord> known = FindById(place->table_id);
  if (Is(known, ErrorKind::kNotFound)) {
    const auto file = context_.warehouse.store.Head(place->Key());
    if (Is(file, ErrorKind::kNotFound)) return Invalid("{} does not exist", metadata_uri);
    FIRN_TRY(file);
    // As released, so that its files are safe even if the rest fails.
    return Reserve(name, place->table_id, TableState::kReleased, kind);
  }
  TableRecord record = FIRN_TRY(known);
  if (record.state == TableState::kPurged) return Invalid("{} has been purged", metadata_uri);
  if (record.state == TableState::kLive || record.kind != kind) {
    return Invalid(
        "{} belongs to the {} {}, and two cannot share a folder; rename or unregister that one",
        metadata_uri, WordFor(record.kind), record.name.ToString());
  }
  return record;
}

Status Tables::Rename(const TableRecord& record, const TableName& to, IfChanged if_changed) {
  return changes_.Write(FIRN_TRY(Renaming(record, to, if_changed)));
}

Result<db::Database::Work> Tables::Renaming(const TableRecord& record, const TableName& to,
                                            IfChanged if_changed) {
  if (to.space.bucket != record.name.space.bucket)
    return Invalid("a table cannot move to another bucket; load its rows into a new one there");
  const TableOutline outline = TableOutline::Of(context_, *this, record);
  return [=, this](db::Session& session) -> Status {
    FIRN_TRY(Confirm(session, record, if_changed));
    if (const auto rival = FIRN_TRY(FindLive(session, to))) {
      return AlreadyExists("Cannot rename {} to {}. {} already exists", record.name.ToString(),
                           to.ToString(), TitleOf(rival->kind));
    }
    FIRN_TRY(RequireFreeName(session, to, record.kind));
    FIRN_TRY(
        context_.features.Each(&Feature::OnTableName, session, record, outline, &record.name, &to));
    FIRN_TRY(
        session.Execute("UPDATE tables SET namespace = ?, name = ?, modified_ms = ? WHERE id = ?",
                        {to.space.Joined(), to.name, context_.clock.NowMs(), record.id}));
    FIRN_TRY(NoteFormerName(session, record));
    FIRN_TRY(access::NoteUnsaved(session, record.id));
    return changes_.NoteSettings(session, record.id);
  };
}

Status Tables::Retire(const TableRecord& record, TableState state, IfChanged if_changed) {
  return changes_.Write(Retiring(record, state, if_changed));
}

db::Database::Work Tables::Retiring(const TableRecord& record, TableState state,
                                    IfChanged if_changed) {
  Check(state > record.state && state > TableState::kLive);
  std::optional<TableOutline> outline;
  if (record.state == TableState::kLive) outline = TableOutline::Of(context_, *this, record);
  return [=, this](db::Session& session) -> Status {
    FIRN_TRY(Confirm(session, record, if_changed));
    const auto locks = FIRN_TRY(LocksOf(session, record.id, context_.clock.NowMs()));
    if (!locks.empty()) return Locked(locks[0], "the table cannot be dropped");
    if (outline) {
      FIRN_TRY(context_.features.Each(&Feature::OnTableName, session, record, *outline,
                                      &record.name, nullptr));
    }
    FIRN_TRY(session.Execute("UPDATE tables SET state = ?, modified_ms = ? WHERE id = ?",
                             {NameOf(state), context_.clock.NowMs(), record.id}));
    FIRN_TRY(access::NoteUnsaved(session, record.id));
    return changes_.NoteSettings(session, record.id);
  };
}

Status Tables::Promote(const TableRecord& record) {
  if (!record.IsReplica()) return Invalid("{} is not a replica", record.name.ToString());
  return changes_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(Confirm(session, record, IfChanged::kProceed));
    FIRN_TRY(RecheckCommits(session, record.id));
    FIRN_TRY(ClearSource(session, record.id));
    FIRN_TRY(access::NoteUnsaved(session, record.id));
    return changes_.NoteSettings(session, record.id);
  });
}

}  // namespace firn::catalog
