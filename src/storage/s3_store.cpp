#include "storage/s3_store.h"

#include <algorithm>
#include <functional>
#include <mutex>
#include <optional>

#include <aws/core/http/HttpResponse.h>
#include <aws/core/utils/stream/PreallocatedStreamBuf.h>
#include <aws/s3/model/AbortMultipartUploadRequest.h>
#include <aws/s3/model/CompleteMultipartUploadRequest.h>
#include <aws/s3/model/CopyObjectRequest.h>
#include <aws/s3/model/CreateMultipartUploadRequest.h>
#include <aws/s3/model/DeleteObjectRequest.h>
#include <aws/s3/model/GetObjectRequest.h>
#include <aws/s3/model/HeadObjectRequest.h>
#include <aws/s3/model/ListObjectsV2Request.h>
#include <aws/s3/model/PutObjectRequest.h>
#include <aws/s3/model/UploadPartCopyRequest.h>
#include <aws/s3/model/UploadPartRequest.h>

#include "base/digest.h"
#include "base/ids.h"
#include "base/log.h"
#include "base/parallel.h"
#include "base/text.h"
#include "storage/s3_client.h"
#include "storage/s3_remnants.h"
#include "storage/spooling_writer.h"
#include "storage/tree_store.h"
#include "storage/vault.h"

namespace firn::storage {
namespace {

namespace model = Aws::S3::Model;

constexpr const char* kMark = "firn-write";
// A larger copy could outlast the wait for an answer.
constexpr int64_t kCopyPartBytes = 256 * kMiB;
constexpr int kParallelCopies = 4;

std::string Unquoted(std::string etag) {
  std::erase(etag, '"');
  return etag;
}

// S3 sends its 200 before a long write is done, so only the result shows that the write succeeded.
Result<std::string> ConfirmedEtag(const std::string& etag, std::string_view key) {
  if (!etag.empty()) return Unquoted(etag);
  return OutcomeUnknown("the S3 store answered a write of '{}' without a result", key);
}

// What most stores give an object of these parts.
std::string EtagOf(std::span<const Part> parts) {
  Digest md5(DigestKind::kMd5);
  for (const Part& part : parts) md5.Update(FromHex(part.version).value_or(""));
  return fmt::format("{}-{}", Hex(md5.Finish()), parts.size());
}

// After a retry even a refusal leaves the outcome open, as an earlier try may have landed.
template <class Request, class Send>
auto Write(Request& request, std::string_view key, Send send) {
  bool retried = false;
  request.SetRequestRetryHandler([&](const auto&) { retried = true; });
  auto reply = Unwrap(send(request), key, Effect::kWrites);
  if (!reply && retried) reply.error().kind = ErrorKind::kOutcomeUnknown;
  return reply;
}

// Another 5xx may come from a gateway that has passed the request on.
bool IsRefusal(int status) { return (status >= 300 && status < 500) || status == 503; }

template <class Request>
void SetCondition(Request& request, IfExists if_exists) {
  if (!if_exists.replaces) request.SetIfNoneMatch("*");
  if (!if_exists.version.empty()) request.SetIfMatch(fmt::format("\"{}\"", if_exists.version));
}

// Lets the SDK send from memory that is not its own.
class SpanStream final : Aws::Utils::Stream::PreallocatedStreamBuf, public std::iostream {
 public:
  SpanStream(const char* bytes, size_t size)
      : PreallocatedStreamBuf(reinterpret_cast<unsigned char*>(const_cast<char*>(bytes)), size),
        std::iostream(this) {}
};

// Of a request that names the version which it wants of `key`.
template <class Outcome>
Status CheckVersion(const Outcome& outcome, std::string_view key) {
  const int status =
      outcome.IsSuccess() ? 200 : static_cast<int>(outcome.GetError().GetResponseCode());
  if (status == 412 || status == 416) return Replaced(key);
  return {};
}

class RangeReader final : public ObjectReader {
 public:
  RangeReader(Aws::S3::S3Client& client, model::GetObjectRequest request, ObjectInfo info)
      : client_(client), request_(std::move(request)), info_(std::move(info)) {
    request_.SetIfMatch('"' + info_.version + '"');
  }

  const ObjectInfo& info() const override { return info_; }

  Status ReadAt(int64_t offset, std::span<char> out) const override {
    if (out.empty()) return {};
    model::GetObjectRequest request = request_;
    request.SetRange(fmt::format("bytes={}-{}", offset, offset + std::ssize(out) - 1));
    const auto reply = FIRN_TRY(Unwrap(client_.GetObject(request), info_.key, Effect::kReads));
    if (reply.GetContentLength() != std::ssize(out) ||
        !reply.GetBody().read(out.data(), std::ssize(out))) {
      return Unavailable("the S3 store sent too few or too many bytes of '{}'", info_.key);
    }
    return {};
  }

 private:
  Aws::S3::S3Client& client_;
  model::GetObjectRequest request_;
  ObjectInfo info_;
};

class S3Store final : public TreeStore {
 public:
  S3Store(std::string bucket, std::string prefix, const S3Options& options)
      : client_(SdkClient::Make(options)),
        bucket_(std::move(bucket)),
        prefix_(std::move(prefix)),
        options_(options) {}

  bool IsRemote() const override { return true; }

  Result<ObjectInfo> Head(std::string_view key) override {
    const auto request = FIRN_TRY(For<model::HeadObjectRequest>(key));
    const auto reply = FIRN_TRY(Unwrap(client_->HeadObject(request), key, Effect::kReads));
    return ObjectInfo{std::string(key), reply.GetContentLength(), reply.GetLastModified().Millis(),
                      Unquoted(reply.GetETag())};
  }

  Result<std::shared_ptr<ObjectReader>> Open(std::string_view key) override {
    ObjectInfo info = FIRN_TRY(Head(key));
    auto request = FIRN_TRY(For<model::GetObjectRequest>(key));
    return std::make_shared<RangeReader>(*client_, std::move(request), std::move(info));
  }

  Result<std::string> Get(std::string_view key, int64_t limit) override {
    auto request = FIRN_TRY(For<model::GetObjectRequest>(key));
    request.SetRange(
        fmt::format("bytes=0-{}", limit));  // One byte more shows that it is too large.
    auto outcome = client_->GetObject(request);
    if (!outcome.IsSuccess() && static_cast<int>(outcome.GetError().GetResponseCode()) == 416) {
      return "";  // An empty object has no byte 0.
    }
    const auto reply = FIRN_TRY(Unwrap(std::move(outcome), key, Effect::kReads));
    if (reply.GetContentLength() > limit) return ObjectTooLarge(key, limit);
    std::string bytes(reply.GetContentLength(), '\0');
    if (!reply.GetBody().read(bytes.data(), std::ssize(bytes))) {
      return Unavailable("the S3 store sent too few bytes of '{}'", key);
    }
    return bytes;
  }

  Result<std::unique_ptr<ObjectWriter>> NewWriter(std::string_view key) override {
    const auto send = [this, key = std::string(key)](const SpoolingWriter::Body& body,
                                                     IfExists if_exists) -> Result<std::string> {
      return PutObject(key, body, if_exists);
    };
    FIRN_TRY(CheckKey(key));
    return std::make_unique<SpoolingWriter>(key, options_.scratch, send);
  }

  Status CreateAll(std::span<const NewObject> objects) override {
    constexpr int kParallelPuts = 16;
    return ParallelFor(objects.size(), kParallelPuts, [&](size_t i) -> Status {
      const auto& [key, bytes] = objects[i];
      const SpoolingWriter::Body body{std::make_shared<SpanStream>(bytes.data(), bytes.size()),
                                      std::ssize(bytes), Base64(DigestOf(DigestKind::kMd5, bytes))};
      // Each key has a new UUID in it, and a condition would cost the store a look-up.
      FIRN_TRY(PutObject(key, body, IfExists::kReplace, &bytes));
      return {};
    });
  }

  Status Delete(std::string_view key) override {
    return DeleteVersion({std::string(key)}, nullptr);
  }

  Status DeleteVersion(const ObjectInfo& object, Tries* tries) override {
    auto request = FIRN_TRY(For<model::DeleteObjectRequest>(object.key));
    if (!object.version.empty()) request.SetIfMatch('"' + object.version + '"');
    const auto reply =
        WriteTelling(tries, request, object.key,
                     [](SdkClient& client, const auto& sent) { return client.DeleteObject(sent); });
    if (reply && tries != nullptr) tries->End();
    return Is(reply, ErrorKind::kAlreadyExists) ? Replaced(object.key) : IgnoringAbsence(reply);
  }

  Result<std::vector<ObjectInfo>> List(std::string_view prefix, std::string_view after,
                                       size_t limit) override {
    std::vector<ObjectInfo> found;
    const std::string_view folder = prefix.substr(0, prefix.rfind('/') + 1);
    if (!folder.empty() && !Admit(folder)) return found;
    model::ListObjectsV2Request request = Listing(prefix, after);
    while (found.size() < limit) {
      request.SetMaxKeys(static_cast<int>(std::min<size_t>(limit - found.size(), 1000)));
      const auto page = FIRN_TRY(ListPage(request, prefix));
      for (const model::Object& object : page.GetContents()) {
        std::string key = object.GetKey().substr(prefix_.size());
        if (!IsListed(key)) continue;
        found.push_back({std::move(key), object.GetSize(), object.GetLastModified().Millis(),
                         Unquoted(object.GetETag())});
      }
      if (!page.GetIsTruncated()) break;
      request.SetContinuationToken(page.GetNextContinuationToken());
    }
    return found;
  }

  Result<std::string> BeginUpload(std::string_view key) override {
    auto request = FIRN_TRY(For<model::CreateMultipartUploadRequest>(key));
    FIRN_TRY(AskForTraits(key, request));
    const auto reply =
        FIRN_TRY(Unwrap(client_->CreateMultipartUpload(request), key, Effect::kReads));
    if (reply.GetUploadId().empty())
      return Unavailable("the S3 store began an upload of '{}' without an id", key);
    return reply.GetUploadId();
  }

  Result<std::unique_ptr<ObjectWriter>> NewPartWriter(std::string_view key, std::string_view upload,
                                                      int number) override {
    const auto send = [this, key = std::string(key), upload = std::string(upload), number](
                          const SpoolingWriter::Body& body, IfExists) -> Result<std::string> {
      auto request = FIRN_TRY(WithBody<model::UploadPartRequest>(key, body));
      request.WithUploadId(upload).WithPartNumber(number);
      return SendPart(request, key);
    };
    return std::make_unique<SpoolingWriter>(key, options_.scratch, send);
  }

  Result<ObjectInfo> FinishUpload(std::string_view key, std::string_view upload,
                                  std::span<const Part> parts, IfExists if_exists) override {
    model::CompletedMultipartUpload whole;
    for (const Part& part : parts) {
      whole.AddParts(
          model::CompletedPart().WithPartNumber(part.number).WithETag('"' + part.version + '"'));
    }
    auto request = FIRN_TRY(For<model::CompleteMultipartUploadRequest>(key));
    request.WithUploadId(std::string(upload)).WithMultipartUpload(whole);
    SetCondition(request, if_exists);
    const auto reply = Write(
        request, key, [&](const auto& sent) { return client_->CompleteMultipartUpload(sent); });
    Result<ObjectInfo> info = Head(key);
    // It may have been sent twice.
    if (info && info->version == EtagOf(parts)) return info;
    if (Is(reply, ErrorKind::kNotFound) && !Is(info, ErrorKind::kNotFound))
      return OutcomeUnknown("the S3 store may have completed the upload of '{}'", key);
    if (Is(reply, ErrorKind::kNotFound) && !if_exists.version.empty()) return KeyTaken(key);
    if (!reply) return Failure(reply.error());
    FIRN_TRY(ConfirmedEtag(reply->GetETag(), key));  // Else `info` may be an older object's.
    if (!info) return OutcomeUnknown("{}", info.error().message);
    return info;
  }

  Status AbortUpload(std::string_view key, std::string_view upload) override {
    auto request = FIRN_TRY(For<model::AbortMultipartUploadRequest>(key));
    request.SetUploadId(std::string(upload));
    return IgnoringAbsence(Unwrap(client_->AbortMultipartUpload(request), key, Effect::kWrites));
  }

  Result<std::vector<ObjectInfo>> Children(std::string_view folder, std::string_view after,
                                           size_t limit) override {
    FIRN_TRY(Admit(folder));
    std::vector<ObjectInfo> found;
    model::ListObjectsV2Request request = Listing(folder, after);
    request.SetDelimiter("/");
    request.SetEncodingType(model::EncodingType::url);  // XML cannot carry every name.
    while (found.size() < limit) {
      // Its marker, and the folder that `after` names, may come too.
      request.SetMaxKeys(static_cast<int>(std::min<size_t>(limit - found.size(), 998) + 2));
      const auto page = FIRN_TRY(ListPage(request, folder));
      const auto add = [&](const std::string& key, ObjectInfo info) {
        info.key = page.GetEncodingType() == model::EncodingType::url
                       ? PercentDecode(key, Plus::kSpace).value_or(key)
                       : key;
        info.key.erase(0, prefix_.size());
        if (info.key > after && info.key != folder && IsListed(info.key))
          found.push_back(std::move(info));
      };
      for (const model::Object& each : page.GetContents())
        add(each.GetKey(),
            {"", each.GetSize(), each.GetLastModified().Millis(), Unquoted(each.GetETag())});
      for (const model::CommonPrefix& each : page.GetCommonPrefixes()) add(each.GetPrefix(), {});
      if (!page.GetIsTruncated()) break;
      request.SetContinuationToken(page.GetNextContinuationToken());
    }
    std::ranges::sort(found, {}, &ObjectInfo::key);
    found.erase(std::ranges::unique(found, {}, &ObjectInfo::key).begin(), found.end());
    found.resize(std::min(found.size(), limit));
    return found;
  }

  Result<bool> HasFolder(std::string_view folder) override {
    FIRN_TRY(CheckKey(folder));
    model::ListObjectsV2Request request = Listing(folder);
    request.SetDelimiter("/");
    request.SetMaxKeys(2);  // For one, MinIO looks only for the marker.
    const auto page = FIRN_TRY(ListPage(request, folder));
    return !page.GetContents().empty() || !page.GetCommonPrefixes().empty();
  }

  Status ReadAt(const ObjectInfo& object, int64_t offset, std::span<char> out) override {
    if (out.empty()) return {};
    FIRN_TRY(CheckKey(object.key));
    if (Quick() != nullptr && Quick()->ReadAt(prefix_ + object.key, object.version, offset, out))
      return {};
    auto request = FIRN_TRY(For<model::GetObjectRequest>(object.key));
    request.SetIfMatch('"' + object.version + '"');
    request.SetRange(fmt::format("bytes={}-{}", offset, offset + std::ssize(out) - 1));
    auto outcome = client_->GetObject(request);
    FIRN_TRY(CheckVersion(outcome, object.key));
    const auto reply = FIRN_TRY(Unwrap(std::move(outcome), object.key, Effect::kReads));
    if (reply.GetContentLength() != std::ssize(out))
      return Invalid("'{}' ends before byte {}", object.key, offset + std::ssize(out));
    if (!reply.GetBody().read(out.data(), std::ssize(out)))
      return Unavailable("the S3 store sent too few bytes of '{}'", object.key);
    return {};
  }

  Result<std::string> PutPart(std::string_view key, std::string_view upload, int number,
                              std::string_view bytes) override {
    auto request = FIRN_TRY(For<model::UploadPartRequest>(key));
    if (Quick() != nullptr) {
      std::string etag = Quick()->PutPart(request.GetKey(), upload, number, bytes);
      if (!etag.empty()) return etag;
    }
    request.WithUploadId(std::string(upload)).WithPartNumber(number);
    request.WithContentLength(std::ssize(bytes))
        .SetBody(std::make_shared<SpanStream>(bytes.data(), bytes.size()));
    return SendPart(request, key);
  }

  Result<std::string> CopyPart(std::string_view key, std::string_view upload, int number,
                               const ObjectInfo& from, int64_t offset, int64_t length) override {
    auto request = FIRN_TRY(CopyOf<model::UploadPartCopyRequest>(from, key));
    request.WithUploadId(std::string(upload)).WithPartNumber(number);
    request.SetCopySourceRange(fmt::format("bytes={}-{}", offset, offset + length - 1));
    auto outcome = client_->UploadPartCopy(request);
    FIRN_TRY(CheckVersion(outcome, from.key));
    const auto reply = FIRN_TRY(Unwrap(std::move(outcome), from.key, Effect::kWrites));
    return ConfirmedEtag(reply.GetCopyPartResult().GetETag(), key);
  }

  Result<ObjectInfo> MoveOrCopy(const ObjectInfo& from, std::string_view to, IfExists if_exists,
                                Tries* tries) override {
    return from.size > kCopyPartBytes ? CopyInParts(from, to, if_exists)
                                      : CopyWhole(from, to, if_exists, tries);
  }

  Status RemoveRemnantsIn(const std::string& folder, Remnants& removed) {
    return RemoveRemnants(*client_, bucket_, prefix_ + folder, removed);
  }

  Status MoveFolder(std::string_view from, std::string_view) override {
    return Unsupported("S3 cannot move '{}' at once", from);
  }

 private:
  QuickS3* Quick() {
    std::call_once(has_quick_, [&] { quick_ = client_->NewQuickS3(bucket_); });
    return quick_.get();
  }

  // As Write; the caller ends a try that has succeeded. Each try that `tries` hears of has a
  // connection of its own, since curl resends unseen on a kept one that has died.
  template <class Request, class Send>
  auto WriteTelling(Tries* tries, Request& request, std::string_view key, Send send)
      -> decltype(Unwrap(send(std::declval<SdkClient&>(), request), key, Effect::kWrites)) {
    if (tries == nullptr)
      return Write(request, key, [&](const Request& sent) { return send(*client_, sent); });
    std::call_once(has_unkept_, [&] { unkept_ = SdkClient::Make(options_); });
    request.SetAdditionalCustomHeaderValue("connection", "close");
    Status begun;
    request.SetRequestSignedHandler([&](const Aws::Http::HttpRequest& sent) {
      if (begun) begun = tries->Begin();
      // The SDK has no way to call a request off.
      if (!begun) const_cast<Aws::Http::HttpRequest&>(sent).SetAuthorization("withdrawn");
    });
    request.SetHeadersReceivedEventHandler([&](const auto*, const Aws::Http::HttpResponse* answer) {
      if (IsRefusal(static_cast<int>(answer->GetResponseCode()))) tries->End();
    });
    auto reply = Write(request, key, [&](const Request& sent) { return send(*unkept_, sent); });
    if (!begun && !Is(reply, ErrorKind::kOutcomeUnknown)) reply = Failure(begun.error());
    return reply;
  }

  // Returns the ETag. If the body is given as `bytes` too, QuickS3 tries first. That try may land
  // although the result is a refusal.
  Result<std::string> PutObject(std::string_view key, const SpoolingWriter::Body& body,
                                IfExists if_exists, const std::string* bytes = nullptr) {
    auto request = FIRN_TRY(WithBody<model::PutObjectRequest>(key, body));
    FIRN_TRY(AskForTraits(key, request));
    const std::string mark = RandomIds().Uuid();
    const bool is_conditional = if_exists != IfExists::kReplace;
    if (is_conditional) request.AddMetadata(kMark, mark);
    SetCondition(request, if_exists);
    if (bytes != nullptr && Quick() != nullptr) {
      std::vector<std::string> lines;
      for (const auto& [name, value] : request.GetHeaders())
        lines.push_back(fmt::format("{}: {}", name, value));
      std::string etag = Quick()->Put(request.GetKey(), std::move(lines), *bytes);
      if (!etag.empty()) return etag;
    }
    const auto reply =
        Write(request, key, [&](const auto& sent) { return client_->PutObject(sent); });
    if (reply) return Unquoted(reply->GetETag());
    // AWS answers If-Match with a 404 once the object is gone.
    if (!if_exists.version.empty() && Is(reply, ErrorKind::kNotFound)) return KeyTaken(key);
    if (is_conditional && !Is(reply, ErrorKind::kUnavailable))
      return Recognise(key, mark, if_exists, reply.error());
    return Failure(reply.error());
  }

  Status Admit(std::string_view key) const {
    if (!options_.is_foreign) return CheckKey(key);
    const auto is_dots = [](std::string_view segment) { return segment == "." || segment == ".."; };
    if (std::ranges::none_of(Split(key, '/'), is_dots)) return {};
    return Invalid("key '{}' has the segment '.' or '..', which a URL cannot have; rename it", key);
  }

  // A foreign key that cannot be read is listed too, so that its rows are not lost unseen.
  bool IsListed(std::string_view key) const { return options_.is_foreign || CheckKey(key); }

  template <class Request>
  Result<Request> For(std::string_view key) const {
    FIRN_TRY(Admit(key));
    Request request;
    request.WithBucket(bucket_).WithKey(prefix_ + std::string(key));
    return request;
  }

  model::ListObjectsV2Request Listing(std::string_view prefix, std::string_view after = {}) const {
    model::ListObjectsV2Request request;
    request.WithBucket(bucket_).WithPrefix(prefix_ + std::string(prefix));
    if (!after.empty()) request.SetStartAfter(prefix_ + std::string(after));
    return request;
  }

  // An answer that is no listing must not pass for an empty one.
  Result<model::ListObjectsV2Result> ListPage(const model::ListObjectsV2Request& request,
                                              std::string_view prefix) {
    auto page = FIRN_TRY(Unwrap(client_->ListObjectsV2(request), prefix, Effect::kReads));
    if (page.GetName().empty() && page.GetContents().empty() && page.GetCommonPrefixes().empty())
      return Unavailable("the S3 store answered a listing of '{}' without a result", prefix);
    return page;
  }

  Result<std::string> SendPart(const model::UploadPartRequest& request, std::string_view key) {
    const auto reply = FIRN_TRY(Unwrap(client_->UploadPart(request), key, Effect::kWrites));
    return ConfirmedEtag(reply.GetETag(), key);
  }

  template <class Request>
  Result<Request> CopyOf(const ObjectInfo& from, std::string_view to) const {
    Request request = FIRN_TRY(For<Request>(to));
    // The SDK escapes it.
    request.SetCopySource(fmt::format("{}/{}{}", bucket_, prefix_, from.key));
    request.SetCopySourceIfMatch('"' + from.version + '"');
    return request;
  }

  Result<ObjectInfo> CopyWhole(const ObjectInfo& from, std::string_view to, IfExists if_exists,
                               Tries* tries) {
    auto request = FIRN_TRY(CopyOf<model::CopyObjectRequest>(from, to));
    SetCondition(request, if_exists);
    const auto reply =
        WriteTelling(tries, request, from.key,
                     [](SdkClient& client, const auto& sent) { return client.CopyObject(sent); });
    // A 412 does not say which of the two objects has changed.
    if (Is(reply, ErrorKind::kAlreadyExists))
      return Conflict("'{}' or '{}' has changed during the move; try again", from.key, to);
    const auto copy = FIRN_TRY(reply).GetCopyObjectResultDetails();
    std::string etag = FIRN_TRY(ConfirmedEtag(copy.GetETag(), to));
    if (tries != nullptr) tries->End();
    return ObjectInfo{std::string(to), from.size, copy.GetLastModified().Millis(), std::move(etag)};
  }

  Result<ObjectInfo> CopyInParts(const ObjectInfo& from, std::string_view to, IfExists if_exists) {
    const int64_t step = std::max(kCopyPartBytes, from.size / 9000);
    const std::string upload = FIRN_TRY(BeginUpload(to));
    std::vector<Part> parts((from.size + step - 1) / step);
    const auto copy = [&](size_t i) -> Status {
      const int number = static_cast<int>(i) + 1;
      const int64_t offset = (number - 1) * step;
      parts[i] = {number, FIRN_TRY(CopyPart(to, upload, number, from, offset,
                                            std::min(step, from.size - offset)))};
      return {};
    };
    Result<ObjectInfo> whole = ParallelFor(parts.size(), kParallelCopies, copy).and_then([&] {
      return FinishUpload(to, upload, parts, if_exists);
    });
    if (!whole) std::ignore = AbortUpload(to, upload);
    return whole;
  }

  template <class Request>
  Result<Request> WithBody(std::string_view key, const SpoolingWriter::Body& body) const {
    Request request = FIRN_TRY(For<Request>(key));
    request.WithContentLength(body.size).WithContentMD5(body.md5).SetBody(body.stream);
    return request;
  }

  // Finds out whether a write whose reply was lost has landed. Returns the ETag. Even a plain 412
  // may be for that write, since curl resends by itself on a connection that has died.
  Result<std::string> Recognise(std::string_view key, const std::string& mark, IfExists if_exists,
                                const Error& error) {
    const auto request = FIRN_TRY(For<model::HeadObjectRequest>(key));
    const auto reply = Unwrap(client_->HeadObject(request), key, Effect::kReads);
    if (Is(reply, ErrorKind::kNotFound) || (!reply && error.kind == ErrorKind::kOutcomeUnknown))
      return Failure(error);
    if (!reply) return OutcomeUnknown("{}", reply.error().message);
    const auto found = reply->GetMetadata().find(kMark);
    if (found != reply->GetMetadata().end() && found->second == mark)
      return Unquoted(reply->GetETag());
    // The version to replace is still there, so the write may yet land.
    if (Unquoted(reply->GetETag()) == if_exists.version) return Failure(error);
    return KeyTaken(key);
  }

  template <class Request>
  Status AskForTraits(std::string_view key, Request& request) const {
    if (options_.is_tiered != nullptr && FIRN_TRY((*options_.is_tiered)(key)))
      request.SetStorageClass(model::StorageClass::INTELLIGENT_TIERING);
    if (options_.vault == nullptr) return {};
    const Encryption wanted = FIRN_TRY(options_.vault->Of(key))->encryption;
    if (wanted.algorithm.empty()) return {};
    request.SetServerSideEncryption(
        model::ServerSideEncryptionMapper::GetServerSideEncryptionForName(wanted.algorithm));
    if (!wanted.kms_key.empty()) request.SetSSEKMSKeyId(wanted.kms_key);
    return {};
  }

  template <class Reply>
  static Status IgnoringAbsence(const Reply& reply) {
    if (reply || Is(reply, ErrorKind::kNotFound)) return {};
    return Failure(reply.error());
  }

  const std::unique_ptr<SdkClient> client_;
  const std::string bucket_;
  const std::string prefix_;
  const S3Options options_;
  std::once_flag has_unkept_;
  std::unique_ptr<SdkClient> unkept_;
  std::once_flag has_quick_;
  std::unique_ptr<QuickS3> quick_;
};

// Whether a second conditional write replaces the first.
Result<bool> IgnoresIfNoneMatch(ObjectStore& store) {
  const std::string key = "trials/" + RandomIds().Uuid();
  FIRN_TRY(store.Put(key, "first", IfExists::kFail));
  const Result<ObjectInfo> second = store.Put(key, "second", IfExists::kFail);
  LogIfFailed("removing a trial file", store.Delete(key));
  if (Is(second, ErrorKind::kAlreadyExists)) return false;
  FIRN_TRY(second);
  return true;
}

}  // namespace

Result<std::unique_ptr<ObjectStore>> OpenS3Store(const std::string& bucket,
                                                 const std::string& prefix,
                                                 const S3Options& options) {
  auto store = S3Bucket(bucket, prefix, options);
  if (const auto listed = store->List("", "", 1); !listed) {
    return Unavailable(
        "cannot use s3://{}/{} ({}); check that the bucket exists, and AWS_ENDPOINT_URL, "
        "AWS_REGION, AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
        bucket, prefix, listed.error().message);
  }
  const Result<bool> overwrites = IgnoresIfNoneMatch(*store);
  // A store that is full must not keep the server from starting and freeing some.
  LogIfFailed("trying a conditional write", overwrites.transform([](bool) {}));
  if (overwrites.value_or(false)) {
    return Invalid(
        "the store of s3://{}/{} ignores If-None-Match on PUT, so one write could replace another "
        "unnoticed; upgrade the store or turn on its conditional writes, or use another",
        bucket, prefix);
  }
  return store;
}

Status RemoveRemnants(ObjectStore& store, const std::string& folder, Remnants& removed) {
  auto* s3 = dynamic_cast<S3Store*>(&store);
  return s3 == nullptr ? Status() : s3->RemoveRemnantsIn(folder, removed);
}

std::unique_ptr<ObjectStore> S3Bucket(const std::string& bucket, const std::string& prefix,
                                      const S3Options& options) {
  return std::make_unique<S3Store>(bucket, prefix, options);
}

}  // namespace firn::storage
