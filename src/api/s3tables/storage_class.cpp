#include "api/s3tables/call.h"

namespace firn::api::s3tables {
namespace {

Reply ShownClass(bool is_tiered) {
  JsonObject json;
  json["storageClassConfiguration"].emplace_object()["storageClass"] =
      is_tiered ? catalog::kTieredClass : catalog::kStandardClass;
  return http::JsonResponse(json);
}

}  // namespace

Result<std::optional<bool>> IsTieredOf(const Call& call) {
  const Json* configuration = Find(call.input, "storageClassConfiguration");
  if (configuration == nullptr) return std::nullopt;
  const std::string name = FIRN_TRY(Get<std::string>(*configuration, "storageClass"));
  call.authorizer.Note("storage_class", name);
  if (name == catalog::kStandardClass) return false;
  if (name != catalog::kTieredClass)
    return Invalid("storageClass must be {} or {}", catalog::kStandardClass, catalog::kTieredClass);
  FIRN_TRY(catalog::TryTiering(call.context()));
  return true;
}

Reply PutTableBucketStorageClass(const Call& call) {
  FIRN_TRY(Member(call.input, "storageClassConfiguration"));
  const bool is_tiered = *FIRN_TRY(IsTieredOf(call));
  const std::string bucket_id = FIRN_TRY(call.Bucket()).id;
  FIRN_TRY(call.database().Write([&](db::Session& session) {
    return catalog::SetTieredByDefault(session, bucket_id, is_tiered);
  }));
  return http::JsonResponse(JsonObject());
}

Reply GetTableBucketStorageClass(const Call& call) {
  return ShownClass(
      FIRN_TRY(catalog::IsTieredByDefault(call.context(), FIRN_TRY(call.Bucket()).name)));
}

Reply GetTableStorageClass(const Call& call) { return ShownClass(call.table->is_tiered); }

}  // namespace firn::api::s3tables
