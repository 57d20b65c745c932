#include "base/log.h"

#include <atomic>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/text.h"

namespace firn {
namespace {

constexpr std::string_view kNames[] = {"debug", "info", "warning", "error", "off"};
std::atomic<LogLevel> threshold = LogLevel::kWarning;

spdlog::logger& Logger() {
  static spdlog::logger logger = [] {
    spdlog::logger made("firn", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l %v", spdlog::pattern_time_type::utc);
    made.set_level(spdlog::level::debug);
    return made;
  }();
  return logger;
}

}  // namespace

void SetLogLevel(LogLevel level) { threshold = level; }

Result<LogLevel> ParseLogLevel(std::string_view name) {
  for (size_t i = 0; i < std::size(kNames); ++i) {
    if (name == kNames[i]) return static_cast<LogLevel>(i);
  }
  return Invalid("'{}' is not a log level; use debug, info, warning, error or off", name);
}

void WriteLog(LogLevel level, fmt::string_view format, fmt::format_args args) {
  if (level < threshold) return;
  const auto theirs = spdlog::level::from_str(std::string(kNames[static_cast<size_t>(level)]));
  Logger().log(theirs, Printable(fmt::vformat(format, args)));
}

void LogIfFailed(std::string_view doing, const Status& status) {
  if (!status) Log(LogLevel::kWarning, "{}: {}", doing, status.error().message);
}

}  // namespace firn
