#include "api/postgres/postgres.h"

#include "api/postgres/conversation.h"
#include "base/text.h"
#include "pgwire/messages.h"

namespace firn::api::postgres {
namespace {

using pgwire::Startup;

// By which another connection cancels this one's statement.
class CancelKey {
 public:
  CancelKey() {
    const std::scoped_lock lock(Keys().mutex);
    while (!Keys().by_process.emplace(process, this).second) process = Draw();
  }
  ~CancelKey() {
    const std::scoped_lock lock(Keys().mutex);
    Keys().by_process.erase(process);
  }

  static size_t Count() {
    const std::scoped_lock lock(Keys().mutex);
    return Keys().by_process.size();
  }

  static void Cancel(const Startup& request) {
    const std::scoped_lock lock(Keys().mutex);
    const auto found = Keys().by_process.find(request.process);
    if (found != Keys().by_process.end() && found->second->secret == request.secret)
      found->second->is_cancelled = true;
  }

  int32_t process = Draw();
  const int32_t secret = Draw();
  std::atomic<bool> is_cancelled = false;

 private:
  struct Registry {
    std::mutex mutex;
    std::map<int32_t, CancelKey*> by_process;
  };

  static Registry& Keys() {
    static Registry keys;
    return keys;
  }
  static int32_t Draw() { return FromLittleEndian<int32_t>(SecretBytes(4)) & INT32_MAX; }
};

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
    CancelKey::Cancel(startup);
    return {};
  }
  if (tls != nullptr && !link.socket().is_secure())
    return Unauthenticated(
        "this server takes only TLS; connect with sslmode=require or verify-full");
  SettleVersion(link, startup);
  Result<Credential> credential = SignIn(link, services.keyring, startup.options["user"]);
  if (!credential) AuditFailedSignIn(services, link.socket().Peer(), kProtocol, credential.error());
  FIRN_TRY(credential);

  CancelKey key;
  if (CancelKey::Count() > kMaxConnections)
    return Coded("TooManyConnections",
                 TooLarge("the server has its {} PostgreSQL connections; close some, or use a pool",
                          kMaxConnections));
  const std::string bucket = startup.options["database"];
  Client client(services, link, *std::move(credential), bucket, key.is_cancelled);
  FIRN_TRY(client.Admitted([&](const sql::Caller& caller) -> Status {
    const Result<catalog::BucketRecord> found = services.catalog.buckets.Find(bucket);
    if (Is(found, ErrorKind::kNotFound)) {
      return Coded("NoSuchDatabase", NotFound("database \"{}\" does not exist; it is the name of a "
                                              "table bucket, such as \"default\"",
                                              bucket));
    }
    FIRN_TRY(found);
    link.Hold(pgwire::Framed('R', BigEndian<int32_t>(0)));
    link.Hold(pgwire::ParameterStatus("session_authorization", caller.authorizer.principal().name));
    return {};
  }));
  FIRN_TRY(ApplyOptions(std::move(startup.options), client.session().settings()));
  link.Hold(pgwire::Framed('K', BigEndian(key.process) + BigEndian(key.secret)));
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

size_t ConnectionCount() { return CancelKey::Count(); }

void AddRoutes(JsonArray& routes) {
  routes.emplace_back(JsonObject{{"door", kProtocol}, {"name", "Query"}});
}

}  // namespace firn::api::postgres
