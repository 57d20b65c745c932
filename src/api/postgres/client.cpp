#include "api/postgres/client.h"

#include "base/metrics.h"
#include "base/text.h"
#include "pgwire/messages.h"

namespace firn::api::postgres {
namespace {

constexpr std::string_view kReportedSettings[] = {"application_name",
                                                  "client_encoding",
                                                  "DateStyle",
                                                  "default_transaction_read_only",
                                                  "in_hot_standby",
                                                  "integer_datetimes",
                                                  "IntervalStyle",
                                                  "is_superuser",
                                                  "server_encoding",
                                                  "server_version",
                                                  "standard_conforming_strings",
                                                  "TimeZone"};

const metrics::Counter kStatements("firn_postgres_statements_total",
                                   "Statements of PostgreSQL clients.",
                                   {{{"outcome", "done"}}, {{"outcome", "failed"}}});

}  // namespace

Failure Stopping() { return Coded("Stopping", Cancelled("the server is stopping")); }

Client::Client(const Services& services, Link& link, Credential credential,
               const std::string& bucket)
    : services_(services),
      link_(link),
      credential_(std::move(credential)),
      session_(services.Sql(), bucket,
               std::make_unique<sql::Sessions::Entry>(
                   services.sessions, sql::Activity{"", std::string(kProtocol), peer_, bucket},
                   [&link] { link.socket().EndInput(); })) {}

Status Client::CheckWanted() const {
  FIRN_TRY(entry().CheckNotEnded());
  if (entry().is_cancelled) return Cancelled("canceling statement due to user request");
  if (link_.socket().HasPeerLeft()) return Cancelled("the client went away");
  return link_.IsStopping() ? Stopping() : Status();
}

Status Client::Admitted(const std::function<Status(const sql::Caller&)>& work) {
  const auto hurry = [this] { link_.socket().CutIfStalled(sql::kLeastPatienceMs); };
  return Admit(services_, {kProtocol, peer_, link_.socket().is_secure()},
               credential_.Check(services_.keyring), [&](authz::Authorizer& authorizer) -> Status {
                 FIRN_TRY(authorizer.Permit("firn:Connect"));
                 return work({authorizer, [this] { return CheckWanted(); }, hurry});
               });
}

Result<sql::Done> Client::Run(sql::Statement statement) {
  statement.query.is_postgres = true;
  sql::Done done;
  const Status ran = Admitted([&](const sql::Caller& caller) -> Status {
    const int64_t ended = session_.transactions();
    done = FIRN_TRY(session_.Run(caller, statement));
    return session_.transactions() == ended ? Status() : SaveRecords(services_);
  });
  if (!statement.query.only_describes) kStatements.Add({{"outcome", ran ? "done" : "failed"}});
  FIRN_TRY(ran);
  for (const std::string& notice : done.notices) link_.Hold(pgwire::NoticeResponse(notice));
  return done;
}

Status Client::EndGroup() {
  if (session_.phase() != sql::Session::Phase::kGroup) return {};
  return Admitted([&](const sql::Caller& caller) -> Status {
    FIRN_TRY(session_.EndGroup(caller));
    return SaveRecords(services_);
  });
}

Status Client::SayReady() {
  for (const std::string_view name : kReportedSettings) {
    const std::string& value = session_.settings()[Lower(name)];
    const auto [known, is_new] = reported_.try_emplace(std::string(name), value);
    if (is_new || std::exchange(known->second, value) != value)
      link_.Hold(pgwire::ParameterStatus(name, value));
  }
  using enum sql::Session::Phase;
  const sql::Session::Phase phase = session_.phase();
  const char* sound = phase == kBlock ? "T" : "I";
  link_.Hold(pgwire::Framed('Z', phase == kFailed ? "E" : sound));
  // A cancel that came too late for its statement must not hit the next.
  entry().is_cancelled = false;
  return link_.Flush();
}

}  // namespace firn::api::postgres
