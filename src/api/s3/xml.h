#pragma once

#include <memory>
#include <string>

#include <pugixml.hpp>

#include "http/message.h"

namespace firn::api::s3 {

// An element of a reply.
class XmlNode {
 public:
  explicit XmlNode(pugi::xml_node node) : node_(node) {}

  XmlNode Child(const char* name) { return XmlNode(node_.append_child(name)); }
  // These add a child with text, and return this element.
  XmlNode& Add(const char* name, std::string_view text);
  XmlNode& Add(const char* name, int64_t number) { return Add(name, std::to_string(number)); }
  XmlNode& AddFlag(const char* name, bool flag) { return Add(name, flag ? "true" : "false"); }

 protected:
  pugi::xml_node node_;
};

class XmlReply : public XmlNode {
 public:
  explicit XmlReply(const char* root);
  http::Response ToResponse(int status = 200) const;

 private:
  pugi::xml_document document_;
};

// The document must have an element `root`.
Result<std::unique_ptr<pugi::xml_document>> ParseXml(std::string_view text, std::string_view root);

}  // namespace firn::api::s3
