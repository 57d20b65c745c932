#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "base/text.h"

namespace firn::http {

// Headers or query parameters, in the order given.
class Fields {
 public:
  using Items = std::vector<std::pair<std::string, std::string>>;

  Fields() = default;
  Fields(std::initializer_list<Items::value_type> items) : items_(items) {}

  // The first value of that name. The server gives a request's header names in lower case.
  std::optional<std::string_view> Find(std::string_view name) const;
  std::string_view Get(std::string_view name) const { return Find(name).value_or(""); }
  bool Has(std::string_view name) const { return Find(name).has_value(); }
  void Add(std::string_view name, std::string_view value) { items_.emplace_back(name, value); }
  const Items& items() const { return items_; }

 private:
  Items items_;
};

// Reads "a=1&b=2", from a URL or a form.
Result<Fields> ParseQuery(std::string_view query);

// A request's body, as it arrives.
class BodyReader {
 public:
  virtual ~BodyReader() = default;
  // The next bytes, valid until the next call; empty only at the true end of the body.
  virtual Result<std::string_view> Next() = 0;

  Result<std::string> ReadAll(int64_t limit);
};

struct Response;

// For a handler that takes long, or whose answer has no known length.
class Exchange {
 public:
  virtual ~Exchange() = default;
  // Whether the client has closed the connection, or the server is stopping.
  virtual bool IsAbandoned() const = 0;
  // Sends a piece of the body, and before the first the status and headers of `head`. The handler
  // then returns a success to end the body, or any error response to cut it short.
  virtual Status Send(const Response& head, std::string_view piece) = 0;
  // Ends the connection if the client has taken nothing for that long. Safe on any thread.
  virtual void CutIfStalled(int64_t ms) const = 0;
};

struct Request {
  std::string method;
  std::string path;  // Still percent-encoded.
  Fields query;
  Fields headers;
  std::optional<int64_t> content_length;
  BodyReader* body = nullptr;
  Exchange* exchange = nullptr;
  std::string_view peer;  // An IP address.
  bool is_secure = false;

  // Refuses a body past `limit` before reading it, where its length is known.
  Result<std::string> ReadBody(int64_t limit) const;
};

struct Response {
  using ReadAt = std::function<Status(int64_t offset, std::span<char> out)>;

  int status = 200;
  Fields headers;
  std::string body;
  // In place of `body`: `stream_length` bytes, fetched piece by piece as they are sent.
  ReadAt stream;
  int64_t stream_length = 0;
};

Response JsonResponse(const Json& json, int status = 200);
Response JsonTextResponse(std::string json, int status = 200);
// The usual status for an error of this kind.
int StatusOf(ErrorKind kind);
std::string_view ReasonOf(int status);

// Matches a raw path against a pattern such as "/v1/{prefix}/tables", and gives each placeholder's
// segment, still encoded.
std::optional<std::vector<std::string_view>> MatchPath(std::string_view pattern,
                                                       std::string_view path);

}  // namespace firn::http
