#include "api/postgres/conversation.h"

#include "api/postgres/portals.h"
#include "base/log.h"
#include "base/memory.h"

namespace firn::api::postgres {
namespace {

using Phase = sql::Session::Phase;

class Conversation {
 public:
  explicit Conversation(Client& client) : client_(client), link_(client.link()), portals_(client) {}

  Status Run() {
    FIRN_TRY(client_.SayReady());
    while (true) {
      FIRN_TRY(AwaitMessage());
      const ClientMessage message = FIRN_TRY(link_.Read());
      if (message.type == 'X') return {};
      // After an error, the rest of an extended query is passed over.
      if (is_skipping_ && message.type != 'S') continue;
      const bool is_last = message.type == 'Q' || message.type == 'S' || message.type == 'F';
      if (const Status answered = Answer(message); !answered) {
        FIRN_TRY(Report(answered.error()));
        is_skipping_ = true;
      }
      if (!is_last) continue;
      is_skipping_ = false;
      if (client_.session().phase() == Phase::kIdle) portals_.EndTransaction();
      FIRN_TRY(client_.SayReady());
    }
  }

 private:
  Status AwaitMessage() {
    sql::Session& session = client_.session();
    const bool is_idle = session.phase() == Phase::kIdle;
    if (is_idle && !link_.Await(kSecondMs)) ReleaseThreadMemory();
    const bool has_come = link_.Await(
        is_idle ? std::nullopt
                : session.settings().Milliseconds("idle_in_transaction_session_timeout"));
    if (link_.IsStopping()) return Stopping();
    FIRN_TRY(client_.entry().CheckNotEnded());
    if (has_come) return {};
    return Coded("IdleInTransaction",
                 Cancelled("terminating connection due to idle-in-transaction timeout"));
  }

  Status Report(const Error& error) {
    FIRN_TRY(client_.entry().CheckNotEnded());
    if (link_.IsBroken() || error.kind == ErrorKind::kUnauthenticated || error.code == "Stopping")
      return Failure(error);
    if (error.kind == ErrorKind::kInternal)
      Log(LogLevel::kError, "a PostgreSQL client's statement: {}", error.message);
    client_.session().Fail();
    link_.Hold(pgwire::ErrorResponse(error, false));
    return link_.Flush();
  }

  Status Answer(const ClientMessage& message) {
    if (!message.body) return Failure(message.body.error());
    switch (message.type) {
      case 'Q':
        return RunSimple(FIRN_TRY(pgwire::ReadText(*message.body)));
      case 'P':
        return portals_.Prepare(FIRN_TRY(pgwire::ReadParse(*message.body)));
      case 'B':
        return portals_.Bind(FIRN_TRY(pgwire::ReadBind(*message.body)));
      case 'D':
        return Describe(FIRN_TRY(pgwire::ReadSubject(*message.body)));
      case 'E':
        return Execute(FIRN_TRY(pgwire::ReadExecute(*message.body)), false);
      case 'C':
        portals_.Close(FIRN_TRY(pgwire::ReadSubject(*message.body)));
        return link_.Write(pgwire::Framed('3'));
      case 'H':
        return link_.Flush();
      case 'S':
        return client_.EndGroup();
      case 'F':
        return Unsupported("firn has no large objects, nor other calls of functions by their oid");
      default:  // What is left of a COPY that has failed.
        return {};
    }
  }

  Status RunSimple(std::string_view text) {
    FIRN_TRY(query::CheckSqlSize(text));
    std::vector<std::string_view> statements = engine::TakeStatements(text, true);
    if (statements.empty()) statements.emplace_back();
    for (const std::string_view sql : statements) {
      if (statements.size() > 1) client_.session().BeginGroup();
      Portal portal{std::make_shared<Prepared>(std::string(sql))};
      FIRN_TRY(portals_.Run(portal, {.describes = true}));
    }
    return client_.EndGroup();
  }

  // A portal that is about to run tells its columns as it starts, which spares planning it twice.
  Status Describe(const pgwire::Subject& subject) {
    if (const ClientMessage* next = FIRN_TRY(link_.Peek());
        subject.is_portal && next->type == 'E') {
      const Result<pgwire::Execute> execute = next->body.and_then(pgwire::ReadExecute);
      if (execute && execute->portal == subject.name) {
        FIRN_TRY(link_.Read());
        return Execute(*execute, true);
      }
    }
    return portals_.Describe(subject);
  }

  // Statements before one Sync are one transaction. One that is alone can be tried again.
  Status Execute(const pgwire::Execute& execute, bool describes) {
    const std::shared_ptr<Portal> portal = FIRN_TRY(portals_.Find(execute.portal));
    if (FIRN_TRY(link_.Peek())->type != 'S') client_.session().BeginGroup();
    return portals_.Run(*portal, {execute.most_rows, describes, describes,
                                  client_.session().phase() == Phase::kIdle});
  }

  Client& client_;
  Link& link_;
  Portals portals_;
  bool is_skipping_ = false;
};

}  // namespace

Status Converse(Client& client) { return Conversation(client).Run(); }

}  // namespace firn::api::postgres
