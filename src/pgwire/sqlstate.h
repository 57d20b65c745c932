#pragma once

#include "base/result.h"

namespace firn::pgwire {

inline constexpr std::string_view kProtocolViolation = "ProtocolViolation";
// A prepared statement's columns are no longer those that the client was told.
inline constexpr std::string_view kResultChanged = "ResultChanged";

// The five characters by which PostgreSQL would report it.
std::string_view SqlStateOf(const Error& error);

Failure NotUtf8();

}  // namespace firn::pgwire
