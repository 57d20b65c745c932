#include "catalog/names.h"

#include <fmt/ranges.h>

#include "base/text.h"
#include "wire/table_ref.h"

namespace firn::catalog {
namespace {

Status CheckPart(std::string_view part) {
  if (part.empty()) return Invalid("a name cannot be empty");
  if (!IsUtf8(part) || part.contains('\0') || part.contains(kLevelSeparator)) {
    return Invalid("the name '{}' must be UTF-8 without the characters 0x00 and 0x1F",
                   Printable(part));
  }
  return {};
}

// Of what stands between two slashes in a URL.
Status CheckSegment(std::string_view name) {
  if (name == "." || name == "..")
    return Invalid("'{}' cannot be a name, as clients drop it from URLs", name);
  if (name.size() <= kMaxNameBytes) return {};
  return Invalid("a name may have at most {} bytes, and this has {}", kMaxNameBytes, name.size());
}

}  // namespace

NamespaceName NamespaceName::FromJoined(std::string bucket, std::string_view joined) {
  NamespaceName name{std::move(bucket)};
  if (joined.empty()) return name;
  for (const std::string_view level : Split(joined, kLevelSeparator))
    name.levels.emplace_back(level);
  return name;
}

std::string NamespaceName::Joined() const {
  return fmt::to_string(fmt::join(levels, std::string_view(&kLevelSeparator, 1)));
}

NamespaceName NamespaceName::Parent() const { return {bucket, {levels.begin(), levels.end() - 1}}; }

std::string NamespaceName::ToString() const { return fmt::to_string(fmt::join(levels, ".")); }

std::string NamespaceName::AsWritten() const {
  return wire::TableRef{{levels.begin(), levels.end() - 1}, levels.back()}.ToString();
}

std::string TableName::AsWritten() const { return wire::TableRef{space.levels, name}.ToString(); }

Status CheckName(const NamespaceName& name) {
  if (name.levels.empty()) return Invalid("a namespace needs at least one level");
  FIRN_TRY(CheckSegment(name.Joined()));
  for (const std::string& level : name.levels) FIRN_TRY(CheckPart(level));
  return {};
}

Status CheckName(const TableName& name) {
  FIRN_TRY(CheckName(name.space));
  FIRN_TRY(CheckSegment(name.name));
  return CheckPart(name.name);
}

Failure NoSuchNamespace(const NamespaceName& name) {
  return Coded("NoSuchNamespace",
               NotFound("Namespace does not exist: {}",
                        Message::Naming(Mention::Kind::kNamespace, name.ToString())));
}

Failure NoSuchTable(std::string_view name) {
  return Coded("NoSuchTable",
               NotFound("Table does not exist: {}", Message::Naming(Mention::Kind::kTable, name)));
}

Failure NoSuchView(std::string_view name) {
  return Coded("NoSuchView",
               NotFound("View does not exist: {}", Message::Naming(Mention::Kind::kView, name)));
}

}  // namespace firn::catalog
