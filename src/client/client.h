#pragma once

#include <optional>
#include <string>

#include "base/json.h"
#include "http/client.h"
#include "wire/table_ref.h"

namespace firn::client {

struct Endpoint {
  std::string url;
  std::string access_key;
  std::string secret_key;
  std::string token;  // In place of the keys.
  http::Trust trust;
  // As in http::Streaming, for every call that has none of its own.
  std::function<Status()> check;
};

// For a reply that comes line by line.
struct Lines {
  std::function<Status(std::string_view)> take;
  // As in http::Streaming.
  std::function<Status()> check;
};

// A client of firn's own API, for one table bucket. Results are the API's JSON.
class Client {
 public:
  Client(Endpoint endpoint, std::string_view bucket);

  const Endpoint& endpoint() const { return endpoint_; }

  // Of a namespace, or with no levels of the bucket.
  std::string PathOf(const std::vector<std::string>& levels) const;
  std::string PathOf(const wire::TableRef& table, std::string_view action) const;

  Result<Json> Info();

  // `view` is empty for the description, or "history", "status", "jobs" or "noncurrent".
  Result<Json> Show(const wire::TableRef& table, std::string_view view);
  // `action` is "maintain", "delete", "erase", "rollback", "refs", "alter", "undrop", "verify",
  // "lock" or "annotate".
  Result<Json> Do(const wire::TableRef& table, std::string_view action, const JsonObject& options);
  // Without a purge, so that it can be brought back.
  Status Drop(const wire::TableRef& table);
  // The job when it has ended, or as it is after `wait_ms`.
  Result<Json> WatchJob(std::string_view id, int64_t wait_ms);

  // For users, groups and grants. `path` is below /api/v1, or below the bucket's path.
  Result<Json> OfServer(const std::string& method, const std::string& path,
                        const JsonObject& options = {});
  Result<Json> OfBucket(const std::string& method, const std::string& path,
                        const JsonObject& options = {});

  // For any route that answers in JSON, those of the s3tables API too.
  Result<Json> Call(const std::string& method, const std::string& path,
                    const std::string& body = "");

  // For a route that takes or gives plain bytes. Any status is a result.
  Result<http::Response> Transfer(const std::string& method, const std::string& path,
                                  const std::string& body, const http::Streaming& streaming);

  // These three return what the reply ends with. Its other lines, each a JSON object, go to `take`.
  Result<Json> Sql(const JsonObject& options, const Lines& lines);
  Result<Json> Load(const wire::TableRef& table, const JsonObject& options,
                    std::span<const http::FormFile> files, const Lines& lines);
  // Without a table, of a whole catalog.
  Result<Json> Import(const std::optional<wire::TableRef>& table, const JsonObject& options,
                      const Lines& lines);
  // For a result in CSV, Arrow or Parquet, as `options` say. `pieces.take` gets its bytes.
  Status SqlFile(const JsonObject& options, const Lines& pieces);
  // Passes on one message of the Model Context Protocol. The answer is empty for a notification.
  Result<std::string> Mcp(const std::string& message, bool allow_write,
                          const std::function<Status()>& check);

 private:
  Result<Json> Send(const std::string& method, const std::string& path, const http::Fields& headers,
                    const std::string& body);
  Result<Json> Stream(const std::string& path, const JsonObject& options,
                      std::span<const http::FormFile> files, const Lines& lines);
  Result<Json> Decode(const http::Response& response) const;

  Status SignIn();

  Endpoint endpoint_;
  std::string bucket_;
  std::string bucket_path_;
  http::Client http_;
  std::string token_;
};

}  // namespace firn::client
