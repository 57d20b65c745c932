#include "api/services.h"

namespace firn::api {

std::string Services::UrlFor(const http::Request& request) const {
  if (!public_url.empty()) return public_url;
  return (request.is_secure ? "https://" : "http://") +
         PercentEncode(request.headers.Get("host"), ":[]");
}

std::string Services::BucketArn(std::string_view bucket) const {
  return fmt::format("arn:aws:s3tables:{}:{}:bucket/{}", identity.region, identity.account, bucket);
}

}  // namespace firn::api
