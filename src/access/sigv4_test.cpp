#include "access/sigv4.h"

#include "base/digest.h"
#include "base/test_support.h"
#include "db/test_database.h"

namespace firn::access {
namespace {

class Keys : public testing::Test {
 protected:
  Keys() {
    clock.Advance(*ParseTime("20130524", "%Y%m%d") - clock.NowMs());
    // The example keys of the Amazon S3 documentation.
    Must(
        keyring->SetRootKeys({"AKIAIOSFODNN7EXAMPLE", "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY"}));
  }

  Result<Verified> VerifyExample() const {
    const std::string hash = Sha256Hex("");
    const http::Request request{
        "GET",
        "/test.txt",
        {},
        {{"host", "examplebucket.s3.amazonaws.com"},
         {"range", "bytes=0-9"},
         {"x-amz-content-sha256", hash},
         {"x-amz-date", "20130524T000000Z"},
         {"authorization",
          "AWS4-HMAC-SHA256 Credential=AKIAIOSFODNN7EXAMPLE/20130524/us-east-1/s3/aws4_request,"
          "SignedHeaders=host;range;x-amz-content-sha256;x-amz-date,"
          "Signature=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41"}}};
    return Verify(*keyring, request, *Must(Signature::Of(request)), hash);
  }

  TempFolder folder;
  ManualClock clock;
  std::unique_ptr<db::Database> database = db::OpenTestDatabase(folder.path() / "db");
  std::unique_ptr<Keyring> keyring = Must(Keyring::Open(*database, clock, "master"));
};

TEST_F(Keys, ASignatureHoldsForFifteenMinutes) {
  EXPECT_EQ(Must(VerifyExample()).principal.name, "root");
  clock.Advance(kMaxClockSkewMs + 1);
  EXPECT_THAT(VerifyExample(), FailsWith(ErrorKind::kUnauthenticated, "set the clocks"));
}

TEST_F(Keys, TokensAndVendedKeysEndInTimeAndWithTheirKey) {
  const Principal root = Must(VerifyExample()).principal;
  const std::string token = keyring->IssueToken(root, kHourMs);
  const VendedKeys vended = keyring->Vend(root, "t1", 2 * kHourMs);
  const auto signer = [&] {
    return keyring->FindSigner(vended.keys.access_key, vended.session_token);
  };
  EXPECT_THAT(keyring->CheckToken(token), Succeeds());
  EXPECT_EQ(Must(signer()).principal.only_table_id, "t1");
  EXPECT_THAT(keyring->CheckToken(vended.session_token),
              FailsWith(ErrorKind::kUnauthenticated, "not this server's"));
  EXPECT_THAT(keyring->FindSigner(vended.keys.access_key, ""),
              FailsWith(ErrorKind::kUnauthenticated, "unknown"));
  clock.Advance(kTokenLeewayMs + kHourMs);
  EXPECT_THAT(keyring->CheckToken(token), FailsWith(ErrorKind::kUnauthenticated, "expired"));
  EXPECT_THAT(signer(), Succeeds());
  Must(keyring->SetRootKeys(KeyPair::Generate()));
  EXPECT_THAT(signer(), FailsWith(ErrorKind::kUnauthenticated, "unknown"));
}

}  // namespace
}  // namespace firn::access
