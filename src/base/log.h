#pragma once

#include <string_view>

#include <fmt/format.h>

#include "base/result.h"

namespace firn {

enum class LogLevel { kDebug, kInfo, kWarning, kError, kOff };

void SetLogLevel(LogLevel level);
Result<LogLevel> ParseLogLevel(std::string_view name);
void WriteLog(LogLevel level, fmt::string_view format, fmt::format_args args);

// Writes one line to stderr. Control characters are escaped, so users' text cannot forge a line.
template <class... Args>
void Log(LogLevel level, fmt::format_string<Args...> format, const Args&... args) {
  WriteLog(level, format, fmt::make_format_args(args...));
}

// For work whose failure changes nothing for the caller.
void LogIfFailed(std::string_view doing, const Status& status);

}  // namespace firn
