#include "client/client.h"

#include <fmt/ranges.h>

namespace firn::client {
namespace {

ErrorKind KindOf(int status) {
  if (status == 401) return ErrorKind::kUnauthenticated;
  if (status == 404) return ErrorKind::kNotFound;
  return status < 500 ? ErrorKind::kInvalid : ErrorKind::kUnavailable;
}

}  // namespace

Client::Client(Endpoint endpoint, std::string_view bucket)
    : endpoint_(std::move(endpoint)), bucket_path_("/api/v1/buckets/" + PercentEncode(bucket)) {
  while (endpoint_.url.ends_with('/')) endpoint_.url.pop_back();
}

Result<Json> Client::Send(const std::string& method, const std::string& path,
                          const http::Fields& headers, const std::string& body) {
  const http::Response response =
      FIRN_TRY(Within("no answer from firn at " + endpoint_.url,
                      http_.Send(method, endpoint_.url + path, headers, body)));
  Result<Json> json = ParseJson(response.body);
  if (!json) {
    return Unavailable("{} answered HTTP {}, but not as firn does; check FIRN_URL", endpoint_.url,
                       response.status);
  }
  if (response.status < 300) return json;
  const Json* error = Find(*json, "error");
  Result<std::string> message = Get<std::string>(*json, "error_description");
  if (!message && error != nullptr) message = Get<std::string>(*error, "message");
  return Failure(
      Error{KindOf(response.status), message.value_or(fmt::format("HTTP {}", response.status))});
}

Status Client::SignIn() {
  const std::string form =
      fmt::format("grant_type=client_credentials&client_id={}&client_secret={}",
                  PercentEncode(endpoint_.access_key), PercentEncode(endpoint_.secret_key));
  const Result<Json> reply = Send("POST", "/iceberg/v1/oauth/tokens", {}, form);
  if (Is(reply, ErrorKind::kOutcomeUnknown)) return Unavailable("{}", reply.error().message);
  if (Is(reply, ErrorKind::kUnauthenticated)) {
    return Unauthenticated("firn at {} refused the keys; check FIRN_ACCESS_KEY and FIRN_SECRET_KEY",
                           endpoint_.url);
  }
  token_ = FIRN_TRY(Get<std::string>(FIRN_TRY(reply), "access_token"));
  return {};
}

Result<Json> Client::Call(const std::string& method, const std::string& path,
                          const std::string& body) {
  const auto send = [&] {
    return Send(method, path,
                {{"Authorization", "Bearer " + token_}, {"Content-Type", "application/json"}},
                body);
  };
  if (!token_.empty()) {
    Result<Json> reply = send();
    if (!Is(reply, ErrorKind::kUnauthenticated)) return reply;
  }
  FIRN_TRY(SignIn());
  return send();
}

std::string Client::PathOf(const std::vector<std::string>& levels) const {
  if (levels.empty()) return bucket_path_;
  return bucket_path_ + "/namespaces/" + PercentEncode(fmt::to_string(fmt::join(levels, "\x1f")));
}

std::string Client::PathOf(const TableRef& table, std::string_view action) const {
  return fmt::format("{}/tables/{}{}{}", PathOf(table.levels), PercentEncode(table.name),
                     action.empty() ? "" : "/", action);
}

Result<Json> Client::Info() { return Call("GET", bucket_path_); }
Result<Json> Client::StatusOfAll() { return Call("GET", bucket_path_ + "/status"); }

Result<Json> Client::ListTables(bool dropped) {
  return Call("GET", bucket_path_ + (dropped ? "/tables?dropped=true" : "/tables"));
}

Result<Json> Client::Defaults(const std::vector<std::string>& levels, const JsonObject& change) {
  const std::string path = PathOf(levels) + "/defaults";
  return change.empty() ? Call("GET", path) : Call("POST", path, Serialize(change));
}

Result<Json> Client::Show(const TableRef& table, std::string_view view) {
  return Call("GET", PathOf(table, view));
}

Result<Json> Client::Do(const TableRef& table, std::string_view action, const JsonObject& options) {
  return Call("POST", PathOf(table, action), Serialize(options));
}

Result<Json> Client::WatchJob(std::string_view id, int64_t wait_ms) {
  return Call("GET", fmt::format("/api/v1/jobs/{}?wait_ms={}", PercentEncode(id), wait_ms));
}

}  // namespace firn::client
