#pragma once

#include "api/services.h"
#include "http/socket.h"

// PostgreSQL's protocol, on the port that also speaks HTTP.
namespace firn::api::postgres {

inline constexpr std::string_view kProtocol = "postgres";
inline constexpr size_t kMaxConnections = 1000;

// Serves a connection to its end. With `tls`, the client has to ask for it. `stop` becomes readable
// when the server stops.
void Serve(const Services& services, http::Socket& socket, const http::Tls* tls, int stop);

void AddRoutes(JsonArray& routes);

}  // namespace firn::api::postgres
