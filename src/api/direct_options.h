#pragma once

#include <string>

namespace firn::api {

struct DirectOptions {
  bool signs = false;
  std::string sts_role;  // It implies `signs`.
  std::string url;       // The store as clients reach it, if not as the server does.

  bool IsOn() const { return signs || !sts_role.empty(); }
};

}  // namespace firn::api
