#pragma once

#include <functional>

#include "api/s3/call.h"

namespace firn::api::s3 {

// What was learned of some bytes on their way to the store.
struct Received {
  int64_t size = 0;
  // `headers` holds the checksum, if the client sent one or asked for one.
  catalog::ObjectFacts facts;
};

using ByteSink = std::function<Status(std::string_view)>;

// Streams the body into `sink`, decoded. Only success means that the bytes were whole, and
// matched the signature and every checksum sent. Also computes `wanted`, if it is not null.
Result<Received> ReceiveBody(const Call& call, const Algorithm* wanted, const ByteSink& sink);

// The same for the object that x-amz-copy-source names, and what was recorded of that object.
Result<std::pair<Received, catalog::StoredObject>> ReceiveCopy(const Call& call,
                                                               const Algorithm* wanted,
                                                               const ByteSink& sink);

// The reply to an upload, with its ETag and checksum.
http::Response Acknowledge(const Received& received);

// On CompleteMultipartUpload the checksum headers are about the object, not the body.
enum class ChecksumHeaders { kOfBody, kOfObject };
Result<std::string> ReceiveXml(const Call& call, ChecksumHeaders checksums);

// The request's headers that are kept with an object: its type, encoding and user metadata.
Result<Properties> HeadersToKeep(const Call& call);

}  // namespace firn::api::s3
