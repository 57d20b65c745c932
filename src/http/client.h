#pragma once

#include <memory>
#include <string>

#include "http/message.h"

namespace firn::http {

// A file in a multipart/form-data body.
struct FormFile {
  std::string name;
  int64_t size = 0;
  Response::ReadAt read;  // Called for each byte once, in order.
};

// For a request or an answer that is too large to hold, or that takes long.
struct Streaming {
  // With any, the body is a form: the field "options", and each of these as a field "file".
  std::span<const FormFile> files;
  // Takes the body of a success as it arrives.
  std::function<Status(std::string_view)> take;
  // Asked at least once a second, and at once after a signal. An error ends the request.
  std::function<Status()> check;
};

// Sends requests one at a time, and keeps the connection between them.
class Client {
 public:
  Client();

  // Any status is a result. kUnavailable: the request never left. kOutcomeUnknown: it may have
  // arrived, but no whole answer came. An error from `streaming` is passed on as it is.
  Result<Response> Send(const std::string& method, const std::string& url, const Fields& headers,
                        const std::string& body, const Streaming& streaming = {});

 private:
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace firn::http
