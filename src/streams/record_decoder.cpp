#include "streams/record_decoder.h"

#include "base/text.h"

namespace firn::streams {

Status AppendJsonText(std::string_view text, std::string& json) {
  const auto is_plain = [](char c) { return c >= ' ' && c <= '~' && c != '"' && c != '\\'; };
  if (std::ranges::all_of(text, is_plain)) {
    ((json += '"') += text) += '"';
    return {};
  }
  if (!IsUtf8(text)) return Invalid("a string is not UTF-8");
  json += Quoted(text);
  return {};
}

void AppendJsonBytes(std::string_view bytes, bool in_base64, std::string& json) {
  json.append(in_base64 ? "\"" + Base64(bytes) : "\"0x" + Hex(bytes)).append("\"");
}

void CloseJson(char bracket, std::string& json) {
  if (json.back() == ',') json.pop_back();
  json += bracket;
}

}  // namespace firn::streams
