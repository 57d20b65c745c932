#pragma once

#include "access/condition.h"

// S3 Tables' bucket and table policies.
namespace firn::access {

inline constexpr size_t kMaxPolicyBytes = 20'480;

struct PolicyPrincipal {
  // A role is a user or a group. The account is root in an Allow, and everyone in a Deny.
  enum class Kind { kEveryone, kAccount, kUser, kGroup, kRole };

  Kind kind = Kind::kEveryone;
  std::string name;
};

struct Statement {
  // With `negated`, everything but the items.
  template <class Item>
  struct List {
    std::vector<Item> items;
    bool negated = false;
  };

  std::string label;  // Its Sid, or else its number.
  bool denies = false;
  List<PolicyPrincipal> principals;
  List<std::string> actions;  // In lower case, without "s3tables:".
  // From "bucket/" on, so that they outlast a change of the server's region or account.
  List<std::string> resources;
  std::vector<Condition> conditions;
};

struct Policy {
  std::vector<Statement> statements;
  // The ids that the names in it had when it was put. An Allow does not pass to a later holder of
  // such a name.
  Properties account_ids;

  std::vector<std::string> Names() const;
};

// Where a policy is put.
struct PolicyHome {
  std::string region;
  std::string account;
  std::string bucket;
  std::string table_id;  // Empty for the bucket's own.
};

// Refuses whatever firn would not act on. With `home`, also what could never match there.
Result<Policy> ParsePolicy(std::string_view text, const PolicyHome* home = nullptr);

// As in Statement::resources.
std::string ResourcePath(std::string_view bucket, std::string_view table_id);

}  // namespace firn::access
