#include "http/socket.h"

#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <memory>

#include "base/text.h"

namespace firn::http {
namespace {

constexpr int kSendTimeoutMs = 60'000;

bool Wait(int fd, int16_t event, int stop, int timeout_ms) {
  pollfd watched[] = {{fd, event, 0}, {stop, POLLIN, 0}};
  while (poll(watched, 2, timeout_ms) < 0 && errno == EINTR) continue;
  return watched[0].revents != 0;
}

void Enable(int fd, int level, int option) {
  const int on = 1;
  setsockopt(fd, level, option, &on, sizeof on);
}

}  // namespace

Result<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  const int64_t port = ParseInt(text.substr(colon + 1)).value_or(-1);
  if (colon == std::string_view::npos || port < 0 || port > 65535) {
    return Invalid("'{}' is not an address; write one such as 127.0.0.1:8181", text);
  }
  std::string_view host = text.substr(0, colon);
  if (host.ends_with(']') && Consume(host, "[")) host.remove_suffix(1);
  return Address{std::string(host.empty() ? "0.0.0.0" : host), static_cast<int>(port)};
}

std::string Address::LocalUrl() const {
  if (host == "0.0.0.0" || host == "::") return fmt::format("http://127.0.0.1:{}", port);
  if (host.contains(':')) return fmt::format("http://[{}]:{}", host, port);
  return fmt::format("http://{}:{}", host, port);
}

Result<Descriptor> Listen(Address& address) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int code = getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found)) {
    return Invalid("cannot listen on '{}': {}", address.host, gai_strerror(code));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> cleanup(found, freeaddrinfo);
  Descriptor listener(socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  Enable(listener.get(), SOL_SOCKET, SO_REUSEADDR);
  sockaddr_in6 bound{};  // The port is at the same place for both families.
  socklen_t size = sizeof bound;
  if (bind(listener.get(), found->ai_addr, found->ai_addrlen) != 0 ||
      listen(listener.get(), SOMAXCONN) != 0 ||
      getsockname(listener.get(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return Unavailable("cannot listen on {}:{}: {}; pick another address with --listen",
                       address.host, address.port, ErrnoText());
  }
  address.port = ntohs(bound.sin6_port);
  return listener;
}

bool WaitToRead(int fd, int stop, int timeout_ms) { return Wait(fd, POLLIN, stop, timeout_ms); }

Socket::Socket(Descriptor descriptor) : descriptor_(std::move(descriptor)) {
  Enable(fd(), IPPROTO_TCP, TCP_NODELAY);
}

Result<size_t> Socket::Receive(std::span<char> out, int timeout_ms) const {
  while (true) {
    const ssize_t read = recv(fd(), out.data(), out.size(), MSG_DONTWAIT);
    if (read >= 0) return read;
    if (errno != EAGAIN && errno != EINTR) return Invalid("the connection broke: {}", ErrnoText());
    if (!WaitToRead(fd(), -1, timeout_ms)) {
      return Coded("RequestTimeout", Invalid("the request stalled for {} s", timeout_ms / 1000));
    }
  }
}

Status Socket::Send(std::string_view first, std::string_view second) const {
  while (!first.empty() || !second.empty()) {
    iovec pieces[] = {{const_cast<char*>(first.data()), first.size()},
                      {const_cast<char*>(second.data()), second.size()}};
    const msghdr message{.msg_iov = pieces, .msg_iovlen = 2};
    const ssize_t sent = sendmsg(fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      const size_t of_first = std::min<size_t>(sent, first.size());
      first.remove_prefix(of_first);
      second.remove_prefix(sent - of_first);
    } else if ((errno != EAGAIN && errno != EINTR) || !Wait(fd(), POLLOUT, -1, kSendTimeoutMs)) {
      return Cancelled("the client went away");
    }
  }
  return {};
}

bool Socket::HasPeerLeft() const { return Wait(fd(), POLLRDHUP, -1, 0); }

void Socket::Linger() const {
  shutdown(fd(), SHUT_WR);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  char discarded[16384];
  while (Receive(discarded, 1000).value_or(0) > 0 && std::chrono::steady_clock::now() < deadline) {
  }
}

}  // namespace firn::http
