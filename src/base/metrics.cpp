#include "base/metrics.h"

#include <prometheus/counter.h>
#include <prometheus/histogram.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "base/text.h"

namespace firn::metrics {
namespace {

prometheus::Registry& Registry() {
  // Never destroyed, since a connection's thread may outlive main.
  static auto* const registry = new prometheus::Registry();
  return *registry;
}

}  // namespace

Counter::Counter(const std::string& name, const std::string& help,
                 const std::vector<Labels>& known) {
  auto& family = prometheus::BuildCounter().Name(name).Help(help).Register(Registry());
  for (const Labels& labels : known) family.Add(labels);
  add_ = [&family](const Labels& labels, int64_t amount) {
    family.Add(labels).Increment(static_cast<double>(amount));
  };
}

Timer::Timer(const std::string& name, const std::string& help, double least_seconds) {
  auto& family = prometheus::BuildHistogram().Name(name).Help(help).Register(Registry());
  std::vector<double> bounds;
  for (const double times : {1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 20'000})
    bounds.push_back(times / (1 / least_seconds));
  observe_ = [&family, bounds](const Labels& labels, Start since) {
    family.Add(labels, bounds).Observe(std::chrono::duration<double>(Now() - since).count());
  };
}

void Page::Set(const std::string& name, std::string_view help, Labels labels, double value) {
  Family& family = families_[name];
  family.help = help;
  for (auto& label : labels) label.second = RepairUtf8(label.second);
  family.values[std::move(labels)] = value;
}

std::string Page::Text() const {
  using Type = prometheus::MetricType;
  std::vector<prometheus::MetricFamily> all = Registry().Collect();
  for (const auto& [name, family] : families_) {
    all.push_back({name, family.help, name.ends_with("_total") ? Type::Counter : Type::Gauge});
    for (const auto& [labels, value] : family.values) {
      prometheus::ClientMetric& metric = all.back().metric.emplace_back();
      for (const auto& [key, text] : labels) metric.label.push_back({key, text});
      metric.counter.value = metric.gauge.value = value;
    }
  }
  return prometheus::TextSerializer().Serialize(all);
}

}  // namespace firn::metrics
