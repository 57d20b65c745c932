#pragma once

#include <string>
#include <string_view>

#include <fmt/format.h>

#include "base/result.h"

namespace firn {

enum class LogLevel { kDebug, kInfo, kWarning, kError, kOff };
enum class LogFormat { kText, kJson };

void SetLogLevel(LogLevel level);
Result<LogLevel> ParseLogLevel(std::string_view name);
void SetLogFormat(LogFormat format);
Result<LogFormat> ParseLogFormat(std::string_view name);
void WriteLog(LogLevel level, fmt::string_view format, fmt::format_args args);

// Writes one line to stderr. Control characters are escaped, so users' text cannot forge a line.
template <class... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, const Args&... args) {
  WriteLog(level, format, fmt::make_format_args(args...));
}

// While it lives, each line that its thread writes has this field. `name` must be a literal.
class LogField {
 public:
  LogField(std::string_view name, std::string value);
  ~LogField();
  LogField(const LogField&) = delete;
  LogField& operator=(const LogField&) = delete;

  // Empty if the thread has none of that name.
  static std::string Find(std::string_view name);
};

// For work whose failure changes nothing for the caller.
void LogIfFailed(std::string_view doing, const Status& status);

}  // namespace firn
