#include <boost/url/parse.hpp>
#include <fmt/ranges.h>

#include "api/firn/recipe.h"
#include "base/text.h"

namespace firn::api::own {
namespace {

// Under libpq's names.
JsonObject LibpqSettings(const RecipeTarget& target) {
  const auto parsed = boost::urls::parse_uri(target.url);
  const boost::urls::url_view url = parsed ? *parsed : boost::urls::url_view();
  const bool is_secure = url.scheme() == "https";
  const char* usual_port = is_secure ? "443" : "80";
  return {{"host", url.host_address()},
          {"port", url.has_port() ? std::string(url.port()) : usual_port},
          {"dbname", target.bucket},
          {"user", target.keys.access_key},
          {"password", target.keys.secret_key},
          {"sslmode", is_secure ? "require" : "prefer"}};
}

std::string SettingOf(const Json& settings, std::string_view name) {
  return std::string(settings.at(name).as_string());
}

std::string HostAndPort(const Json& settings) {
  const std::string host = SettingOf(settings, "host");
  return fmt::format("{}:{}", host.contains(':') ? '[' + host + ']' : host,
                     SettingOf(settings, "port"));
}

std::string PostgresUrl(std::string_view scheme, const Json& settings) {
  const auto encoded = [&](std::string_view name) {
    return PercentEncode(SettingOf(settings, name));
  };
  return fmt::format("{}://{}:{}@{}/{}?sslmode={}", scheme, encoded("user"), encoded("password"),
                     HostAndPort(settings), encoded("dbname"), encoded("sslmode"));
}

// The password is not among the arguments, which other users of the machine can see.
std::string PsqlCode(const Json& settings, const RecipeTarget&) {
  const auto word = [&](std::string_view name) { return ShellWord(SettingOf(settings, name)); };
  return fmt::format("PGPASSWORD={} PGSSLMODE={} psql -h {} -p {} -U {} {}\n", word("password"),
                     word("sslmode"), word("host"), word("port"), word("user"), word("dbname"));
}

std::string JdbcCode(const Json& settings, const RecipeTarget&) {
  const auto encoded = [&](std::string_view name) {
    return PercentEncode(SettingOf(settings, name));
  };
  return fmt::format("jdbc:postgresql://{}/{}?user={}&password={}&sslmode={}\n",
                     HostAndPort(settings), encoded("dbname"), encoded("user"), encoded("password"),
                     encoded("sslmode"));
}

// Without the last three, the driver gives booleans as text and cuts long text short.
std::string OdbcCode(const Json& settings, const RecipeTarget&) {
  return fmt::format(
      "Driver={{PostgreSQL Unicode}};Server={};Port={};Database={};Uid={};Pwd={{{}}};SSLmode={};"
      "BoolsAsChar=0;TextAsLongVarchar=1;ByteaAsLongVarBinary=1\n",
      SettingOf(settings, "host"), SettingOf(settings, "port"), SettingOf(settings, "dbname"),
      SettingOf(settings, "user"), fmt::join(Split(SettingOf(settings, "password"), '}'), "}}"),
      SettingOf(settings, "sslmode"));
}

std::string SqlAlchemyCode(const Json& settings, const RecipeTarget&) {
  return fmt::format("from sqlalchemy import create_engine\n\nengine = create_engine({})\n",
                     Quoted(PostgresUrl("postgresql+psycopg", settings)));
}

std::string DbtCode(const Json& settings, const RecipeTarget&) {
  std::string text =
      "# Save as ~/.dbt/profiles.yml, and write `profile: firn` in dbt_project.yml.\n"
      "firn:\n  target: dev\n  outputs:\n    dev:\n      type: postgres\n      schema: marts\n     "
      " threads: 4\n";
  for (const auto& [name, value] : settings.as_object())
    text += fmt::format("      {}: {}\n", std::string_view(name),
                        name == "port" ? SettingOf(settings, name) : Serialize(value));
  return text;
}

std::string SupersetCode(const Json& settings, const RecipeTarget&) {
  return fmt::format("superset set-database-uri --database_name firn --uri {}\n",
                     ShellWord(PostgresUrl("postgresql+psycopg2", settings)));
}

constexpr Recipe kPostgresRecipes[] = {
    {"psql", "psql", LibpqSettings, PsqlCode},
    {"jdbc", "JDBC", LibpqSettings, JdbcCode},
    {"odbc", "ODBC", LibpqSettings, OdbcCode},
    {"sqlalchemy", "SQLAlchemy", LibpqSettings, SqlAlchemyCode},
    {"dbt", "dbt", LibpqSettings, DbtCode},
    {"superset", "Superset", LibpqSettings, SupersetCode},
};

}  // namespace

std::span<const Recipe> PostgresRecipes() { return kPostgresRecipes; }

}  // namespace firn::api::own
