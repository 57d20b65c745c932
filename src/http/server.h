#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "http/connection.h"
#include "http/socket.h"

namespace firn::http {

// At most 2,048. Half of the process's descriptors stay free for the files that requests open.
size_t ConnectionLimit();

// Serves a connection whose first byte is 0, which neither HTTP nor TLS starts with. It has the
// server's TLS, if any, and a descriptor that becomes readable when the server stops.
using OtherProtocol = std::function<void(Socket&, const Tls*, int stop)>;

// Serves each connection on a thread of its own, so handlers are plain blocking code.
class Server {
 public:
  Server(Descriptor listener, std::optional<Tls> tls, Handler handler, OtherProtocol other = {});
  // Takes no more requests, lets those under way finish, and cuts off any that take too long.
  ~Server();

 private:
  void Accept();
  void Admit(const std::shared_ptr<Socket>& socket);
  // Cuts off the clients that have kept the server waiting longest, until fewer than `limit` are
  // left. False if too many are busy.
  bool MakeRoom(std::unique_lock<std::mutex>& lock, size_t limit);
  Status Serve(Socket& socket) const;

  Descriptor listener_;
  const std::optional<Tls> tls_;
  const Handler handler_;
  const OtherProtocol other_;
  const Descriptor stop_;
  const size_t limit_ = ConnectionLimit();
  std::mutex mutex_;
  std::condition_variable closed_;
  std::set<std::shared_ptr<Socket>> open_;
  std::thread acceptor_;
};

}  // namespace firn::http
