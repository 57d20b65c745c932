#pragma once

#include <optional>
#include <string_view>

namespace firn::api {

// A file that is built into the program: "openapi.yaml", or the console's, such as "ui/index.html".
std::optional<std::string_view> FindAsset(std::string_view name);

}  // namespace firn::api
