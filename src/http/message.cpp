#include "http/message.h"

#include "base/units.h"

namespace firn::http {
namespace {

Failure BodyTooLarge(int64_t limit) {
  return TooLarge("the request's body is larger than the limit of {}", FormatSize(limit));
}

}  // namespace

std::optional<std::string_view> Fields::Find(std::string_view name) const {
  for (const auto& [key, value] : items_) {
    if (key == name) return value;
  }
  return std::nullopt;
}

Result<Fields> ParseQuery(std::string_view query) {
  Fields fields;
  for (const std::string_view pair : Split(query, '&')) {
    if (pair.empty()) continue;
    const auto [name, value] = Cut(pair, '=');
    const std::string decoded = FIRN_TRY(PercentDecode(name, Plus::kSpace));
    fields.Add(decoded, FIRN_TRY(PercentDecode(value, Plus::kSpace)));
  }
  return fields;
}

Result<std::string> BodyReader::ReadAll(int64_t limit) {
  std::string all;
  while (true) {
    const std::string_view piece = FIRN_TRY(Next());
    if (piece.empty()) return all;
    if (std::ssize(all) + std::ssize(piece) > limit) return BodyTooLarge(limit);
    all += piece;
  }
}

Result<std::string> Request::ReadBody(int64_t limit) const {
  if (content_length.value_or(0) > limit) return BodyTooLarge(limit);
  if (!content_length) return body->ReadAll(limit);
  // Growing would copy a large body several times.
  std::string all;
  all.reserve(*content_length);
  for (auto piece = FIRN_TRY(body->Next()); !piece.empty(); piece = FIRN_TRY(body->Next()))
    all += piece;
  return all;
}

Response JsonResponse(const Json& json, int status) {
  return JsonTextResponse(Serialize(json), status);
}

Response JsonTextResponse(std::string json, int status) {
  return {status, {{"Content-Type", "application/json"}}, std::move(json)};
}

int StatusOf(ErrorKind kind) {
  switch (kind) {
    case ErrorKind::kInvalid:
      return 400;
    case ErrorKind::kUnauthenticated:
      return 401;
    case ErrorKind::kForbidden:
      return 403;
    case ErrorKind::kNotFound:
      return 404;
    case ErrorKind::kAlreadyExists:
    case ErrorKind::kConflict:
      return 409;
    case ErrorKind::kTooLarge:
      return 413;
    case ErrorKind::kUnsupported:
      return 501;
    case ErrorKind::kUnavailable:
    case ErrorKind::kCancelled:
      return 503;
    default:
      return 500;
  }
}

std::optional<std::vector<std::string_view>> MatchPath(std::string_view pattern,
                                                       std::string_view path) {
  std::vector<std::string_view> captured;
  while (!pattern.empty() && !path.empty()) {
    const auto [wanted, pattern_rest] = Cut(pattern, '/');
    const auto [segment, path_rest] = Cut(path, '/');
    if (wanted.starts_with('{') && !segment.empty()) {
      captured.push_back(segment);
    } else if (wanted != segment) {
      return std::nullopt;
    }
    pattern = pattern_rest;
    path = path_rest;
  }
  if (!pattern.empty() || !path.empty()) return std::nullopt;
  return captured;
}

}  // namespace firn::http
