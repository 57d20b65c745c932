#pragma once

#include "http/socket.h"

namespace firn::api::postgres {

struct ClientMessage {
  char type = 0;
  Result<std::string> body;  // An error if it was too long, and has been passed over.
};

// A client's messages, and the answers that wait to be sent. Any failure here ends the connection.
class Link {
 public:
  // `stop` becomes readable when the server stops.
  Link(http::Socket& socket, int stop) : socket_(socket), stop_(stop) {}

  http::Socket& socket() const { return socket_; }
  bool IsStopping() const { return http::WaitToRead(stop_, -1, 0); }
  bool IsBroken() const { return is_broken_; }
  bool HasUnread() const { return !input_.empty(); }

  // False if no message begins in that time, or the server stops.
  bool Await(std::optional<int64_t> timeout_ms) const;
  // Before the client has signed in: a message of that type, or with none its first packet.
  Result<std::string> ReadShort(std::optional<char> type);
  Result<ClientMessage> Read();
  // Waits for the next message, and leaves it unread.
  Result<const ClientMessage*> Peek();

  void Hold(std::string_view messages) { output_ += messages; }
  // Sends once there is enough to fill some packets.
  Status Write(std::string_view messages);
  Status Flush();

 private:
  Status Fill(size_t count);
  Result<std::string> Take(size_t count);
  Result<int64_t> TakeLength();
  Status Checked(Status outcome);

  http::Socket& socket_;
  const int stop_;
  std::string buffer_;
  std::string_view input_;  // The end of `buffer_`.
  std::optional<ClientMessage> peeked_;
  std::string output_;
  bool is_broken_ = false;
};

}  // namespace firn::api::postgres
