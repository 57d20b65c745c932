#pragma once

#include <string_view>

namespace firn {

constexpr std::string_view Version() { return "0.1.0"; }

}  // namespace firn
