// What the views of health, cost and metrics share.
#pragma once

#include "api/json_api.h"
#include "insight/cost.h"
#include "insight/health.h"

namespace firn::api::own {

// The bucket's tables whose files the caller may know of.
Result<std::vector<catalog::TableRecord>> InspectableOf(
    const Call& call, std::string_view bucket,
    catalog::TableState state = catalog::TableState::kLive);
Result<bool> MayInspect(const Call& call, const catalog::TableRecord& table);

// It spends a moment on tables that have changed, and takes the rest as they were last surveyed.
Result<std::vector<insight::TableHealth>> HealthOf(const Call& call,
                                                   std::vector<catalog::TableRecord> tables);
// Of the path's table.
Result<insight::TableHealth> HealthOfOne(const Call& call);

// Of the path's bucket.
Result<insight::PriceSheet> PricesOf(const Call& call);

// Adds "health", "problems" and "advice".
void AddHealth(const insight::TableHealth& table, JsonObject& json);
// And its name and figures.
JsonObject HealthJson(const Call& call, const insight::TableHealth& table);

}  // namespace firn::api::own
