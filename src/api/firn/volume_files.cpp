// The routes that a mount uses.
#include "api/firn/handlers.h"
#include "api/firn/volumes.h"
#include "base/metrics.h"
#include "base/parallel.h"
#include "base/units.h"
#include "http/form.h"
#include "volume/volumes.h"

namespace firn::api::own {
namespace {

using volume::Files;
using volume::Saving;
using wire::Entry;
using wire::kPartBytes;

constexpr access::Actions kRead = "firn:ReadVolume";
constexpr access::Actions kWrite = "firn:WriteVolume";
constexpr size_t kMaxMountIdBytes = 64;
constexpr int64_t kMaxChangesWaitMs = 2 * kSecondMs;
constexpr size_t kMaxFilesPerRead = 1000;
constexpr int kParallelReads = 16;

static_assert(kPartBytes <= kMaxJsonBodyBytes);

const metrics::Counter kBytes("firn_volume_bytes_total", "Bytes that mounts have read and written.",
                              {{{"direction", "read"}}, {{"direction", "written"}}});

std::string_view Parameter(const Call& call, std::string_view name) {
  return call.request.query.Get(name);
}

Result<Files> FilesOf(const Call& call, access::Actions actions) {
  volume::Volume volume = FIRN_TRY(PermitVolume(call, actions, call.id));
  const std::string_view mount = Parameter(call, "mount");
  if (mount.size() > kMaxMountIdBytes)
    return Invalid("a mount's id has at most {} bytes", kMaxMountIdBytes);
  // With the user's name, so that nobody can answer for another's mount.
  return call.services.volumes.FilesOf(
      std::move(volume), mount.empty() ? "" : fmt::format("{} {}", call.principal().name, mount));
}

Result<wire::Attributes> AttributesOf(const Call& call) {
  JsonObject json;
  for (const char* name : {"mode", "owner", "group", "modified_ns"}) {
    const std::optional<std::string_view> text = call.request.query.Find(name);
    if (text && !ParseInt(*text)) return Invalid("{} must be a whole number, in decimal", name);
    if (text) json[name] = *ParseInt(*text);
  }
  return wire::Attributes::FromJson(json);
}

Result<Saving> SavingOf(const Call& call) {
  Saving saving;
  if (const auto version = call.request.query.Find("replaces")) saving.replaces = *version;
  const std::string_view aside = Parameter(call, "aside");
  if (!aside.empty() && aside != "conflict" && aside != "always")
    return Invalid("aside must be conflict or always");
  if (!aside.empty())
    saving.aside = aside == "always" ? Saving::Aside::kAlways : Saving::Aside::kOnConflict;
  saving.attributes = FIRN_TRY(AttributesOf(call));
  saving.is_link = Parameter(call, "link") == "true";
  saving.is_resent = Parameter(call, "resent") == "true";
  return saving;
}

http::Response Bytes(std::string bytes) {
  kBytes.Add({{"direction", "read"}}, std::ssize(bytes));
  return {200,
          {{"Content-Type", "application/octet-stream"}, {"X-Content-Type-Options", "nosniff"}},
          std::move(bytes)};
}

Reply Done() { return http::JsonResponse(JsonObject()); }

}  // namespace

Reply ListEntries(const Call& call) {
  const Files files = FIRN_TRY(FilesOf(call, kRead));
  const int64_t limit = FIRN_TRY(WholeOf(call, "limit", 1000, wire::kMaxEntriesPerPage));
  std::string text = R"({"entries":[)";
  for (const Entry& entry :
       FIRN_TRY(files.List(Parameter(call, "path"), Parameter(call, "after"), limit)))
    text.append(text.ends_with('[') ? "" : ",").append(Serialize(entry.ToJson()));
  return http::JsonTextResponse(std::move(text) + "]}");
}

Reply ShowEntry(const Call& call) {
  return http::JsonResponse(
      FIRN_TRY(FIRN_TRY(FilesOf(call, kRead)).Find(Parameter(call, "path"))).ToJson());
}

Reply ChangeEntry(const Call& call) {
  Files files = FIRN_TRY(FilesOf(call, kWrite));
  return http::JsonResponse(
      FIRN_TRY(files.SetAttributes(Parameter(call, "path"), FIRN_TRY(AttributesOf(call))))
          .ToJson());
}

Reply RemoveEntry(const Call& call) {
  FIRN_TRY(FIRN_TRY(FilesOf(call, kWrite)).Remove(Parameter(call, "path")));
  return Done();
}

Reply MoveEntry(const Call& call) {
  Files files = FIRN_TRY(FilesOf(call, kWrite));
  const auto versions = FIRN_TRY(
      files.Move(std::string(Parameter(call, "path")), std::string(Parameter(call, "to")),
                 Parameter(call, "replace") == "true", Parameter(call, "resent") == "true"));
  const auto view = [](const wire::NewVersion& each) {
    return JsonObject{{"path", each.path}, {"before", each.before}, {"after", each.after}};
  };
  return http::JsonResponse(JsonObject{{"versions", ToJsonArray(versions, view)}});
}

Reply WatchVolume(const Call& call) {
  // An idle mount asks all the time, which the audit log need not say.
  const Files files = FIRN_TRY(FilesOf(call, "firn:GetVolume"));
  const int64_t cursor = FIRN_TRY(WholeOf(call, "cursor", INT64_MAX, INT64_MAX));
  std::optional<int64_t> wait_ms;
  if (call.request.query.Has("wait_ms"))
    wait_ms = FIRN_TRY(WholeOf(call, "wait_ms", 0, kMaxChangesWaitMs));
  const wire::Changes found =
      FIRN_TRY(files.ChangesAfter(cursor == INT64_MAX ? -1 : cursor, wait_ms,
                                  [&] { return call.request.exchange->IsAbandoned(); }));
  const auto view = [](const wire::Change& each) {
    return JsonObject{{"path", each.path}, {"deep", each.is_deep}};
  };
  const volume::Volume now = FIRN_TRY(volume::FindVolume(call.database(), files.volume().id));
  return http::JsonResponse(JsonObject{{"volume", VolumeJson(call, now)},
                                       {"cursor", found.cursor},
                                       {"changes", ToJsonArray(found.changes, view)},
                                       {"lease_ms", found.lease_ms}});
}

Reply GetContent(const Call& call) {
  const Files files = FIRN_TRY(FilesOf(call, kRead));
  const std::string_view path = Parameter(call, "path");
  const int64_t offset = FIRN_TRY(WholeOf(call, "offset", 0, INT64_MAX / 2));
  int64_t length = FIRN_TRY(WholeOf(call, "length", kPartBytes, kPartBytes));
  std::string version(Parameter(call, "version"));
  if (version.empty() || !call.request.query.Has("length")) {
    const Entry entry = FIRN_TRY(files.Find(path));
    if (entry.IsFolder()) return Invalid("'{}' is a folder", path);
    if (!call.request.query.Has("length") && entry.size - offset > length)
      return TooLarge("one request reads at most {}; give offset and length",
                      FormatSize(kPartBytes));
    if (version.empty()) version = entry.version;
    length = std::clamp<int64_t>(entry.size - offset, 0, length);
  }
  std::string bytes;
  bytes.resize_and_overwrite(length, [length](char*, size_t) { return length; });
  if (length > 0) FIRN_TRY(files.Read(path, version, offset, bytes));
  return Bytes(std::move(bytes));
}

// For each file a byte that is 1 if it could be read, and then as many as it has.
Reply GetContents(const Call& call) {
  const Files files = FIRN_TRY(FilesOf(call, kRead));
  struct Wanted {
    std::string path;
    std::string version;
    int64_t offset = 0;
    int64_t size = 0;
  };
  int64_t total = 0;
  const auto decode = [&](const Json& json) -> Result<Wanted> {
    Wanted wanted;
    wanted.path = FIRN_TRY(Get<std::string>(json, "path"));
    wanted.version = FIRN_TRY(Get<std::string>(json, "version"));
    wanted.size = FIRN_TRY(Get<int64_t>(json, "size"));
    if (wanted.size < 0 || wanted.size >= kPartBytes - total)
      return TooLarge("one request reads less than {}", FormatSize(kPartBytes));
    wanted.offset = std::exchange(total, total + 1 + wanted.size);
    return wanted;
  };
  const std::vector<Wanted> wanted =
      FIRN_TRY(GetList(FIRN_TRY(OptionsOf(call, {"files"})), "files", decode));
  if (wanted.size() > kMaxFilesPerRead)
    return TooLarge("one request reads at most {} files", kMaxFilesPerRead);
  std::string bytes(total, '\0');
  const int threads = call.warehouse().store.IsRemote() ? kParallelReads : 1;
  FIRN_TRY(ParallelFor(wanted.size(), threads, [&](size_t i) -> Status {
    const auto& [path, version, offset, size] = wanted[i];
    const Status read = files.Read(path, version, 0, std::span(bytes).subspan(offset + 1, size));
    bytes[offset] = read ? 1 : 0;
    return Is(read, ErrorKind::kUnavailable) ? read : Status();
  }));
  return Bytes(std::move(bytes));
}

Reply PutContent(const Call& call) {
  Files files = FIRN_TRY(FilesOf(call, kWrite));
  if (http::IsForm(call.request))
    return Invalid("send the file's bytes as they are, not as a form");
  const Entry entry =
      FIRN_TRY(files.Put(Parameter(call, "path"), call.body, FIRN_TRY(SavingOf(call))));
  kBytes.Add({{"direction", "written"}}, entry.size);
  return http::JsonResponse(entry.ToJson());
}

Reply BeginFileUpload(const Call& call) {
  return http::JsonResponse(JsonObject{
      {"upload",
       FIRN_TRY(FIRN_TRY(FilesOf(call, kWrite)).BeginUpload(Parameter(call, "path"))).id}});
}

Reply PutFilePart(const Call& call) {
  Files files = FIRN_TRY(FilesOf(call, kWrite));
  const catalog::Upload upload =
      FIRN_TRY(files.FindUpload(Parameter(call, "path"), Parameter(call, "upload")));
  const int number = static_cast<int>(FIRN_TRY(WholeOf(call, "part", 0, wire::kMaxParts)));
  if (number == 0) return Invalid("part must be from 1 to {}", wire::kMaxParts);
  if (const auto version = call.request.query.Find("version")) {
    FIRN_TRY(files.CopyPart(upload, number, *version,
                            FIRN_TRY(WholeOf(call, "length", kPartBytes, kPartBytes))));
  } else {
    FIRN_TRY(files.PutPart(upload, number, call.body));
    kBytes.Add({{"direction", "written"}}, std::ssize(call.body));
  }
  return Done();
}

Reply FinishFileUpload(const Call& call) {
  Files files = FIRN_TRY(FilesOf(call, kWrite));
  const int64_t size = FIRN_TRY(WholeOf(call, "size", 0, kPartBytes * wire::kMaxParts));
  const Saving saving = FIRN_TRY(SavingOf(call));
  return http::JsonResponse(
      FIRN_TRY(files.FinishUpload(Parameter(call, "path"), Parameter(call, "upload"), size, saving))
          .ToJson());
}

Reply AbortFileUpload(const Call& call) {
  const Files files = FIRN_TRY(FilesOf(call, kWrite));
  FIRN_TRY(call.catalog().uploads.Abort(
      FIRN_TRY(files.FindUpload(Parameter(call, "path"), Parameter(call, "upload")))));
  return Done();
}

}  // namespace firn::api::own
