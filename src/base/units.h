#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "base/result.h"

namespace firn {

// "512MB", "1.5 GiB" or a number of bytes. A kilobyte is 1,024 bytes in either spelling.
Result<int64_t> ParseSize(std::string_view text);
// "500ms", "30s", "5m", "12h" or "7d", in milliseconds.
Result<int64_t> ParseDuration(std::string_view text);

std::string FormatSize(int64_t bytes);
std::string FormatDuration(int64_t ms);
// "1 file", "1,200 files"
std::string Count(int64_t count, std::string_view noun);
std::string WithCommas(int64_t number);

}  // namespace firn
