#include "imports/source_access.h"

#include <algorithm>

#include "base/text.h"

namespace firn::imports {
namespace {

constexpr int64_t kMaxMetadataFileBytes = kGiB;
// A source also holds its old versions.
constexpr size_t kMaxListed = 4 * kMaxFiles;
constexpr std::string_view kOwnFolders[] = {"audit",  "catalog", "encryption",
                                            "tables", "tiers",   "volumes"};

bool IsInAny(std::string_view uri, std::span<const std::string> folders) {
  return std::ranges::any_of(folders,
                             [&](const auto& folder) { return storage::IsWithin(uri, folder); });
}

std::string_view FolderOf(std::string_view uri) { return uri.substr(0, uri.rfind('/')); }

}  // namespace

bool Home::Holds(std::string_view uri) const {
  if (storage::IsWithin(uri, data_folder)) return true;
  const std::optional<std::string> key = warehouse.KeyOf(fmt::format("{}/", uri));
  // Without a prefix, firn shares the bucket with what was there before.
  return key && (!warehouse.prefix.empty() || key->empty() ||
                 std::ranges::contains(kOwnFolders, Cut(*key, '/').first));
}

Status SourceAccess::Trust(std::string_view folder) {
  if (is_trusted_) trusted_.insert(FIRN_TRY(storage::ResolvedUri(folder)));
  return {};
}

Status SourceAccess::Permit(std::string_view uri) const {
  const std::string real = FIRN_TRY(storage::ResolvedUri(uri));
  if (home_.Holds(real) && !(is_other_store_ && real.starts_with("s3:"))) {
    return Invalid("{} is in firn's own storage; copy a table with `firn load --query`", uri);
  }
  for (std::string_view above = real; above.contains('/'); above = FolderOf(above)) {
    if (trusted_.contains(above)) return {};
  }
  if (IsInAny(real, allowed_)) return {};
  return Forbidden("{} is {}in no allowed location; an admin adds one with `firn location allow`",
                   real, is_trusted_ ? "outside the source's folder, and " : "");
}

Status SourceAccess::ProveServerReaches(std::string_view uri) {
  const auto original = Open(uri);
  if (Is(original, ErrorKind::kNotFound)) return {};  // Only an old snapshot may need it.
  const std::string version = FIRN_TRY(original)->info().version;
  const storage::ExternalFiles by_server;
  const auto seen = by_server.Open(uri);
  is_server_reach_unproven_ = !seen || (*seen)->info().version != version;
  if (!is_server_reach_unproven_) return {};
  return Invalid(
      "files in place are read with the server's own AWS_* settings, not with the source's {}, and "
      "those {} {}; import without --in-place, or give the server settings that reach it",
      is_other_store_ ? "s3.endpoint" : "keys", seen ? "lead to another file than" : "do not reach",
      uri);
}

Result<std::string> SourceAccess::LinkFor(std::string_view uri, std::string_view root) {
  const std::string real = FIRN_TRY(storage::ResolvedUri(uri));
  const std::optional<storage::S3Uri> object = storage::S3Uri::Parse(uri);
  if (object && !storage::CheckKey(object->key))
    return Invalid("clients cannot read {} in place, for its odd key; let it be copied", uri);
  if (object && is_server_reach_unproven_) FIRN_TRY(ProveServerReaches(uri));
  if (home_.warehouse.KeyOf(real))
    return Invalid("{} is in the bucket that firn fills, so it must be copied", uri);
  if (uri.find_first_of("#?") != std::string_view::npos)
    return Invalid("clients cannot read {} in place, for its # or ?; let it be copied", uri);
  std::string folder = FIRN_TRY(storage::ResolvedUri(root));
  if (!storage::IsWithin(real, folder)) folder = real;
  if (IsInAny(folder, allowed_)) return folder;
  return Forbidden("files stay in place only where an admin has run `firn location allow {}`",
                   real == folder ? FolderOf(real) : folder);
}

Result<std::shared_ptr<storage::ObjectReader>> SourceAccess::Open(std::string_view uri) const {
  FIRN_TRY(Permit(uri));
  return external_files_.Open(uri);
}

Result<std::string> SourceAccess::Read(std::string_view uri) const {
  return storage::ReadWhole(*FIRN_TRY(Open(uri)), kMaxMetadataFileBytes);
}

Result<Json> SourceAccess::ReadJson(std::string_view uri) const {
  return Within(uri, ParseJson(FIRN_TRY(Read(uri))));
}

Result<std::vector<storage::ObjectInfo>> SourceAccess::List(std::string_view folder) const {
  FIRN_TRY(Permit(folder));
  return external_files_.List(folder, kMaxListed);
}

Result<std::vector<storage::ObjectInfo>> SourceAccess::ListChecked(std::string_view folder) const {
  FIRN_TRY(Permit(folder));
  return external_files_.ListChecked(folder, kMaxListed);
}

Result<std::vector<storage::ObjectInfo>> SourceAccess::ListPage(std::string_view folder,
                                                                std::string_view after,
                                                                size_t limit) const {
  FIRN_TRY(Permit(folder));
  return external_files_.ListPage(folder, after, limit);
}

Result<bool> SourceAccess::HasFiles(std::string_view folder) const {
  FIRN_TRY(Permit(folder));
  return external_files_.HasFiles(folder);
}

std::string SourceAccess::TableAbove(std::string_view folder) const {
  const auto is_part = [](std::string_view name) {
    return name.contains('=') || name == "data" || name.starts_with("bucket-");
  };
  while (is_part(LastSegment(folder))) {
    folder = FolderOf(folder);
    for (const char* log : {"_delta_log", ".hoodie", "manifest", "metadata"}) {
      if (external_files_.HasFiles(fmt::format("{}/{}", folder, log)).value_or(false))
        return std::string(folder);
    }
  }
  return "";
}

}  // namespace firn::imports
