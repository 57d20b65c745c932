#pragma once

#include "api/firn/grant_subject.h"

namespace firn::api::own {

// Tells an admin whose limits on rows or columns a change has lifted, which is seldom meant.
class LimitWatch {
 public:
  // Before the change. A group stands for itself and its members.
  static Result<LimitWatch> Start(const Call& call, std::span<const access::Account> accounts);
  // Also watches a new grant, which may never have held.
  Status Add(const access::Grant& grant);
  // After it.
  JsonArray Notices() const;

 private:
  struct Held {
    access::Account account;
    access::Grant grant;
    Subject subject;
  };

  explicit LimitWatch(const Call& call) : call_(&call) {}
  Result<std::optional<std::string>> WhyLifted(const Held& held) const;

  const Call* call_;
  std::vector<access::Account> accounts_;
  std::vector<Held> held_;
};

}  // namespace firn::api::own
