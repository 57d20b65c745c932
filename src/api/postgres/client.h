#pragma once

#include "api/admission.h"
#include "api/postgres/postgres.h"
#include "api/postgres/sign_in.h"

namespace firn::api::postgres {

// A connection that has signed in: its link, and its session under its rights.
class Client {
 public:
  Client(const Services& services, Link& link, Credential credential, const std::string& bucket);

  const Services& services() const { return services_; }
  Link& link() const { return link_; }
  sql::Session& session() { return session_; }
  sql::Sessions::Entry& entry() const { return session_.entry(); }

  // With the quota, the rights and the audit log of one request.
  Status Admitted(const std::function<Status(const sql::Caller&)>& work);
  // In PostgreSQL's dialect. It sends the statement's notices.
  Result<sql::Done> Run(sql::Statement statement);
  // Commits the statements that have come together, if any.
  Status EndGroup();
  Status CheckWanted() const;

  // Tells the settings that have changed, and that the next statement may come.
  Status SayReady();

 private:
  const Services& services_;
  Link& link_;
  const Credential credential_;
  const std::string peer_ = link_.socket().Peer();
  sql::Session session_;
  Properties reported_;
};

Failure Stopping();

}  // namespace firn::api::postgres
