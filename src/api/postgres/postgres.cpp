#include "api/postgres/postgres.h"

#include "api/postgres/conversation.h"
#include "base/text.h"
#include "pgwire/messages.h"

namespace firn::api::postgres {
namespace {

using pgwire::Startup;

// Answers the client's wishes for encryption, and returns the packet that follows them.
Result<Startup> Negotiate(Link& link, const http::Tls* tls) {
  for (int packets = 0; packets < 3; ++packets) {
    Startup startup = FIRN_TRY(pgwire::ReadStartup(FIRN_TRY(link.ReadShort(std::nullopt))));
    if (startup.kind == Startup::Kind::kSession || startup.kind == Startup::Kind::kCancel)
      return startup;
    const bool agrees =
        startup.kind == Startup::Kind::kTls && tls != nullptr && !link.socket().is_secure();
    // Those bytes would pass for encrypted ones.
    if (link.HasUnread()) return pgwire::Malformed("data follows the request for encryption");
    FIRN_TRY(link.socket().Send(agrees ? "S" : "N"));
    if (agrees) FIRN_TRY(link.socket().StartTls(*tls));
  }
  return pgwire::Malformed("it asks for encryption again");
}

// As in "-c search_path=a,\ b --statement_timeout=5s".
Result<Properties> SettingsIn(std::string_view options) {
  std::vector<std::string> words(1);
  for (size_t i = 0; i < options.size(); ++i) {
    if (options[i] == ' ') {
      words.emplace_back();
    } else {
      words.back() += options[options[i] == '\\' && i + 1 < options.size() ? ++i : i];
    }
  }
  Properties settings;
  for (std::string_view word : words) {
    std::ignore = Consume(word, "-c") || Consume(word, "--");
    if (word.empty()) continue;
    if (!word.contains('='))
      return Invalid("the option '{}' is not of the form -c NAME=VALUE", word);
    settings.emplace(Cut(word, '='));
  }
  return settings;
}

Status ApplyOptions(Properties options, sql::Settings& settings) {
  Properties all = FIRN_TRY(SettingsIn(options["options"]));
  if (options.contains("replication") && options["replication"] != "false")
    return Unsupported("firn is no source of PostgreSQL's replication");
  for (const char* name : {"user", "database", "options", "replication"}) options.erase(name);
  all.merge(options);
  FIRN_TRY(settings.SetInitial("search_path", "\"$user\", public"));
  for (const auto& [name, value] : all) FIRN_TRY(settings.SetInitial(Lower(name), value));
  return {};
}

// Tells a newer client that the server stays with version 3.0, and has none of its extensions.
void SettleVersion(Link& link, Startup& startup) {
  std::string unknown;
  const auto count = static_cast<int32_t>(std::erase_if(startup.options, [&](const auto& option) {
    if (option.first.starts_with("_pq_.")) unknown += option.first + '\0';
    return option.first.starts_with("_pq_.");
  }));
  if (startup.minor_version > 0 || count > 0)
    link.Hold(pgwire::Framed('v', BigEndian<int32_t>(3 << 16) + BigEndian(count) + unknown));
}

Status Welcome(const Services& services, Link& link, const http::Tls* tls) {
  Startup startup = FIRN_TRY(Negotiate(link, tls));
  if (startup.kind == Startup::Kind::kCancel) {
    services.sessions.Cancel(startup.process, startup.secret);
    return {};
  }
  if (tls != nullptr && !link.socket().is_secure())
    return Unauthenticated(
        "this server takes only TLS; connect with sslmode=require or verify-full");
  SettleVersion(link, startup);
  Result<Credential> credential = SignIn(link, services.keyring, startup.options["user"]);
  if (!credential) AuditFailedSignIn(services, link.socket().Peer(), kProtocol, credential.error());
  FIRN_TRY(credential);

  if (services.sessions.Count(kProtocol) >= kMaxConnections)
    return Coded("TooManyConnections",
                 TooLarge("the server has its {} PostgreSQL connections; close some, or use a pool",
                          kMaxConnections));
  const std::string bucket = startup.options["database"];
  Client client(services, link, *std::move(credential), bucket);
  FIRN_TRY(client.Admitted([&](const sql::Caller& caller) -> Status {
    const Result<catalog::BucketRecord> found = services.catalog.buckets.Find(bucket);
    if (Is(found, ErrorKind::kNotFound)) {
      return Coded("NoSuchDatabase", NotFound("database \"{}\" does not exist; it is the name of a "
                                              "table bucket, such as \"default\"",
                                              bucket));
    }
    FIRN_TRY(found);
    link.Hold(pgwire::Framed('R', BigEndian<int32_t>(0)));
    const std::string& user = caller.authorizer.principal().name;
    link.Hold(pgwire::ParameterStatus("session_authorization", user));
    client.entry().Update([&](sql::Activity& shown) { shown.user = user; });
    return {};
  }));
  FIRN_TRY(ApplyOptions(std::move(startup.options), client.session().settings()));
  link.Hold(
      pgwire::Framed('K', BigEndian(client.entry().number()) + BigEndian(client.entry().secret())));
  return Converse(client);
}

}  // namespace

void Serve(const Services& services, http::Socket& socket, const http::Tls* tls, int stop) {
  Link link(socket, stop);
  const Status ended = Welcome(services, link, tls);
  if (ended) return;
  link.Hold(pgwire::ErrorResponse(ended.error(), true));
  if (link.Flush() && !link.IsStopping()) socket.Linger();
}

void AddRoutes(JsonArray& routes) {
  routes.emplace_back(JsonObject{{"door", kProtocol}, {"name", "Query"}});
}

}  // namespace firn::api::postgres
