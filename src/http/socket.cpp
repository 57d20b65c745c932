#include "http/socket.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <memory>

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "base/text.h"

namespace firn::http {
namespace {

constexpr int kSendTimeoutMs = 60'000;
constexpr size_t kTlsRecordBytes = 16384;

bool Wait(int fd, int16_t event, int stop, int timeout_ms) {
  pollfd watched[] = {{fd, event, 0}, {stop, POLLIN, 0}};
  while (poll(watched, 2, timeout_ms) < 0 && errno == EINTR) continue;
  return watched[0].revents != 0;
}

void Enable(int fd, int level, int option) {
  const int on = 1;
  setsockopt(fd, level, option, &on, sizeof on);
}

Result<std::shared_ptr<addrinfo>> Resolve(const Address& address) {
  const addrinfo hints{.ai_flags = AI_PASSIVE, .ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const std::string port = std::to_string(address.port);
  if (const int code = getaddrinfo(address.host.c_str(), port.c_str(), &hints, &found)) {
    return Invalid("cannot listen on '{}': {}", address.host, gai_strerror(code));
  }
  return std::shared_ptr<addrinfo>(found, freeaddrinfo);
}

std::string NumericHost(const sockaddr* address, socklen_t size) {
  char host[NI_MAXHOST] = "";
  getnameinfo(address, size, host, sizeof host, nullptr, 0, NI_NUMERICHOST);
  std::string_view text = host;
  Consume(text, "::ffff:");
  return std::string(text);
}

Failure Stalled(int timeout_ms) {
  return Coded("RequestTimeout", Invalid("the request stalled for {} s", timeout_ms / 1000));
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

std::string Address::LocalUrl(std::string_view scheme) const {
  if (host == "0.0.0.0" || host == "::") return fmt::format("{}://127.0.0.1:{}", scheme, port);
  if (host.contains(':')) return fmt::format("{}://[{}]:{}", scheme, host, port);
  return fmt::format("{}://{}:{}", scheme, host, port);
}

Result<bool> Address::IsLoopback() const {
  const auto found = FIRN_TRY(Resolve(*this));
  const std::string numeric = NumericHost(found->ai_addr, found->ai_addrlen);
  return numeric == "::1" || numeric.starts_with("127.");
}

Result<Descriptor> Listen(Address& address) {
  const auto found = FIRN_TRY(Resolve(address));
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

std::optional<char> Socket::PeekFirst(int stop, int timeout_ms) const {
  char first = 0;
  if (!Await(POLLIN, stop, timeout_ms) || recv(fd(), &first, 1, MSG_PEEK) != 1) return std::nullopt;
  return first;
}

Status Socket::StartTls(const Tls& tls) {
  constexpr char kHandshake = 22;
  const std::optional<char> first = PeekFirst(-1, kHandshakeTimeoutMs);
  if (!first) return Cancelled("the client sent nothing");
  if (first != kHandshake) {
    std::ignore = Send("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n",
                       R"({"error":{"message":"this port speaks TLS; use https://",)"
                       R"("type":"HttpError","code":400}})");
    Linger();
    return Invalid("the client spoke plain HTTP");
  }
  fcntl(fd(), F_SETFL, O_NONBLOCK);
  tls_.reset(SSL_new(tls.context()), SSL_free);
  SSL_set_fd(tls_.get(), fd());
  if (FIRN_TRY(Drive([&] { return SSL_accept(tls_.get()); }, kHandshakeTimeoutMs))) return {};
  return Cancelled("the client went away");
}

Result<bool> Socket::Drive(const std::function<int()>& step, int timeout_ms) const {
  while (true) {
    ERR_clear_error();
    const int need = SSL_get_error(tls_.get(), step());
    if (need == SSL_ERROR_NONE || need == SSL_ERROR_ZERO_RETURN) return need == SSL_ERROR_NONE;
    if (need != SSL_ERROR_WANT_READ && need != SSL_ERROR_WANT_WRITE)
      return Invalid("TLS failed: {}", TlsErrorText());
    if (!Await(need == SSL_ERROR_WANT_READ ? POLLIN : POLLOUT, -1, timeout_ms))
      return Stalled(timeout_ms);
  }
}

std::string Socket::Peer() const {
  sockaddr_storage peer{};
  socklen_t size = sizeof peer;
  getpeername(fd(), reinterpret_cast<sockaddr*>(&peer), &size);
  return NumericHost(reinterpret_cast<sockaddr*>(&peer), size);
}

bool Socket::AwaitInput(int stop, int timeout_ms) const {
  return (tls_ && SSL_has_pending(tls_.get()) != 0) || Await(POLLIN, stop, timeout_ms);
}

Result<size_t> Socket::Receive(std::span<char> out, int timeout_ms) const {
  if (tls_) {
    size_t read = 0;
    FIRN_TRY(
        Drive([&] { return SSL_read_ex(tls_.get(), out.data(), out.size(), &read); }, timeout_ms));
    return read;
  }
  while (true) {
    const ssize_t read = recv(fd(), out.data(), out.size(), MSG_DONTWAIT);
    if (read >= 0) return read;
    if (errno != EAGAIN && errno != EINTR) return Invalid("the connection broke: {}", ErrnoText());
    if (!Await(POLLIN, -1, timeout_ms)) return Stalled(timeout_ms);
  }
}

Status Socket::SendTls(std::string_view bytes) const {
  size_t sent = 0;
  const auto step = [&] { return SSL_write_ex(tls_.get(), bytes.data(), bytes.size(), &sent); };
  if (bytes.empty() || Drive(step, kSendTimeoutMs).value_or(false)) return {};
  return Cancelled("the client went away");
}

Status Socket::Send(std::string_view first, std::string_view second) const {
  if (tls_) {
    if (first.size() + second.size() <= kTlsRecordBytes)
      return SendTls(std::string(first).append(second));
    FIRN_TRY(SendTls(first));
    return SendTls(second);
  }
  while (!first.empty() || !second.empty()) {
    iovec pieces[] = {{const_cast<char*>(first.data()), first.size()},
                      {const_cast<char*>(second.data()), second.size()}};
    const msghdr message{.msg_iov = pieces, .msg_iovlen = 2};
    const ssize_t sent = sendmsg(fd(), &message, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (sent >= 0) {
      const size_t of_first = std::min<size_t>(sent, first.size());
      first.remove_prefix(of_first);
      second.remove_prefix(sent - of_first);
    } else if ((errno != EAGAIN && errno != EINTR) || !Await(POLLOUT, -1, kSendTimeoutMs)) {
      return Cancelled("the client went away");
    }
  }
  return {};
}

bool Socket::HasPeerLeft() const { return Wait(fd(), POLLRDHUP, -1, 0); }

bool Socket::Await(int16_t event, int stop, int timeout_ms) const {
  waiting_since_ms_ = SystemClock().ElapsedMs();
  const bool is_ready = Wait(fd(), event, stop, timeout_ms);
  waiting_since_ms_ = kNever;
  return is_ready;
}

int64_t Socket::WaitedMs() const {
  return std::max<int64_t>(SystemClock().ElapsedMs() - waiting_since_ms_, 0);
}

void Socket::CutOff() const { shutdown(fd(), SHUT_RDWR); }

void Socket::EndInput() const { shutdown(fd(), SHUT_RD); }

void Socket::Linger() const {
  if (tls_) SSL_shutdown(tls_.get());
  shutdown(fd(), SHUT_WR);
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(5);
  char discarded[16384];
  while (Receive(discarded, 1000).value_or(0) > 0 && std::chrono::steady_clock::now() < deadline) {
  }
}

}  // namespace firn::http
