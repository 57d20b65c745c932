#pragma once

#include <condition_variable>
#include <memory>
#include <mutex>
#include <set>
#include <thread>

#include "http/connection.h"
#include "http/socket.h"

namespace firn::http {

inline constexpr size_t kMaxConnections = 2048;

// Serves each connection on a thread of its own, so handlers are plain blocking code.
class Server {
 public:
  Server(Descriptor listener, std::optional<Tls> tls, Handler handler);
  // Takes no more requests, lets those under way finish, and cuts off any that take too long.
  ~Server();

 private:
  void Accept();
  void Admit(const std::shared_ptr<Socket>& socket);
  bool MakeRoom();
  Status Serve(Socket& socket) const;

  Descriptor listener_;
  const std::optional<Tls> tls_;
  const Handler handler_;
  const Descriptor stop_;
  std::mutex mutex_;
  std::condition_variable closed_;
  std::set<std::shared_ptr<Socket>> open_;
  std::thread acceptor_;
};

}  // namespace firn::http
