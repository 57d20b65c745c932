#include "storage/store_keys.h"

#include <aws/core/auth/AWSCredentialsProviderChain.h>
#include <aws/sts/STSClient.h>
#include <aws/sts/model/AssumeRoleRequest.h>

#include "base/clock.h"
#include "storage/aws_settings.h"

namespace firn::storage {
namespace {

class Sts final : public KeySource {
 public:
  std::string Region() const override { return settings_.region; }

  std::string Endpoint() const override {
    const std::string own = EndpointOf("S3");
    return own.empty() ? fmt::format("https://s3.{}.amazonaws.com", Region()) : own;
  }

  StoreKeys Own() const override {
    const Aws::Auth::AWSCredentials keys = chain_->GetAWSCredentials();
    return {keys.GetAWSAccessKeyId(), keys.GetAWSSecretKey(), keys.GetSessionToken()};
  }

  Result<StoreKeys> AssumeRole(const std::string& role, const std::string& session_name,
                               const std::string& policy, int64_t lifetime_ms) const override {
    Aws::STS::Model::AssumeRoleRequest request;
    request.WithRoleArn(role).WithRoleSessionName(session_name).WithPolicy(policy);
    request.SetDurationSeconds(static_cast<int>(lifetime_ms / kSecondMs));
    const auto outcome = client_.AssumeRole(request);
    if (!outcome.IsSuccess()) {
      return Unavailable("STS gave no keys for the role {}: {} {}", role,
                         outcome.GetError().GetExceptionName(), outcome.GetError().GetMessage());
    }
    const auto& keys = outcome.GetResult().GetCredentials();
    return StoreKeys{keys.GetAccessKeyId(), keys.GetSecretAccessKey(), keys.GetSessionToken(),
                     keys.GetExpiration().Millis()};
  }

 private:
  const Aws::Client::ClientConfiguration settings_ = AwsSettings(EndpointOf("STS"));
  const std::shared_ptr<Aws::Auth::AWSCredentialsProvider> chain_ =
      std::make_shared<Aws::Auth::DefaultAWSCredentialsProviderChain>();
  const Aws::STS::STSClient client_{chain_, settings_};
};

}  // namespace

std::unique_ptr<KeySource> KeySource::Open() { return std::make_unique<Sts>(); }

}  // namespace firn::storage
