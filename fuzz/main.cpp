// libFuzzer's entry points. FIRN_FUZZ names the target, and FIRN_FUZZ_CORPUS gets its seeds.
#include <fstream>

#include "base/log.h"
#include "target.h"

namespace firn::fuzz {
namespace {

const Target& Chosen() {
  static const Target chosen =
      std::map<std::string, Target (*)()>{
          {"manifests", Manifests},
          {"vectors", Vectors},
          {"metadata", Metadata},
          {"expr", Expressions},
          {"signatures", Signatures},
          {"policies", Policies},
          {"csv", Csv},
          {"postgres", Postgres},
          {"delta", DeltaLogs},
          {"merge", PageMerge},
      }
          .at(Environment("FIRN_FUZZ"))();
  return chosen;
}

}  // namespace

Path Scratch() { return Environment("TMPDIR"); }

}  // namespace firn::fuzz

// NOLINTBEGIN(readability-identifier-naming)
extern "C" int LLVMFuzzerInitialize(int*, char***) {
  firn::SetLogLevel(firn::LogLevel::kOff);
  int number = 0;
  for (const std::string& seed : firn::fuzz::Chosen().seeds()) {
    firn::fuzz::Must(firn::fuzz::Chosen().run(seed));
    const std::string corpus = firn::Environment("FIRN_FUZZ_CORPUS");
    std::ofstream(fmt::format("{}/seed-{}", corpus, ++number), std::ios::binary) << seed;
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  std::ignore = firn::fuzz::Chosen().run({reinterpret_cast<const char*>(data), size});
  return 0;
}
// NOLINTEND(readability-identifier-naming)
