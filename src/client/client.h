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
  Client(Endpoint endpoint, std::string bucket);

  const Endpoint& endpoint() const { return endpoint_; }

  Result<Json> Info();
  Result<Json> ListTables();
  Result<Json> Describe(const TableRef& table);
  Result<Json> History(const TableRef& table);
  Result<Json> StatusOfAll();
  Result<Json> StatusOf(const TableRef& table);
  // Returns the queued job. With an empty `only`, every kind of job runs.
  Result<Json> Maintain(const TableRef& table, std::string_view only);
  // The job when it has ended, or as it is after `wait_ms`.
  Result<Json> WatchJob(std::string_view id, int64_t wait_ms);

 private:
  std::string PathOf(const TableRef& table) const;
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
