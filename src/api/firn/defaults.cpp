// The settings that a bucket's or a namespace's tables inherit.
#include "api/firn/handlers.h"

namespace firn::api::own {

Reply ShowDefaults(const Call& call) {
  Properties own =
      call.space().levels.empty()
          ? FIRN_TRY(call.catalog().attributes.Settings(FIRN_TRY(call.FindBucket()).id))
          : FIRN_TRY(call.catalog().namespaces.Load(call.space())).properties;
  std::erase_if(own, [](const auto& each) { return !table::IsInherited(each.first); });
  const Properties all =
      FIRN_TRY(catalog::EffectiveProperties(call.database(), {.name = call.name}, {}));
  return http::JsonResponse(JsonObject{{"own", ToJson(own)}, {"effective", ToJson(all)}});
}

Reply ChangeDefaults(const Call& call) {
  const catalog::PropertyChange change =
      FIRN_TRY(ChangeOf(FIRN_TRY(OptionsOf(call, {"set", "unset"}))));
  FIRN_TRY(catalog::CheckSettings(change.set));
  call.authorizer.Note("set", ToJson(change.set));
  call.authorizer.Note("unset", ToJsonArray(change.unset));
  if (call.space().levels.empty()) {
    FIRN_TRY(call.catalog().attributes.ChangeSettings(FIRN_TRY(call.FindBucket()), change));
  } else {
    FIRN_TRY(call.catalog().namespaces.Update(call.space(), change.set, change.unset));
  }
  return ShowDefaults(call);
}

}  // namespace firn::api::own
