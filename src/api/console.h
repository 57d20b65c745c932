#pragma once

#include "api/services.h"

namespace firn::api::console {

inline constexpr std::string_view kRoot = "/ui";

// The console's files, for anyone. They hold nothing of the server's.
http::Response Handle(const http::Request& request);

// Signs the holder of that key in, once. `url` is the server's.
Result<std::string> SignInLink(const Services& services, std::string_view url,
                               std::string_view access_key);

}  // namespace firn::api::console
