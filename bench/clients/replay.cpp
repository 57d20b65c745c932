// Sends requests that were encoded beforehand, on several connections at once. See bench/wire.py.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ranges>

#include "wire.h"

namespace firn::bench {
namespace {

constexpr int kMostConflicts = 1000;

Result<JsonObject> Replay(const Json& script) {
  const auto port = FIRN_TRY(Get<int32_t>(script, "port"));
  const auto rounds = FIRN_TRY(Get<int64_t>(script, "rounds"));
  const auto path = FIRN_TRY(Get<std::string>(script, "body"));
  const std::string body = path.empty() ? "" : FIRN_TRY(ReadFile(path));
  const JsonArray& clients = script.at("clients").as_array();
  std::vector<Wire> wires;
  while (wires.size() < clients.size()) wires.push_back(FIRN_TRY(Wire::Open(port)));

  std::atomic<int64_t> conflicts = 0;
  std::atomic<int64_t> bytes = 0;
  const auto send = [&](Wire& wire, std::string_view request) -> Status {
    int status = FIRN_TRY(wire.Exchange(request, body));
    for (int i = 0; status == 409 && i < kMostConflicts; ++i, ++conflicts)
      status = FIRN_TRY(wire.Exchange(request, body));
    bytes += wire.body_size();
    return status == 200 ? Status() : Invalid("the server answered {}: {}", status, wire.body());
  };
  std::vector<std::vector<double>> waits(clients.size());
  const double seconds = FIRN_TRY(TimeClients(clients.size(), [&](size_t i) -> Status {
    for (int64_t round = 0; round < rounds; ++round) {
      for (const Json& request : clients[i].as_array()) {
        const auto start = std::chrono::steady_clock::now();
        FIRN_TRY(send(wires[i], request.as_string()));
        waits[i].push_back(
            std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count());
      }
    }
    return {};
  }));
  std::vector<double> all(std::from_range, std::views::join(waits));
  std::ranges::sort(all);
  return JsonObject{{"seconds", seconds},
                    {"p99", all.at(all.size() * 99 / 100)},
                    {"conflicts", conflicts.load()},
                    {"bytes", bytes.load()}};
}

}  // namespace
}  // namespace firn::bench

int main() { return firn::bench::Main(firn::bench::Replay); }
