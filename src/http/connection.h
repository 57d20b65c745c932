#pragma once

#include <functional>

#include "http/message.h"
#include "http/socket.h"

namespace firn::http {

inline constexpr int kIdleTimeoutMs = 5 * kMinuteMs;

// Runs on the connection's own thread, and may block.
using Handler = std::function<Response(const Request&)>;

// Answers HTTP/1.1 requests until the peer leaves, or until `stop` is readable between requests.
void ServeConnection(const Socket& socket, int stop, const Handler& handler);

}  // namespace firn::http
