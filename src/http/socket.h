#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/file.h"
#include "base/result.h"

namespace firn::http {

struct Address {
  std::string host;
  int port = 0;

  // "127.0.0.1:8181", "[::1]:8181", or ":8181" for every interface. Port 0 picks a free one.
  static Result<Address> Parse(std::string_view text);
  // A URL at which this machine reaches it.
  std::string LocalUrl() const;
};

// Binds and listens, and sets the port that was picked.
Result<Descriptor> Listen(Address& address);

// Whether `fd` has bytes to read before `timeout_ms` passes and before `stop` has any.
bool WaitToRead(int fd, int stop, int timeout_ms);

// A connection whose every call gives up after a time.
class Socket {
 public:
  explicit Socket(Descriptor descriptor);

  // Returns 0 once the peer has closed.
  Result<size_t> Receive(std::span<char> out, int timeout_ms) const;
  Status Send(std::string_view first, std::string_view second = {}) const;
  bool HasPeerLeft() const;
  // Ends the output, then reads on for a moment: closing with unread input would reset the
  // connection, and the peer would lose the answer.
  void Linger() const;

  int fd() const { return descriptor_.get(); }

 private:
  Descriptor descriptor_;
};

}  // namespace firn::http
