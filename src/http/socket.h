#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/file.h"
#include "base/result.h"
#include "http/tls.h"

struct ssl_st;

namespace firn::http {

inline constexpr int kHandshakeTimeoutMs = 10'000;

struct Address {
  std::string host;
  int port = 0;

  // "127.0.0.1:8181", "[::1]:8181", or ":8181" for every interface. Port 0 picks a free one.
  static Result<Address> Parse(std::string_view text);
  // A URL at which this machine reaches it.
  std::string LocalUrl(std::string_view scheme) const;
  // Whether only this machine can reach it.
  Result<bool> IsLoopback() const;
};

// Binds and listens, and sets the port that was picked.
Result<Descriptor> Listen(Address& address);

// Whether `fd` has bytes to read before `timeout_ms` passes and before `stop` has any.
bool WaitToRead(int fd, int stop, int timeout_ms);

// A connection whose every call gives up after a time.
class Socket {
 public:
  explicit Socket(Descriptor descriptor);
  Socket(Socket&& other) noexcept
      : descriptor_(std::move(other.descriptor_)), tls_(std::move(other.tls_)) {}

  // Waits for the next byte before TLS, and leaves it unread.
  std::optional<char> PeekFirst(int stop, int timeout_ms) const;
  // Shakes hands. A peer that speaks plain HTTP is told not to.
  Status StartTls(const Tls& tls);
  bool is_secure() const { return tls_ != nullptr; }
  // The peer's IP address.
  std::string Peer() const;

  // As WaitToRead.
  bool AwaitInput(int stop, int timeout_ms) const;
  // Returns 0 once the peer has closed.
  Result<size_t> Receive(std::span<char> out, int timeout_ms) const;
  Status Send(std::string_view first, std::string_view second = {}) const;
  bool HasPeerLeft() const;

  // These four are safe on any thread. How long it has been waiting for the peer; 0 if it is not.
  int64_t WaitedMs() const;
  // Makes the call under way fail, and all later ones.
  void CutOff() const;
  void CutIfStalled(int64_t ms) const {
    if (WaitedMs() >= ms) CutOff();
  }
  // As if the peer had sent its last.
  void EndInput() const;
  // Ends the output, then reads on for a moment: closing with unread input would reset the
  // connection, and the peer would lose the answer.
  void Linger() const;

  int fd() const { return descriptor_.get(); }

 private:
  // Calls `step` until OpenSSL needs the peer no more. False if the peer has closed.
  Result<bool> Drive(const std::function<int()>& step, int timeout_ms) const;
  Status SendTls(std::string_view bytes) const;
  bool Await(int16_t event, int stop, int timeout_ms) const;

  Descriptor descriptor_;
  mutable std::atomic<int64_t> waiting_since_ms_ = kNever;
  std::shared_ptr<ssl_st> tls_;
};

}  // namespace firn::http
