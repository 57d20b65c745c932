#include "api/s3/conditions.h"

#include <algorithm>

namespace firn::api::s3 {
namespace {

bool Matches(std::string_view list, std::string_view etag) {
  return std::ranges::any_of(Split(list, ','), [&](std::string_view item) {
    item = Trim(item);
    Consume(item, "W/");
    if (item.ends_with('"') && Consume(item, "\"") && !item.empty()) item.remove_suffix(1);
    return item == "*" || item == etag;
  });
}

}  // namespace

Failure PreconditionFailed(std::string_view header) {
  return Coded("PreconditionFailed", Conflict("the condition in {} does not hold", header));
}

Result<std::optional<ByteRange>> ParseRange(std::string_view header, int64_t size) {
  if (!Consume(header, "bytes=") || !header.contains('-')) return std::nullopt;
  const auto [from, to] = Cut(header, '-');
  const std::optional<int64_t> last = to.empty() ? INT64_MAX : ParseInt(to);
  if (!last || *last < 0 || (from.empty() && to.empty())) return std::nullopt;
  const std::optional<int64_t> first = from.empty() ? size - std::min(size, *last) : ParseInt(from);
  if (!first || (!from.empty() && *last < *first)) return std::nullopt;
  if (*first >= size) {
    return Coded("InvalidRange",
                 Invalid("the range {} is outside the object's {} bytes", header, size));
  }
  return ByteRange{*first, (from.empty() ? size - 1 : std::min(*last, size - 1)) - *first + 1};
}

Result<bool> CheckReadConditions(const http::Fields& headers, std::string_view prefix,
                                 const catalog::StoredObject& object) {
  const auto find = [&](std::string_view name) {
    return headers.Find(std::string(prefix).append(name));
  };
  const int64_t modified_ms = object.info.modified_ms / kSecondMs * kSecondMs;
  if (const auto wanted = find("if-match")) {
    if (!Matches(*wanted, object.facts.etag)) return PreconditionFailed("If-Match");
  } else if (const auto since = ParseHttpTime(find("if-unmodified-since").value_or(""))) {
    if (modified_ms > *since) return PreconditionFailed("If-Unmodified-Since");
  }
  if (const auto known = find("if-none-match")) return !Matches(*known, object.facts.etag);
  const auto since = ParseHttpTime(find("if-modified-since").value_or(""));
  return !since || modified_ms > *since;
}

Result<catalog::FileGuard::Precondition> WriteCondition(std::string_view if_match,
                                                        std::string_view if_none_match) {
  if (!if_none_match.empty() && if_none_match != "*") {
    return Unsupported("on a write, If-None-Match can only be *");
  }
  return [wanted = std::string(if_match),
          must_be_new = !if_none_match.empty()](const catalog::StoredObject* existing) -> Status {
    if (must_be_new && existing != nullptr) return PreconditionFailed("If-None-Match");
    if (wanted.empty()) return {};
    if (existing == nullptr)
      return Coded("NoSuchKey", NotFound("If-Match names an object that is not there"));
    return Matches(wanted, existing->facts.etag) ? Status() : PreconditionFailed("If-Match");
  };
}

}  // namespace firn::api::s3
