#include "delta/mirror_sync.h"

#include <algorithm>
#include <ranges>
#include <unordered_set>

#include "base/text.h"
#include "catalog/attributes.h"

namespace firn::delta {
namespace {

using storage::IfExists;

constexpr int64_t kVersionsPerCheckpoint = 10;
// Each checkpoint lists every file, so a busy table's log cannot keep all of its history.
constexpr int64_t kMostVersions = 200;
constexpr size_t kMostToRewrite = 1000;

class Sync {
 public:
  Sync(const catalog::Tables& tables, const catalog::TableChanges& changes,
       catalog::TableRecord record, std::optional<MirrorState> stored, const tasks::Lease& lease,
       MirrorMemory& memory)
      : tables_(tables),
        changes_(changes),
        database_(tables.context().database),
        store_(tables.context().warehouse.store),
        record_(std::move(record)),
        folder_(table::TablePath{record_.id, std::string(kDeltaLog)}.Key()),
        stored_(std::move(stored)),
        row_(stored_.value_or(MirrorState())),
        lease_(lease),
        memory_(memory) {}

  Status Run(const Resources& resources, bool must_restart) {
    // A dropped table gets its log anew if it is brought back.
    if (record_.state != catalog::TableState::kLive) return Remove();
    table_ = FIRN_TRY(tables_.Load(record_));
    const iceberg::TableMetadata& metadata = table_->metadata;
    if (!FIRN_TRY(catalog::SettingsOf(database_, record_, metadata.properties)).mirrors_delta)
      return Remove();
    if (!stored_) FIRN_TRY(Save());
    FIRN_TRY(LoadLog());
    // Versions that the database does not know may show what has been erased.
    const bool restarts = must_restart || (row_.version < 0 && log_->version >= 0);
    const DeltaCommit commit = FIRN_TRY(DeltaCommit::Plan(
        {tables_.ManifestsOf(*table_), *log_, next_, ChangesRows(), record_.created_ms, NowMs(),
         tables_.context().ids, resources, memory_.layouts}));
    row_.problem = commit.obstacle;
    row_.to_rewrite.assign_range(std::views::take(commit.to_rewrite, kMostToRewrite));
    if (!commit.obstacle.empty()) {
      // No log is better than one that names files which are gone.
      if (restarts || (row_.snapshot_id && metadata.FindSnapshot(row_.snapshot_id) == nullptr)) {
        FIRN_TRY(Cut(INT64_MAX));
        row_.snapshot_id.reset();
        *log_ = {};
      }
      return Finish();
    }

    row_.snapshot_id =
        metadata.Head() == nullptr ? std::nullopt : std::optional(metadata.Head()->id);
    const bool is_new = log_->version < 0;
    if (!commit.vectors.empty())
      FIRN_TRY(Put(commit.vectors_name, commit.vectors, IfExists::kFail));
    if (!commit.actions.empty()) FIRN_TRY(Commit(commit.actions));
    // A commit names what it removes, so the log starts anew with one that says nothing.
    if (restarts && !is_new) FIRN_TRY(Commit(""));
    FIRN_TRY(NoteVersion());
    FIRN_TRY(Trim(restarts || (is_new && log_->version > 0) ? log_->version - 1 : -1));
    return Finish();
  }

 private:
  int64_t NowMs() const { return tables_.context().clock.NowMs(); }

  Result<std::vector<storage::ObjectInfo>> List() const {
    auto listing = FIRN_TRY(store_.List(folder_, "", SIZE_MAX));
    for (storage::ObjectInfo& object : listing) object.key.erase(0, folder_.size());
    return listing;
  }

  Status Put(const std::string& name, std::string_view bytes, IfExists if_exists) const {
    FIRN_TRY(lease_.CheckHeld(database_));
    FIRN_TRY(store_.Put(folder_ + name, bytes, if_exists));
    return {};
  }

  // Runs one statement, unless another server has taken the mirror over.
  Status Execute(std::string_view sql, db::Parameters parameters) const {
    return database_.WriteFor({record_.id}, [&](db::Session& session) -> Status {
      FIRN_TRY(lease_.CheckHeld(session));
      FIRN_TRY(session.Execute(sql, parameters));
      return {};
    });
  }

  DeltaLog LogOf(std::span<const storage::ObjectInfo> listing) const {
    return {listing, [this](const std::string& name) { return store_.Open(folder_ + name); }};
  }

  // It is forgotten meanwhile, so that a failure leaves nothing stale.
  Status LoadLog() {
    const auto known = memory_.logs.Get(record_.id);
    memory_.logs.Erase(record_.id);
    next_ = row_.version + 1;
    if (known && (*known)->version == row_.version) {
      log_ = *known;
      return {};
    }
    const DeltaLog stored = LogOf(FIRN_TRY(List()));
    next_ = std::max(next_, stored.Latest() + 1);
    Result<DeltaState> state = stored.StateAt(next_ - 1);
    // One that is damaged, or was left behind by a move, is begun anew.
    if (Is(state, ErrorKind::kInvalid) || Is(state, ErrorKind::kNotFound)) {
      FIRN_TRY(Cut(INT64_MAX));
      state = DeltaState();
    }
    log_ = std::make_shared<DeltaState>(FIRN_TRY(std::move(state)));
    return {};
  }

  bool ChangesRows() const {
    for (const iceberg::Snapshot* each : table_->metadata.Ancestry(table_->metadata.Head())) {
      if (each->id == row_.snapshot_id) return log_->version < 0;
      if (each->Operation() != "replace") break;
    }
    return true;
  }

  Status Commit(const std::string& actions) {
    JsonObject info{{"timestamp", NowMs()},
                    {"operation", actions.empty() ? "TRUNCATE HISTORY" : "WRITE"},
                    {"operationParameters", JsonObject()},
                    {"engineInfo", "firn"}};
    if (row_.snapshot_id)
      info["userMetadata"] = fmt::format("Iceberg snapshot {}", *row_.snapshot_id);
    const std::string text = Serialize(JsonObject{{"commitInfo", info}}) + '\n' + actions;
    FIRN_TRY(Put(DeltaCommitName(next_), text, IfExists::kFail));
    const Json before = log_->protocol;
    FIRN_TRY(log_->Apply(text));
    row_.version = log_->version = next_++;
    // A reader that lacks a feature must not have to pass the versions that needed it.
    const bool is_due = log_->version % kVersionsPerCheckpoint == 0 || before != log_->protocol;
    return is_due && log_->version > 0 ? Checkpoint() : Status();
  }

  Status Checkpoint() {
    FIRN_TRY(Put(DeltaCheckpointName(log_->version), FIRN_TRY(EncodeCheckpoint(*log_)),
                 IfExists::kReplace));
    FIRN_TRY(
        Put("_last_checkpoint",
            Serialize(JsonObject{{"version", log_->version}, {"size", log_->files.size() + 2}}),
            IfExists::kReplace));
    checkpoint_ = log_->version;
    return {};
  }

  Status NoteVersion() const {
    FIRN_TRY(Execute(
        "INSERT INTO mirror_versions VALUES (?, ?, ?, ?) ON CONFLICT (table_id, version) DO UPDATE "
        "SET "
        "snapshot_id = excluded.snapshot_id, "
        "is_checkpoint = CASE WHEN excluded.is_checkpoint = 1 THEN 1 ELSE "
        "mirror_versions.is_checkpoint END",
        {record_.id, log_->version, row_.snapshot_id, int64_t{checkpoint_ == log_->version}}));
    return {};
  }

  // Removes the versions up to `dead`, those whose snapshots have expired, and those before them.
  Status Trim(int64_t dead) {
    const auto versions =
        FIRN_TRY(database_.Query("SELECT version, snapshot_id, is_checkpoint FROM mirror_versions "
                                 "WHERE table_id = ? ORDER BY version",
                                 {record_.id}));
    std::unordered_set<int64_t> retained;
    for (const auto& snapshot : table_->metadata.snapshots) retained.insert(snapshot->id);
    for (const db::Row& row : versions) {
      if (row.Int(0) < log_->version - kMostVersions ||
          (row.OptionalInt(1) && !retained.contains(row.Int(1))))
        dead = std::max(dead, row.Int(0));
    }
    if (dead < 0) return {};
    for (const db::Row& row : versions) {
      if (row.Int(0) > dead && row.Int(2) != 0) return Cut(row.Int(0));
    }
    FIRN_TRY(Checkpoint());
    FIRN_TRY(NoteVersion());
    return Cut(log_->version);
  }

  // Removes what only versions before `first` need. Oldest first, so that the rest stays readable.
  Status Cut(int64_t first) const {
    const auto listing = FIRN_TRY(List());
    std::optional<std::set<std::string>> in_use;
    for (const storage::ObjectInfo& object : listing) {
      std::string_view name = object.key;
      const bool is_vector = Consume(name, kVectorsFolder);
      if (ParseInt(name.substr(0, name.find_first_of("./"))).value_or(INT64_MAX - 1) >= first)
        continue;
      if (is_vector && first != INT64_MAX) {
        if (!in_use) in_use = FIRN_TRY(VectorsOf(FIRN_TRY(LogOf(listing).StateAt(first))));
        if (in_use->contains(std::string(kDeltaLog) + object.key)) continue;
      }
      FIRN_TRY(lease_.CheckHeld(database_));
      FIRN_TRY(store_.Delete(folder_ + object.key));
    }
    FIRN_TRY(Execute("DELETE FROM mirror_versions WHERE table_id = ? AND version < ?",
                     {record_.id, first}));
    return {};
  }

  static Result<std::set<std::string>> VectorsOf(const DeltaState& state) {
    std::set<std::string> paths;
    for (const auto& [path, add] : state.files) {
      if (const Json* vector = Find(add, "deletionVector"))
        paths.insert(FIRN_TRY(VectorPathOf(*vector)));
    }
    return paths;
  }

  Status Remove() const {
    FIRN_TRY(Cut(INT64_MAX));
    if (!stored_) return {};
    return changes_.WriteFor({record_.id}, [&](db::Session& session) -> Status {
      FIRN_TRY(lease_.CheckHeld(session));
      FIRN_TRY(session.Execute("DELETE FROM mirrors WHERE table_id = ?", {record_.id}));
      return changes_.NoteSettings(session, record_.id);
    });
  }

  Status Save() const {
    return changes_.WriteFor({record_.id}, [&](db::Session& session) -> Status {
      FIRN_TRY(lease_.CheckHeld(session));
      // It may have been dropped and purged meanwhile.
      if (FIRN_TRY(catalog::FindTable(session, record_.id)).state == catalog::TableState::kPurged)
        return {};
      FIRN_TRY(SaveMirrorState(session, record_.id, row_));
      // Compaction is to hear of the files.
      const bool is_news =
          !row_.to_rewrite.empty() && (!stored_ || stored_->to_rewrite != row_.to_rewrite);
      return is_news ? changes_.NoteChange(session, record_.id) : Status();
    });
  }

  Status Finish() const {
    FIRN_TRY(Save());
    if (log_) {
      memory_.logs.Put(record_.id, std::make_shared<const std::shared_ptr<DeltaState>>(log_),
                       std::ssize(log_->files) + 10);
    }
    return {};
  }

  const catalog::Tables& tables_;
  const catalog::TableChanges& changes_;
  db::Database& database_;
  storage::ObjectStore& store_;
  const catalog::TableRecord record_;
  const std::string folder_;
  const std::optional<MirrorState> stored_;
  MirrorState row_;
  const tasks::Lease& lease_;
  MirrorMemory& memory_;

  catalog::TablePtr table_;
  std::shared_ptr<DeltaState> log_;
  int64_t next_ = 0;
  int64_t checkpoint_ = -1;
};

}  // namespace

Status SyncMirror(const catalog::Tables& tables, const catalog::TableChanges& changes,
                  const catalog::TableRecord& table, const tasks::Lease& lease,
                  const Resources& resources, MirrorMemory& memory, bool restarts) {
  FIRN_TRY(tables.context().database.CheckWritable());
  return Sync(tables, changes, table, FIRN_TRY(MirrorStateOf(tables.context().database, table.id)),
              lease, memory)
      .Run(resources, restarts);
}

}  // namespace firn::delta
