#pragma once

#include "base/file.h"
#include "query/queries.h"

// How the server and a query's process talk, over a socket. The server sends kQuery. The process
// answers kColumns, kSchema, any number of kRows, and kEnd; after a failure, kEnd at once.
namespace firn::query {

enum class Frame : char { kQuery, kColumns, kSchema, kRows, kEnd };

// The exit code of a process that has passed its limit of memory.
inline constexpr int kOutOfMemory = 42;

struct Message {
  Frame frame;
  std::string bytes;
};

Status Send(int socket, Frame frame, std::string_view bytes);
// kUnavailable once the other side has gone. `check` is asked every few milliseconds.
Result<Message> Receive(int socket, const std::function<Status()>& check);

JsonArray ToJson(std::span<const SnapshotRead> read);
Result<SnapshotRead> SnapshotReadFromJson(const Json& json);

// 0 if the process has gone.
int64_t ResidentBytes(int pid);

}  // namespace firn::query
