#include "base/log.h"

#include <atomic>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "base/clock.h"
#include "base/json.h"
#include "base/text.h"

namespace firn {
namespace {

constexpr std::string_view kNames[] = {"debug", "info", "warning", "error", "off"};
std::atomic<LogLevel> threshold = LogLevel::kWarning;
std::atomic<LogFormat> line_format = LogFormat::kText;
thread_local std::vector<std::pair<std::string_view, std::string>> fields;

spdlog::logger& Logger() {
  static spdlog::logger logger = [] {
    spdlog::logger made("firn", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_pattern("%v");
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

void SetLogFormat(LogFormat format) { line_format = format; }

Result<LogFormat> ParseLogFormat(std::string_view name) {
  if (name == "text") return LogFormat::kText;
  if (name == "json") return LogFormat::kJson;
  return Invalid("'{}' is not a log format; use text or json", name);
}

void WriteLog(LogLevel level, fmt::string_view format, fmt::format_args args) {
  if (level < threshold) return;
  const std::string time = FormatIsoTime(SystemClock().NowMs());
  const std::string_view name = kNames[static_cast<size_t>(level)];
  const std::string message = Printable(fmt::vformat(format, args));
  if (line_format == LogFormat::kJson) {
    JsonObject line{{"time", time}, {"level", name}, {"message", RepairUtf8(message)}};
    for (const auto& [key, value] : fields) line[key] = value;
    Logger().info(Serialize(line));
    return;
  }
  std::string line = fmt::format("{} {} ", time, name);
  for (const auto& [key, value] : fields) line += fmt::format("{}={} ", key, value);
  Logger().info(line + message);
}

LogField::LogField(std::string_view name, std::string value) {
  fields.emplace_back(name, std::move(value));
}

LogField::~LogField() { fields.pop_back(); }

std::string LogField::Find(std::string_view name) {
  for (const auto& [key, value] : fields) {
    if (key == name) return value;
  }
  return "";
}

void LogIfFailed(std::string_view doing, const Status& status) {
  if (!status) Log(LogLevel::kWarning, "{}: {}", doing, status.error().message);
}

}  // namespace firn
