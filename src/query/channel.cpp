#include "query/channel.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/text.h"

namespace firn::query {
namespace {

constexpr timeval kCheckInterval{.tv_usec = 25'000};
// With room for a few pieces, neither side waits for the other after each. The system may give
// less.
constexpr int kSocketBufferBytes = kMiB;

Result<std::string> ReceiveBytes(int socket, size_t count, const std::function<Status()>& check) {
  std::string bytes;
  bytes.resize_and_overwrite(count, [count](char*, size_t) { return count; });
  for (std::span<char> rest = bytes; !rest.empty();) {
    const ssize_t size = recv(socket, rest.data(), rest.size(), 0);
    if (size == 0 || (size < 0 && errno != EINTR && errno != EAGAIN))
      return Unavailable("the other process has ended");
    if (size < 0) FIRN_TRY(check());
    rest = rest.subspan(std::max<ssize_t>(size, 0));
  }
  return bytes;
}

}  // namespace

Result<std::pair<Descriptor, Descriptor>> OpenChannel() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
    return Unavailable("cannot start a query: {}", ErrnoText());
  for (const int end : ends) {
    setsockopt(end, SOL_SOCKET, SO_RCVTIMEO, &kCheckInterval, sizeof kCheckInterval);
    setsockopt(end, SOL_SOCKET, SO_SNDBUF, &kSocketBufferBytes, sizeof kSocketBufferBytes);
  }
  return std::pair(Descriptor(ends[0]), Descriptor(ends[1]));
}

Status Send(int socket, const JsonObject& head, std::string_view body, std::string_view more) {
  const std::string text = Serialize(head);
  std::string first = LittleEndian(text.size()) + LittleEndian(body.size() + more.size()) + text;
  first += body;
  for (std::string_view rest : {std::string_view(first), more}) {
    while (!rest.empty()) {
      const ssize_t sent = send(socket, rest.data(), rest.size(), MSG_NOSIGNAL);
      if (sent < 0 && errno != EINTR) return Unavailable("the other process has ended");
      rest.remove_prefix(std::max<ssize_t>(sent, 0));
    }
  }
  return {};
}

Result<Message> Receive(int socket, const std::function<Status()>& check) {
  const std::string sizes = FIRN_TRY(ReceiveBytes(socket, 2 * sizeof(size_t), check));
  const auto part = [&](size_t i) {
    return ReceiveBytes(
        socket, FromLittleEndian<size_t>(std::string_view(sizes).substr(i * sizeof(size_t))),
        check);
  };
  Json head = FIRN_TRY(ParseJson(FIRN_TRY(part(0))));
  return Message{std::move(head), FIRN_TRY(part(1))};
}

int64_t ResidentBytes() {
  static const Descriptor kFigures(open("/proc/self/statm", O_RDONLY | O_CLOEXEC));
  std::array<char, 128> text{};
  if (pread(kFigures.get(), text.data(), text.size() - 1, 0) <= 0) return 0;
  return ParseInt(Cut(Cut(text.data(), ' ').second, ' ').first).value_or(0) * sysconf(_SC_PAGESIZE);
}

}  // namespace firn::query
