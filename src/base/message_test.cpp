#include "base/message_parts.h"
#include "base/test_support.h"

namespace firn {
namespace {

// Each mention as [kind:text], with an option's value after a bar.
std::string Bracketed(const Message& message) {
  std::string shown;
  std::string whole;
  for (const Json& part : PartsOf(message)) {
    const auto field = [&](const char* key) { return Get<std::string>(part, key).value_or(""); };
    whole += field("text");
    if (!field("option").empty()) {
      shown += fmt::format("[option:{}|{}]", field("option"), field("value"));
    } else if (!field("command").empty()) {
      shown += fmt::format("[command:{}]", field("command"));
    } else if (!field("subject").empty()) {
      shown += fmt::format("[{}:{}]", field("subject"), field("text"));
    } else {
      shown += field("text");
    }
  }
  EXPECT_EQ(whole, message.text);
  return shown;
}

TEST(Message, MarksOnlyWhatFirnWrote) {
  const Message table = Message::Naming(Mention::Kind::kTable, "a.b");
  const std::string users = "--force `firn load`";
  const std::pair<Message, std::string_view> cases[] = {
      {Compose("pass --evolve."), "pass [option:evolve|]."},
      {Compose("--missing=keep, or (--null)"), "[option:missing|keep], or ([option:null|])"},
      {Compose("--decimal=. or --decimal=,"), "[option:decimal|.] or [option:decimal|,]"},
      {Compose("--type={}=string; so", "a, b"), "[option:type|a, b=string]; so"},
      {Compose("run `firn import {} --cut-over`", table),
       "run [command:firn import a.b --cut-over]"},
      {Compose("`admin --all` -- a--b `"), "`admin --all` -- a--b `"},
      {Compose("'{}' is bad; --force", users), "'--force `firn load`' is bad; [option:force|]"},
      {Compose("--as {1} {{{0:.1f}}} {1}", 1.26, table),
       "[option:as|] [table:a.b] {1.3} [table:a.b]"},
      {Message("--key"), "[option:key|]"},
      {Message(users), "--force `firn load`"},
  };
  for (const auto& [message, parts] : cases) EXPECT_EQ(Bracketed(message), parts);
  EXPECT_EQ(cases[1].first.text, "--missing keep, or (--null)");
}

TEST(Message, SurvivesWrappingAndJson) {
  const Status inner = Invalid("é needs --mode=cdc; see `firn status`");
  const Status within = Within(Message::Naming(Mention::Kind::kFile, "ü.csv"), inner);
  const Error sent = Unavailable("{}. Pass --force", within.error()).error();
  const Error got = Must(ErrorFromJson(sent.kind, ErrorJson(sent)));
  EXPECT_EQ(Bracketed(Compose("{}", got)),
            "[file:ü.csv]: é needs [option:mode|cdc]; see [command:firn status]. Pass "
            "[option:force|]");
  EXPECT_EQ(got.Subject(Mention::Kind::kFile), "ü.csv");
  EXPECT_EQ(got.Subject(Mention::Kind::kTable), std::nullopt);
}

TEST(Message, IgnoresPartsThatAreNotTheMessage) {
  for (const char* parts : {R"(7)", R"([{"text": "--longer-than-it", "option": "x"}])",
                            R"([{"text": "m", "option": "x"}])", R"([{"subject": "table"}])",
                            R"([{"text": "m", "subject": "option"}])"}) {
    const Json json = JsonObject{{"message", "m"}, {"parts", J(parts)}};
    EXPECT_EQ(Bracketed(Compose("{}", Must(ErrorFromJson(ErrorKind::kInvalid, json)))), "m");
  }
}

TEST(Message, KeepsItsMentionsInTheDatabase) {
  for (const Message& each :
       {Message(), Compose("give --from={} for {}", "0:2", "--a user's text")})
    EXPECT_EQ(DecodeMessage(EncodeMessage(each)), each);
  for (const std::string old : {"give --from 0:2", "{not JSON", R"({"id": 1})"})
    EXPECT_EQ(DecodeMessage(old), Message(old));
}

}  // namespace
}  // namespace firn
