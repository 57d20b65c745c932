#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "client/table_ref.h"
#include "http/client.h"

namespace firn::client {

struct Endpoint {
  std::string url;
  std::string access_key;
  std::string secret_key;
};

// A client of firn's own API, for one table bucket. Results are the API's JSON.
class Client {
 public:
  Client(Endpoint endpoint, std::string_view bucket);

  const Endpoint& endpoint() const { return endpoint_; }

  Result<Json> Info();
  Result<Json> ListTables(bool dropped);
  Result<Json> StatusOfAll();
  // Of a namespace, or with no levels of the bucket. With `change`, changes them first.
  Result<Json> Defaults(const std::vector<std::string>& levels, const JsonObject& change);

  // `view` is empty for the description, or "history", "status", "jobs" or "noncurrent".
  Result<Json> Show(const TableRef& table, std::string_view view);
  // `action` is "maintain", "delete", "erase", "rollback", "refs", "alter" or "undrop".
  Result<Json> Do(const TableRef& table, std::string_view action, const JsonObject& options);
  // The job when it has ended, or as it is after `wait_ms`.
  Result<Json> WatchJob(std::string_view id, int64_t wait_ms);

 private:
  std::string PathOf(const std::vector<std::string>& levels) const;
  std::string PathOf(const TableRef& table, std::string_view action) const;
  Result<Json> Call(const std::string& method, const std::string& path,
                    const std::string& body = "");
  Result<Json> Send(const std::string& method, const std::string& path, const http::Fields& headers,
                    const std::string& body);
  Status SignIn();

  Endpoint endpoint_;
  std::string bucket_path_;
  http::Client http_;
  std::string token_;
};

}  // namespace firn::client
