// Policies and encryption.

#include "api/s3tables/call.h"
#include "catalog/files/encryption.h"

namespace firn::api::s3tables {
namespace {

struct PolicyOwner {
  std::string id;
  access::PolicyHome home;

  static Result<PolicyOwner> Of(const Call& call) {
    const Identity& identity = call.services.identity;
    const catalog::BucketRecord bucket = FIRN_TRY(call.Bucket());
    const std::string table_id = call.table ? call.table->id : "";
    return PolicyOwner{call.table ? table_id : bucket.id,
                       {identity.region, identity.account, bucket.name, table_id}};
  }

  Status Write(const Call& call, std::string_view text) const {
    return authz::WritePolicy(call.database(), call.catalog().directory, id, home, text);
  }
};

Reply Shown(const storage::Encryption& encryption, std::string_view what) {
  if (encryption.algorithm.empty()) return NotFound("firn does not encrypt {}", what);
  return http::JsonResponse(JsonObject{{"encryptionConfiguration", encryption.ToJson()}});
}

Status SetEncryption(const Call& call, const std::optional<storage::Encryption>& encryption) {
  const std::string bucket_id = FIRN_TRY(call.Bucket()).id;
  return call.database().Write([&](db::Session& session) {
    return catalog::SetDefaultEncryption(session, bucket_id, encryption);
  });
}

}  // namespace

Reply PutPolicy(const Call& call) {
  const std::string text = FIRN_TRY(call.Text("resourcePolicy"));
  if (text.empty()) return Invalid("resourcePolicy is empty; to remove a policy, delete it");
  FIRN_TRY(FIRN_TRY(PolicyOwner::Of(call)).Write(call, text));
  call.authorizer.Note("policy", *ParseJson(text));
  return http::JsonResponse(JsonObject());
}

Reply GetPolicy(const Call& call) {
  const std::string text =
      FIRN_TRY(authz::ReadPolicy(call.database(), FIRN_TRY(PolicyOwner::Of(call)).id));
  if (text.empty()) return NotFound("the {} has no policy", call.table ? "table" : "bucket");
  return http::JsonResponse(JsonObject{{"resourcePolicy", text}});
}

Reply DeletePolicy(const Call& call) {
  FIRN_TRY(FIRN_TRY(PolicyOwner::Of(call)).Write(call, ""));
  return NoContent();
}

Result<std::optional<storage::Encryption>> EncryptionOf(const Call& call) {
  if (!call.Has("encryptionConfiguration")) return std::nullopt;
  storage::Encryption encryption =
      FIRN_TRY(Get(call.input, "encryptionConfiguration", storage::Encryption::FromJson));
  FIRN_TRY(catalog::TryEncryption(call.context(), encryption));
  call.authorizer.Note("encryption", encryption.ToJson());
  return encryption;
}

Reply PutTableBucketEncryption(const Call& call) {
  FIRN_TRY(Member(call.input, "encryptionConfiguration"));
  FIRN_TRY(SetEncryption(call, FIRN_TRY(EncryptionOf(call))));
  return http::JsonResponse(JsonObject());
}

Reply GetTableBucketEncryption(const Call& call) {
  return Shown(FIRN_TRY(catalog::DefaultEncryption(call.context(), FIRN_TRY(call.Bucket()).name)),
               "the bucket's new tables");
}

Reply DeleteTableBucketEncryption(const Call& call) {
  FIRN_TRY(GetTableBucketEncryption(call));
  FIRN_TRY(SetEncryption(call, std::nullopt));
  return NoContent();
}

Reply GetTableEncryption(const Call& call) {
  const catalog::Context& context = call.context();
  return Shown(FIRN_TRY(catalog::EncryptionOf({context.warehouse, call.table->id}, context)),
               "this table");
}

}  // namespace firn::api::s3tables
