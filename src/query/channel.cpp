#include "query/channel.h"

#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <fstream>

namespace firn::query {
namespace {

constexpr int kCheckIntervalMs = 25;

Status Fill(int socket, std::span<char> out, const std::function<Status()>& check) {
  while (!out.empty()) {
    pollfd watched{socket, POLLIN, 0};
    if (poll(&watched, 1, kCheckIntervalMs) <= 0) {
      FIRN_TRY(check());
      continue;
    }
    const ssize_t size = recv(socket, out.data(), out.size(), 0);
    if (size == 0 || (size < 0 && errno != EINTR))
      return Unavailable("the other process has ended");
    out = out.subspan(std::max<ssize_t>(size, 0));
  }
  return {};
}

}  // namespace

Status Send(int socket, Frame frame, std::string_view bytes) {
  const std::string head = LittleEndian(bytes.size()) + static_cast<char>(frame);
  for (std::string_view rest : {std::string_view(head), bytes}) {
    while (!rest.empty()) {
      const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return Unavailable("the other process has ended");
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
  }
  return {};
}

Result<Message> Receive(int socket, const std::function<Status()>& check) {
  std::string head(sizeof(size_t) + 1, '\0');
  FIRN_TRY(Fill(socket, head, check));
  Message message{static_cast<Frame>(head.back()),
                  std::string(FromLittleEndian<size_t>(head), '\0')};
  FIRN_TRY(Fill(socket, message.bytes, check));
  return message;
}

JsonArray ToJson(std::span<const SnapshotRead> read) {
  return ToJsonArray(read, [](const SnapshotRead& each) {
    JsonObject json{{"bucket", each.table.space.bucket},
                    {"namespace", each.table.space.Joined()},
                    {"name", each.table.name},
                    {"id", each.table_id}};
    SetIfPresent(json, "snapshot", each.snapshot_id);
    return json;
  });
}

Result<SnapshotRead> SnapshotReadFromJson(const Json& json) {
  SnapshotRead read;
  read.table.space = catalog::NamespaceName::FromJoined(
      FIRN_TRY(Get<std::string>(json, "bucket")), FIRN_TRY(Get<std::string>(json, "namespace")));
  read.table.name = FIRN_TRY(Get<std::string>(json, "name"));
  read.table_id = FIRN_TRY(Get<std::string>(json, "id"));
  read.snapshot_id = FIRN_TRY(GetOptional<int64_t>(json, "snapshot"));
  return read;
}

int64_t ResidentBytes(int pid) {
  int64_t mapped = 0;
  int64_t pages = 0;
  std::ifstream(fmt::format("/proc/{}/statm", pid)) >> mapped >> pages;
  return pages * sysconf(_SC_PAGESIZE);
}

}  // namespace firn::query
