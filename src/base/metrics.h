// Metrics in Prometheus' text format. Every label must have a bounded set of values.
#pragma once

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

namespace firn::metrics {

using Labels = std::map<std::string, std::string>;

// These two count for the whole process, as constants beside the code that they measure. Safe to
// share between threads.
class Counter {
 public:
  // The series in `known` are there from the start, so that their first rise shows.
  Counter(const std::string& name, const std::string& help, const std::vector<Labels>& known = {});
  void Add(const Labels& labels, int64_t amount = 1) const { add_(labels, amount); }

 private:
  std::function<void(const Labels&, int64_t)> add_;
};

class Timer {
 public:
  using Start = std::chrono::steady_clock::time_point;
  static Start Now() { return std::chrono::steady_clock::now(); }

  // A histogram, whose buckets grow from `least_seconds` to about 20,000 times that.
  Timer(const std::string& name, const std::string& help, double least_seconds);
  void Observe(const Labels& labels, Start since) const { observe_(labels, since); }

 private:
  std::function<void(const Labels&, Start)> observe_;
};

// One scrape: the process's counters and timers, and values that are known only now.
class Page {
 public:
  // A name that ends in _total is a counter's, and any other a gauge's.
  void Set(const std::string& name, std::string_view help, Labels labels, double value);
  std::string Text() const;

 private:
  struct Family {
    std::string help;
    std::map<Labels, double> values;
  };
  std::map<std::string, Family> families_;
};

}  // namespace firn::metrics
