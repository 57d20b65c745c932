#pragma once

#include "base/log.h"

namespace firn::http {

inline constexpr std::string_view kRequestIdField = "request_id";

// Of the request that this thread is serving. Its answer and its log lines carry it.
inline std::string RequestId() { return LogField::Find(kRequestIdField); }

}  // namespace firn::http
