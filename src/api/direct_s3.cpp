#include "api/direct_s3.h"

#include <algorithm>

#include "access/sigv4.h"
#include "base/file.h"
#include "base/log.h"
#include "base/text.h"
#include "catalog/files/encryption.h"
#include "catalog/files/links.h"
#include "http/client.h"
#include "wire/arn.h"

namespace firn::api {
namespace {

// The least that STS gives, and the most that every role allows.
constexpr int64_t kLeastKeyMs = 15 * kMinuteMs;
constexpr int64_t kMostKeyMs = kHourMs;

constexpr std::string_view kPlainParameters[] = {"uploads", "uploadId", "partNumber", "x-id"};
constexpr std::string_view kPlainHeaders[] = {"x-amz-content-sha256",
                                              "x-amz-date",
                                              "x-amz-decoded-content-length",
                                              "x-amz-mp-object-size",
                                              "x-amz-sdk-checksum-algorithm",
                                              "x-amz-te",
                                              "x-amz-trailer",
                                              "x-amz-user-agent"};

// Whether it reads or writes one object's bytes, and does nothing else.
bool IsPlain(const http::Request& request) {
  const auto is_plain_header = [](const auto& header) {
    const std::string& name = header.first;
    return name != "host" && (!name.starts_with("x-amz-") || name.starts_with("x-amz-checksum-") ||
                              std::ranges::contains(kPlainHeaders, name));
  };
  const auto is_plain_parameter = [](const auto& each) {
    return std::ranges::contains(kPlainParameters, each.first);
  };
  const std::string& method = request.method;
  const bool in_upload = !request.query.Get("uploadId").empty();
  return std::ranges::all_of(request.headers.items(), is_plain_header) &&
         std::ranges::all_of(request.query.items(), is_plain_parameter) &&
         (method == "GET" || method == "HEAD" || method == "PUT" ||
          (method == "POST" && (in_upload || request.query.Has("uploads"))) ||
          (method == "DELETE" && in_upload));
}

std::string PolicyFor(const table::Warehouse& warehouse, const std::string& role,
                      const std::string& table_id, bool writes) {
  const std::string partition = wire::Arn::Parse(role).value_or(wire::Arn()).partition;
  const std::string bucket =
      wire::Arn{"s3", "", "", warehouse.bucket, partition == "minio" ? "aws" : partition}
          .ToString();
  const std::string files = warehouse.prefix + table::TablePath{table_id, "*"}.Key();
  JsonArray actions;
  actions.emplace_back("s3:GetObject");
  if (writes)
    actions.insert(actions.end(),
                   {"s3:PutObject", "s3:AbortMultipartUpload", "s3:ListMultipartUploadParts"});
  JsonObject listing{{"Effect", "Allow"}, {"Action", "s3:ListBucket"}, {"Resource", bucket}};
  listing["Condition"].emplace_object()["StringLike"].emplace_object()["s3:prefix"] = files;
  const JsonObject objects{
      {"Effect", "Allow"}, {"Action", actions}, {"Resource", bucket + '/' + files}};
  return Serialize(
      JsonObject{{"Version", "2012-10-17"}, {"Statement", JsonArray{objects, listing}}});
}

// As the store's own log will show it.
std::string SessionName(const access::Principal& principal) {
  std::string name = "firn-" + principal.name.substr(0, 59);
  std::ranges::replace_if(
      name, [](char c) { return c == '~' || PercentEncode({&c, 1}, "@").size() != 1; }, '-');
  return name;
}

}  // namespace

DirectS3::DirectS3(DirectOptions options, const catalog::Context& context, int64_t key_lifetime_ms)
    : options_(std::move(options)),
      context_(context),
      key_lifetime_ms_(std::clamp(key_lifetime_ms, kLeastKeyMs, kMostKeyMs)),
      source_(storage::KeySource::Open()),
      url_(WithoutLastSlash(options_.url.empty() ? source_->Endpoint() : options_.url)),
      region_(source_->Region()) {}

Result<std::unique_ptr<DirectS3>> DirectS3::Open(DirectOptions options,
                                                 const catalog::Context& context,
                                                 int64_t key_lifetime_ms) {
  const table::Warehouse& warehouse = context.warehouse;
  if (!warehouse.store.IsRemote())
    return Invalid("--direct-s3 and --sts-role need tables on S3; see --storage");
  auto direct = std::make_unique<DirectS3>(std::move(options), context, key_lifetime_ms);
  if (direct->HasRole()) {
    if (!wire::Arn::Parse(direct->options_.sts_role))
      return Invalid(
          "write --sts-role as an ARN, such as arn:aws:iam::123456789012:role/firn-tables");
    if (warehouse.prefix.find_first_of("*$") != std::string::npos)
      return Invalid(
          "with --sts-role, the prefix in --storage cannot hold * or $, which policies read as "
          "patterns");
    LogIfFailed("trying --sts-role",
                direct->KeysFor({"trial"}, "trial", false).transform([](const auto&) {}));
  }
  direct->signs_writes_ = direct->RefusesUnsignedHeaders().value_or(false);
  if (!direct->signs_writes_ && !direct->HasRole()) {
    Log(LogLevel::kWarning,
        "the store takes x-amz- headers that are not signed, so a signed write could reach other "
        "tables; only reads go straight to it, unless --sts-role is set");
  }
  return direct;
}

// AWS does. Where a store does not, whoever has a signature for a write can make it a copy.
Result<bool> DirectS3::RefusesUnsignedHeaders() const {
  const std::string key = "trials/" + context_.ids.Uuid();
  SignedRequest put = SignAsServer({"PUT"}, WithoutLastSlash(source_->Endpoint()), key);
  put.headers.Add("x-amz-copy-source",
                  PercentEncode(fmt::format("/{}/{}{}-none", context_.warehouse.bucket,
                                            context_.warehouse.prefix, key),
                                "/"));
  const int status =
      FIRN_TRY(http::Client({Environment("AWS_CA_BUNDLE")}).Send("PUT", put.uri, put.headers, ""))
          .status;
  if (status < 300) FIRN_TRY(context_.warehouse.store.Delete(key));
  return status == 403;
}

Result<bool> DirectS3::Covers(const catalog::TableRecord& table) const {
  return !table.is_tiered &&
         FIRN_TRY(catalog::FoldersOf(context_.database, table.id, catalog::kLinkKind)).empty() &&
         FIRN_TRY(catalog::EncryptionOf({context_.warehouse, table.id}, context_))
             .algorithm.empty();
}

Result<storage::StoreKeys> DirectS3::KeysFor(const access::Principal& principal,
                                             const std::string& table_id, bool writes) const {
  const std::string name = fmt::format("{} {} {}", table_id, writes, principal.name);
  const auto cached = vended_.Get(name);
  if (cached && cached->expires_ms - context_.clock.NowMs() > key_lifetime_ms_ / 4 * 3)
    return *cached;
  storage::StoreKeys keys = FIRN_TRY(source_->AssumeRole(
      options_.sts_role, SessionName(principal),
      PolicyFor(context_.warehouse, options_.sts_role, table_id, writes), key_lifetime_ms_));
  vended_.Put(name, std::make_shared<const storage::StoreKeys>(keys), 1);
  return keys;
}

SignedRequest DirectS3::SignAsServer(http::Request request, const std::string& endpoint,
                                     std::string_view key) const {
  request.path = PercentEncode(
      fmt::format("/{}/{}{}", context_.warehouse.bucket, context_.warehouse.prefix, key), "/");
  request.headers.Add("host", endpoint.substr(endpoint.find("://") + 3));
  std::string uri = endpoint + request.path;
  for (const auto& [name, value] : request.query.items())
    uri += fmt::format("{}{}{}{}", uri.contains('?') ? '&' : '?', name, value.empty() ? "" : "=",
                       PercentEncode(value));
  const storage::StoreKeys own = source_->Own();
  return {std::move(uri), access::SignForS3(std::move(request),
                                            {{own.access_key, own.secret_key}, own.session_token},
                                            region_, context_.clock.NowMs())};
}

Result<std::optional<SignedRequest>> DirectS3::Sign(http::Request request,
                                                    const catalog::TableRecord& table) const {
  const std::string uri = "s3:/" + FIRN_TRY(PercentDecode(request.path, Plus::kLiteral));
  const Result<std::string> path = table::TableFiles(context_.warehouse, table.id).PathOf(uri);
  if (!path || path->empty() || !IsPlain(request) || !FIRN_TRY(Covers(table))) return std::nullopt;
  if (request.method != "GET" && request.method != "HEAD") {
    if (!signs_writes_ || table.state > catalog::TableState::kLive) return std::nullopt;
    FIRN_TRY(context_.database.CheckWritable());
    // Only firn's own endpoint can refuse an overwrite, or lift a tombstone.
    if (FIRN_TRY(context_.database.Fetch([&](db::Session& session) -> Result<bool> {
          return FIRN_TRY(catalog::IsReferenced(session, table.id, *path)) ||
                 FIRN_TRY(catalog::FirstTombstoned(session, table.id, {*path})).has_value();
        })))
      return std::nullopt;
  }
  return SignAsServer(std::move(request), url_, table::TablePath{table.id, *path}.Key());
}

}  // namespace firn::api
