#include "catalog/commit/metadata_path.h"

#include "base/digest.h"
#include "base/text.h"

namespace firn::catalog {
namespace {

constexpr std::string_view kMetadataSuffix = ".metadata.json";
constexpr size_t kSealDigits = 8;

// In the names that firn gives, the last digits of the UUID follow from what is before them.
std::string Sealed(std::string_view start) {
  return fmt::format("{}{}{}", start, Sha256Hex(start).substr(0, kSealDigits), kMetadataSuffix);
}

}  // namespace

std::optional<int64_t> MetadataFileNumber(std::string_view path) {
  std::string_view name = path;
  if (!Consume(name, "metadata/") || !name.contains(".metadata.json")) return std::nullopt;
  const std::string_view digits = Cut(name, '-').first;
  // Another writer's name may start with a UUID, whose first eight characters can all be digits.
  if (digits.size() < 5 || (digits.size() > 7 && !IsOwnMetadataFile(path))) return std::nullopt;
  return ParseInt(digits);
}

bool IsOwnMetadataFile(std::string_view path) {
  const size_t end = kSealDigits + kMetadataSuffix.size();
  return path.size() > end && Sealed(path.substr(0, path.size() - end)) == path;
}

std::string MetadataPathPrefix(int64_t version) { return fmt::format("metadata/{:05}-", version); }

std::string NewMetadataPath(int64_t version, IdSource& ids) {
  const std::string uuid = ids.Uuid();
  return Sealed(MetadataPathPrefix(version) + uuid.substr(0, uuid.size() - kSealDigits));
}

}  // namespace firn::catalog
