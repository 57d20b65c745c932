#include "api/firn/volumes.h"

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "base/units.h"
#include "volume/volumes.h"

namespace firn::api::own {
namespace {

using volume::Volume;

// Nothing for "none".
Result<std::optional<int64_t>> QuotaOf(const Json& options) {
  const std::string text = FIRN_TRY(GetOr<std::string>(options, "quota", "none"));
  if (text == "none") return std::nullopt;
  return FIRN_TRY(Within("quota", ParseSize(text)));
}

}  // namespace

Result<Volume> PermitVolume(const Call& call, access::Actions actions,
                            std::string_view name_or_id) {
  Result<Volume> found = volume::FindVolume(call.database(), name_or_id);
  if (Is(found, ErrorKind::kNotFound)) {
    // What a stranger makes up must not fill the audit log.
    FIRN_TRY(call.authorizer.PermitVolume(actions, volume::CheckName(name_or_id) ? name_or_id : "?",
                                          ""));
  } else if (found) {
    FIRN_TRY(call.authorizer.PermitVolume(actions, found->name, found->id));
  }
  return found;
}

Result<std::vector<Volume>> VisibleVolumes(const Call& call) {
  std::vector<Volume> volumes = FIRN_TRY(volume::AllVolumes(call.database()));
  std::erase_if(volumes, [&](const Volume& each) {
    return each.is_deleted ||
           !call.view().Allows("firn:GetVolume", access::VolumeResource(each.name, each.id));
  });
  return volumes;
}

JsonObject VolumeJson(const Call& call, const Volume& volume) {
  return {{"name", volume.name},
          {"id", volume.id},
          {"location", call.warehouse().Uri(volume.Key(""))},
          {"files", volume.files},
          {"bytes", volume.bytes},
          {"quota_bytes", OrNull(volume.quota_bytes)},
          {"may_write",
           call.view().Allows("firn:WriteVolume", access::VolumeResource(volume.name, volume.id))},
          {"max_path_bytes", call.services.volumes.FilesOf(volume).MaxPathBytes()},
          {"created_at", FormatIsoTime(volume.created_ms)}};
}

Reply ListVolumes(const Call& call) {
  const auto view = [&](const Volume& each) { return VolumeJson(call, each); };
  return http::JsonResponse(
      JsonObject{{"volumes", ToJsonArray(FIRN_TRY(VisibleVolumes(call)), view)}});
}

Reply CreateVolume(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"name", "quota", "adopt", "unencrypted"}));
  volume::NewVolume wanted;
  wanted.name = FIRN_TRY(Get<std::string>(options, "name"));
  FIRN_TRY(volume::CheckName(wanted.name));
  FIRN_TRY(call.authorizer.PermitVolume("firn:CreateVolume", wanted.name, ""));
  wanted.quota_bytes = FIRN_TRY(QuotaOf(options));
  wanted.adopts = FIRN_TRY(GetOr(options, "adopt", false));
  wanted.may_be_plain = FIRN_TRY(GetOr(options, "unencrypted", false));
  const Volume made = FIRN_TRY(call.services.volumes.Create(wanted));
  call.authorizer.Note("id", made.id);
  return http::JsonResponse(VolumeJson(call, made));
}

Reply ShowVolume(const Call& call) {
  return http::JsonResponse(
      VolumeJson(call, FIRN_TRY(PermitVolume(call, "firn:GetVolume", call.id))));
}

Reply ChangeVolume(const Call& call) {
  const Volume volume = FIRN_TRY(PermitVolume(call, "firn:ChangeVolume", call.id));
  const Json options = FIRN_TRY(OptionsOf(call, {"quota", "recount"}));
  const bool recounts = FIRN_TRY(GetOr(options, "recount", false));
  if (Find(options, "quota") != nullptr)
    FIRN_TRY(call.services.volumes.SetQuota(volume, FIRN_TRY(QuotaOf(options))));
  if (recounts) FIRN_TRY(call.services.volumes.FilesOf(volume).Recount());
  call.authorizer.Note("change", options);
  return http::JsonResponse(
      VolumeJson(call, FIRN_TRY(volume::FindVolume(call.database(), volume.id))));
}

Reply DeleteVolume(const Call& call) {
  const Volume volume = FIRN_TRY(PermitVolume(call, "firn:DeleteVolume", call.id));
  const JsonObject json = VolumeJson(call, volume);
  call.authorizer.Note("files", volume.files);
  FIRN_TRY(call.services.volumes.Delete(volume, call.request.query.Get("force") == "true"));
  return http::JsonResponse(json);
}

}  // namespace firn::api::own
