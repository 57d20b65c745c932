#include <algorithm>

#include "cli/commands.h"
#include "cli/layout.h"

namespace firn::cli {
namespace {

// What a client needs to know.
struct Target {
  std::string url;
  const client::Endpoint& keys;
  const Json& info;
};

struct Recipe {
  std::string_view client;
  JsonObject (*settings)(const Target&);
  std::string (*snippet)(const Json& settings, const Target&);
};

JsonObject PyIcebergSettings(const Target& target) {
  return {{"type", "rest"},
          {"uri", target.url + "/iceberg"},
          {"warehouse", Text(target.info, "bucket")},
          {"credential", target.keys.access_key + ":" + target.keys.secret_key},
          {"oauth2-server-uri", target.url + "/iceberg/v1/oauth/tokens"}};
}

std::string PyIcebergCode(const Json& settings, const Target& target) {
  return PyIcebergSnippet(target.url, Text(settings, "warehouse"),
                          PythonString(Text(settings, "credential")));
}

JsonObject Boto3Settings(const Target& target) {
  return {{"endpoint_url", target.url},
          {"region_name", Text(target.info, "region")},
          {"aws_access_key_id", target.keys.access_key},
          {"aws_secret_access_key", target.keys.secret_key}};
}

std::string Boto3Code(const Json& settings, const Target& target) {
  std::string code =
      "import boto3\nfrom botocore.config import Config\n\ns3 = boto3.client(\n    \"s3\",\n";
  for (const auto& [name, value] : settings.as_object()) {
    code += fmt::format("    {}={},\n", std::string_view(name), Serialize(value));
  }
  return code +
         fmt::format(
             R"(    config=Config(signature_version="s3v4", s3={{"addressing_style": "path"}}),
)
bucket = {}
prefix = {}  # Each table's files are under prefix + "tables/".
)",
             PythonString(Text(target.info, "storage_bucket")),
             PythonString(Text(target.info, "storage_prefix")));
}

constexpr Recipe kRecipes[] = {
    {"pyiceberg", PyIcebergSettings, PyIcebergCode},
    {"boto3", Boto3Settings, Boto3Code},
};

}  // namespace

// JSON's escapes are Python's too.
std::string PythonString(std::string_view text) { return Serialize(Json(text)); }

std::string PyIcebergSnippet(std::string_view url, std::string_view bucket,
                             std::string_view credential) {
  return fmt::format(R"(from pyiceberg.catalog import load_catalog

catalog = load_catalog("firn", **{{
    "type": "rest",
    "uri": {},
    "warehouse": {},
    "credential": {},
    "oauth2-server-uri": {},
}})
)",
                     PythonString(fmt::format("{}/iceberg", url)), PythonString(bucket), credential,
                     PythonString(fmt::format("{}/iceberg/v1/oauth/tokens", url)));
}

std::vector<std::string> ConnectableClients() {
  std::vector<std::string> names;
  for (const Recipe& recipe : kRecipes) names.emplace_back(recipe.client);
  return names;
}

Status Connect(Session& session, const std::string& client) {
  const Json info = FIRN_TRY(session.client().Info());
  Target target{Text(info, "url"), session.client().endpoint(), info};
  if (session.has_own_server()) {
    target.url = "http://" + server::Options().listen;
    fmt::println(stderr, "firn: no server is running; these settings work once `firn serve` is");
  }
  const Recipe& recipe = *std::ranges::find(kRecipes, client, &Recipe::client);
  session.Show(recipe.settings(target),
               [&](const Json& settings) { return recipe.snippet(settings, target); });
  return {};
}

}  // namespace firn::cli
