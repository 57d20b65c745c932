#include "http/server.h"

#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "base/log.h"

namespace firn::http {
namespace {

constexpr std::chrono::seconds kDrainTime(20);
constexpr size_t kMaxConnections = 2048;
// A client that has been silent for less may be about to send, and is not cut off.
constexpr int64_t kLeastStallMs = 250;

}  // namespace

size_t ConnectionLimit() {
  rlimit files{.rlim_cur = RLIM_INFINITY};
  getrlimit(RLIMIT_NOFILE, &files);
  return std::clamp<size_t>(files.rlim_cur / 2, 1, kMaxConnections);
}

Server::Server(Descriptor listener, std::optional<Tls> tls, Handler handler, OtherProtocol other)
    : listener_(std::move(listener)),
      tls_(std::move(tls)),
      handler_(std::move(handler)),
      other_(std::move(other)),
      stop_(eventfd(0, EFD_CLOEXEC)),
      acceptor_([this] { Accept(); }) {}

Server::~Server() {
  eventfd_write(stop_.get(), 1);
  acceptor_.join();
  listener_ = Descriptor();
  std::unique_lock lock(mutex_);
  const auto drained = [&] { return open_.empty(); };
  if (closed_.wait_for(lock, kDrainTime, drained)) return;
  for (const auto& socket : open_) socket->CutOff();
  closed_.wait(lock, drained);
}

void Server::Accept() {
  while (WaitToRead(listener_.get(), stop_.get(), -1) && !WaitToRead(stop_.get(), -1, 0)) {
    Descriptor accepted(accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC));
    if (accepted.get() >= 0) {
      Admit(std::make_shared<Socket>(std::move(accepted)));
    } else if (errno == EMFILE || errno == ENFILE) {
      Log(LogLevel::kWarning, "out of file descriptors; raise the limit with ulimit -n");
      // The new connection's request needs descriptors too, so more than one client gives way.
      std::unique_lock lock(mutex_);
      const bool has_room = MakeRoom(lock, open_.size() * 3 / 4 + 1);
      const bool is_alone = open_.empty();
      lock.unlock();
      if (!has_room || is_alone) WaitToRead(stop_.get(), -1, 200);
    }
  }
}

Status Server::Serve(Socket& socket) const {
  const std::optional<char> first =
      socket.PeekFirst(stop_.get(), tls_ ? kHandshakeTimeoutMs : kIdleTimeoutMs);
  if (!first) return {};
  if (*first == 0 && other_) {
    other_(socket, tls_ ? &*tls_ : nullptr, stop_.get());
  } else if (const Status secured = tls_ ? socket.StartTls(*tls_) : Status()) {
    ServeConnection(socket, stop_.get(), handler_);
  } else {
    Log(LogLevel::kDebug, "no TLS with {}: {}", socket.Peer(), secured.error().message);
  }
  return {};
}

bool Server::MakeRoom(std::unique_lock<std::mutex>& lock, size_t limit) {
  for (bool has_waited = false; open_.size() >= limit;) {
    const size_t count = open_.size();
    const auto has_shrunk = [&] { return open_.size() < count; };
    const Socket& slowest = **std::ranges::max_element(open_, {}, &Socket::WaitedMs);
    const int64_t waited_ms = slowest.WaitedMs();
    if (waited_ms >= kLeastStallMs) {
      slowest.CutOff();
      if (!closed_.wait_for(lock, std::chrono::seconds(1), has_shrunk)) return false;
    } else if (waited_ms == 0 || std::exchange(has_waited, true)) {
      return false;
    } else {
      closed_.wait_for(lock, std::chrono::milliseconds(kLeastStallMs - waited_ms + 1), has_shrunk);
    }
  }
  return true;
}

void Server::Admit(const std::shared_ptr<Socket>& socket) {
  std::unique_lock lock(mutex_);
  if (!MakeRoom(lock, limit_)) {
    if (tls_) return;  // An answer would need a handshake, and so a thread.
    std::ignore = socket->Send(
        "HTTP/1.1 503 Too Many Connections\r\nRetry-After: 1\r\nContent-Length: 0\r\n"
        "Connection: close\r\n\r\n");
    return;
  }
  const Status started = Catching(ErrorKind::kUnavailable, [&] {
    std::thread([this, own = socket] mutable {
      LogIfFailed("serving a connection",
                  Catching(ErrorKind::kInternal, [&] { return Serve(*own); }));
      const std::scoped_lock leaving(mutex_);
      open_.erase(std::exchange(own, nullptr));
      closed_.notify_all();
    }).detach();
    return Status();
  });
  if (started) open_.insert(socket);
  LogIfFailed("starting a thread for a connection", started);
}

}  // namespace firn::http
