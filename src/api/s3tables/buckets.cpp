// Table buckets, their namespaces, and tags.

#include "api/s3tables/call.h"

namespace firn::api::s3tables {
namespace {

JsonObject BucketJson(const Call& call, const catalog::BucketRecord& bucket) {
  return {{"arn", call.services.BucketArn(bucket.name)},
          {"name", bucket.name},
          {"ownerAccountId", call.services.identity.account},
          {"createdAt", FormatIsoTime(bucket.created_ms)},
          {"tableBucketId", bucket.id},
          {"type", "customer"}};
}

JsonObject NamespaceJson(const Call& call, const catalog::BucketRecord& bucket,
                         const catalog::NamespaceRecord& space) {
  const std::string& account = call.services.identity.account;
  return {{"namespace", ToJsonArray(space.name.levels)},
          {"createdAt", FormatIsoTime(space.created_ms)},
          {"createdBy", account},
          {"ownerAccountId", account},
          {"namespaceId", space.id},
          {"tableBucketId", bucket.id}};
}

}  // namespace

Reply CreateTableBucket(const Call& call) {
  const std::string name = FIRN_TRY(call.Text("name"));
  FIRN_TRY(CheckBucketName(name));
  const Properties tags = FIRN_TRY(TagsOf(call));
  call.authorizer.Note("bucket", name);
  FIRN_TRY(call.catalog().buckets.Create(name, tags, FIRN_TRY(TraitsOf(call))));
  return http::JsonResponse(JsonObject{{"arn", call.services.BucketArn(name)}});
}

Reply GetTableBucket(const Call& call) {
  return http::JsonResponse(BucketJson(call, FIRN_TRY(call.Bucket())));
}

Reply ListTableBuckets(const Call& call) {
  const catalog::Page page = FIRN_TRY(call.PageOf("maxBuckets"));
  const std::string_view type = call.query.Find("type").value_or("customer");
  if (type != "customer" && type != "aws") return Invalid("type must be customer or aws");
  JsonArray items;
  std::vector<std::string> keys;
  for (const catalog::BucketRecord& bucket : FIRN_TRY(call.view().Buckets(page))) {
    if (type == "aws") break;
    items.emplace_back(BucketJson(call, bucket));
    keys.push_back(bucket.name);
  }
  return Listed("tableBuckets", std::move(items), keys, page);
}

Reply DeleteTableBucket(const Call& call) {
  FIRN_TRY(call.catalog().buckets.Drop(FIRN_TRY(call.Bucket())));
  return NoContent();
}

Reply CreateNamespace(const Call& call) {
  const auto levels = FIRN_TRY(GetList(call.input, "namespace", As<std::string>));
  if (levels.size() != 1)
    return Invalid("a namespace has one level here; the Iceberg REST API can nest them");
  FIRN_TRY(CheckNamespaceName(levels[0]));
  const std::string bucket = FIRN_TRY(call.Bucket()).name;
  FIRN_TRY(call.authorizer.PermitCreate(catalog::NamespaceName{bucket, levels}));
  FIRN_TRY(call.catalog().namespaces.Create({bucket, levels}, {}));
  return http::JsonResponse(JsonObject{{"tableBucketARN", call.services.BucketArn(bucket)},
                                       {"namespace", ToJsonArray(levels)}});
}

Reply GetNamespace(const Call& call) {
  const catalog::BucketRecord bucket = FIRN_TRY(call.Bucket());
  return http::JsonResponse(NamespaceJson(call, bucket, FIRN_TRY(call.Namespace())));
}

Reply ListNamespaces(const Call& call) {
  const catalog::BucketRecord bucket = FIRN_TRY(call.Bucket());
  const catalog::Page page = FIRN_TRY(call.PageOf("maxNamespaces"));
  JsonArray items;
  std::vector<std::string> keys;
  for (const catalog::NamespaceRecord& space :
       FIRN_TRY(call.view().NamespacesIn({bucket.name}, page))) {
    items.emplace_back(NamespaceJson(call, bucket, space));
    keys.push_back(space.name.Joined());
  }
  return Listed("namespaces", std::move(items), keys, page);
}

Reply DeleteNamespace(const Call& call) {
  const Status dropped = call.catalog().namespaces.Drop(FIRN_TRY(call.Namespace()).name);
  if (Is(dropped, ErrorKind::kConflict)) return Invalid("{}", dropped.error());
  FIRN_TRY(dropped);
  return NoContent();
}

Reply TagResource(const Call& call) {
  const Properties tags = FIRN_TRY(TagsOf(call));
  FIRN_TRY(call.catalog().attributes.ChangeTags(FIRN_TRY(call.ResourceId()), {tags}));
  return http::JsonResponse(JsonObject());
}

Reply UntagResource(const Call& call) {
  const catalog::PropertyChange change{.unset = TagKeysOf(call)};
  call.authorizer.Note("untag", ToJsonArray(change.unset));
  FIRN_TRY(call.catalog().attributes.ChangeTags(FIRN_TRY(call.ResourceId()), change));
  return NoContent();
}

Reply ListTagsForResource(const Call& call) {
  const Properties tags = FIRN_TRY(call.catalog().attributes.Tags(FIRN_TRY(call.ResourceId())));
  return http::JsonResponse(JsonObject{{"tags", ToJson(tags)}});
}

}  // namespace firn::api::s3tables
