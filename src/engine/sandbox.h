#pragma once

#include <condition_variable>
#include <thread>

#include "engine/duck.h"

namespace firn::engine {

// The zone in which the query reckons its times.
std::string TimeZoneOf(const Query& query);

// A database in memory that can reach no file, network or setting, and the threads that work for
// it. It serves one connection at a time.
class Sandbox {
 public:
  explicit Sandbox(const Path& spill_folder);

  bool IsBroken() const;

  // Variables, seeds, prepared statements and temporary objects belong to a connection, and end
  // with it.
  duckdb::Connection Connect(const Resources& resources, const Query& query);
  // Runs a statement to its end, and throws if it fails. The calling thread does the work, and
  // wakes others only if there is enough for them.
  void Execute(duckdb::Connection& connection, Owned<duckdb::SQLStatement> statement);

 private:
  // The threads help until the result is dropped, which waits for them to stop.
  std::shared_ptr<void> CallHelpers(int count);
  void Help(const std::stop_token& stop);

  duckdb::DuckDB database_;
  duckdb::TaskScheduler& scheduler_;
  std::mutex mutex_;
  std::condition_variable_any changed_;
  int wanted_helpers_ = 0;
  int busy_helpers_ = 0;
  std::vector<std::jthread> helpers_;
};

}  // namespace firn::engine
