#include "base/message_parts.h"

#include <algorithm>

#include "base/text.h"

namespace firn {
namespace {

// In the order of Mention::Kind.
constexpr std::string_view kMentionKinds[] = {"option", "command", "namespace", "table",
                                              "view",   "column",  "file"};

JsonObject PartOf(Mention::Kind kind, std::string_view text) {
  JsonObject part{{"text", text}};
  if (kind == Mention::Kind::kOption) {
    const auto [name, value] = Cut(text.substr(2), ' ');
    part["option"] = name;
    if (!value.empty()) part["value"] = value;
  } else if (kind == Mention::Kind::kCommand) {
    part["command"] = text.substr(1, text.size() - 2);
  } else {
    part["subject"] = kMentionKinds[static_cast<size_t>(kind)];
  }
  return part;
}

Result<Message> FromPart(const Json& part) {
  const std::string text = FIRN_TRY(Get<std::string>(part, "text"));
  if (Find(part, "option") != nullptr && text.starts_with("--"))
    return Message::Naming(Mention::Kind::kOption, text);
  if (Find(part, "command") != nullptr) return Message::Naming(Mention::Kind::kCommand, text);
  const auto subjects = std::span(kMentionKinds).subspan(2);
  const auto found = std::ranges::find(subjects, FIRN_TRY(GetOr<std::string>(part, "subject", "")));
  if (found == subjects.end()) return Message(text);
  return Message::Naming(static_cast<Mention::Kind>(&*found - kMentionKinds), text);
}

Result<Message> FromParts(const Json& json) {
  Message whole;
  for (const Message& part : FIRN_TRY(GetList(json, "parts", FromPart)))
    whole = Compose("{}{}", whole, part);
  return whole;
}

}  // namespace

JsonArray PartsOf(const Message& message) {
  const std::string_view text = message.text;
  JsonArray parts;
  size_t done = 0;
  const auto add_plain = [&](size_t end) {
    if (end > done)
      parts.emplace_back(JsonObject{{"text", RepairUtf8(text.substr(done, end - done))}});
  };
  for (const Mention& each : message.mentions) {
    add_plain(each.at);
    parts.emplace_back(PartOf(each.kind, RepairUtf8(text.substr(each.at, each.size))));
    done = each.at + each.size;
  }
  add_plain(text.size());
  return parts;
}

std::string EncodeMessage(const Message& message) {
  return message.text.empty() ? "" : Serialize(JsonObject{{"parts", PartsOf(message)}});
}

Message DecodeMessage(std::string_view stored) {
  if (!stored.starts_with('{')) return stored;
  return ParseJson(stored).and_then(FromParts).value_or(stored);
}

JsonObject ErrorJson(const Error& error) {
  return {{"message", RepairUtf8(error.message)}, {"parts", PartsOf(Compose("{}", error))}};
}

Result<Error> ErrorFromJson(ErrorKind kind, const Json& json) {
  Error error{kind, FIRN_TRY(Get<std::string>(json, "message"))};
  Message whole = FromParts(json).value_or(Message());
  if (whole.text == error.message) error.mentions = std::move(whole.mentions);
  return error;
}

}  // namespace firn
