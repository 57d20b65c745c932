#pragma once

#include "base/file.h"
#include "query/queries.h"

// How the server and a query's process talk, over a socket. The server sends one message with the
// query, and the process answers with one or more, whose bodies are the result.
//
// The head of the first answer has "columns" and "read", unless the query failed before any of its
// result was sent. In Arrow, that body starts with the schema. Each head counts its body's "rows",
// and the last has "end". A small result is so one message.
namespace firn::query {

// The exit code of a process that has passed its limit of memory.
inline constexpr int kOutOfMemory = 42;

// What a process may keep in memory between queries that have this much.
inline int64_t MostIdleBytes(int64_t memory) { return (memory / 4) + (128 * kMiB); }

struct Message {
  Json head;
  std::string body;
};

// The server's end, and the process's.
Result<std::pair<Descriptor, Descriptor>> OpenChannel();
// The body is `body` and then `more`.
Status Send(int socket, const JsonObject& head, std::string_view body = {},
            std::string_view more = {});
// kUnavailable once the other side has gone. `check` is asked every few milliseconds.
Result<Message> Receive(int socket, const std::function<Status()>& check);

// Of this process.
int64_t ResidentBytes();

}  // namespace firn::query
