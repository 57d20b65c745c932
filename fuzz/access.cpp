// What a request holds before it is trusted: signatures, chunked bodies and policies.
#include "access/policy.h"
#include "access/sigv4.h"
#include "api/s3/aws_chunked.h"
#include "base/text.h"
#include "db/sqlite.h"
#include "target.h"

namespace firn::fuzz {
namespace {

class May2013 final : public Clock {
 public:
  int64_t NowMs() const override { return 1'369'353'600'000; }
};

const access::Keyring& ExampleKeys() {
  static const May2013 clock;
  static const auto database = Must(db::OpenSqlite(Scratch() / "keys.db"));
  static const auto keyring = [] {
    auto opened = Must(access::Keyring::Open(*database, clock, "master"));
    // The example keys of the Amazon S3 documentation.
    Must(opened->SetRootKeys({"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}));
    return opened;
  }();
  return *keyring;
}

class Pieces final : public http::BodyReader {
 public:
  Pieces(std::string_view body, size_t size) : rest_(body), size_(size) {}

  Result<std::string_view> Next() override {
    const std::string_view piece = rest_.substr(0, size_);
    rest_.remove_prefix(piece.size());
    return piece;
  }

 private:
  std::string_view rest_;
  size_t size_;
};

Result<std::string> Unchunk(std::string_view body, size_t piece,
                            std::optional<access::ChunkVerifier> verifier) {
  Pieces pieces(body, piece);
  return api::s3::AwsChunkedReader(pieces, std::move(verifier)).ReadAll(kMiB);
}

// A line with the path and query, lines of headers, an empty line, and a chunked body.
Status ReadRequest(std::string_view text) {
  const size_t end = std::min(text.find("\n\n"), text.size());
  const std::string_view body = text.substr(std::min(end + 2, text.size()));
  const auto [target, headers] = Cut(text.substr(0, end), '\n');
  const auto [path, query] = Cut(target, '?');
  http::Request request{"GET", std::string(path), FIRN_TRY(http::ParseQuery(query))};
  for (const std::string_view line : Split(headers, '\n'))
    request.headers.Add(Cut(line, ':').first, Cut(line, ':').second);

  // How a body is cut on its way makes no difference.
  Check(Unchunk(body, 3, {}).value_or("!") == Unchunk(body, kMiB, {}).value_or("!"));
  const std::optional<access::Signature> signature = FIRN_TRY(access::Signature::Of(request));
  if (!signature) return {};
  std::ignore = Unchunk(body, 7, access::ChunkVerifier("key", *signature));
  if (const auto verified = Verify(ExampleKeys(), request, *signature, Sha256Hex(""))) {
    Check(FIRN_TRY(PercentDecode(request.path, Plus::kLiteral)) == "/test.txt");
  }
  return {};
}

Seeds RequestSeeds() {
  const std::string credential =
      "Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request";
  const std::string signature = "f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41";
  return {
      fmt::format("/test.txt\nhost:examplebucket.s3.amazonaws.com\nrange:bytes=0-9\n"
                  "x-amz-content-sha256:{}\nx-amz-date:20130524T000000Z\n"
                  "authorization:AWS4-HMAC-SHA256 {},SignedHeaders=host;range;x-amz-content-sha256;"
                  "x-amz-date,Signature={}\n\n5;chunk-signature={}\r\nhello\r\n0\r\n\r\n",
                  Sha256Hex(""), credential, signature, signature),
      fmt::format("/a%20b?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-{}&X-Amz-Date=20130524T000000Z&"
                  "X-Amz-Expires=86400&X-Amz-SignedHeaders=host&X-Amz-Security-Token=abc&"
                  "X-Amz-Signature={}\nhost:a\n\n"
                  "a\r\n0123456789\r\n0\r\nx-amz-checksum-crc32:AAAAAA==\r\n\r\n",
                  credential, signature)};
}

Status ReadPolicy(std::string_view text) {
  const access::PolicyHome home{"us-east-1", "000000000000", "lake"};
  std::ignore = access::ParsePolicy(text, &home);
  const access::Policy policy = FIRN_TRY(access::ParsePolicy(text));
  const access::ConditionKeys request{{"s3tables:namespace", "sales"}, {"aws:tagkeys", "é"}};
  std::ignore = policy.Names();
  for (const access::Statement& statement : policy.statements) {
    for (const access::Condition& condition : statement.conditions)
      std::ignore = condition.Holds(request);
    for (const std::string& pattern : statement.resources.items)
      std::ignore = access::MatchesWildcards(pattern, "bucket/lake/table/1");
  }
  return {};
}

Seeds PolicySeeds() {
  return {R"({"Version":"2012-10-17","Statement":[{"Sid":"a","Effect":"Allow",
"Principal":{"AWS":["arn:aws:iam::000000000000:user/ann","arn:aws:iam::000000000000:root"]},
"Action":["s3tables:Get*","s3tables:PutTableData"],
"Resource":"arn:aws:s3tables:us-east-1:000000000000:bucket/lake/table/*",
"Condition":{"StringLike":{"s3tables:namespace":"s?l*"},"Null":{"aws:TagKeys":false},
"ForAnyValue:StringNotEqualsIgnoreCaseIfExists":{"aws:TagKeys":["a"]}}},
{"Effect":"Deny","Principal":"*","NotAction":"s3tables:*Table","NotResource":"*"}]})"};
}

}  // namespace

Target Signatures() { return {ReadRequest, RequestSeeds}; }
Target Policies() { return {ReadPolicy, PolicySeeds}; }

}  // namespace firn::fuzz
