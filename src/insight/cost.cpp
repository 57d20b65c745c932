#include "insight/cost.h"

#include <cmath>
#include <ranges>

#include <fmt/ranges.h>

#include "base/text.h"

namespace firn::insight {
namespace {

constexpr std::string_view kPriceKind = "price";
constexpr double kMostPrice = 1e9;

constexpr std::pair<std::string_view, Prices PriceSheet::*> kColumns[] = {
    {"own", &PriceSheet::own}, {"s3_tables", &PriceSheet::s3_tables}};

constexpr std::pair<std::string_view, double Prices::*> kPrices[] = {
    {"storage_gb_month", &Prices::storage_gb_month},
    {"put_per_1000", &Prices::put_per_1000},
    {"get_per_1000", &Prices::get_per_1000},
    {"objects_per_1000_month", &Prices::objects_per_1000_month},
    {"compaction_per_1000_files", &Prices::compaction_per_1000_files},
    {"compaction_gb", &Prices::compaction_gb},
    {"sorted_compaction_gb", &Prices::sorted_compaction_gb},
};

Result<double*> PriceIn(PriceSheet& sheet, std::string_view key) {
  const auto [column_name, price_name] = Cut(key, '.');
  for (const auto& [column, prices] : kColumns) {
    for (const auto& [name, price] : kPrices) {
      if (column == column_name && name == price_name) return &(sheet.*prices.*price);
    }
  }
  return Invalid("there is no price '{}'; write own. or s3_tables. and then one of {}", key,
                 fmt::to_string(fmt::join(std::views::keys(kPrices), ", ")));
}

Result<PriceSheet> Parse(const Properties& changed) {
  PriceSheet sheet;
  for (const auto& [key, given] : changed) {
    double& price = *FIRN_TRY(PriceIn(sheet, key));
    price = ParseDouble(Trim(given)).value_or(NAN);
    if (std::isnan(price) || std::signbit(price) || price > kMostPrice)
      return Invalid("{} is '{}'; write a number from 0 to a billion, as in 0.023", key, given);
  }
  return sheet;
}

JsonObject AmountsJson(const Cost& cost) {
  return {{"storage", cost.storage},
          {"requests", cost.requests},
          {"monitoring", cost.monitoring},
          {"compaction", cost.compaction},
          {"total", cost.Total()}};
}

}  // namespace

Result<PriceSheet> PriceSheet::Of(db::Database& database, std::string_view bucket_id) {
  return Parse(FIRN_TRY(catalog::ReadAttributes(database, bucket_id, kPriceKind)));
}

Status PriceSheet::Change(db::Database& database, std::string_view bucket_id,
                          const catalog::PropertyChange& change) {
  PriceSheet tried = FIRN_TRY(Parse(change.set));
  for (const std::string& key : change.unset) FIRN_TRY(PriceIn(tried, key));
  return catalog::WriteAttributes(database, bucket_id, kPriceKind, change);
}

JsonObject ToJson(const PriceSheet& sheet) {
  JsonObject json;
  for (const auto& [column, prices] : kColumns) {
    JsonObject& each = json[column].emplace_object();
    for (const auto& [name, price] : kPrices) each[name] = sheet.*prices.*price;
  }
  return json;
}

int64_t Consumption::Work(const char* name) const {
  const auto found = work.find(name);
  return found == work.end() ? 0 : found->second;
}

Consumption& Consumption::operator+=(const Consumption& other) {
  stored += other.stored;
  for (const auto& [name, count] : other.work) {
    if (!IsOfScan(name)) work[name] = After(work[name], count);
  }
  return *this;
}

Cost Cost::Of(const Consumption& used, const Prices& prices) {
  const auto gb = [](int64_t bytes) { return static_cast<double>(bytes) / kGiB; };
  const auto thousands = [](int64_t count) { return static_cast<double>(count) / 1000; };
  const int64_t sorted = used.Work(kBytesSorted);
  return {gb(used.stored.StoredBytes()) * prices.storage_gb_month,
          thousands(used.Work(kPuts)) * prices.put_per_1000 +
              thousands(used.Work(kGets)) * prices.get_per_1000,
          thousands(used.stored.objects) * prices.objects_per_1000_month,
          thousands(used.Work(kFilesCompacted)) * prices.compaction_per_1000_files +
              gb(used.Work(kBytesCompacted) - sorted) * prices.compaction_gb +
              gb(sorted) * prices.sorted_compaction_gb};
}

JsonObject WorkJson(const Consumption& used) {
  JsonObject json;
  for (const char* name :
       {kGets, kPuts, kFilesCompacted, kFilesWritten, kBytesCompacted, kBytesSorted, kBytesSwept})
    json[name] = used.Work(name);
  return json;
}

JsonObject CostJson(const Consumption& used, const PriceSheet& sheet) {
  JsonObject json{{"live_bytes", used.stored.LiveBytes()},
                  {"history_bytes", used.stored.history_bytes},
                  {"noncurrent_bytes", used.stored.noncurrent_bytes},
                  {"objects", used.stored.objects}};
  for (const auto& count : WorkJson(used)) json.insert(count);
  for (const auto& [column, prices] : kColumns)
    json[column] = AmountsJson(Cost::Of(used, sheet.*prices));
  return json;
}

}  // namespace firn::insight
