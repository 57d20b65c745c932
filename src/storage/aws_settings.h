#pragma once

#include <string>

#include <aws/core/client/ClientConfiguration.h>

// For the files of this folder that use the AWS SDK.
namespace firn::storage {

// From AWS_ENDPOINT_URL_`service`, or else AWS_ENDPOINT_URL. Empty for AWS itself.
std::string EndpointOf(const std::string& service);

// Starts the SDK, and gives the timeouts and retries of all firn's calls.
Aws::Client::ClientConfiguration AwsSettings(const std::string& endpoint);

}  // namespace firn::storage
