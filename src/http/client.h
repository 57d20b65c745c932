#pragma once

#include <memory>
#include <string>

#include "http/message.h"

namespace firn::http {

// Sends requests one at a time, and keeps the connection between them.
class Client {
 public:
  Client();

  // Any status is a result. kUnavailable: the request never left. kOutcomeUnknown: it may have
  // arrived, but no answer came.
  Result<Response> Send(const std::string& method, const std::string& url, const Fields& headers,
                        const std::string& body);

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace firn::http
