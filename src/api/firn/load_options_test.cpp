#include <map>

#include "api/assets.h"
#include "base/test_support.h"
#include "base/text.h"
#include "base/yaml.h"
#include "formats/option_table.h"

namespace firn::api {
namespace {

using formats::OptionType;
using Summaries = std::map<std::string, std::string>;

class OpenApiDocument : public testing::Test {
 protected:
  const Json& Followed(const Json& schema) const {
    const Json* ref = Find(schema, "$ref");
    return ref == nullptr ? schema : Followed(document.at_pointer(ref->as_string().subview(1)));
  }

  // Its choices, or else its type.
  std::string Summary(const Json& given) const {
    const Json& schema = Followed(given);
    return Serialize(schema.at(Find(schema, "enum") != nullptr ? "enum" : "type"));
  }

  Summaries PropertiesOf(const Json& given) const {
    const Json& schema = Followed(given);
    Summaries all;
    if (const Json* bases = Find(schema, "allOf")) {
      for (const Json& base : bases->as_array()) all.merge(PropertiesOf(base));
    }
    if (const Json* own = Find(schema, "properties")) {
      for (const auto& each : own->as_object()) all[each.key()] = Summary(each.value());
    }
    return all;
  }

  const Json& Post(std::string_view end) const {
    const std::string table = "/api/v1/buckets/{bucket}/namespaces/{namespace}/tables/{table}/";
    return document.at("paths").at(table + std::string(end)).at("post");
  }

  Summaries BodyOf(std::string_view end, std::initializer_list<const char*> without) const {
    Summaries all =
        PropertiesOf(Post(end).at_pointer("/requestBody/content/application~1json/schema"));
    for (const char* name : without) all.erase(name);
    return all;
  }

  Summaries Declared(formats::OptionUse use) const {
    Summaries all;
    for (const formats::OptionSpec& option : formats::OptionsFor(use)) {
      const bool is_joined = use == formats::kForRows && option.type == OptionType::kNames;
      all[option.name] = is_joined ? Quoted("string") : Summary(option.Schema());
    }
    return all;
  }

  const Json document = Must(ParseYaml(*FindAsset("openapi.yaml")));
};

TEST_F(OpenApiDocument, HasTheDeclaredLoadOptions) {
  EXPECT_EQ(BodyOf("load", {}), Declared(formats::kForLoad));
  EXPECT_EQ(BodyOf("replay", {"where"}), Declared(formats::kForReplay));
  EXPECT_EQ(BodyOf("streams", {"name", "brokers", "topic", "topic_pattern", "registry",
                               "kafka_columns", "files", "settings", "from", "commit_every"}),
            Declared(formats::kForStream | formats::kForFiles));
  Summaries query;
  for (const Json& each : Post("rows").at("parameters").as_array()) {
    if (each.at("in") == "query")
      query[Must(Get<std::string>(each, "name"))] = Summary(each.at("schema"));
  }
  EXPECT_EQ(query, Declared(formats::kForRows));
}

}  // namespace
}  // namespace firn::api
