#include <algorithm>

#include "api/s3/conditions.h"
#include "api/s3/payload.h"
#include "api/s3/write_target.h"
#include "api/s3/xml.h"

namespace firn::api::s3 {
namespace {

using catalog::Upload;
using catalog::UploadedPart;

constexpr int64_t kMaxParts = 10'000;
constexpr int64_t kLeastPartBytes = 5 * kMiB;

std::string ValueOf(const Properties& headers, std::string_view name) {
  const auto found = headers.find(name);
  return found == headers.end() ? "" : found->second;
}

// The uploads of a table that was dropped can still be listed and aborted.
Result<WriteTarget> PlaceOfUpload(const Call& call) {
  const std::string key = FIRN_TRY(call.Permit(call.full_key, "PutTableData"));
  if (volume::SplitKey(key)) return WriteTarget::ForRemoving(call, call.full_key);
  return WriteTarget{&call.catalog().guard,
                     table::TablePath::OfKey(key).value_or(table::TablePath())};
}

Result<Upload> UploadOf(const Call& call, const WriteTarget& place) {
  return call.catalog().uploads.Find(call.request.query.Get("uploadId"), place.place);
}

void AddChecksums(XmlNode& node, const Properties& headers) {
  for (const Algorithm& algorithm : kAlgorithms) {
    const std::string value = ValueOf(headers, algorithm.Header());
    if (!value.empty()) node.Add(algorithm.Element().c_str(), value);
  }
}

// The parts that the request lists, as they were recorded.
Result<std::vector<UploadedPart>> ChooseParts(pugi::xml_node request,
                                              const std::vector<UploadedPart>& uploaded) {
  std::vector<UploadedPart> chosen;
  for (const pugi::xml_node item : request.children("Part")) {
    const int number = item.child("PartNumber").text().as_int();
    if (!chosen.empty() && number <= chosen.back().part.number) {
      return Coded("InvalidPartOrder", Invalid("the parts must be listed in ascending order"));
    }
    const auto found = std::ranges::lower_bound(
        uploaded, number, {}, [](const UploadedPart& each) { return each.part.number; });
    std::string etag = item.child_value("ETag");
    std::erase(etag, '"');
    const auto differs = [&](const Algorithm& algorithm) {
      const std::string_view sent = item.child_value(algorithm.Element().c_str());
      return !sent.empty() && sent != ValueOf(found->facts.headers, algorithm.Header());
    };
    if (found == uploaded.end() || found->part.number != number || found->facts.etag != etag ||
        std::ranges::any_of(kAlgorithms, differs)) {
      return Coded("InvalidPart",
                   Invalid("part {} was not uploaded, or has another ETag or checksum", number));
    }
    if (!chosen.empty() && chosen.back().size < kLeastPartBytes) {
      return Coded("EntityTooSmall", Invalid("part {} is under 5 MB, which only the last may be",
                                             chosen.back().part.number));
    }
    chosen.push_back(*found);
  }
  if (chosen.empty()) return Coded("MalformedXML", Invalid("an upload needs at least one part"));
  return chosen;
}

// Either the CRC of all the bytes, or the checksum of the parts' checksums. Empty if some part
// has none of this kind.
std::string ChecksumOfParts(const Algorithm& algorithm, bool full_object,
                            std::span<const UploadedPart> parts) {
  std::string joined;
  for (const UploadedPart& part : parts) {
    const std::string own =
        algorithm.kind == DigestKind::kCrc64Nvme
            ? FromHex(part.facts.crc64).value_or("")
            : FromBase64(ValueOf(part.facts.headers, algorithm.Header())).value_or("");
    if (own.empty()) return "";
    joined = full_object && !joined.empty() ? CombineCrcs(algorithm.kind, joined, own, part.size)
                                            : joined.append(own);
  }
  if (full_object) return Base64(joined);
  return fmt::format("{}-{}", Base64(DigestOf(algorithm.kind, joined)), parts.size());
}

// Checks any checksum that the request gives for the whole object.
Status CheckWhole(const Call& call, const Upload& upload, std::span<const UploadedPart> parts) {
  for (const auto& [name, sent] : call.request.headers.items()) {
    const Algorithm* algorithm = FIRN_TRY(AlgorithmOfHeader(name));
    if (algorithm == nullptr) continue;
    const bool composite = sent.contains('-') || !IsCrc(algorithm->kind) ||
                           ValueOf(upload.headers, kChecksumTypeHeader) == "COMPOSITE";
    const std::string computed = ChecksumOfParts(*algorithm, !composite, parts);
    if (sent != computed && sent != Cut(computed, '-').first) {
      return BadDigest(algorithm->name, sent, computed);
    }
  }
  return {};
}

Result<catalog::FileGuard::Write> DescribeWhole(const Upload& upload,
                                                std::span<const UploadedPart> parts) {
  catalog::FileGuard::Write write;
  std::string md5s;
  for (const UploadedPart& part : parts) {
    write.size += part.size;
    md5s += FromHex(part.facts.etag).value_or("");
  }
  catalog::ObjectFacts& facts = write.facts;
  facts.etag = fmt::format("{}-{}", Hex(DigestOf(DigestKind::kMd5, md5s)), parts.size());
  facts.crc64 =
      Hex(*FromBase64(ChecksumOfParts(*FIRN_TRY(FindAlgorithm("CRC64NVME")), true, parts)));
  facts.headers = upload.headers;
  if (const auto chosen = facts.headers.extract(std::string(kChecksumAlgorithmHeader))) {
    const Algorithm& algorithm = *FIRN_TRY(FindAlgorithm(chosen.mapped()));
    facts.headers[algorithm.Header()] = ChecksumOfParts(
        algorithm, ValueOf(facts.headers, kChecksumTypeHeader) == "FULL_OBJECT", parts);
  }
  return write;
}

http::Response Finished(const Call& call, const catalog::ObjectFacts& facts) {
  XmlReply reply("CompleteMultipartUploadResult");
  reply.Add("Location", call.services.UrlFor(call.request) + call.request.path)
      .Add("Bucket", call.warehouse().bucket)
      .Add("Key", call.full_key)
      .Add("ETag", Quoted(facts.etag));
  AddChecksums(reply, facts.headers);
  return reply.ToResponse();
}

}  // namespace

Reply BeginUpload(const Call& call) {
  const WriteTarget place = FIRN_TRY(WriteTarget::ForWriting(call));
  if (place.Key().ends_with('/'))
    return Invalid("a key that ends in '/' marks a folder, and has no parts");
  Properties checksum;
  if (const Algorithm* algorithm = FIRN_TRY(FindAlgorithm(call.Header(kChecksumAlgorithmHeader)))) {
    const bool full = algorithm->kind == DigestKind::kCrc64Nvme ||
                      call.Header(kChecksumTypeHeader) == "FULL_OBJECT";
    if (full && !IsCrc(algorithm->kind))
      return Invalid("only a CRC can be of the type FULL_OBJECT");
    checksum.emplace(kChecksumAlgorithmHeader, algorithm->name);
    checksum.emplace(kChecksumTypeHeader, full ? "FULL_OBJECT" : "COMPOSITE");
  }
  Properties headers = FIRN_TRY(HeadersToKeep(call));
  headers.insert(checksum.begin(), checksum.end());
  const Upload upload = FIRN_TRY(call.catalog().uploads.Begin(place.place, std::move(headers)));
  XmlReply reply("InitiateMultipartUploadResult");
  reply.Add("Bucket", call.warehouse().bucket).Add("Key", call.full_key).Add("UploadId", upload.id);
  http::Response response = reply.ToResponse();
  for (const auto& [name, value] : checksum) response.headers.Add(name, value);
  return response;
}

Reply UploadPart(const Call& call) {
  const int64_t number = ParseInt(call.request.query.Get("partNumber")).value_or(0);
  if (number < 1 || number > kMaxParts) return Invalid("partNumber must be 1 to {}", kMaxParts);
  const WriteTarget place = FIRN_TRY(PlaceOfUpload(call));
  const Upload upload = FIRN_TRY(UploadOf(call, place));
  const Algorithm* wanted =
      FIRN_TRY(FindAlgorithm(ValueOf(upload.headers, kChecksumAlgorithmHeader)));
  const auto writer = FIRN_TRY(call.warehouse().store.NewPartWriter(
      place.Key(), upload.store_upload, static_cast<int>(number)));
  const auto append = [&](std::string_view bytes) { return writer->Append(bytes); };
  const bool is_copy = call.request.headers.Has("x-amz-copy-source");
  const Received received = is_copy ? FIRN_TRY(ReceiveCopy(call, wanted, append)).first
                                    : FIRN_TRY(ReceiveBody(call, wanted, append));
  FIRN_TRY(place.CheckRoom(upload, static_cast<int>(number), received.size));
  FIRN_TRY(call.catalog().uploads.AddPart(
      upload, {{static_cast<int>(number)}, received.size, received.facts}, *writer));
  if (!is_copy) return Acknowledge(received);
  XmlReply reply("CopyPartResult");
  reply.Add("ETag", Quoted(received.facts.etag))
      .Add("LastModified", FormatIsoTime(call.context().clock.NowMs()));
  AddChecksums(reply, received.facts.headers);
  return reply.ToResponse();
}

Reply ListParts(const Call& call) {
  const Upload upload = FIRN_TRY(UploadOf(call, FIRN_TRY(PlaceOfUpload(call))));
  const size_t limit = FIRN_TRY(PageSize(call, "max-parts"));
  const int64_t after = ParseInt(call.request.query.Get("part-number-marker")).value_or(0);
  std::vector<UploadedPart> parts = FIRN_TRY(call.catalog().uploads.Parts(upload));
  std::erase_if(parts, [&](const UploadedPart& each) { return each.part.number <= after; });
  XmlReply reply("ListPartsResult");
  reply.Add("Bucket", call.warehouse().bucket).Add("Key", call.full_key).Add("UploadId", upload.id);
  reply.Add("MaxParts", static_cast<int64_t>(limit)).AddFlag("IsTruncated", parts.size() > limit);
  parts.resize(std::min(parts.size(), limit));
  reply.Add("PartNumberMarker", after)
      .Add("NextPartNumberMarker", parts.empty() ? after : parts.back().part.number);
  for (const UploadedPart& part : parts) {
    XmlNode item = reply.Child("Part");
    item.Add("PartNumber", part.part.number).Add("Size", part.size);
    item.Add("ETag", Quoted(part.facts.etag)).Add("LastModified", FormatIsoTime(part.created_ms));
    AddChecksums(item, part.facts.headers);
  }
  return reply.ToResponse();
}

Reply FinishUpload(const Call& call) {
  const WriteTarget place = FIRN_TRY(WriteTarget::ForWriting(call));
  const auto document = FIRN_TRY(
      ParseXml(FIRN_TRY(ReceiveXml(call, ChecksumHeaders::kOfObject)), "CompleteMultipartUpload"));
  // A client that lost the reply asks again.
  if (auto info = call.warehouse().store.Head(place.Key())) {
    const catalog::ObjectFacts facts = FIRN_TRY(Describe(call, *std::move(info))).facts;
    if (!facts.upload_id.empty() && facts.upload_id == call.request.query.Get("uploadId")) {
      return Finished(call, facts);
    }
  }
  const Upload upload = FIRN_TRY(UploadOf(call, place));
  const std::vector<UploadedPart> parts = FIRN_TRY(
      ChooseParts(document->document_element(), FIRN_TRY(call.catalog().uploads.Parts(upload))));
  FIRN_TRY(CheckWhole(call, upload, parts));
  catalog::FileGuard::Write write = FIRN_TRY(DescribeWhole(upload, parts));
  if (const auto size = call.request.headers.Find("x-amz-mp-object-size");
      size && ParseInt(*size) != write.size) {
    return Invalid("the parts have {} bytes, but x-amz-mp-object-size says {}", write.size, *size);
  }
  write.precondition =
      FIRN_TRY(WriteCondition(call.Header("if-match"), call.Header("if-none-match")));
  std::vector<storage::Part> stored;
  std::ranges::transform(parts, std::back_inserter(stored), &UploadedPart::part);
  return Finished(
      call, FIRN_TRY(place.Finish(call.catalog().uploads, upload, stored, std::move(write))).facts);
}

Reply AbortUpload(const Call& call) {
  FIRN_TRY(call.catalog().uploads.Abort(FIRN_TRY(UploadOf(call, FIRN_TRY(PlaceOfUpload(call))))));
  return NoContent();
}

}  // namespace firn::api::s3
