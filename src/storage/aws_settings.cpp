#include "storage/aws_settings.h"

#include <algorithm>
#include <mutex>

#include <aws/core/Aws.h>
#include <aws/core/client/AWSError.h>
#include <aws/core/client/CoreErrors.h>
#include <aws/core/client/RetryStrategy.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/ids.h"

namespace firn::storage {
namespace {

// Exponential, with jitter. The SDK's own either has no jitter, or stops retrying in an outage.
class Backoff final : public Aws::Client::RetryStrategy {
 public:
  using AwsError = Aws::Client::AWSError<Aws::Client::CoreErrors>;

  bool ShouldRetry(const AwsError& error, long retries) const override {
    const int status = static_cast<int>(error.GetResponseCode());
    // A store that does not answer at all takes longer to fail, and is less likely to mend.
    if (status <= 0) return error.ShouldRetry() && retries < kRetriesWithoutAnswer;
    return retries < kRetries &&
           (error.ShouldRetry() || status == 500 || (status >= 502 && status <= 504) ||
            error.GetExceptionName() == "ConditionalRequestConflict");
  }

  long CalculateDelayBeforeNextRetry(const AwsError&, long retries) const override {
    const int64_t most_ms = std::min(kFirstDelayMs << retries, kMostDelayMs);
    return most_ms / 2 + RandomIds().PositiveInt64() % (most_ms / 2);
  }

  long GetMaxAttempts() const override { return kRetries + 1; }

 private:
  static constexpr long kRetries = 7;
  static constexpr long kRetriesWithoutAnswer = 5;
  static constexpr int64_t kFirstDelayMs = 50;
  static constexpr int64_t kMostDelayMs = 2 * kSecondMs;
};

}  // namespace

std::string EndpointOf(const std::string& service) {
  const std::string own = Environment(("AWS_ENDPOINT_URL_" + service).c_str());
  return own.empty() ? Environment("AWS_ENDPOINT_URL") : own;
}

Aws::Client::ClientConfiguration AwsSettings(const std::string& endpoint) {
  // Never shut down: at exit, the SDK's threads race with that.
  static std::once_flag started;
  std::call_once(started, [] {
    static auto* volatile options = new Aws::SDKOptions;  // Reachable, so no leak.
    Aws::InitAPI(*options);
  });

  // With an endpoint of its own, the region is not worth asking an EC2 host for.
  Aws::Client::ClientConfiguration config(
      Aws::Client::ClientConfigurationInitValues{.shouldDisableIMDS = !endpoint.empty()});
  config.endpointOverride = endpoint;
  config.maxConnections = 128;
  config.connectTimeoutMs = 5 * kSecondMs;
  config.requestTimeoutMs = 30 * kSecondMs;
  config.disableExpectHeader = true;
  config.retryStrategy = std::make_shared<Backoff>();
  config.caFile = Environment("AWS_CA_BUNDLE");
  if (config.caFile.empty()) config.caFile = SystemCaFile();
  // Not every S3 knows the newer checksums; all check Content-MD5.
  config.checksumConfig.requestChecksumCalculation =
      Aws::Client::RequestChecksumCalculation::WHEN_REQUIRED;
  config.checksumConfig.responseChecksumValidation =
      Aws::Client::ResponseChecksumValidation::WHEN_REQUIRED;
  return config;
}

}  // namespace firn::storage
