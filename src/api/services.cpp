#include "api/services.h"

namespace firn::api {

std::string Services::UrlFor(const http::Request& request) const {
  if (!public_url.empty()) return public_url;
  return "http://" + PercentEncode(request.headers.Get("host"), ":[]");
}

}  // namespace firn::api
