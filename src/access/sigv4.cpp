#include "access/sigv4.h"

#include <algorithm>
#include <set>

#include <fmt/ranges.h>

#include "base/digest.h"
#include "base/text.h"

namespace firn::access {
namespace {

constexpr std::string_view kAlgorithm = "AWS4-HMAC-SHA256";
constexpr int64_t kMaxPresignedSeconds = 7 * kDayMs / kSecondMs;

Failure Malformed(std::string_view why) {
  return Coded("AuthorizationHeaderMalformed",
               Unauthenticated("the signature is malformed: {}", why));
}

Failure Mismatch(std::string_view what) {
  return Coded("SignatureDoesNotMatch",
               Unauthenticated("the signature of the {} does not match; check the secret key, and "
                               "that no proxy changes the path or the Host header",
                               what));
}

std::string CanonicalQuery(const http::Fields& query) {
  std::vector<std::pair<std::string, std::string>> pairs;
  for (const auto& [name, value] : query.items()) {
    if (name != "X-Amz-Signature") pairs.emplace_back(PercentEncode(name), PercentEncode(value));
  }
  std::ranges::sort(pairs);
  std::string text;
  for (const auto& [name, value] : pairs) {
    text += fmt::format("{}{}={}", text.empty() ? "" : "&", name, value);
  }
  return text;
}

std::string CanonicalHeaders(const http::Fields& headers, std::string_view names) {
  std::string text;
  for (const std::string_view name : Split(names, ';')) {
    text.append(name) += ':';
    const char* separator = "";
    for (const auto& [key, value] : headers.items()) {
      if (key != name) continue;
      text += std::exchange(separator, ",");
      for (const char c : Trim(value)) {
        const bool space = c == ' ' || c == '\t';
        if (!space || text.back() != ' ') text += space ? ' ' : c;
      }
    }
    text += '\n';
  }
  return text;
}

// S3 signs the path encoded once, and other services twice. Clients differ on whether that starts
// from the path as sent or from its normal form, and all of these name the same resource.
std::vector<std::string> CanonicalPaths(const std::string& path, bool is_s3) {
  std::string normal;
  for (const std::string_view segment : Split(path, '/')) {
    normal += PercentEncode(PercentDecode(segment, Plus::kLiteral).value_or("")) + '/';
  }
  normal.pop_back();
  if (!is_s3) return {PercentEncode(path, "/")};
  return normal == path ? std::vector{path} : std::vector{normal, path};
}

std::string SigningKey(std::string_view secret_key, std::string_view scope) {
  std::string key = fmt::format("AWS4{}", secret_key);
  for (const std::string_view part : Split(scope, '/')) key = HmacSha256(key, part);
  return key;
}

std::string SignatureOf(const http::Request& request, std::string_view path,
                        const Signature& signature, std::string_view payload_hash,
                        std::string_view key) {
  const std::string canonical =
      fmt::format("{}\n{}\n{}\n{}\n{}\n{}", request.method, path, CanonicalQuery(request.query),
                  CanonicalHeaders(request.headers, signature.signed_headers),
                  signature.signed_headers, payload_hash);
  return Hex(HmacSha256(key, fmt::format("{}\n{}\n{}\n{}", kAlgorithm, signature.timestamp,
                                         signature.scope, Sha256Hex(canonical))));
}

Status CheckTime(const Signature& signature, int64_t now_ms) {
  const std::optional<int64_t> signed_ms = ParseTime(signature.timestamp, "%Y%m%dT%H%M%SZ");
  if (!signed_ms || !signature.scope.starts_with(signature.timestamp.substr(0, 8))) {
    return Malformed("X-Amz-Date is missing, or is not of the credential's day");
  }
  if (signature.presigned_for_ms && now_ms > *signed_ms + *signature.presigned_for_ms) {
    return Coded("AccessDenied", Unauthenticated("the presigned URL has expired; make a new one"));
  }
  if (*signed_ms > now_ms + kMaxClockSkewMs ||
      (!signature.presigned_for_ms && *signed_ms < now_ms - kMaxClockSkewMs)) {
    return Coded("RequestTimeTooSkewed",
                 Unauthenticated("the request is dated {}, more than 15 minutes from the server's "
                                 "{}; set the clocks",
                                 FormatIsoTime(*signed_ms), FormatIsoTime(now_ms)));
  }
  return {};
}

// Otherwise whoever holds a signed request could turn it into another, such as a copy.
Status CheckCoverage(const http::Request& request, const Signature& signature) {
  const std::vector<std::string_view> names = Split(signature.signed_headers, ';');
  if (!std::ranges::contains(names, "host")) return Malformed("it must cover the Host header");
  if (signature.service != "s3") return {};
  for (const auto& [name, value] : request.headers.items()) {
    const bool exempt = name == "x-amz-content-sha256" || name == "x-amz-user-agent";
    if (name.starts_with("x-amz-") && !exempt && !std::ranges::contains(names, name)) {
      return Coded("AccessDenied", Unauthenticated("the header {} must be signed", name));
    }
  }
  return {};
}

}  // namespace

Result<std::optional<Signature>> Signature::Of(const http::Request& request) {
  Signature signature;
  std::string_view credential;
  if (std::string_view header = request.headers.Get("authorization"); Consume(header, kAlgorithm)) {
    for (const std::string_view part : Split(header, ',')) {
      const auto [name, value] = Cut(Trim(part), '=');
      if (name == "Credential") credential = value;
      if (name == "SignedHeaders") signature.signed_headers = value;
      if (name == "Signature") signature.value = value;
    }
    signature.timestamp = request.headers.Get("x-amz-date");
    signature.session_token = request.headers.Get("x-amz-security-token");
  } else if (const http::Fields& query = request.query;
             query.Get("X-Amz-Algorithm") == kAlgorithm) {
    credential = query.Get("X-Amz-Credential");
    signature.signed_headers = query.Get("X-Amz-SignedHeaders");
    signature.value = query.Get("X-Amz-Signature");
    signature.timestamp = query.Get("X-Amz-Date");
    signature.session_token = query.Get("X-Amz-Security-Token");
    const int64_t seconds = ParseInt(query.Get("X-Amz-Expires")).value_or(0);
    if (seconds < 1 || seconds > kMaxPresignedSeconds) {
      return Malformed("X-Amz-Expires must be from 1 second to 7 days");
    }
    signature.presigned_for_ms = seconds * kSecondMs;
  } else {
    return std::nullopt;
  }
  const std::vector<std::string_view> parts = Split(credential, '/');
  if (parts.size() != 5 || parts[4] != "aws4_request") {
    return Malformed("the credential must be KEY/DATE/REGION/SERVICE/aws4_request");
  }
  std::tie(signature.access_key, signature.scope) = Cut(credential, '/');
  signature.service = parts[3];
  return signature;
}

Result<Verified> Verify(const Keyring& keyring, const http::Request& request,
                        const Signature& signature, std::string_view payload_hash) {
  FIRN_TRY(CheckTime(signature, keyring.clock().NowMs()));
  FIRN_TRY(CheckCoverage(request, signature));
  Signer signer = FIRN_TRY(keyring.FindSigner(signature.access_key, signature.session_token));
  std::string key = SigningKey(signer.secret_key, signature.scope);
  for (const std::string& path : CanonicalPaths(request.path, signature.service == "s3")) {
    if (SecretsEqual(SignatureOf(request, path, signature, payload_hash, key), signature.value)) {
      return Verified{std::move(signer.principal), ChunkVerifier(std::move(key), signature)};
    }
  }
  return Mismatch("request");
}

http::Fields SignForS3(http::Request request, const VendedKeys& keys, std::string_view region,
                       int64_t now_ms) {
  return SignForService(std::move(request), "", keys, "s3", region, now_ms);
}

http::Fields SignForService(http::Request request, std::string_view body, const VendedKeys& keys,
                            std::string_view service, std::string_view region, int64_t now_ms) {
  const bool is_s3 = service == "s3";
  http::Fields added;
  const auto add = [&](std::string_view name, std::string_view value) {
    if (request.headers.Has(name)) return;
    request.headers.Add(name, value);
    added.Add(name, value);
  };
  std::string now = FormatIsoTime(now_ms).substr(0, 19) + 'Z';
  std::erase_if(now, [](char c) { return c == '-' || c == ':'; });
  add("x-amz-date", now);
  add("x-amz-content-sha256", is_s3 ? "UNSIGNED-PAYLOAD" : Sha256Hex(body));
  if (!keys.session_token.empty()) add("x-amz-security-token", keys.session_token);

  std::set<std::string> names;
  for (const auto& [name, value] : request.headers.items()) {
    if (name == "host" || name.starts_with("x-amz-")) names.insert(name);
  }
  Signature signature;
  signature.timestamp = request.headers.Get("x-amz-date");
  signature.scope =
      fmt::format("{}/{}/{}/aws4_request", signature.timestamp.substr(0, 8), region, service);
  signature.signed_headers = fmt::to_string(fmt::join(names, ";"));
  const std::string value =
      SignatureOf(request, is_s3 ? request.path : PercentEncode(request.path, "/"), signature,
                  request.headers.Get("x-amz-content-sha256"),
                  SigningKey(keys.keys.secret_key, signature.scope));
  added.Add("Authorization",
            fmt::format("{} Credential={}/{}, SignedHeaders={}, Signature={}", kAlgorithm,
                        keys.keys.access_key, signature.scope, signature.signed_headers, value));
  return added;
}

Status ChunkVerifier::CheckChunk(std::string_view chunk_sha256_hex, std::string_view signature) {
  return CheckNext("PAYLOAD", fmt::format("{}\n{}", Sha256Hex(""), chunk_sha256_hex), signature);
}

Status ChunkVerifier::CheckTrailer(std::string_view trailer, std::string_view signature) {
  return CheckNext("TRAILER", Sha256Hex(trailer), signature);
}

Status ChunkVerifier::CheckNext(std::string_view kind, std::string_view hashes,
                                std::string_view signature) {
  previous_ = Hex(HmacSha256(
      key_, fmt::format("{}-{}\n{}\n{}\n{}", kAlgorithm, kind, context_, previous_, hashes)));
  if (!SecretsEqual(previous_, signature)) return Mismatch(Lower(kind));
  return {};
}

}  // namespace firn::access
