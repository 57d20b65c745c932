#include "api/s3/xml.h"

#include <sstream>

namespace firn::api::s3 {

XmlNode& XmlNode::Add(const char* name, std::string_view text) {
  // XML cannot hold most control characters, even escaped. No key has one, but an echo may.
  std::string legal = RepairUtf8(text);
  std::erase_if(legal, [](unsigned char c) { return c < 0x20; });
  node_.append_child(name).text().set(legal.data(), legal.size());
  return *this;
}

XmlReply::XmlReply(const char* root) : XmlNode({}) {
  pugi::xml_node declaration = document_.append_child(pugi::node_declaration);
  declaration.append_attribute("version") = "1.0";
  declaration.append_attribute("encoding") = "UTF-8";
  node_ = document_.append_child(root);
  if (std::string_view(root) == "Error") return;
  node_.append_attribute("xmlns") = "http://s3.amazonaws.com/doc/2006-03-01/";
}

http::Response XmlReply::ToResponse(int status) const {
  std::ostringstream text;
  document_.save(text, "", pugi::format_raw | pugi::format_no_empty_element_tags);
  return {status, {{"Content-Type", "application/xml"}}, std::move(text).str()};
}

Result<std::unique_ptr<pugi::xml_document>> ParseXml(std::string_view text, std::string_view root) {
  auto document = std::make_unique<pugi::xml_document>();
  const pugi::xml_parse_result parsed = document->load_buffer(
      text.data(), text.size(), pugi::parse_default | pugi::parse_ws_pcdata_single);
  if (!parsed) {
    return Coded("MalformedXML",
                 Invalid("malformed XML near byte {}: {}", parsed.offset, parsed.description()));
  }
  if (document->document_element().name() != root) {
    return Coded("MalformedXML", Invalid("the body must be a <{}> element", root));
  }
  return document;
}

}  // namespace firn::api::s3
