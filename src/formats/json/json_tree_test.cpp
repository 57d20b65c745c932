#include "formats/json/json_tree.h"

#include <random>

#include <boost/json.hpp>
#include <gmock/gmock.h>

namespace firn::formats {
namespace {

TEST(JsonParser, KeepsDigitsAndSaysWhatIsWrong) {
  const std::pair<std::string, std::string> cases[] = {
      {R"( { "a" : [ 1.50 , -0, 1E+400 ] , "b" : { } } )", R"({"a":[1.50,-0,1E+400],"b":{}})"},
      {"123456789012345678901234567890", "123456789012345678901234567890"},
      {"[NaN,Infinity,-Infinity,true,false,null,]", "[NaN,Infinity,-Infinity,true,false,null]"},
      {R"({"\u00e9\n":"\ud83d\ude00\\","b":"\""})", R"({"é\n":"😀\\","b":"\""})"},
      {"{\"a\": \"//\", /* \" */ \"b\": 1 // it's \"\n,}", R"({"a":"//","b":1})"},
      {std::string(48, '[') + std::string(48, ']'), std::string(48, '[') + std::string(48, ']')},
      {std::string(49, '[') + std::string(49, ']'), "deeper than the limit"},
      {"", "cut short"},
      {R"({"a": 1)", "cut short"},
      {R"({"a": tr)", "cut short"},
      {R"({"a": "b)", "cut short"},
      {R"({"a": 007})", "malformed at '007}'"},
      {R"({"a": 1.})", "malformed at '1.}'"},
      {R"({"a": 1/**/2})", "malformed at '2}'"},
      {R"({"a": 1} /* open)", "malformed"},
      {R"({"a": 1} x)", "malformed at 'x'"},
      {R"({"a": "\ud83d"})", "malformed"},
      {R"({a: 1})", "malformed at 'a: 1}'"},
      {"[,]", "malformed at ',]'"},
      {"[\"a\tb\"]", "not escaped"},
      {"[\"\xff\"]", "not UTF-8"}};
  JsonParser parser;
  for (const auto& [text, says] : cases) {
    const Result<JsonNode> tree = parser.Parse(text);
    if (tree) {
      EXPECT_EQ(tree->ToText(), says) << text;
    } else {
      EXPECT_THAT(tree.error().message, testing::HasSubstr(says)) << text;
    }
  }
}

TEST(JsonParser, AgreesWithBoostOnDamagedText) {
  constexpr std::string_view kBytes = "{}[]:,\"\\ \t\n\f\x01\x1a.-+0019aun";
  const std::string whole =
      R"({"id":-120,"a\tb":["x\u00e9\"",0.25,[],{"c":null}],"long":12345678.901,"d":{"f":true}})";
  boost::json::parse_options lenient;
  lenient.allow_trailing_commas = true;
  std::mt19937_64 random(1);  // NOLINT(bugprone-random-generator-seed): so that a failure repeats.
  JsonParser parser;
  JsonNode tree;
  for (int i = 0; i < 20'000; ++i) {
    std::string text = whole;
    for (size_t edits = random() % 3; edits > 0; --edits) {
      const size_t at = random() % text.size();
      const size_t removed = random() % 3;
      const size_t added = random() % 2;
      text.replace(at, removed, added, kBytes[random() % kBytes.size()]);
    }
    boost::system::error_code error;
    const boost::json::value expected = boost::json::parse(text, error, {}, lenient);
    ASSERT_EQ(parser.ParseInto(text, tree).has_value(), !error) << text;
    if (error) continue;
    ASSERT_EQ(boost::json::parse(tree.ToText()), expected) << text;
  }
}

}  // namespace
}  // namespace firn::formats
