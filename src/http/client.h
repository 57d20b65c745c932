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
  // The whole body of a PUT. It is read from its start again if the request is resent.
  const FormFile* body = nullptr;
};

// How a server is known over TLS. With neither, by the system's authorities.
struct Trust {
  std::string ca_file;
  std::string pin;  // As Tls::Pin. Then its name and its issuer do not matter.
};

// Whether the URL is of this machine's loopback.
bool IsLocalUrl(std::string_view url);

// Sends requests one at a time, and keeps the connection between them.
class Client {
 public:
  explicit Client(Trust trust = {});

  // Any status is a result. kUnavailable: the request never left. kOutcomeUnknown: it may have
  // arrived, but no whole answer came. An error from `streaming` is passed on as it is.
  Result<Response> Send(const std::string& method, const std::string& url, const Fields& headers,
                        const std::string& body, const Streaming& streaming = {});

 private:
  Trust trust_;
  std::unique_ptr<void, void (*)(void*)> curl_;
};

}  // namespace firn::http
