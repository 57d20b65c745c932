#include "volume/files.h"

#include <algorithm>

#include "base/digest.h"
#include "base/log.h"
#include "base/metrics.h"
#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "volume/fence.h"
#include "volume/volume_context.h"

namespace firn::volume {
namespace {

using storage::IfExists;
using storage::ObjectInfo;

constexpr int64_t kFileMode = 0644;
constexpr int64_t kFolderMode = 0755;
constexpr size_t kMaxTargetBytes = 4095;
constexpr int64_t kAsideSuffixBytes = 40;
constexpr int kParallelVisits = 16;

const metrics::Counter kConflicts(
    "firn_volume_conflicts_total",
    "Files that were saved under another name, so that none was lost.", {{}});

}  // namespace

std::string EncodeFacts(const catalog::ObjectFacts& facts) {
  return Serialize(JsonObject{{"etag", facts.etag},
                              {"crc64", facts.crc64},
                              {"headers", ToJson(facts.headers)},
                              {"upload_id", facts.upload_id}});
}

storage::TreeStore& Files::store() const { return context_.store; }

int64_t Files::MaxPathBytes() const {
  return static_cast<int64_t>(storage::kMaxKeyBytes) - kAsideSuffixBytes -
         std::ssize(context_.catalog.context.warehouse.prefix) - std::ssize(volume_.Key(""));
}

Result<std::string> Files::KeyOf(std::string_view path) const {
  std::string key = volume_.Key(path);
  if (context_.catalog.context.warehouse.prefix.size() + key.size() > storage::kMaxKeyBytes ||
      std::ranges::any_of(Split(path, '/'),
                          [](auto name) { return name.size() > storage::kMaxKeySegmentBytes; })) {
    return Coded(wire::kPathTooLong,
                 Invalid("a path in this volume may have {} bytes, and a name {}", MaxPathBytes(),
                         storage::kMaxKeySegmentBytes));
  }
  FIRN_TRY(storage::CheckKey(key));
  return key;
}

Result<std::optional<ObjectInfo>> Files::Head(std::string_view path) const {
  Result<ObjectInfo> object = store().Head(FIRN_TRY(KeyOf(path)));
  if (Is(object, ErrorKind::kNotFound)) return std::nullopt;
  return FIRN_TRY(std::move(object));
}

Result<std::optional<Note>> Files::NoteOf(std::string_view path) const {
  return context_.database().Fetch(
      [&](db::Session& session) { return Index(session, volume_.id).Find(path); });
}

Entry Files::EntryOf(const ObjectInfo& object, const Note* note) const {
  Entry entry{std::string(wire::SplitPath(volume_.PathOf(object.key)).second)};
  if (object.key.ends_with('/')) {
    if (!entry.name.empty()) entry.name.pop_back();
    entry.kind = Entry::Kind::kFolder;
    entry.attributes = {.mode = kFolderMode, .modified_ns = volume_.created_ms * 1'000'000};
    if (note != nullptr) entry.attributes.Merge(note->attributes);
    return entry;
  }
  entry.size = object.size;
  entry.version = object.version;
  entry.attributes = {.mode = kFileMode, .modified_ns = object.modified_ms * 1'000'000};
  if (note == nullptr) return entry;
  Attributes kept = note->attributes;
  const bool is_current = note->IsOf(object);
  if (!is_current) kept.modified_ns.reset();
  if (!note->target.empty()) {
    // A restored copy of the store has new versions, and must still have its links.
    if (!is_current && (object.size != std::ssize(note->target) ||
                        store().Get(object.key, object.size) != note->target))
      return entry;
    entry.kind = Entry::Kind::kLink;
    entry.target = note->target;
  }
  entry.attributes.Merge(kept);
  return entry;
}

Result<Entry> Files::Find(std::string_view path) const {
  std::optional<ObjectInfo> object;
  const bool may_be_file = !path.empty() && !path.ends_with('/');
  if (may_be_file) object = FIRN_TRY(Head(path));
  if (!object) {
    object = {FIRN_TRY(KeyOf(std::string(path) + (may_be_file ? "/" : "")))};
    if (!path.empty() && !FIRN_TRY(store().HasFolder(object->key)))
      return NotFound("the volume {} has no '{}'", volume_.name, path);
  }
  const std::optional<Note> note = FIRN_TRY(NoteOf(volume_.PathOf(object->key)));
  return EntryOf(*object, note ? &*note : nullptr);
}

Result<std::vector<Entry>> Files::List(std::string_view folder, std::string_view after,
                                       size_t limit) const {
  if (!folder.empty() && !folder.ends_with('/')) return Invalid("a folder's path must end in /");
  const std::string key = FIRN_TRY(KeyOf(folder));
  const auto objects =
      FIRN_TRY(store().Children(key, after.empty() ? "" : key + std::string(after), limit));
  std::vector<Entry> entries;
  if (objects.empty()) return entries;
  const std::vector<Note> notes = FIRN_TRY(context_.database().Fetch([&](db::Session& session) {
    return Index(session, volume_.id)
        .InFolder(folder, objects[0].key.substr(key.size()), objects.back().key.substr(key.size()));
  }));
  entries.reserve(objects.size());
  for (const ObjectInfo& object : objects) {
    const std::string_view path = volume_.PathOf(object.key);
    const auto note = std::ranges::lower_bound(notes, path, std::less(), &Note::path);
    entries.push_back(
        EntryOf(object, note != notes.end() && note->path == path ? &*note : nullptr));
  }
  return entries;
}

Status Files::Read(std::string_view path, std::string_view version, int64_t offset,
                   std::span<char> out) const {
  if (version.empty() || PercentEncode(version) != version)
    return Invalid("that is no file's version");
  return store().ReadAt({.key = FIRN_TRY(KeyOf(path)), .version = std::string(version)}, offset,
                        out);
}

Result<wire::Changes> Files::ChangesAfter(int64_t cursor, std::optional<int64_t> wait_ms,
                                          const std::function<bool()>& has_left) const {
  const auto read = [&] {
    return context_.database().Fetch([&](db::Session& session) {
      return Index(session, volume_.id).ChangesAfter(cursor, origin_);
    });
  };
  const Watchers::Key mount(volume_.id, origin_);
  if (wait_ms == 0) context_.watchers.Leave(mount);
  if (wait_ms.value_or(0) == 0) return read();
  if (origin_.empty()) return Invalid("to wait for changes, give the mount's id");
  context_.watchers.Renew(mount, cursor);
  wire::Changes found = FIRN_TRY(read());
  if (found.changes.empty()) {
    context_.watchers.AwaitNews(mount, *wait_ms, has_left);
    found = FIRN_TRY(read());
  }
  // Another server would not wait for this mount. A folder has no other, whatever its database.
  const bool is_alone = !context_.database().IsShared() || !store().IsRemote();
  if (is_alone && !has_left()) found.lease_ms = kLeaseMs;
  return found;
}

Status Files::Walk(const std::string& folder,
                   const std::function<Status(const ObjectInfo&)>& visit) const {
  const std::string key = volume_.Key(folder);
  for (std::string after;;) {
    const auto page = FIRN_TRY(store().Children(key, after, wire::kMaxEntriesPerPage));
    FIRN_TRY(ParallelFor(page.size(), kParallelVisits, [&](size_t i) {
      return page[i].key.ends_with('/') ? Status() : visit(page[i]);
    }));
    for (const ObjectInfo& each : page) {
      if (each.key.ends_with('/')) FIRN_TRY(Walk(std::string(volume_.PathOf(each.key)), visit));
    }
    if (std::ssize(page) < wire::kMaxEntriesPerPage) return visit({key});
    after = page.back().key;
  }
}

Result<Files::Held> Files::Lock(std::initializer_list<std::string_view> paths) {
  FIRN_TRY(context_.database().CheckWritable());
  std::vector<std::string> keys;
  for (const std::string_view path : paths) keys.push_back(FIRN_TRY(KeyOf(path)));
  Held held{std::make_shared<WholeLock<std::shared_lock>>(context_, volume_.id)};
  held.lease = FIRN_TRY(context_.Lock(std::move(keys)));
  // The volume's name may belong to another by now.
  FIRN_TRY(FindVolume(context_.database(), volume_.id));
  return held;
}

Status Files::Record(const tasks::Lease& lease, std::span<const wire::Change> changes,
                     const std::function<Status(Index&)>& work) {
  int64_t number = 0;
  Status held;
  const Status recorded =
      context_.catalog.queue.WriteFor({volume_.id}, [&](db::Session& session) -> Status {
        Index index(session, volume_.id);
        for (const wire::Change& change : changes)
          number = FIRN_TRY(index.Announce(change, origin_));
        FIRN_TRY(context_.Schedule(session, volume_.id));
        // Without the lease, the notes may be another server's newer ones. The mounts must still
        // hear.
        held = lease.CheckHeld(session);
        if (Is(held, ErrorKind::kCancelled)) return {};
        FIRN_TRY(held);
        return work(index);
      });
  // The store has changed by now.
  if (!recorded)
    return Is(recorded, ErrorKind::kNotFound) ? recorded
                                              : OutcomeUnknown("{}", recorded.error().message);
  context_.watchers.Tell({volume_.id, origin_}, number);
  if (held) return {};
  return OutcomeUnknown("this server stalled, and another may have changed the file since");
}

Status Files::CheckRoom(int64_t more_bytes) const {
  if (!volume_.quota_bytes || more_bytes <= 0) return {};
  const int64_t used = FIRN_TRY(FindVolume(context_.database(), volume_.id)).bytes;
  if (more_bytes <= *volume_.quota_bytes - used) return {};
  return Coded(
      wire::kQuotaExceeded,
      TooLarge("the volume {} holds {} of its quota of {}, and has no room for {} more; remove "
               "files, or raise it with `firn volume set {} --quota`",
               volume_.name, FormatSize(used), FormatSize(*volume_.quota_bytes),
               FormatSize(more_bytes), volume_.name));
}

Status Files::CheckFree(std::string_view path) const {
  // The notes say where to ask the store, which spares a request for each folder on the path.
  const std::string as_folder = std::string(path) + '/';
  std::vector<std::string_view> files_above;
  bool may_be_folder = false;
  FIRN_TRY(context_.database().Read([&](db::Session& session) -> Status {
    Index index(session, volume_.id);
    for (size_t end = path.find('/'); end != std::string_view::npos;
         end = path.find('/', end + 1)) {
      if (FIRN_TRY(index.Find(path.substr(0, end)))) files_above.push_back(path.substr(0, end));
    }
    may_be_folder = !path.ends_with('/') && (FIRN_TRY(index.Find(as_folder)) ||
                                             !FIRN_TRY(index.Below(as_folder, nullptr)).empty());
    return {};
  }));
  for (const std::string_view above : files_above) {
    if (FIRN_TRY(Head(above))) return Invalid("'{}' is a file, so nothing can be below it", above);
  }
  if (may_be_folder && FIRN_TRY(store().HasFolder(volume_.Key(as_folder))))
    return AlreadyExists("'{}' is a folder; pick another name", path);
  return {};
}

Result<ObjectInfo> Files::Store(const tasks::Lease& lease, Note& note, const Existing& existing,
                                const Commit& commit) {
  const bool exists = existing.has_value();
  if (!exists) FIRN_TRY(CheckFree(note.path));
  const std::optional<Note> old = FIRN_TRY(NoteOf(note.path));
  if (old && old->target.empty() && (exists || !note.IsFile())) {
    Attributes kept{old->attributes.mode, old->attributes.owner, old->attributes.group};
    kept.Merge(note.attributes);
    note.attributes = kept;
  }
  const int64_t more = std::max<int64_t>(note.size - (old ? old->size : 0), 0);
  const auto promised = context_.promised_bytes.Hold(volume_.id);
  const int64_t all = *promised += more;
  const std::shared_ptr<void> promise(nullptr, [&](void*) { *promised -= more; });
  if (more > 0) FIRN_TRY(CheckRoom(all));

  FIRN_TRY(Fence(context_, lease, volume_.Key(note.path), existing ? existing->version : "")
               .CheckClear());
  Result<ObjectInfo> stored = commit(IfStill(existing));
  if (Is(stored, ErrorKind::kAlreadyExists))
    return Unavailable("'{}' was changed in the store at the same moment; try again", note.path);
  note.version = FIRN_TRY(stored).version;
  // So that a rename, which is a copy on S3, leaves the time alone.
  if (!note.attributes.modified_ns) note.attributes.modified_ns = stored->modified_ms * 1'000'000;
  const Status recorded =
      Record(lease, {{{note.path}}}, [&](Index& index) { return index.Put(note); });
  // Another server has deleted the volume meanwhile.
  if (Is(recorded, ErrorKind::kNotFound) && !exists)
    LogIfFailed("removing a late file", context_.DeleteObject(lease, *stored));
  FIRN_TRY(recorded);
  return stored;
}

Status Files::Erase(const tasks::Lease& lease, std::string_view path, const Existing& existing) {
  if (existing) FIRN_TRY(context_.DeleteObject(lease, *existing));
  return Record(lease, {{{std::string(path)}}}, [&](Index& index) { return index.Remove(path); });
}

Result<bool> Files::GoesAside(std::string_view path, const std::optional<ObjectInfo>& existing,
                              const Saving& saving) {
  if (saving.aside != Saving::Aside::kAlways) {
    // One that has been removed meanwhile comes back, which loses nothing.
    if (!existing || !saving.replaces || existing->version == *saving.replaces) return false;
    if (saving.aside == Saving::Aside::kNever)
      return Conflict("someone else has written '{}'; read it again, and redo the change", path);
  }
  kConflicts.Add({});
  return true;
}

std::string Files::AsidePath(std::string_view path) const {
  const auto [folder, name] = wire::SplitPath(path);
  std::string stem(name.substr(0, storage::kMaxKeySegmentBytes - kAsideSuffixBytes));
  while (!IsUtf8(stem)) stem.pop_back();
  const catalog::Context& context = context_.catalog.context;
  std::string time = FormatIsoTime(context.clock.NowMs()).substr(0, 19);
  std::erase_if(time, [](char c) { return c == '-' || c == ':'; });
  return fmt::format("{}{}.conflict-{}-{}", folder, stem, time, Hex(context.ids.Bytes(3)));
}

Result<Entry> Files::PutBytes(const tasks::Lease& lease, std::string_view path,
                              const Existing& existing, std::string_view bytes,
                              const Saving& saving) {
  Note note{std::string(path), std::ssize(bytes), "", saving.attributes,
            std::string(saving.is_link ? bytes : "")};
  const std::string key = FIRN_TRY(KeyOf(path));
  const ObjectInfo stored = FIRN_TRY(Store(lease, note, existing, [&](IfExists if_exists) {
    return store().Put(key, bytes, if_exists);
  }));
  return EntryOf(stored, &note);
}

Result<Entry> Files::Put(std::string_view path, std::string_view bytes, const Saving& saving) {
  if (path.empty() || path.ends_with('/'))
    return Invalid("'{}' is the path of a folder, not of a file", path);
  if (saving.is_link &&
      (bytes.empty() || bytes.size() > kMaxTargetBytes || !IsUtf8(bytes) || bytes.contains('\0')))
    return Invalid("a link's target must be 1 to {} bytes of UTF-8", kMaxTargetBytes);
  const Held held = FIRN_TRY(Lock({path}));
  const std::optional<ObjectInfo> existing = FIRN_TRY(Head(path));
  // The notes know nothing of what was put straight into the store.
  if (!existing && !saving.replaces && FIRN_TRY(store().HasFolder(volume_.Key(path) + '/')))
    return AlreadyExists("'{}' is a folder; pick another name", path);
  if (!existing && saving.aside != Saving::Aside::kNever &&
      Is(CheckFree(path), ErrorKind::kAlreadyExists))
    return PutBytes(*held.lease, AsidePath(path), std::nullopt, bytes, saving);
  const bool has_landed = saving.is_resent && saving.aside != Saving::Aside::kAlways && existing &&
                          existing->size == std::ssize(bytes) &&
                          store().Get(existing->key, existing->size) == bytes;
  if (!has_landed && FIRN_TRY(GoesAside(path, existing, saving)))
    return PutBytes(*held.lease, AsidePath(path), std::nullopt, bytes, saving);
  return PutBytes(*held.lease, path, existing, bytes, saving);
}

Result<Entry> Files::SetAttributes(std::string_view path, const Attributes& attributes) {
  const Held held = FIRN_TRY(Lock({path}));
  const std::optional<Note> old = FIRN_TRY(NoteOf(path));
  Note note{std::string(path)};
  std::optional<ObjectInfo> object = FIRN_TRY(Head(path));
  if (!object && note.IsFile()) return NotFound("the volume {} has no '{}'", volume_.name, path);
  if (!object) FIRN_TRY(CheckFree(path));
  if (!object)
    object = path.empty() ? ObjectInfo{volume_.Key("")}
                          : FIRN_TRY(store().Put(volume_.Key(path), "", IfExists::kReplace));
  const Entry before = EntryOf(*object, old ? &*old : nullptr);
  note = {note.path,         before.size,   before.version,
          before.attributes, before.target, old && old->IsOf(*object) ? old->facts : ""};
  note.attributes.Merge(attributes);
  FIRN_TRY(Record(*held.lease, {{{note.path}}}, [&](Index& index) { return index.Put(note); }));
  return EntryOf(*object, &note);
}

Status Files::KeepFolderOf(std::string_view path) {
  const std::string_view folder = wire::SplitPath(path).first;
  if (!folder.empty() && !FIRN_TRY(NoteOf(folder)) &&
      FIRN_TRY(store().HasFolder(FIRN_TRY(KeyOf(folder)))))
    FIRN_TRY(SetAttributes(folder, {}));
  return {};
}

Status Files::Remove(std::string_view path) {
  if (path.empty()) return Invalid("the top of a volume goes only with `firn volume delete`");
  FIRN_TRY(KeepFolderOf(path));
  const Held held = FIRN_TRY(Lock({path}));
  if (path.ends_with('/') && !FIRN_TRY(store().Children(volume_.Key(path), "", 1)).empty())
    return Coded(wire::kFolderNotEmpty,
                 Conflict("'{}' is not empty; remove what is in it first", path));
  // A folder's marker has no bytes, so any version of it will do.
  const Existing existing =
      path.ends_with('/') ? ObjectInfo{volume_.Key(path)} : FIRN_TRY(Head(path));
  return Erase(*held.lease, path, existing);
}

Result<catalog::StoredObject> Files::Describe(ObjectInfo info) const {
  const std::optional<Note> note = FIRN_TRY(NoteOf(volume_.PathOf(info.key)));
  const bool has_facts = note && note->IsOf(info) && !note->facts.empty();
  const Json json = has_facts ? FIRN_TRY(ParseJson(note->facts)) : Json();
  const auto text = [&](std::string_view key) { return Get<std::string>(json, key).value_or(""); };
  catalog::ObjectFacts facts{text("etag"), text("crc64"),
                             Get<Properties>(json, "headers").value_or({}), text("upload_id")};
  // The suffix tells clients that this is no MD5 of the bytes.
  if (facts.etag.empty()) facts.etag = Hex(DigestOf(DigestKind::kMd5, info.version)) + "-1";
  return catalog::StoredObject{std::move(info), std::move(facts)};
}

Result<catalog::StoredObject> Files::StoreObject(std::string_view path,
                                                 const catalog::FileGuard::Write& write) {
  const Held held = FIRN_TRY(Lock({path}));
  std::optional<catalog::StoredObject> existing;
  const Existing object = FIRN_TRY(Head(path));
  if (object) existing = FIRN_TRY(Describe(*object));
  if (write.precondition) FIRN_TRY(write.precondition(existing ? &*existing : nullptr));
  Note note{.path = std::string(path), .size = write.size, .facts = EncodeFacts(write.facts)};
  ObjectInfo stored = FIRN_TRY(Store(*held.lease, note, object, write.commit));
  return catalog::StoredObject{std::move(stored), write.facts};
}

Status Files::RemoveObject(std::string_view path,
                           const catalog::FileGuard::Precondition& precondition) {
  const Held held = FIRN_TRY(Lock({path}));
  const Existing object = FIRN_TRY(Head(path));
  if (!object) return precondition(nullptr);
  const catalog::StoredObject existing = FIRN_TRY(Describe(*object));
  FIRN_TRY(precondition(&existing));
  return Erase(*held.lease, path, object);
}

}  // namespace firn::volume
