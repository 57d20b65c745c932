#include "api/firn/recipes.h"

#include <fmt/ranges.h>

#include "api/firn/handlers.h"
#include "api/firn/recipe.h"
#include "base/text.h"

namespace firn::api::own {
namespace {

using access::KeyScope;

// The one that the tests run.
constexpr std::string_view kIcebergVersion = "1.12.0";

JsonObject PyIcebergSettings(const RecipeTarget& target) {
  return {{"type", "rest"},
          {"uri", target.url + "/iceberg"},
          {"warehouse", target.bucket},
          {"credential", target.keys.access_key + ":" + target.keys.secret_key},
          {"oauth2-server-uri", target.url + "/iceberg/v1/oauth/tokens"}};
}

std::string PyIcebergCode(const Json& settings, const RecipeTarget& target) {
  return PyIcebergSnippet(target.url, settings.at("warehouse").as_string(),
                          Quoted(settings.at("credential").as_string()));
}

JsonObject Boto3Settings(const RecipeTarget& target) {
  return {{"endpoint_url", target.url},
          {"region_name", target.region},
          {"aws_access_key_id", target.keys.access_key},
          {"aws_secret_access_key", target.keys.secret_key}};
}

std::string Boto3Code(const Json& settings, const RecipeTarget& target) {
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
             Quoted(target.warehouse.bucket), Quoted(target.warehouse.prefix));
}

std::string SqlLiteral(std::string_view text) { return Enclosed(text, '\''); }

// One line for each setting, which `write` gets as its name and its value.
template <class Write>
std::string SettingLines(const Json& settings, std::string_view between, Write write) {
  std::vector<std::string> lines;
  for (const auto& [name, value] : settings.as_object())
    lines.push_back(write(std::string_view(name), std::string_view(value.as_string())));
  return fmt::to_string(fmt::join(lines, between));
}

JsonObject JavaSettings(const RecipeTarget& target) {
  JsonObject settings = PyIcebergSettings(target);
  settings["rest.auth.type"] = "oauth2";
  settings["io-impl"] = "org.apache.iceberg.aws.s3.S3FileIO";
  return settings;
}

JsonObject SparkSettings(const RecipeTarget& target) {
  JsonObject settings{
      {"spark.jars.packages", fmt::format("org.apache.iceberg:iceberg-spark-runtime-4.1_2.13:{0},"
                                          "org.apache.iceberg:iceberg-aws-bundle:{0}",
                                          kIcebergVersion)},
      {"spark.sql.extensions", "org.apache.iceberg.spark.extensions.IcebergSparkSessionExtensions"},
      {"spark.sql.defaultCatalog", "firn"},
      {"spark.sql.catalog.firn", "org.apache.iceberg.spark.SparkCatalog"}};
  for (const auto& [name, value] : JavaSettings(target))
    settings["spark.sql.catalog.firn." + std::string(name)] = value;
  return settings;
}

std::string SparkCode(const Json& settings, const RecipeTarget&) {
  return "spark-sql \\\n" +
         SettingLines(settings, " \\\n",
                      [](std::string_view name, std::string_view value) {
                        return "  --conf " + ShellWord(fmt::format("{}={}", name, value));
                      }) +
         '\n';
}

JsonObject FlinkSettings(const RecipeTarget& target) {
  JsonObject settings = JavaSettings(target);
  settings["type"] = "iceberg";
  settings["catalog-type"] = "rest";
  return settings;
}

std::string FlinkCode(const Json& settings, const RecipeTarget&) {
  return fmt::format(
      "-- Needs iceberg-flink-runtime, iceberg-aws-bundle and Hadoop's client in Flink's lib "
      "folder.\n"
      "CREATE CATALOG firn WITH (\n{}\n);\nUSE CATALOG firn;\n",
      SettingLines(settings, ",\n", [](std::string_view name, std::string_view value) {
        return fmt::format("  {} = {}", SqlLiteral(name), SqlLiteral(value));
      }));
}

JsonObject TrinoSettings(const RecipeTarget& target) {
  return {{"connector.name", "iceberg"},
          {"iceberg.catalog.type", "rest"},
          {"iceberg.rest-catalog.uri", target.url + "/iceberg"},
          {"iceberg.rest-catalog.warehouse", target.bucket},
          {"iceberg.rest-catalog.security", "OAUTH2"},
          {"iceberg.rest-catalog.oauth2.credential",
           target.keys.access_key + ":" + target.keys.secret_key},
          {"fs.native-s3.enabled", "true"},
          {"s3.endpoint", target.url},
          {"s3.region", target.region},
          {"s3.path-style-access", "true"},
          {"s3.aws-access-key", target.keys.access_key},
          {"s3.aws-secret-key", target.keys.secret_key}};
}

std::string Backslashed(std::string_view text) {
  return fmt::to_string(fmt::join(Split(text, '\\'), "\\\\"));
}

std::string TrinoCode(const Json& settings, const RecipeTarget&) {
  return "# Save as etc/catalog/firn.properties\n" +
         SettingLines(settings, "\n",
                      [](std::string_view name, std::string_view value) {
                        return fmt::format("{}={}", name, Backslashed(value));
                      }) +
         '\n';
}

JsonObject DuckDbSettings(const RecipeTarget& target) {
  return {{"endpoint", target.url + "/iceberg"},
          {"warehouse", target.bucket},
          {"client_id", target.keys.access_key},
          {"client_secret", target.keys.secret_key},
          {"oauth2_server_uri", target.url + "/iceberg/v1/oauth/tokens"}};
}

std::string DuckDbCode(const Json& settings, const RecipeTarget&) {
  const auto text = [&](std::string_view key) { return SqlLiteral(settings.at(key).as_string()); };
  return fmt::format(R"(INSTALL iceberg;
LOAD iceberg;
-- With this cache, DuckDB 1.5 can apply the wrong deletion vector in format 3.
SET enable_external_file_cache = false;
CREATE OR REPLACE SECRET firn (
  TYPE iceberg,
  CLIENT_ID {},
  CLIENT_SECRET {},
  OAUTH2_SERVER_URI {}
);
ATTACH {} AS firn (TYPE iceberg, SECRET firn, ENDPOINT {});
)",
                     text("client_id"), text("client_secret"), text("oauth2_server_uri"),
                     text("warehouse"), text("endpoint"));
}

JsonObject PolarsSettings(const RecipeTarget& target) {
  JsonObject storage{{"aws_endpoint_url", target.url},
                     {"aws_region", target.region},
                     {"aws_access_key_id", target.keys.access_key},
                     {"aws_secret_access_key", target.keys.secret_key},
                     {"aws_allow_http", target.url.starts_with("http:") ? "true" : "false"}};
  return {{"catalog", PyIcebergSettings(target)}, {"storage_options", std::move(storage)}};
}

std::string PolarsCode(const Json& settings, const RecipeTarget& target) {
  return fmt::format(R"(import polars as pl
{}# Polars' own reader does not use the keys that the catalog vends.
storage_options = {{
{}
}}

def scan(name):
    return pl.scan_iceberg(catalog.load_table(name), storage_options=storage_options)
)",
                     PyIcebergCode(settings.at("catalog"), target),
                     SettingLines(settings.at("storage_options"), "\n",
                                  [](std::string_view name, std::string_view value) {
                                    return fmt::format("    {}: {},", Quoted(name), Quoted(value));
                                  }));
}

JsonObject ClickHouseSettings(const RecipeTarget& target) {
  return {{"catalog_type", "rest"},
          {"warehouse", target.bucket},
          {"catalog_credential", target.keys.access_key + ":" + target.keys.secret_key},
          {"oauth_server_uri", target.url + "/iceberg/v1/oauth/tokens"}};
}

std::string ClickHouseCode(const Json& settings, const RecipeTarget& target) {
  const bool writes = target.scope == KeyScope::kNoDrop;
  return fmt::format(
      "SET allow_experimental_database_iceberg = 1;\n{}CREATE DATABASE firn ENGINE = "
      "DataLakeCatalog({})\nSETTINGS\n{};\n"
      "-- Then: SELECT * FROM firn.`namespace.table`\n",
      writes ? "SET allow_experimental_insert_into_iceberg = 1;\n" : "",
      SqlLiteral(target.url + "/iceberg"),
      SettingLines(settings, ",\n", [](std::string_view name, std::string_view value) {
        return fmt::format("  {} = {}", name, SqlLiteral(Backslashed(value)));
      }));
}

JsonObject AwsSettings(const RecipeTarget& target) {
  return {{"AWS_ENDPOINT_URL", target.url},
          {"AWS_REGION", target.region},
          {"AWS_DEFAULT_REGION", target.region},
          {"AWS_ACCESS_KEY_ID", target.keys.access_key},
          {"AWS_SECRET_ACCESS_KEY", target.keys.secret_key},
          {"TABLE_BUCKET_ARN", target.arn}};
}

std::string AwsCode(const Json& settings, const RecipeTarget&) {
  return SettingLines(settings, "\n",
                      [](std::string_view name, std::string_view value) {
                        return fmt::format("export {}={}", name, ShellWord(value));
                      }) +
         "\nunset AWS_SESSION_TOKEN\n# Then: aws s3tables list-tables --table-bucket-arn "
         "$TABLE_BUCKET_ARN\n";
}

constexpr Recipe kRecipes[] = {
    {"pyiceberg", "PyIceberg", PyIcebergSettings, PyIcebergCode},
    {"boto3", "boto3", Boto3Settings, Boto3Code},
    {"aws", "AWS CLI", AwsSettings, AwsCode},
    {"spark", "Spark", SparkSettings, SparkCode},
    {"duckdb", "DuckDB", DuckDbSettings, DuckDbCode},
    {"trino", "Trino", TrinoSettings, TrinoCode},
    {"flink", "Flink", FlinkSettings, FlinkCode},
    {"polars", "Polars", PolarsSettings, PolarsCode, true},
    {"clickhouse", "ClickHouse", ClickHouseSettings, ClickHouseCode, true},
};

std::vector<Recipe> AllRecipes() {
  std::vector<Recipe> all(std::from_range, kRecipes);
  all.append_range(PostgresRecipes());
  return all;
}

// The widest keys that the recipe may hold.
KeyScope ScopeForRecipe(const Recipe& recipe, std::string_view rights) {
  if (rights == "read-only") return KeyScope::kReadOnly;
  if (!recipe.is_reader) return KeyScope::kFull;
  return rights == "write" ? KeyScope::kNoDrop : KeyScope::kReadOnly;
}

JsonObject RecipeJson(const Recipe& recipe, std::string_view rights, RecipeTarget target) {
  target.scope = ScopeForRecipe(recipe, rights);
  if (target.keys.access_key.empty() ||
      access::SplitAccessKey(target.keys.access_key).second > target.scope)
    target.keys = {"ACCESS_KEY", "SECRET_KEY"};
  const Json settings = recipe.settings(target);
  return {{"client", recipe.client},
          {"label", recipe.label},
          {"scope", target.scope == KeyScope::kFull ? Json() : Json(access::NameOf(target.scope))},
          {"settings", settings},
          {"text", recipe.text(settings, target)}};
}

}  // namespace

// JSON's escapes are Python's too.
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
                     Quoted(fmt::format("{}/iceberg", url)), Quoted(bucket), credential,
                     Quoted(fmt::format("{}/iceberg/v1/oauth/tokens", url)));
}

std::vector<std::string> RecipeClients() {
  std::vector<std::string> names;
  for (const Recipe& recipe : AllRecipes()) names.emplace_back(recipe.client);
  return names;
}

// This handler looks up no key: a recipe holds only the keys that the request gave. Otherwise a
// token, which expires, could be traded for its user's secret key.
Reply WriteRecipes(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"rights", "access_key", "secret_key", "url"}));
  const std::string rights = FIRN_TRY(GetOr<std::string>(options, "rights", "usual"));
  if (rights != "usual" && rights != "read-only" && rights != "write")
    return Invalid("'rights' must be usual, read-only or write");
  RecipeTarget target{.bucket = call.space().bucket,
                      .region = call.services.identity.region,
                      .arn = call.services.BucketArn(call.space().bucket),
                      .warehouse = call.warehouse()};
  target.url =
      WithoutLastSlash(FIRN_TRY(GetOr(options, "url", call.services.UrlFor(call.request))));
  target.keys.access_key = FIRN_TRY(GetOr<std::string>(options, "access_key", ""));
  target.keys.secret_key = FIRN_TRY(GetOr<std::string>(options, "secret_key", ""));
  if (target.keys.access_key.empty() != target.keys.secret_key.empty())
    return Invalid("give both 'access_key' and 'secret_key', or neither");
  const auto view = [&](const Recipe& recipe) { return RecipeJson(recipe, rights, target); };
  http::Response response =
      http::JsonResponse(JsonObject{{"recipes", ToJsonArray(AllRecipes(), view)}});
  response.headers.Add("Cache-Control", "no-store");
  return response;
}

}  // namespace firn::api::own
