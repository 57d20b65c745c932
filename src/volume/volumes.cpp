#include "volume/volumes.h"

#include <algorithm>
#include <ranges>

#include "access/unsaved.h"
#include "base/log.h"
#include "storage/vault.h"
#include "volume/journal.h"
#include "volume/volume_context.h"
#include "volume/volume_relocation.h"

namespace firn::volume {
namespace {

constexpr int64_t kMaxVolumes = 10'000;
constexpr int64_t kRecountMs = kDayMs;
constexpr int64_t kIdleUploadMs = 7 * kDayMs;

}  // namespace

Volumes::Volumes(catalog::Catalog& catalog, storage::ObjectStore& plain_store)
    : context_(std::make_unique<VolumeContext>(catalog, storage::AsTree(plain_store))) {
  catalog.runner.Register({.name = kVolumeTask,
                           .run = std::bind_front(&Volumes::RunTask, this),
                           .first_retry_ms = kSecondMs});
}

Volumes::~Volumes() = default;

Status Volumes::SaveJournals() {
  db::Database& database = context_->database();
  for (const Volume& volume : FIRN_TRY(AllVolumes(database))) {
    if (volume.is_deleted || volume.saved == volume.changes) continue;
    const tasks::HeldLease own = FIRN_TRY(context_->TryLock(volume.id));
    const Result<Volume> now = FindVolume(database, volume.id);
    if (own && !Is(now, ErrorKind::kNotFound))
      FIRN_TRY(SaveJournal(database, context_->store, FIRN_TRY(now), *own));
  }
  return {};
}

Status Volumes::Resume() {
  db::Database& database = context_->database();
  const std::vector<Volume> volumes = FIRN_TRY(AllVolumes(database));
  if (volumes.empty()) return {};
  std::set<std::string> unscheduled(std::from_range, std::views::transform(volumes, &Volume::id));
  for (const tasks::Task& task : FIRN_TRY(context_->catalog.queue.AllOf(kVolumeTask)))
    unscheduled.erase(task.id.subject);
  for (const Volume& volume : volumes) {
    // A relocation leaves the journal unsaved, and does not schedule its task.
    if (volume.saved != volume.changes) unscheduled.insert(volume.id);
    if (volume.is_deleted) continue;
    Files files = FilesOf(volume);
    if (FIRN_TRY(RestoreJournal(database, context_->store, volume)))
      LogIfFailed("counting a volume's files", files.Recount());
    // Before anyone can write to the folder that a move was to take away.
    LogIfFailed("finishing a volume's moves", files.ResumeMoves().transform([](bool) {}));
  }
  if (unscheduled.empty()) return {};
  // A full disk must not keep the server from starting.
  LogIfFailed("scheduling the volumes' work", database.Write([&](db::Session& session) -> Status {
    for (const std::string& id : unscheduled) FIRN_TRY(context_->Schedule(session, id));
    return {};
  }));
  return {};
}

Result<db::Database::Work> Volumes::Relocate(storage::ObjectStore& to, JsonObject& report) {
  VolumeRelocation relocation;
  FIRN_TRY(relocation.Copy(context_->database(), context_->catalog.context.warehouse.store, to));
  report["volumes"] = relocation.volumes();
  report["files"].as_int64() += relocation.files();
  report["bytes_copied"].as_int64() += relocation.bytes();
  return [relocation](db::Session& session) { return relocation.Switch(session); };
}

Result<Volume> Volumes::Create(const NewVolume& wanted) {
  FIRN_TRY(CheckName(wanted.name));
  const catalog::Context& context = context_->catalog.context;
  const Volume volume{context.ids.Uuid(), wanted.name, wanted.quota_bytes, false,
                      context.clock.NowMs()};
  if (!wanted.may_be_plain && context.warehouse.vault != nullptr &&
      !context.warehouse.vault->Default().algorithm.empty())
    return Invalid(
        "this server encrypts its tables, but a volume's files are plain; if that will do, give "
        "--unencrypted");
  const bool has_objects = !FIRN_TRY(context_->store.Children(volume.Key(""), "", 1)).empty();
  FIRN_TRY(context.database.Write([&](db::Session& session) -> Status {
    if (const auto row = FIRN_TRY(
            session.QueryOne("SELECT is_deleted FROM volumes WHERE name = ?", {volume.name})))
      return AlreadyExists(
          "the volume {} {}", volume.name,
          row->Int(0) == 0 ? "exists already" : "is still being deleted; try again soon");
    if (has_objects && !wanted.adopts)
      return AlreadyExists("{} holds objects; give --adopt to make them the volume's files",
                           context.warehouse.Uri(volume.Key("")));
    if (FIRN_TRY(session.QueryOne("SELECT COUNT(*) FROM volumes"))->Int(0) >= kMaxVolumes)
      return TooLarge("a server has at most {} volumes; delete some", kMaxVolumes);
    FIRN_TRY(session.Execute("INSERT INTO volumes VALUES (?, ?, ?, 0, ?)",
                             {volume.id, volume.name, volume.quota_bytes, volume.created_ms}));
    FIRN_TRY(session.Execute("INSERT INTO volume_states (volume_id, counted_ms) VALUES (?, ?)",
                             {volume.id, has_objects ? 0 : volume.created_ms}));
    FIRN_TRY(context_->Schedule(session, volume.id));
    return access::NoteUnsaved(session, volume.id);
  }));
  if (has_objects) LogIfFailed("counting a volume's files", FilesOf(volume).Recount());
  return FindVolume(context.database, volume.id);
}

Status Volumes::SetQuota(const Volume& volume, std::optional<int64_t> bytes) {
  return context_->database().Write([&](db::Session& session) -> Status {
    FIRN_TRY(
        session.Execute("UPDATE volumes SET quota_bytes = ? WHERE id = ?", {bytes, volume.id}));
    return access::NoteUnsaved(session, volume.id);
  });
}

Status Volumes::Delete(const Volume& volume, bool with_files) {
  {
    const WholeLock<std::unique_lock> lock(*context_, volume.id);
    const int64_t changes = FIRN_TRY(FindVolume(context_->database(), volume.id)).changes;
    if (!with_files && !FIRN_TRY(context_->store.Children(volume.Key(""), "", 1)).empty())
      return Coded(
          wire::kFolderNotEmpty,
          Conflict("the volume {} has files; give --force to delete them with it, for good",
                   volume.name));
    FIRN_TRY(context_->catalog.queue.Write([&](db::Session& session) -> Status {
      // The lock keeps out only this server's writes. Another's is counted before it is
      // acknowledged, and fails once the volume is deleted.
      if (!with_files && FIRN_TRY(session.QueryOne(
                             "SELECT 1 FROM volume_states WHERE volume_id = ? AND changes <> ?",
                             {volume.id, changes})))
        return Coded(wire::kFolderNotEmpty,
                     Conflict("the volume {} was written to just now; look at it, and try again",
                              volume.name));
      if (FIRN_TRY(session.Execute(
              "UPDATE volumes SET is_deleted = 1 WHERE id = ? AND is_deleted = 0", {volume.id})) ==
          0)
        return NoSuchVolume(volume.name);
      FIRN_TRY(access::ForgetGrantsOn(session, volume.id));
      FIRN_TRY(context_->Schedule(session, volume.id));
      return access::NoteUnsaved(session, volume.id);
    }));
  }
  const Status purged = context_->Lock({volume.id}).and_then([&](const tasks::HeldLease& lease) {
    return Purge(volume, *lease, false);
  });
  if (purged) return {};
  return OutcomeUnknown("the volume is deleted, and the server goes on removing its files: {}",
                        purged.error());
}

Status Volumes::Purge(const Volume& volume, const tasks::Lease& lease,
                      const std::atomic<bool>& stop) {
  db::Database& database = context_->database();
  if (!FIRN_TRY(database.QueryOne("SELECT 1 FROM volumes WHERE id = ?", {volume.id}))) return {};
  // So that a recovery does not bring back half of it, and an old database removes nothing.
  FIRN_TRY(context_->catalog.backup.CheckCurrent());
  FIRN_TRY(context_->catalog.backup.Save(access::Save::kBeforeAnswer));
  FIRN_TRY(AbortUploads(volume, kNever));
  storage::TreeStore& store = context_->store;
  FIRN_TRY(FilesOf(volume).Walk("", [&](const storage::ObjectInfo& object) -> Status {
    if (stop) return Cancelled("the server is stopping");
    // Once another server has finished the purge, a new volume may have the name.
    return context_->DeleteObject(lease, object);
  }));
  for (const auto& file : FIRN_TRY(store.List(JournalFolder(volume), "", SIZE_MAX)))
    FIRN_TRY(store.Delete(file.key));
  FIRN_TRY(database.Write([&](db::Session& session) -> Status {
    FIRN_TRY(Index(session, volume.id).Clear());
    FIRN_TRY(session.Execute("DELETE FROM volumes WHERE id = ?", {volume.id}));
    return access::NoteUnsaved(session, volume.id);
  }));
  FIRN_TRY(context_->catalog.backup.Save(access::Save::kBeforeAnswer));
  return {};
}

Status Volumes::AbortUploads(const Volume& volume, int64_t idle_since_ms) {
  catalog::Uploads& uploads = context_->catalog.uploads;
  for (const catalog::Upload& upload : FIRN_TRY(uploads.List(volume.Folder()))) {
    const auto is_recent = [&](const auto& each) { return each.created_ms >= idle_since_ms; };
    if (!is_recent(upload) && std::ranges::none_of(FIRN_TRY(uploads.Parts(upload)), is_recent))
      FIRN_TRY(uploads.Abort(upload));
  }
  return {};
}

Result<tasks::Next> Volumes::RunTask(const tasks::Task& task, tasks::JobControl& control) {
  const int64_t now_ms = context_->catalog.context.clock.NowMs();
  tasks::Next soon{now_ms + kSecondMs};
  tasks::HeldLease own = FIRN_TRY(context_->TryLock(task.id.subject));
  if (!own) return soon;
  const std::optional<Volume> volume =
      FIRN_TRY(VolumeInAnyState(context_->database(), task.id.subject));
  if (!volume) return {};
  if (volume->is_deleted) {
    FIRN_TRY(Purge(*volume, *own, control.cancelled));
    return {};
  }
  const bool has_changed = volume->saved != volume->changes;
  if (has_changed) FIRN_TRY(SaveJournal(context_->database(), context_->store, *volume, *own));
  own.reset();
  Files files = FilesOf(*volume);
  const bool is_moved = FIRN_TRY(files.ResumeMoves());
  // A volume that nobody changes through firn is not listed.
  if (has_changed && volume->counted_ms < now_ms - kRecountMs)
    FIRN_TRY(files.Recount(control.cancelled));
  FIRN_TRY(AbortUploads(*volume, now_ms - kIdleUploadMs));
  return is_moved ? tasks::Next{now_ms + kDayMs} : soon;
}

}  // namespace firn::volume
