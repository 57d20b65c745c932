// The part of Files that renames. Each is noted in the database first, so that it can be finished
// after a crash.
#include <algorithm>

#include "base/digest.h"
#include "base/log.h"
#include "base/text.h"
#include "volume/fence.h"
#include "volume/files.h"
#include "volume/volume_context.h"

namespace firn::volume {
namespace {

using storage::ObjectInfo;

// Starts the id of a move that FinishAside owes. The size of its upload follows.
constexpr std::string_view kMoveBack = "back ";

Result<std::string> HashOf(storage::ObjectStore& store, const ObjectInfo& object) {
  Digest digest(DigestKind::kSha256);
  FIRN_TRY(storage::ForEachPiece(*FIRN_TRY(store.Open(object.key)), [&](std::string_view piece) {
    digest.Update(piece);
    return Status();
  }));
  return digest.Finish();
}

Result<bool> HaveSameBytes(storage::ObjectStore& store, const ObjectInfo& a, const ObjectInfo& b) {
  if (a.size != b.size || a.version == b.version) return a.size == b.size;
  const std::string first = FIRN_TRY(HashOf(store, a));
  return first == FIRN_TRY(HashOf(store, b));
}

// With those of earlier tries, which must not run again on what has the old name by then.
Status EndMove(db::Database& database, std::string_view volume_id, std::string_view from,
               std::string_view to) {
  FIRN_TRY(database.ExecuteFor(
      {std::string(volume_id)},
      "DELETE FROM volume_moves WHERE volume_id = ? AND source = ? AND target = ?",
      {volume_id, from, to}));
  return {};
}

// The volume's task finishes the move if this server does not.
Status NoteMove(const VolumeContext& context, const std::string& volume_id, std::string_view id,
                std::string_view from, std::string_view to) {
  return context.catalog.queue.WriteFor({volume_id}, [&](db::Session& session) -> Status {
    FIRN_TRY(
        session.Execute("INSERT INTO volume_moves VALUES (?, ?, ?, ?)", {id, volume_id, from, to}));
    return context.Schedule(session, volume_id);
  });
}

}  // namespace

Result<ObjectInfo> Files::MoveOne(const tasks::Lease& lease, const ObjectInfo& from,
                                  const std::string& to, const Existing& target) {
  const std::string path(volume_.PathOf(from.key));
  const std::string key = FIRN_TRY(KeyOf(to));
  Note note = FIRN_TRY(NoteOf(path)).value_or(Note{path});
  const Entry before = EntryOf(from, &note);
  Fence fence(context_, lease, key, target ? target->version : "", from.version);
  FIRN_TRY(fence.CheckClear());
  ObjectInfo moved =
      FIRN_TRY(before.IsFolder() ? store().Put(key, "", storage::IfExists::kReplace)
                                 : store().MoveOrCopy(from, key, IfStill(target), &fence));
  if (before.IsFolder() || store().IsRemote()) {
    // A folder's marker has no bytes, so any version of it will do.
    const Status removed =
        context_.DeleteObject(lease, before.IsFolder() ? ObjectInfo{from.key} : from);
    if (!removed) return OutcomeUnknown("{}", removed.error());
  }
  note = {to,
          from.size,
          moved.version,
          before.attributes,
          before.target,
          note.IsOf(from) ? note.facts : ""};
  FIRN_TRY(Record(lease, {{{path}, {to}}}, [&](Index& index) -> Status {
    FIRN_TRY(index.Remove(path));
    return index.Put(note);
  }));
  return moved;
}

// What is at `to` when a move is resumed is its own copy, or else someone's newer file.
Status Files::MoveFile(const tasks::Lease& lease, const std::string& from, const std::string& to,
                       bool is_resumed, std::vector<wire::NewVersion>& versions) {
  const std::optional<ObjectInfo> source = FIRN_TRY(Head(from));
  const std::optional<ObjectInfo> target = FIRN_TRY(Head(to));
  if (!source) {
    std::optional<Note> note = FIRN_TRY(NoteOf(from));
    if (!note || !target || note->size != target->size) return {};
    note->path = to;
    note->version = target->version;
    return Record(lease, {{{from}, {to}}}, [&](Index& index) -> Status {
      FIRN_TRY(index.Remove(from));
      return index.Put(*note);
    });
  }
  if (is_resumed && target && !FIRN_TRY(HaveSameBytes(store(), *source, *target))) return {};
  const ObjectInfo moved = FIRN_TRY(MoveOne(lease, *source, to, target));
  if (moved.version != source->version && !to.ends_with('/'))
    versions.push_back({to, source->version, moved.version});
  return {};
}

Status Files::MoveFolder(const tasks::Lease& lease, const std::string& from, const std::string& to,
                         std::vector<wire::NewVersion>& versions) {
  const wire::Change changes[] = {{from, true}, {to, true}};
  const auto move_notes = [&](Index& index) { return index.MoveAll(from, to); };
  if (!store().IsRemote()) {
    const WholeLock<std::unique_lock> lock(context_, volume_.id);
    FIRN_TRY(FindVolume(context_.database(), volume_.id));
    if (FIRN_TRY(store().HasFolder(volume_.Key(from)))) {
      if (!FIRN_TRY(store().Children(volume_.Key(to), "", 1)).empty())
        return Coded(wire::kFolderNotEmpty, Conflict("'{}' is not empty", to));
      FIRN_TRY(store().Delete(volume_.Key(to)));
      FIRN_TRY(store().MoveFolder(volume_.Key(from), volume_.Key(to)));
    }
    return Record(lease, changes, move_notes);
  }
  std::mutex mutex;
  FIRN_TRY(Walk(from, [&](const ObjectInfo& object) -> Status {
    const std::string source(volume_.PathOf(object.key));
    const std::string target = to + source.substr(from.size());
    // A server loses all its leases at once, so the move's own lease stands for this one.
    const Held held = FIRN_TRY(Lock({source, target}));
    std::vector<wire::NewVersion> own;
    FIRN_TRY(MoveFile(lease, source, target, true, own));
    const std::scoped_lock lock(mutex);
    versions.append_range(own);
    return {};
  }));
  // A crash may have come between a file's move and its note's.
  const bool is_gone = !FIRN_TRY(store().HasFolder(volume_.Key(from)));
  return Record(lease, changes,
                [&](Index& index) { return is_gone ? move_notes(index) : Status(); });
}

Result<std::vector<wire::NewVersion>> Files::Move(const std::string& from, const std::string& to,
                                                  bool replace, bool is_resent) {
  const bool is_folder = from.ends_with('/');
  if (from.empty() || to.empty() || from == to || is_folder != to.ends_with('/') ||
      (is_folder && (to.starts_with(from) || from.starts_with(to))))
    return Invalid("a move takes two files, or two folders of which neither is in the other");
  FIRN_TRY(KeyOf(to));
  FIRN_TRY(KeepFolderOf(from));
  const Held held = is_folder ? Held() : FIRN_TRY(Lock({from, to}));
  const auto exists = [&](const std::string& path) -> Result<bool> {
    return is_folder ? store().HasFolder(FIRN_TRY(KeyOf(path))) : FIRN_TRY(Head(path)).has_value();
  };
  if (!FIRN_TRY(exists(from)) && !(is_resent && FIRN_TRY(exists(to))))
    return NotFound("the volume {} has no '{}'", volume_.name, from);
  const bool is_taken = FIRN_TRY(exists(to));
  if (!is_resent && !replace && is_taken) return AlreadyExists("'{}' exists already", to);
  if (is_folder && !is_resent && !FIRN_TRY(store().Children(volume_.Key(to), "", 1)).empty())
    return Coded(wire::kFolderNotEmpty, Conflict("'{}' is not empty; pick another name", to));
  if (is_folder && to.size() > from.size()) {
    FIRN_TRY(Walk(from, [&](const ObjectInfo& object) {
      return KeyOf(to + std::string(volume_.PathOf(object.key).substr(from.size())))
          .transform([](const auto&) {});
    }));
  }

  if (!is_taken) FIRN_TRY(CheckFree(to));
  // A name that the store refuses must show now, or the move would be owed for ever.
  if (is_folder && store().IsRemote())
    FIRN_TRY(store().Put(volume_.Key(to), "", storage::IfExists::kReplace));

  db::Database& database = context_.database();
  const std::string id = context_.catalog.context.ids.Uuid();
  const tasks::HeldLease own = FIRN_TRY(context_.Lock({id}));
  FIRN_TRY(NoteMove(context_, volume_.id, id, from, to));
  std::vector<wire::NewVersion> versions;
  const Status moved = is_folder ? MoveFolder(*own, from, to, versions)
                                 : MoveFile(*held.lease, from, to, is_resent && !replace, versions);
  if (Is(moved, ErrorKind::kUnavailable) || Is(moved, ErrorKind::kOutcomeUnknown)) {
    return OutcomeUnknown("the move is not finished, and the server goes on with it: {}",
                          moved.error());
  }
  FIRN_TRY(EndMove(database, volume_.id, from, to));
  FIRN_TRY(moved);
  return versions;
}

// An upload can end only at its own key, so the file there makes way for a moment.
Result<Entry> Files::FinishAside(const tasks::Lease& lease, Note note,
                                 const std::optional<ObjectInfo>& existing, const Commit& commit) {
  const std::string path = note.path;
  const std::string shelf = AsidePath(path);
  FIRN_TRY(CheckRoom(note.size));
  db::Database& database = context_.database();
  const std::string id =
      fmt::format("{}{} {}", kMoveBack, note.size, context_.catalog.context.ids.Uuid());
  const tasks::HeldLease held = FIRN_TRY(context_.Lock({id}));
  const auto finish = [&]() -> Result<ObjectInfo> {
    if (existing) {
      FIRN_TRY(NoteMove(context_, volume_.id, id, shelf, path));
      FIRN_TRY(MoveOne(lease, *existing, shelf, std::nullopt));
    }
    return MoveOne(lease, FIRN_TRY(Store(lease, note, std::nullopt, commit)), AsidePath(path),
                   std::nullopt);
  };
  const Result<ObjectInfo> own = finish();
  FIRN_TRY(MoveBack(lease, shelf, path, note.size));
  FIRN_TRY(EndMove(database, volume_.id, shelf, path));
  note.version = FIRN_TRY(own).version;
  return EntryOf(*own, &note);
}

Status Files::MoveBack(const tasks::Lease& lease, const std::string& shelf, const std::string& path,
                       int64_t upload_bytes) {
  const std::optional<ObjectInfo> shelved = FIRN_TRY(Head(shelf));
  if (!shelved) {
    std::vector<wire::NewVersion> none;
    return MoveFile(lease, shelf, path, true, none);  // Its note may have stayed behind.
  }
  const std::optional<ObjectInfo> there = FIRN_TRY(Head(path));
  if (there && !FIRN_TRY(HaveSameBytes(store(), *shelved, *there))) {
    if (there->size != upload_bytes) return {};  // Someone's newer file.
    FIRN_TRY(MoveOne(lease, *there, AsidePath(path), std::nullopt));
  }
  // Without a note of its own, it was cut off on its way there, and the one at `path` is its.
  if (!FIRN_TRY(NoteOf(shelf))) {
    if (FIRN_TRY(Head(path))) return Erase(lease, shelf, shelved);
    std::vector<wire::NewVersion> none;
    FIRN_TRY(MoveFile(lease, path, shelf, true, none));
  }
  return MoveOne(lease, *shelved, path, FIRN_TRY(Head(path))).transform([](const auto&) {});
}

Result<bool> Files::ResumeMoves() {
  db::Database& database = context_.database();
  bool are_done = true;
  for (const db::Row& row : FIRN_TRY(database.Query(
           "SELECT id, source, target FROM volume_moves WHERE volume_id = ?", {volume_.id}))) {
    const std::string id = row.Text(0);
    const std::string from = row.Text(1);
    const std::string to = row.Text(2);
    const tasks::HeldLease own = FIRN_TRY(context_.TryLock(id));
    are_done = are_done && own;
    if (!own || !FIRN_TRY(database.QueryOne("SELECT 1 FROM volume_moves WHERE id = ?", {id})))
      continue;
    Log(LogLevel::kInfo, "finishing the move of {} to {}", volume_.Key(from), volume_.Key(to));
    std::vector<wire::NewVersion> versions;
    if (from.ends_with('/')) {
      const Status moved = MoveFolder(*own, from, to, versions);
      if (moved || moved.error().code != wire::kFolderNotEmpty) FIRN_TRY(moved);
    } else if (std::string_view rest = id; Consume(rest, kMoveBack)) {
      const Held held = FIRN_TRY(Lock({to}));
      FIRN_TRY(MoveBack(*own, from, to, ParseInt(Cut(rest, ' ').first).value_or(0)));
    } else {
      const Held held = FIRN_TRY(Lock({from, to}));
      // Without a file at the target it had not begun.
      if (FIRN_TRY(Head(to))) FIRN_TRY(MoveFile(*own, from, to, true, versions));
    }
    FIRN_TRY(EndMove(database, volume_.id, from, to));
  }
  return are_done;
}

}  // namespace firn::volume
