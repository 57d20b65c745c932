#include "insight/cost.h"

#include <ranges>

#include "api/firn/handlers.h"
#include "api/firn/insight.h"
#include "api/firn/views.h"
#include "insight/meter.h"
#include "wire/table_ref.h"

namespace firn::api::own {
namespace {

constexpr int64_t kCostPatienceMs = 5 * kSecondMs;
constexpr int64_t kUsualGroups = 100;

struct Group {
  int64_t tables = 0;
  insight::Consumption used;

  JsonObject ToJson(const insight::PriceSheet& prices) const {
    JsonObject json = CostJson(used, prices);
    json["tables"] = tables;
    return json;
  }
};
// Nothing for the tables that lack the tag.
using GroupName = std::optional<std::string>;

Result<GroupName> GroupOf(const Call& call, const catalog::TableRecord& table,
                          std::string_view by) {
  const std::vector<std::string>& levels = table.name.space.levels;
  if (by == "namespace")
    return wire::TableRef{{levels.begin(), levels.end() - 1}, levels.back()}.ToString();
  if (!Consume(by, "tag:"))
    return wire::TableRef{levels, table.name.name}.ToString() +
           (table.state == catalog::TableState::kLive ? "" : " (dropped)");
  const Properties tags = FIRN_TRY(call.catalog().attributes.Tags(table.id));
  const auto found = tags.find(by);
  return found == tags.end() ? GroupName() : found->second;
}

// Nothing of a dropped table is live, but its files are kept for a while.
insight::Figures StoredOf(const catalog::TableRecord& table, const insight::Figures& figures) {
  if (table.state == catalog::TableState::kLive) return figures;
  return {.objects = figures.objects, .noncurrent_bytes = figures.StoredBytes()};
}

}  // namespace

Reply Cost(const Call& call) {
  const std::string_view by = call.request.query.Find("by").value_or("table");
  if (by != "table" && by != "namespace" &&
      (!by.starts_with("tag:") || by == "tag:" || !IsUtf8(by)))
    return Invalid("by must be table, namespace or tag:KEY");
  const int64_t limit = FIRN_TRY(WholeOf(call, "limit", kUsualGroups, INT32_MAX));
  const insight::PriceSheet prices = FIRN_TRY(PricesOf(call));
  std::vector<catalog::TableRecord> tables = FIRN_TRY(InspectableOf(call, call.space().bucket));
  tables.append_range(
      FIRN_TRY(InspectableOf(call, call.space().bucket, catalog::TableState::kDropped)));
  FIRN_TRY(call.services.meter.Flush());
  insight::Surveys surveys = FIRN_TRY(
      call.services.surveyor.Of(tables, kCostPatienceMs, insight::Surveyor::Listing::kNow));
  insight::Usage::ByTable work = FIRN_TRY(insight::Usage(call.context()).RecentOfAll());

  std::map<GroupName, Group> groups;
  Group total;
  int64_t unmeasured = 0;
  for (const catalog::TableRecord& table : tables) {
    unmeasured += table.version > 0 && !surveys.contains(table.id);
    const insight::Consumption used{StoredOf(table, surveys[table.id].figures),
                                    std::move(work[table.id])};
    for (Group* group : {&groups[FIRN_TRY(GroupOf(call, table, by))], &total}) {
      ++group->tables;
      group->used += used;
    }
  }
  std::multimap<double, const GroupName*, std::greater<>> dearest;
  for (const auto& [name, group] : groups)
    dearest.emplace(insight::Cost::Of(group.used, prices.own).Total(), &name);
  JsonArray shown;
  for (const GroupName* name : dearest | std::views::values | std::views::take(limit)) {
    JsonObject json = groups[*name].ToJson(prices);
    json["name"] = OrNull(*name);
    shown.emplace_back(std::move(json));
  }
  return http::JsonResponse(JsonObject{{"by", by},
                                       {"days", insight::kUsageDays},
                                       {"groups", std::move(shown)},
                                       {"group_count", groups.size()},
                                       {"total", total.ToJson(prices)},
                                       {"tables_unmeasured", unmeasured},
                                       {"prices", ToJson(prices)}});
}

Reply ShowPrices(const Call& call) { return http::JsonResponse(ToJson(FIRN_TRY(PricesOf(call)))); }

Reply ChangePrices(const Call& call) {
  Json options = FIRN_TRY(OptionsOf(call, {"set", "unset"}));
  // As a reply has them, too.
  if (Json* set = options.get_object().if_contains("set"); set != nullptr && set->is_object()) {
    for (auto& price : set->get_object()) {
      if (price.value().is_number()) price.value() = Serialize(price.value());
    }
  }
  const catalog::PropertyChange change = FIRN_TRY(ChangeOf(options));
  call.authorizer.Note("set", ToJson(change.set));
  call.authorizer.Note("unset", ToJsonArray(change.unset));
  FIRN_TRY(insight::PriceSheet::Change(call.database(), FIRN_TRY(call.FindBucket()).id, change));
  return ShowPrices(call);
}

}  // namespace firn::api::own
