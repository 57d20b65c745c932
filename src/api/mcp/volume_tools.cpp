#include "api/mcp/volume_tools.h"

#include <algorithm>

#include "api/firn/volumes.h"
#include "volume/volumes.h"

namespace firn::api::mcp {
namespace {

constexpr int64_t kMostEntries = 500;
// JSON may take six bytes for one.
constexpr int64_t kMostBytes = 64 * kKiB;

Result<volume::Files> FilesOf(const ToolCall& tool, access::Actions actions) {
  const std::string name = FIRN_TRY(tool.Text("volume"));
  return tool.call.services.volumes.FilesOf(FIRN_TRY(own::PermitVolume(tool.call, actions, name)));
}

Result<std::string> PathOf(const ToolCall& tool) {
  const std::string path = FIRN_TRY(tool.TextOr("path"));
  return path == "." ? "" : path.substr(path.starts_with('/') ? 1 : 0);
}

JsonObject ForAgents(const wire::Entry& entry) {
  JsonObject json = entry.ToJson();
  for (const char* key : {"mode", "owner", "group", "modified_ns"}) json.erase(key);
  json["modified_at"] = FormatIsoTime(entry.attributes.modified_ns.value_or(0) / 1'000'000);
  return json;
}

}  // namespace

Result<std::string> ListVolumes(const ToolCall& tool) {
  tool.authorizer().PermitAnyone();
  const auto view = [&](const volume::Volume& each) { return own::VolumeJson(tool.call, each); };
  return Serialize(
      JsonObject{{"volumes", ToJsonArray(FIRN_TRY(own::VisibleVolumes(tool.call)), view)}});
}

Result<std::string> ListFiles(const ToolCall& tool) {
  const volume::Files files = FIRN_TRY(FilesOf(tool, "firn:ReadVolume"));
  std::string folder = FIRN_TRY(PathOf(tool));
  if (!folder.empty() && !folder.ends_with('/')) folder += '/';
  const size_t limit = FIRN_TRY(tool.Whole("limit", 200, 1, kMostEntries));
  std::vector<wire::Entry> entries =
      FIRN_TRY(files.List(folder, FIRN_TRY(tool.TextOr("after")), limit + 1));
  if (entries.empty()) FIRN_TRY(files.Find(folder));
  JsonObject json;
  if (entries.size() > limit) {
    entries.pop_back();
    json["next_after"] = entries.back().name + (entries.back().IsFolder() ? "/" : "");
  }
  json["entries"] = ToJsonArray(entries, ForAgents);
  return Serialize(json);
}

Result<std::string> ReadVolumeFile(const ToolCall& tool) {
  const volume::Files files = FIRN_TRY(FilesOf(tool, "firn:ReadVolume"));
  const std::string path = FIRN_TRY(PathOf(tool));
  const wire::Entry entry = FIRN_TRY(files.Find(path));
  if (entry.IsFolder()) return Invalid("'{}' is a folder; list_files shows what is in it", path);
  const int64_t offset = FIRN_TRY(tool.Whole("offset", 0, 0, entry.size));
  std::string bytes(
      std::min(FIRN_TRY(tool.Whole("length", kMostBytes, 1, kMostBytes)), entry.size - offset),
      '\0');
  FIRN_TRY(files.Read(path, entry.version, offset, bytes));
  // A character that the end cuts through goes with the next piece.
  std::string_view text = bytes;
  const bool has_more = offset + std::ssize(bytes) < entry.size;
  while (has_more && text.size() > 1 && bytes.size() - text.size() < 3 && !IsUtf8(text))
    text.remove_suffix(1);
  const bool is_text = IsUtf8(text) && !text.contains('\0');
  if (!is_text) text = bytes;
  JsonObject json = ForAgents(entry);
  json["encoding"] = is_text ? "text" : "base64";
  json["content"] = is_text ? std::string(text) : Base64(text);
  if (has_more) json["next_offset"] = offset + std::ssize(text);
  return Serialize(json);
}

Result<std::string> WriteVolumeFile(const ToolCall& tool) {
  volume::Files files = FIRN_TRY(FilesOf(tool, "firn:WriteVolume"));
  std::optional<std::string> bytes = FIRN_TRY(tool.Text("content"));
  const std::string encoding = FIRN_TRY(tool.TextOr("encoding", "text"));
  if (encoding != "text" && encoding != "base64") return Invalid("encoding must be text or base64");
  if (encoding == "base64") bytes = FromBase64(*bytes);
  if (!bytes) return Invalid("the content is not base64");
  volume::Saving saving;
  saving.replaces = FIRN_TRY(GetOptional<std::string>(tool.arguments, "replaces"));
  return Serialize(ForAgents(FIRN_TRY(files.Put(FIRN_TRY(PathOf(tool)), *bytes, saving))));
}

}  // namespace firn::api::mcp
