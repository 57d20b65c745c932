#include "client/client.h"

#include <fmt/ranges.h>

#include "base/message_parts.h"
#include "base/numbers.h"
#include "base/text.h"

namespace firn::client {
namespace {

ErrorKind KindOf(int status) {
  if (status == 401) return ErrorKind::kUnauthenticated;
  if (status == 404) return ErrorKind::kNotFound;
  return status < 500 ? ErrorKind::kInvalid : ErrorKind::kUnavailable;
}

}  // namespace

Client::Client(Endpoint endpoint, std::string_view bucket)
    : endpoint_(std::move(endpoint)),
      bucket_(bucket),
      bucket_path_("/api/v1/buckets/" + PercentEncode(bucket)),
      http_(endpoint_.trust) {
  endpoint_.url = WithoutLastSlash(endpoint_.url);
}

Result<Json> Client::Send(const std::string& method, const std::string& path,
                          const http::Fields& headers, const std::string& body) {
  const http::Response response = FIRN_TRY(
      Within("no answer from firn at " + endpoint_.url,
             http_.Send(method, endpoint_.url + path, headers, body, {.check = endpoint_.check})));
  return Decode(response);
}

Result<Json> Client::Decode(const http::Response& response) const {
  if (response.status == 204) return JsonObject();
  Result<Json> json = ParseJson(response.body);
  if (!json) {
    return Unavailable("{} answered HTTP {}, but not as firn does; check FIRN_URL", endpoint_.url,
                       response.status);
  }
  if (response.status < 300) return json;
  const Json* error = Find(*json, "error");
  const bool unknown =
      error != nullptr && Get<std::string>(*error, "type") == "CommitStateUnknownException";
  const ErrorKind kind = unknown ? ErrorKind::kOutcomeUnknown : KindOf(response.status);
  // OAuth has a form of its own.
  const Error plain{kind, Get<std::string>(*json, "error_description")
                              .value_or(fmt::format("HTTP {}", response.status))};
  return Failure(error == nullptr ? plain : ErrorFromJson(kind, *error).value_or(plain));
}

Status Client::SignIn() {
  token_ = endpoint_.token;
  if (!token_.empty()) return {};
  const std::string form =
      fmt::format("grant_type=client_credentials&client_id={}&client_secret={}",
                  PercentEncode(endpoint_.access_key), PercentEncode(endpoint_.secret_key));
  const Result<Json> reply = Send("POST", "/iceberg/v1/oauth/tokens", {}, form);
  if (Is(reply, ErrorKind::kOutcomeUnknown)) return Unavailable("{}", reply.error());
  if (Is(reply, ErrorKind::kUnauthenticated)) {
    return Unauthenticated("firn at {} refused the keys; check FIRN_ACCESS_KEY and FIRN_SECRET_KEY",
                           endpoint_.url);
  }
  token_ = FIRN_TRY(Get<std::string>(FIRN_TRY(reply), "access_token"));
  return {};
}

Result<Json> Client::Call(const std::string& method, const std::string& path,
                          const std::string& body) {
  return Decode(FIRN_TRY(Transfer(method, path, body, {.check = endpoint_.check})));
}

Result<http::Response> Client::Transfer(const std::string& method, const std::string& path,
                                        const std::string& body, const http::Streaming& streaming) {
  const auto send = [&] {
    const http::Fields headers{
        {"Authorization", "Bearer " + token_},
        {"Content-Type",
         streaming.body == nullptr ? "application/json" : "application/octet-stream"}};
    return Within("no answer from firn at " + endpoint_.url,
                  http_.Send(method, endpoint_.url + path, headers, body, streaming));
  };
  if (!token_.empty()) {
    Result<http::Response> reply = send();
    if (!reply || reply->status != 401) return reply;
  }
  FIRN_TRY(SignIn());
  return send();
}

std::string Client::PathOf(const std::vector<std::string>& levels) const {
  if (levels.empty()) return bucket_path_;
  return bucket_path_ + "/namespaces/" + PercentEncode(fmt::to_string(fmt::join(levels, "\x1f")));
}

std::string Client::PathOf(const wire::TableRef& table, std::string_view action) const {
  return fmt::format("{}/tables/{}{}{}", PathOf(table.levels), PercentEncode(table.name),
                     action.empty() ? "" : "/", action);
}

Status Client::Drop(const wire::TableRef& table) {
  const std::string below_bucket = PathOf(table, "").substr(bucket_path_.size());
  FIRN_TRY(Call("DELETE", "/iceberg/v1/" + PercentEncode(bucket_) + below_bucket));
  return {};
}

Result<Json> Client::Info() { return Call("GET", bucket_path_); }
Result<Json> Client::Show(const wire::TableRef& table, std::string_view view) {
  return Call("GET", PathOf(table, view));
}

Result<Json> Client::Do(const wire::TableRef& table, std::string_view action,
                        const JsonObject& options) {
  return Call("POST", PathOf(table, action), Serialize(options));
}

Result<Json> Client::WatchJob(std::string_view id, int64_t wait_ms) {
  return Call("GET", fmt::format("/api/v1/jobs/{}?wait_ms={}", PercentEncode(id), wait_ms));
}

Result<Json> Client::OfServer(const std::string& method, const std::string& path,
                              const JsonObject& options) {
  return Call(method, "/api/v1" + path, Serialize(options));
}

Result<Json> Client::OfBucket(const std::string& method, const std::string& path,
                              const JsonObject& options) {
  return Call(method, bucket_path_ + path, Serialize(options));
}

Result<Json> Client::Stream(const std::string& path, const JsonObject& options,
                            std::span<const http::FormFile> files, const Lines& lines) {
  // Afresh, since a token that has run out would show only after the upload.
  FIRN_TRY(SignIn());
  std::string held;
  std::optional<Result<Json>> end;
  Status own;
  const auto take = [&](std::string_view piece) -> Status {
    for (size_t at = piece.find('\n'); at != std::string_view::npos;
         piece.remove_prefix(at + 1), at = piece.find('\n')) {
      held += piece.substr(0, at);
      if (held.starts_with(R"({"end":)")) {
        end = ParseJson(held).transform([](const Json& line) { return line.at("end"); });
      } else if (held.starts_with(R"({"error":)")) {
        end = Decode({400, {}, held});
      } else {
        FIRN_TRY(own = lines.take(held));
      }
      held.clear();
    }
    held += piece;
    return {};
  };
  const auto check = [&] { return own = lines.check ? lines.check() : Status(); };
  const http::Fields headers{{"Authorization", "Bearer " + token_},
                             {"Accept", "application/x-ndjson"}};
  const Result<http::Response> response =
      http_.Send("POST", endpoint_.url + path, headers, Serialize(options), {files, take, check});
  if (end) return *std::move(end);
  FIRN_TRY(own);
  if (Is(response, ErrorKind::kOutcomeUnknown) || (response && response->status < 300))
    return OutcomeUnknown("the answer from firn at {} broke off", endpoint_.url);
  return Decode(FIRN_TRY(response));
}

Result<Json> Client::Sql(const JsonObject& options, const Lines& lines) {
  JsonObject request = options;
  request["format"] = "jsonl";
  return Stream(bucket_path_ + "/sql", request, {}, lines);
}

Status Client::SqlFile(const JsonObject& options, const Lines& pieces) {
  // An answer that breaks off ends in its error, which is no part of the file.
  constexpr size_t kMostErrorBytes = 64 * kKiB;
  std::string tail;
  Status own;
  const auto take = [&](std::string_view piece) -> Status {
    tail += piece;
    if (tail.size() < 4 * kMostErrorBytes) return {};
    own = pieces.take(std::string_view(tail).substr(0, tail.size() - kMostErrorBytes));
    tail.erase(0, tail.size() - kMostErrorBytes);
    return own;
  };
  const auto check = [&] { return own = pieces.check ? pieces.check() : Status(); };
  const Result<http::Response> response =
      Transfer("POST", bucket_path_ + "/sql", Serialize(options), {.take = take, .check = check});
  FIRN_TRY(own);
  if (Is(response, ErrorKind::kOutcomeUnknown)) {
    if (const size_t at = tail.rfind("\n{\"error\":"); at != std::string::npos) {
      FIRN_TRY(pieces.take(std::string_view(tail).substr(0, at)));  // So that CSV ends with a row.
      FIRN_TRY(Decode({400, {}, tail.substr(at)}));
    }
    return OutcomeUnknown("the answer from firn at {} broke off", endpoint_.url);
  }
  if (FIRN_TRY(response).status >= 300) FIRN_TRY(Decode(*response));
  return pieces.take(tail);
}

Result<Json> Client::Load(const wire::TableRef& table, const JsonObject& options,
                          std::span<const http::FormFile> files, const Lines& lines) {
  return Stream(PathOf(table, "load"), options, files, lines);
}

Result<Json> Client::Import(const std::optional<wire::TableRef>& table, const JsonObject& options,
                            const Lines& lines) {
  return Stream(table ? PathOf(*table, "import") : bucket_path_ + "/import", options, {}, lines);
}

Result<std::string> Client::Mcp(const std::string& message, bool allow_write,
                                const std::function<Status()>& check) {
  FIRN_TRY(SignIn());
  const std::string url = fmt::format("{}/mcp?bucket={}&allow-write={}", endpoint_.url,
                                      PercentEncode(bucket_), allow_write);
  const http::Fields headers{{"Authorization", "Bearer " + token_},
                             {"Content-Type", "application/json"}};
  http::Response response =
      FIRN_TRY(Within("no answer from firn at " + endpoint_.url,
                      http_.Send("POST", url, headers, message, {.check = check})));
  if (response.status >= 300 && !response.body.starts_with(R"({"jsonrpc")"))
    FIRN_TRY(Decode(response));
  return std::move(response.body);
}

}  // namespace firn::client
