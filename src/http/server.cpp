#include "http/server.h"

#include <sys/eventfd.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>

#include "base/log.h"

namespace firn::http {
namespace {

constexpr std::chrono::seconds kDrainTime(20);
constexpr int64_t kLeastStallMs = 250;

}  // namespace

Server::Server(Descriptor listener, std::optional<Tls> tls, Handler handler)
    : listener_(std::move(listener)),
      tls_(std::move(tls)),
      handler_(std::move(handler)),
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
      WaitToRead(stop_.get(), -1, 200);
    }
  }
}

Status Server::Serve(Socket& socket) const {
  if (const Status secured = tls_ ? socket.StartTls(*tls_) : Status()) {
    ServeConnection(socket, stop_.get(), handler_);
  } else {
    Log(LogLevel::kDebug, "no TLS with {}: {}", socket.Peer(), secured.error().message);
  }
  return {};
}

// So that idle and stalled clients cannot keep others out.
bool Server::MakeRoom() {
  const Socket& slowest = **std::ranges::max_element(open_, {}, &Socket::WaitedMs);
  if (slowest.WaitedMs() < kLeastStallMs) return false;
  slowest.CutOff();
  return true;
}

void Server::Admit(const std::shared_ptr<Socket>& socket) {
  std::unique_lock lock(mutex_);
  const auto has_room = [&] { return open_.size() < kMaxConnections; };
  if (!has_room() && !(MakeRoom() && closed_.wait_for(lock, std::chrono::seconds(1), has_room))) {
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
