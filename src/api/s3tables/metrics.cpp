#include "api/s3tables/call.h"
#include "insight/meter.h"

namespace firn::api::s3tables {

Reply PutMetricsConfiguration(const Call& call) {
  const catalog::Context& context = call.context();
  const std::string bucket_id = FIRN_TRY(call.Bucket()).id;
  if (FIRN_TRY(insight::RequestMetricsId(context.database, bucket_id)).empty())
    FIRN_TRY(insight::SetRequestMetricsId(context.database, bucket_id, context.ids.Uuid()));
  return NoContent();
}

Reply GetMetricsConfiguration(const Call& call) {
  const catalog::BucketRecord bucket = FIRN_TRY(call.Bucket());
  const std::string id = FIRN_TRY(insight::RequestMetricsId(call.database(), bucket.id));
  if (id.empty()) return NotFound("the table bucket {} has no metrics configuration", bucket.name);
  return http::JsonResponse(
      JsonObject{{"tableBucketARN", call.services.BucketArn(bucket.name)}, {"id", id}});
}

Reply DeleteMetricsConfiguration(const Call& call) {
  FIRN_TRY(insight::SetRequestMetricsId(call.database(), FIRN_TRY(call.Bucket()).id, ""));
  return NoContent();
}

}  // namespace firn::api::s3tables
