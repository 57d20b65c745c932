#pragma once

#include <string>
#include <string_view>

namespace firn::query {

// The SQL with `?` for each string and number, and without its comments. It need not be valid.
std::string WithoutLiterals(std::string_view sql);

}  // namespace firn::query
