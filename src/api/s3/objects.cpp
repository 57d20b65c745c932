#include "api/s3/conditions.h"
#include "api/s3/payload.h"
#include "api/s3/write_target.h"
#include "api/s3/xml.h"
#include "base/parallel.h"
#include "catalog/files/links.h"
#include "catalog/files/upload_key.h"

namespace firn::api::s3 {
namespace {

constexpr size_t kMaxKeysPerDelete = 1000;
constexpr int kParallelDeletes = 8;

// What was kept with the object, as the request may override it. A checksum is of all the bytes.
Properties ObjectHeaders(const Call& call, const catalog::ObjectFacts& facts, bool whole) {
  Properties headers = facts.headers;
  const auto is_checksum = [](const auto& header) {
    return header.first.starts_with(kChecksumPrefix);
  };
  if (!whole || !EqualsIgnoringCase(call.Header("x-amz-checksum-mode"), "ENABLED")) {
    std::erase_if(headers, is_checksum);
  } else if (!facts.crc64.empty()) {
    if (std::ranges::none_of(headers, is_checksum)) {
      headers["x-amz-checksum-crc64nvme"] = Base64(FromHex(facts.crc64).value_or(""));
    }
    headers.emplace(kChecksumTypeHeader, "FULL_OBJECT");
  }
  headers.emplace("content-type", "binary/octet-stream");
  for (const char* name : {"content-type", "content-language", "expires", "cache-control",
                           "content-disposition", "content-encoding"}) {
    if (const auto value = call.request.query.Find(std::string("response-") + name)) {
      headers[name] = *value;
    }
  }
  return headers;
}

// Clients that make folders mark each one on the way down, and those above the tables exist.
bool IsFolderAboveTables(const Call& call) {
  const std::string tables = call.warehouse().prefix + table::TablePath().Key();
  const std::string volumes = call.warehouse().prefix + std::string(catalog::kVolumesFolder);
  return call.full_key.ends_with('/') &&
         (tables.starts_with(call.full_key) || call.full_key == volumes) &&
         ParseInt(call.Header("x-amz-decoded-content-length"))
                 .value_or(call.request.content_length.value_or(-1)) == 0;
}

Status Delete(const Result<WriteTarget>& place, std::string_view if_match) {
  return FIRN_TRY(place).Remove(FIRN_TRY(WriteCondition(if_match, "")));
}

// A bulk delete succeeds as a request, whatever becomes of its keys.
void AuditRefusals(const Call& call, std::span<const Result<WriteTarget>> places,
                   std::span<const Status> outcomes) {
  std::set<std::string> tables;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] && Is(outcomes[i], ErrorKind::kForbidden))
      tables.insert(places[i]->place.table_id);
  }
  for (const std::string& id : tables) {
    if (const auto table = call.catalog().tables.FindById(id))
      std::ignore = call.authorizer.Refuse("PutTableData", *table, "it is protected");
  }
  if (std::ranges::none_of(outcomes, &Status::has_value)) call.authorizer.Forget();
}

Reply Respond(const Call& call, const std::shared_ptr<storage::ObjectReader>& reader) {
  const catalog::StoredObject object = FIRN_TRY(Describe(call, reader->info()));
  http::Response response;
  response.headers = {{"ETag", Quoted(object.facts.etag)},
                      {"Last-Modified", FormatHttpTime(object.info.modified_ms)},
                      {"Accept-Ranges", "bytes"},
                      // An object is a user's bytes, never a page of this server.
                      {"Content-Security-Policy", "sandbox"},
                      {"X-Content-Type-Options", "nosniff"}};
  if (!FIRN_TRY(CheckReadConditions(call.request.headers, "", object))) {
    response.status = 304;
    return response;
  }
  const std::optional<ByteRange> asked =
      FIRN_TRY(ParseRange(call.Header("range"), object.info.size));
  const ByteRange range = asked.value_or(ByteRange{0, object.info.size});
  if (asked) {
    response.status = 206;
    response.headers.Add("Content-Range",
                         fmt::format("bytes {}-{}/{}", range.offset,
                                     range.offset + range.length - 1, object.info.size));
  }
  for (const auto& [name, value] : ObjectHeaders(call, object.facts, !asked)) {
    response.headers.Add(name, value);
  }
  response.stream_length = range.length;
  response.stream = [reader, range](int64_t offset, std::span<char> out) {
    return reader->ReadAt(range.offset + offset, out);
  };
  return response;
}

}  // namespace

Reply GetObject(const Call& call) {
  const std::string key = FIRN_TRY(call.Permit(call.full_key, "GetTableData"));
  const std::shared_ptr<storage::ObjectReader> reader = FIRN_TRY(call.warehouse().store.Open(key));
  if (call.request.method == "GET") call.catalog().tiering.NoteRead(key);
  return Respond(call, reader);
}

Result<std::optional<http::Response>> GetLinkedObject(const Call& call, const std::string& uri) {
  std::optional<catalog::TableRecord> chosen;
  for (const std::string& id : FIRN_TRY(catalog::TablesLinking(call.database(), uri))) {
    catalog::TableRecord table = FIRN_TRY(call.catalog().tables.FindById(id));
    if (table.state != catalog::TableState::kLive ||
        !FIRN_TRY(catalog::HasLinkedFile(call.catalog().tables, table, uri)))
      continue;
    if (!chosen || FIRN_TRY(call.May("GetTableData", table))) chosen = std::move(table);
  }
  if (!chosen) return std::nullopt;
  call.authorizer.actor().request = call.request.method == "GET" ? "GetObject" : "HeadObject";
  FIRN_TRY(call.authorizer.PermitById("GetTableData", *chosen));
  if (call.request.method != "GET" && call.request.method != "HEAD")
    return Forbidden("{} was imported in place, and firn never changes or removes it", uri);
  return Respond(call, FIRN_TRY(table::TableFiles(call.warehouse(), chosen->id).Open(uri)));
}

Reply PutObject(const Call& call) {
  if (IsFolderAboveTables(call)) {
    call.authorizer.PermitAnyone();  // Nothing is stored.
    const Received nothing = FIRN_TRY(ReceiveBody(call, nullptr, [](auto) { return Status(); }));
    return http::Response{200, {{"ETag", Quoted(nothing.facts.etag)}}};
  }
  const WriteTarget place = FIRN_TRY(WriteTarget::ForWriting(call));
  catalog::FileGuard::Write write;
  write.precondition =
      FIRN_TRY(WriteCondition(call.Header("if-match"), call.Header("if-none-match")));
  Properties kept = FIRN_TRY(HeadersToKeep(call));
  const auto writer = FIRN_TRY(call.warehouse().store.NewWriter(place.Key()));
  const auto append = [&](std::string_view bytes) { return writer->Append(bytes); };

  const bool is_copy = call.request.headers.Has("x-amz-copy-source");
  Received received;
  if (is_copy) {
    const Algorithm* wanted = FIRN_TRY(FindAlgorithm(call.Header(kChecksumAlgorithmHeader)));
    catalog::StoredObject source;
    std::tie(received, source) = FIRN_TRY(ReceiveCopy(call, wanted, append));
    if (call.Header("x-amz-metadata-directive") != "REPLACE")
      kept = std::move(source.facts.headers);
    std::erase_if(kept,
                  [](const auto& header) { return header.first.starts_with(kChecksumPrefix); });
  } else {
    received = FIRN_TRY(ReceiveBody(call, nullptr, append));
  }
  if (place.Key().ends_with('/') && received.size > 0) {
    return Invalid("a key that ends in '/' marks a folder, so its body must be empty");
  }
  write.size = received.size;
  write.facts = received.facts;
  write.facts.headers.merge(kept);
  write.commit = [&](storage::IfExists if_exists) { return writer->Commit(if_exists); };
  const catalog::StoredObject stored = FIRN_TRY(place.Store(write));

  if (is_copy) {
    XmlReply reply("CopyObjectResult");
    reply.Add("ETag", Quoted(stored.facts.etag))
        .Add("LastModified", FormatIsoTime(stored.info.modified_ms));
    return reply.ToResponse();
  }
  return Acknowledge(received);
}

Reply DeleteObject(const Call& call) {
  FIRN_TRY(Delete(WriteTarget::ForRemoving(call, call.full_key), call.Header("if-match")));
  return NoContent();
}

Reply DeleteObjects(const Call& call) {
  const auto document =
      FIRN_TRY(ParseXml(FIRN_TRY(ReceiveXml(call, ChecksumHeaders::kOfBody)), "Delete"));
  const pugi::xml_node root = document->document_element();
  const std::vector<pugi::xml_node> objects(root.children("Object").begin(),
                                            root.children("Object").end());
  if (objects.empty() || objects.size() > kMaxKeysPerDelete) {
    return Coded("MalformedXML", Invalid("a bulk delete takes 1 to {} keys", kMaxKeysPerDelete));
  }
  std::vector<Result<WriteTarget>> places;
  places.reserve(objects.size());
  for (const pugi::xml_node object : objects)
    places.push_back(WriteTarget::ForRemoving(call, object.child_value("Key")));
  std::vector<Status> outcomes(objects.size());
  FIRN_TRY(ParallelFor(objects.size(), kParallelDeletes, [&](size_t i) {
    const std::string_view version = objects[i].child_value("VersionId");
    outcomes[i] = version.empty() || version == "null"
                      ? Delete(places[i], objects[i].child_value("ETag"))
                      : Unsupported("firn keeps no object versions");
    return Status();
  }));
  AuditRefusals(call, places, outcomes);
  // If every key was refused, the reply says only that.
  if (std::ranges::none_of(outcomes, &Status::has_value)) call.authorizer.PermitAnyone();
  XmlReply reply("DeleteResult");
  for (size_t i = 0; i < objects.size(); ++i) {
    if (outcomes[i] && root.child("Quiet").text().as_bool()) continue;
    XmlNode item = reply.Child(outcomes[i] ? "Deleted" : "Error");
    item.Add("Key", objects[i].child_value("Key"));
    if (outcomes[i]) continue;
    item.Add("Code", CodeOf(outcomes[i].error())).Add("Message", outcomes[i].error().message);
  }
  return reply.ToResponse();
}

}  // namespace firn::api::s3
