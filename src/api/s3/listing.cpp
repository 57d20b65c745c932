#include <algorithm>

#include "api/s3/call.h"
#include "api/s3/write_target.h"
#include "api/s3/xml.h"
#include "catalog/files/upload_key.h"

namespace firn::api::s3 {
namespace {

constexpr size_t kMaxPage = 1000;
// Sorts after any key that starts with what it is put behind.
constexpr std::string_view kAfterAll = "\U0010FFFF\U0010FFFF";

// Keys here are as clients see them, with the warehouse's prefix.
struct Listing {
  std::vector<storage::ObjectInfo> objects;
  std::vector<std::string> folders;
  std::string last;
  bool truncated = false;

  size_t size() const { return objects.size() + folders.size(); }
};

// The store's prefix for the request's. One that stops short of the warehouse's means all of it.
Result<std::string> PermitPrefix(const Call& call) {
  const std::string& root = call.warehouse().prefix;
  const std::string_view prefix = call.request.query.Get("prefix");
  std::string key = FIRN_TRY(call.Permit(root.starts_with(prefix) ? root : prefix, "GetTableData"));
  // Without its slash, a volume's name also starts the names of others.
  const auto files = FIRN_TRY(VolumeAt(call, key));
  if (files && key == files->volume().Folder() && !call.view().Allows("firn:ReadStorage", {}))
    key += '/';
  return key;
}

// A Deny on one table also holds in a listing of many.
Result<bool> IsClosed(const Call& call, const std::string& table_id) {
  const auto table = call.catalog().tables.FindById(table_id);
  if (Is(table, ErrorKind::kNotFound)) return false;
  return !FIRN_TRY(call.May("GetTableData", FIRN_TRY(table)));
}

Result<Listing> List(const Call& call, std::string after, size_t limit) {
  const std::string& root = call.warehouse().prefix;
  const std::string store_prefix = FIRN_TRY(PermitPrefix(call));
  const size_t prefix_size = call.request.query.Get("prefix").size();
  const std::string_view delimiter = call.request.query.Get("delimiter");
  const auto folder_of = [&](const std::string& key) {
    const size_t at = delimiter.empty() ? std::string::npos : key.find(delimiter, prefix_size);
    return at == std::string::npos ? "" : key.substr(0, at + delimiter.size());
  };
  if (!after.empty() && folder_of(after) == after) after += kAfterAll;

  Listing listing;
  // The prefix's own table has been permitted already.
  std::string open_table =
      table::TablePath::OfKey(store_prefix).value_or(table::TablePath()).table_id;
  // After a folder most of a page is skipped, so pages start small and grow while they are used.
  size_t page_size = delimiter.empty() ? limit + 1 : 16;
  while (limit > 0 && (after <= root || after.starts_with(root))) {
    auto page = FIRN_TRY(call.warehouse().store.List(
        store_prefix, after.starts_with(root) ? after.substr(root.size()) : "", page_size));
    size_t used = 0;
    for (storage::ObjectInfo& info : page) {
      const std::string key = root + info.key;
      const std::string folder = folder_of(key);
      if (key <= after) continue;
      if (auto place = table::TablePath::OfKey(info.key); place && place->table_id != open_table) {
        if (FIRN_TRY(IsClosed(call, place->table_id))) {
          after = std::max(key,
                           root + table::TablePath{place->table_id}.Key() + std::string(kAfterAll));
          continue;
        }
        open_table = std::move(place->table_id);
      }
      after = std::max(key, folder.empty() ? key : folder + std::string(kAfterAll));
      if (!folder.empty() && folder == listing.last) continue;
      listing.truncated = listing.size() == limit;
      if (listing.truncated) return listing;
      ++used;
      listing.last = folder.empty() ? key : folder;
      if (folder.empty()) {
        listing.objects.push_back(std::move(info));
      } else {
        listing.folders.push_back(folder);
      }
    }
    if (page.size() < page_size) break;
    page_size = std::clamp<size_t>(used * 4, 16, kMaxPage + 1);
  }
  return listing;
}

std::string Encoded(const Call& call, std::string_view text) {
  return call.request.query.Get("encoding-type") == "url" ? PercentEncode(text, "/")
                                                          : std::string(text);
}

// Repeats a parameter of the request, if it was given.
void Echo(const Call& call, std::string_view parameter, const char* element, XmlNode& reply) {
  if (const auto value = call.request.query.Find(parameter))
    reply.Add(element, Encoded(call, *value));
}

}  // namespace

Result<size_t> PageSize(const Call& call, std::string_view parameter) {
  const int64_t asked = ParseInt(call.request.query.Find(parameter).value_or("1000")).value_or(-1);
  if (asked < 0) return Invalid("{} must be a number of 0 or more", parameter);
  return std::min<size_t>(asked, kMaxPage);
}

Reply ListBuckets(const Call& call) {
  call.authorizer.PermitAnyone();
  XmlReply reply("ListAllMyBucketsResult");
  reply.Child("Owner").Add("ID", call.caller.principal.name);
  reply.Child("Buckets")
      .Child("Bucket")
      .Add("Name", call.warehouse().bucket)
      .Add("CreationDate", FormatIsoTime(0));
  return reply.ToResponse();
}

Reply ListObjects(const Call& call) {
  const http::Fields& query = call.request.query;
  const bool v2 = query.Get("list-type") == "2";
  std::optional<std::string> after(query.Get(v2 ? "start-after" : "marker"));
  if (const auto token = query.Get("continuation-token"); !token.empty())
    after = FromBase64Url(token);
  if (!after) return Invalid("the continuation token is not one that this server gave");
  const size_t limit = FIRN_TRY(PageSize(call, "max-keys"));
  Listing listing = FIRN_TRY(List(call, *after, limit));

  XmlReply reply("ListBucketResult");
  reply.Add("Name", call.warehouse().bucket).Add("Prefix", Encoded(call, query.Get("prefix")));
  reply.Add("MaxKeys", static_cast<int64_t>(limit)).AddFlag("IsTruncated", listing.truncated);
  Echo(call, "delimiter", "Delimiter", reply);
  Echo(call, "encoding-type", "EncodingType", reply);
  if (v2) {
    reply.Add("KeyCount", static_cast<int64_t>(listing.size()));
    Echo(call, "start-after", "StartAfter", reply);
    Echo(call, "continuation-token", "ContinuationToken", reply);
    if (listing.truncated) reply.Add("NextContinuationToken", Base64Url(listing.last));
  } else {
    reply.Add("Marker", Encoded(call, *after));
    if (listing.truncated) reply.Add("NextMarker", Encoded(call, listing.last));
  }
  for (storage::ObjectInfo& info : listing.objects) {
    const catalog::StoredObject object = FIRN_TRY(Describe(call, std::move(info)));
    reply.Child("Contents")
        .Add("Key", Encoded(call, call.warehouse().prefix + object.info.key))
        .Add("LastModified", FormatIsoTime(object.info.modified_ms))
        .Add("ETag", Quoted(object.facts.etag))
        .Add("Size", object.info.size)
        .Add("StorageClass", "STANDARD");
  }
  for (const std::string& folder : listing.folders) {
    reply.Child("CommonPrefixes").Add("Prefix", Encoded(call, folder));
  }
  return reply.ToResponse();
}

Reply ListUploads(const Call& call) {
  const http::Fields& query = call.request.query;
  if (!query.Get("delimiter").empty())
    return Unsupported("uploads cannot be listed with a delimiter");
  const std::string prefix = FIRN_TRY(PermitPrefix(call));
  const size_t limit = FIRN_TRY(PageSize(call, "max-uploads"));
  const auto key_of = [&](const catalog::Upload& each) {
    return call.warehouse().prefix + catalog::UploadKey(each.place);
  };
  const std::pair<std::string, std::string> after(
      query.Get("key-marker"), query.Find("upload-id-marker").value_or(kAfterAll));
  auto uploads = FIRN_TRY(call.catalog().uploads.List(
      table::TablePath::OfKey(prefix).value_or(table::TablePath()).table_id));
  std::erase_if(uploads, [&](const catalog::Upload& each) {
    return !catalog::UploadKey(each.place).starts_with(prefix) ||
           std::pair(key_of(each), each.id) <= after ||
           IsClosed(call, each.place.table_id).value_or(true);
  });
  XmlReply reply("ListMultipartUploadsResult");
  reply.Add("Bucket", call.warehouse().bucket).Add("MaxUploads", static_cast<int64_t>(limit));
  reply.AddFlag("IsTruncated", uploads.size() > limit);
  Echo(call, "encoding-type", "EncodingType", reply);
  uploads.resize(std::min(uploads.size(), limit));
  for (const catalog::Upload& upload : uploads) {
    reply.Child("Upload")
        .Add("Key", Encoded(call, key_of(upload)))
        .Add("UploadId", upload.id)
        .Add("Initiated", FormatIsoTime(upload.created_ms));
  }
  if (!uploads.empty()) {
    reply.Add("NextKeyMarker", Encoded(call, key_of(uploads.back())))
        .Add("NextUploadIdMarker", uploads.back().id);
  }
  return reply.ToResponse();
}

}  // namespace firn::api::s3
