#include "api/console.h"

#include "access/sign_in_codes.h"
#include "api/assets.h"
#include "api/json_api.h"

namespace firn::api::console {
namespace {

// The editor adds styles of its own. Nothing may come from, or go to, another origin.
constexpr std::string_view kPolicy =
    "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; img-src 'self' "
    "data:; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";

std::string_view ContentTypeOf(std::string_view name) {
  if (name.ends_with(".js")) return "text/javascript; charset=utf-8";
  if (name.ends_with(".css")) return "text/css; charset=utf-8";
  return name.ends_with(".svg") ? "image/svg+xml" : "text/html; charset=utf-8";
}

}  // namespace

http::Response Handle(const http::Request& request) {
  if (request.method != "GET" && request.method != "HEAD")
    return ErrorResponse(Unsupported("the console's files can only be read").error());
  if (request.path.size() <= kRoot.size()) return {302, {{"Location", "/ui/"}}};
  std::string_view name = std::string_view(request.path).substr(1);
  // These have a hash in their names.
  const bool is_fixed = name.starts_with("ui/assets/");
  // Each view has a URL, and the page tells them apart.
  if (!is_fixed && !FindAsset(name)) name = "ui/index.html";
  const std::optional<std::string_view> content = FindAsset(name);
  if (!content)
    return ErrorResponse(NotFound("the console has no such file; reload the page").error());
  http::Response response{.body = std::string(*content)};
  response.headers.Add("Content-Type", ContentTypeOf(name));
  response.headers.Add("Cache-Control", is_fixed ? "max-age=31536000, immutable" : "no-cache");
  response.headers.Add("Content-Security-Policy", kPolicy);
  response.headers.Add("X-Content-Type-Options", "nosniff");
  return response;
}

// A browser sends what follows # to no server, so it gets into no log.
Result<std::string> SignInLink(const Services& services, std::string_view url,
                               std::string_view access_key) {
  const catalog::Context& context = services.catalog.context;
  const std::string code =
      FIRN_TRY(access::IssueSignInCode(context.database, context.clock, access_key));
  return fmt::format("{}{}/#code={}", url, kRoot, code);
}

}  // namespace firn::api::console
