#include "base/log.h"
#include "base/units.h"
#include "cli/grammar.h"

namespace firn::cli {
namespace {

// The flags that the server's own options do not hold.
struct ServeFlags {
  LogLevel log_level = LogLevel::kInfo;
  LogFormat log_format = LogFormat::kText;
  bool prints_link = false;
  bool no_auto_maintenance = false;
};

Result<int64_t> ParseMemory(std::string_view text) {
  const int64_t bytes = FIRN_TRY(ParseSize(text));
  if (bytes >= server::kLeastMemory) return bytes;
  return Invalid("firn needs at least {}", FormatSize(server::kLeastMemory));
}

Result<int64_t> ParseLifetime(std::string_view text) {
  const int64_t ms = FIRN_TRY(ParseDuration(text));
  if (ms >= kSecondMs && ms <= 365 * kDayMs) return ms;
  return Invalid("it must be from 1s to 365d");
}

Result<std::string> ParseRegion(std::string_view text) {
  if (!text.empty() && Lower(text) == text && PercentEncode(text) == text) return std::string(text);
  return Invalid("write it as in eu-west-1");
}

Result<std::string> ParseAccount(std::string_view text) {
  if (text.size() == 12 && text.find_first_not_of("0123456789") == std::string_view::npos)
    return std::string(text);
  return Invalid("it must be 12 digits");
}

void AddLimits(CLI::App& command, server::Options& server, const std::string& group) {
  const auto add = [&](const char* flag, int64_t& target, auto parse, const char* type,
                       const char* help) {
    CLI::Option* option = AddParsedSetting(command, flag, target, parse, type, help);
    if (!group.empty()) option->group(group);
  };
  add("--memory", server.memory, ParseMemory, "SIZE",
      "For jobs, loads, queries and caches (default: a quarter of the machine's, up to 4GB)");
  add("--query-memory", server.query_memory, ParseMemory, "SIZE",
      "For each query (default: a share of --memory, up to half)");
  add("--query-timeout", server.query_timeout_ms, ParseLifetime, "DURATION",
      group.empty() ? "For each query (default 10m)" : "For each query (default: none)");
}

void AddClusterOptions(CLI::App& serve, server::Options& options) {
  serve.option_defaults()->group("Beyond one machine");
  AddSetting(serve, "--db", options.database, "postgresql://…",
             "Keep the state in PostgreSQL, which several servers can share");
  AddSetting(serve, "--cold-storage", options.cold_storage, "DIR|s3://…",
             "Where tiered tables in the folder keep their unread files");
  AddSwitch(serve, "--direct-s3", options.direct.signs,
            "Sign engines' requests for the store itself");
  AddSetting(serve, "--sts-role", options.direct.sts_role, "ARN",
             "Vend keys for the store itself, from this role");
  AddSetting(serve, "--direct-s3-url", options.direct.url, "URL",
             "The store as engines reach it (default: as the server does)");
  maintenance::SparkOptions& spark = options.spark;
  spark.home = Environment("SPARK_HOME");
  AddSetting(serve, "--spark-master", spark.master, "URL",
             "Submit large compactions to this Spark cluster");
  AddSetting(serve, "--spark-home", spark.home, "DIR",
             "Spark on this machine (default: SPARK_HOME)");
  AddSetting(serve, "--spark-conf", spark.settings, "KEY=VALUE", "A setting for those jobs")
      ->allow_extra_args(false);
  AddParsedSetting(serve, "--spark-above", spark.above_bytes, ParseSize, "SIZE",
                   "What counts as large (default 100GB)");
}

}  // namespace

void AddOwnLimits(Grammar& g, CLI::App& command) {
  AddLimits(command, g.global.own_server, "Without a server");
}

void AddServeCommand(Grammar& g, server::Options& options) {
  const auto own = std::make_shared<ServeFlags>();
  CLI::App& serve = g.Add(g.app, "serve", "Run the catalog, the S3 endpoint and maintenance",
                          [&g, &options, own]() -> Status {
                            SetLogLevel(own->log_level);
                            SetLogFormat(own->log_format);
                            options.auto_maintenance = !own->no_auto_maintenance;
                            return Serve(g.global, options, own->prints_link);
                          });
  AddSetting(serve, "--listen", options.listen, "HOST:PORT", "The address to serve on")
      ->capture_default_str();
  AddSetting(serve, "--public-url", options.public_url, "URL",
             "The URL by which clients reach the server, behind a proxy");
  AddSetting(serve, "--storage", options.storage, "s3://BUCKET/PREFIX",
             "Keep the tables on S3, with the usual AWS_* variables");
  AddLimits(serve, options, "");
  AddParsedSetting(
      serve, "--ingest-buffer", options.ingest_buffer, ParseSize, "SIZE",
      "For rows that wait for their commit (default: an eighth of --memory, and at least 32MB)");
  AddParsedSetting(serve, "--index-cache", options.index_cache, ParseSize, "SIZE",
                   "Disk space for the indexes that upserts find keys by (default 20GB)");
  AddParsedSetting(serve, "--disk-reserve", options.disk_reserve, ParseSize, "SIZE",
                   "Held back, so that expiry can work on a full disk (default 64MB)");
  AddParsedSetting(serve, "--key-lifetime", options.identity.vended_key_lifetime_ms, ParseLifetime,
                   "DURATION", "How long vended S3 keys last (default 12h)");
  AddParsedSetting(serve, "--token-lifetime", options.identity.token_lifetime_ms, ParseLifetime,
                   "DURATION", "How long OAuth2 tokens last (default 1h)");
  AddParsedSetting(serve, "--region", options.identity.region, ParseRegion, "REGION",
                   "The region in ARNs (default us-east-1)");
  AddParsedSetting(serve, "--account", options.identity.account, ParseAccount, "ID",
                   "The account in ARNs (default 000000000000)");
  AddParsedSetting(serve, "--log-level", own->log_level, ParseLogLevel, "LEVEL",
                   "debug, info (the default), warning, error or off");
  AddParsedSetting(serve, "--log-format", own->log_format, ParseLogFormat, "FORMAT",
                   "text (the default) or json");
  AddSwitch(serve, "--sign-in-link", own->prints_link,
            "Print a link that signs root in to the console, once");
  AddSwitch(serve, "--no-auto-maintenance", own->no_auto_maintenance,
            "Run jobs only when asked to");
  AddSecurityOptions(serve, options);
  AddClusterOptions(serve, options);
}

}  // namespace firn::cli
