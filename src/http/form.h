#pragma once

#include "http/message.h"

// Bodies of type multipart/form-data.
namespace firn::http {

bool IsForm(const Request& request);

struct FormVisitor {
  // The field's name, and the name of its file if it is one.
  std::function<Status(std::string_view name, std::optional<std::string> file_name)> start_part;
  std::function<Status(std::string_view bytes)> take;
};

// Streams the parts of `body`. A body that ends before its last boundary is an error.
Status ReadForm(std::string_view content_type, BodyReader& body, const FormVisitor& visitor);

}  // namespace firn::http
