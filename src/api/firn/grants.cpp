#include <ranges>

#include "api/firn/grant_limits.h"
#include "api/firn/handlers.h"
#include "api/firn/limit_watch.h"

namespace firn::api::own {
namespace {

using access::Actions;
using access::Grant;
using access::Level;
using Scope = access::Target::Scope;

constexpr Actions kReadRows = "firn:ReadRows";
constexpr Actions kWriteFiles = "PutTableData";

Result<access::Account> GranteeOf(const Call& call, const Json& options) {
  access::Account account =
      FIRN_TRY(call.catalog().directory.Find(FIRN_TRY(Get<std::string>(options, "principal"))));
  if (account.id != access::kRoot) return account;
  return Invalid("root may do everything, and takes no grants; add a user with `firn user add`");
}

// The stored grants that a new one takes the place of, the one with the limits to keep first.
// A grant to read takes over a limit on the same thing, such as one that the table has inherited.
Result<std::vector<Grant>> ReplacedBy(const Call& call, const Grant& grant, bool lifts_limits) {
  std::vector<Grant> replaced = FIRN_TRY(call.catalog().grants.Of(grant.account_id));
  std::erase_if(replaced, [&](const Grant& old) {
    return old.target != grant.target || old.limits.empty() || grant.level > Level::kRead ||
           old.level > grant.level;
  });
  std::ranges::stable_partition(replaced, std::bind_front(&Grant::IsSameAs, &grant));
  if (!lifts_limits && replaced.size() > 1) replaced.resize(1);
  return replaced;
}

// A sentence for the account, and for each of its members, that is free of limits as a writer.
Result<std::vector<std::string>> WritersAmong(const Call& call, const access::Account& account,
                                              const Subject& subject) {
  const access::Action& writes = kWriteFiles.first();
  std::vector<access::Account> accounts = FIRN_TRY(call.catalog().directory.MembersOf(account));
  accounts.push_back(account);
  std::vector<std::string> writers;
  for (const access::Account& each : accounts) {
    authz::VisibleCatalog view(call.catalog(), FIRN_TRY(RightsOf(call, each)));
    const access::Resource resource = FIRN_TRY(subject.Resolve(view));
    const access::Decision decision = access::Authorize(view.rights(), writes, resource);
    if (decision.ground != access::Decision::Ground::kGrant) continue;
    const std::string name = subject.Name();
    writers.push_back(fmt::format("{} reads {} with no limits, as {}", each.name,
                                  name.empty() ? "every table" : name, Explain(decision, writes)));
    if (writers.size() == kMostNotices) break;
  }
  return writers;
}

// Where the grant does less, or more, than it reads.
Result<JsonArray> NoticesOn(const Call& call, const access::Account& account, const Grant& grant,
                            const Subject& subject) {
  JsonArray notices;
  std::vector<access::ColumnChoice> choices = grant.limits.columns;
  choices.append_range(std::views::keys(grant.limits.masks));
  for (const access::ColumnChoice& choice : choices) {
    if (choice.tag.empty() || FIRN_TRY(authz::AnyColumnHasTag(call.database(), choice.tag)))
      continue;
    notices.emplace_back(fmt::format(
        "no column has the tag {} yet; `firn table annotate --column-tag` gives one", choice.tag));
  }
  authz::VisibleCatalog view(call.catalog(), FIRN_TRY(RightsOf(call, account)));
  const access::Resource resource = FIRN_TRY(subject.Resolve(view));
  const access::Decision reads = access::Authorize(view.rights(), kReadRows.first(), resource);
  if (reads.ground == access::Decision::Ground::kDenied) {
    notices.emplace_back(access::Explain(reads, kReadRows.first()) + ", and that wins");
  } else if (grant.limits.empty() && !reads.limits.empty()) {
    notices.emplace_back(fmt::format("the limits of another grant, to {}, still hold",
                                     reads.limits[0]->account_name));
  }
  if (!grant.limits.empty()) {
    for (const std::string& writer : FIRN_TRY(WritersAmong(call, account, subject)))
      notices.emplace_back(writer);
  }
  return notices;
}

Result<std::vector<const access::Action*>> ActionsMeant(std::string_view name,
                                                        const Subject& subject) {
  const auto listed = [](Actions actions) { return std::ranges::to<std::vector>(actions.items()); };
  if (name == "admin") return listed("firn:Grant");
  if (name == "write" && !subject.volume.empty()) return listed("firn:WriteVolume");
  if (name == "read" && !subject.volume.empty()) return listed("firn:ReadVolume");
  if (name == "write") return listed(subject.table ? access::kToWrite : "CreateTable");
  if (name == "read" && subject.target.scope == Scope::kAudit) return listed("firn:ReadAudit");
  if (name == "read") return listed(kReadRows);
  Consume(name, "s3tables:");
  for (const access::Action& action : access::kActions) {
    if (EqualsIgnoringCase(action.name, name)) return listed(Actions(action));
  }
  return Invalid("'{}' is not read, write, admin, or an action such as GetTableData", name);
}

}  // namespace

Reply PutGrant(const Call& call) {
  const Json options =
      FIRN_TRY(OptionsOf(call, {"principal", "level", "table", "namespace", "tag", "volume",
                                "scope", "rows", "columns", "masks", "replace", "lift_limits"}));
  const Subject subject = FIRN_TRY(
      Subject::Of(call, options, "firn:Grant PutTablePolicy", "firn:Grant PutTableBucketPolicy"));
  const access::Account account = FIRN_TRY(GranteeOf(call, options));
  Grant grant{account.id, account.name, subject.target};
  grant.level = FIRN_TRY(access::ParseLevel(FIRN_TRY(Get<std::string>(options, "level"))));
  if (subject.target.scope == Scope::kAudit && grant.level != Level::kRead)
    return Invalid("the audit log can only be read");
  const bool lifts_limits = FIRN_TRY(GetOr(options, "lift_limits", false));
  const std::vector<Grant> replaced = FIRN_TRY(ReplacedBy(call, grant, lifts_limits));
  const Grant* earlier = replaced.empty() ? nullptr : replaced.data();
  grant.limits = FIRN_TRY(LimitsOf(call, options, subject, grant, earlier));
  grant.created_ms = call.context().clock.NowMs();
  grant.created_by = call.principal().name;
  JsonObject json = FIRN_TRY(GrantJson(call, grant, subject, true));
  if (earlier != nullptr && ToJson(earlier->limits) != ToJson(grant.limits))
    json["replaced"] = FIRN_TRY(GrantJson(call, *earlier, subject, true));
  JsonArray notices = FIRN_TRY(CheckLifts(
      call, {.accounts = {account}, .added = {grant}, .removed = replaced}, lifts_limits));
  FIRN_TRY(call.catalog().grants.Put(grant, replaced));
  call.authorizer.Note("grant", json);
  for (const Json& more : NoticesOn(call, account, grant, subject).value_or(JsonArray()))
    notices.push_back(more);
  json["notices"] = std::move(notices);
  return http::JsonResponse(json);
}

Reply RevokeGrants(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(
      call, {"principal", "level", "table", "namespace", "tag", "volume", "scope", "lift_limits"}));
  const Subject subject = FIRN_TRY(
      Subject::Of(call, options, "firn:Revoke PutTablePolicy", "firn:Revoke PutTableBucketPolicy"));
  const access::Account account = FIRN_TRY(GranteeOf(call, options));
  const auto level = FIRN_TRY(GetOptional<std::string>(options, "level"));
  if (level) FIRN_TRY(access::ParseLevel(*level));
  std::vector<Grant> grants = FIRN_TRY(call.catalog().grants.Of(account.id));
  std::erase_if(grants, [&](const Grant& grant) {
    return grant.target != subject.target || (level && NameOf(grant.level) != *level);
  });
  if (grants.empty()) {
    return NotFound("{} has no such grant; `firn access list` shows those that there are",
                    account.name);
  }
  JsonArray revoked;
  for (const Grant& grant : grants)
    revoked.emplace_back(FIRN_TRY(GrantJson(call, grant, subject, true)));
  JsonArray notices = FIRN_TRY(CheckLifts(call, {.accounts = {account}, .removed = grants},
                                          FIRN_TRY(GetOr(options, "lift_limits", false))));
  FIRN_TRY(call.catalog().grants.Remove(grants));
  call.authorizer.Note("revoked", revoked);

  authz::VisibleCatalog view(call.catalog(), FIRN_TRY(RightsOf(call, account)));
  const access::Resource resource = FIRN_TRY(subject.Resolve(view));
  if (const auto still = access::Authorize(view.rights(), kReadRows.first(), resource);
      still.allowed() && notices.empty()) {
    notices.emplace_back(fmt::format("{} can still read it, as {}", account.name,
                                     access::Explain(still, kReadRows.first())));
  }
  return http::JsonResponse(JsonObject{{"revoked", revoked}, {"notices", notices}});
}

// The caller's own, and those on what the caller is an admin of.
Reply ListGrants(const Call& call) {
  authz::VisibleCatalog& view = call.view();
  const std::string_view only = call.request.query.Get("principal");
  JsonArray grants;
  for (const Grant& grant : FIRN_TRY(call.catalog().grants.All())) {
    if (!only.empty() && grant.account_name != only) continue;
    const std::optional<Subject> subject = FIRN_TRY(Subject::Of(call, grant.target));
    if (!subject || subject->space.bucket != call.space().bucket) continue;
    const bool is_admin = grant.target.scope == Scope::kAudit
                              ? view.Allows("firn:Explain", {})
                              : view.Allows("firn:Explain", FIRN_TRY(subject->Resolve(view)));
    if (is_admin ||
        std::ranges::contains(view.rights().grants, grant.account_id, &Grant::account_id))
      grants.emplace_back(FIRN_TRY(GrantJson(call, grant, *subject, is_admin)));
  }
  return http::JsonResponse(JsonObject{{"grants", std::move(grants)}});
}

Reply ExplainAccess(const Call& call) {
  const Json options = FIRN_TRY(
      OptionsOf(call, {"principal", "action", "groups", "table", "namespace", "volume", "scope"}));
  const std::string name = FIRN_TRY(Get<std::string>(options, "principal"));
  const auto groups = FIRN_TRY(GetOptionalList(options, "groups", As<std::string>));
  const bool is_self = name == call.principal().name && groups.empty();
  const Subject subject =
      FIRN_TRY(is_self ? Subject::Of(call, options, "firn:ReadRows", "ListTables")
                       : Subject::Of(call, options, "firn:Explain", "firn:Explain"));
  Result<access::Account> account = call.catalog().directory.Find(name);
  // Someone whom only the issuer knows.
  if (Is(account, ErrorKind::kNotFound) && (is_self || !groups.empty())) account = {{"", name}};
  authz::VisibleCatalog view(
      call.catalog(),
      is_self ? call.view().rights() : FIRN_TRY(RightsOf(call, FIRN_TRY(account), groups)));
  const access::Resource resource = FIRN_TRY(subject.Resolve(view));
  const auto actions =
      FIRN_TRY(ActionsMeant(FIRN_TRY(Get<std::string>(options, "action")), subject));

  bool allowed = true;
  JsonArray checks;
  JsonArray limits;
  for (const access::Action* action : actions) {
    const access::Decision decision = subject.IsInBucket() && !subject.table
                                          ? FIRN_TRY(view.Decide(*action, subject.space))
                                          : access::Authorize(view.rights(), *action, resource);
    allowed = allowed && decision.allowed();
    checks.emplace_back(JsonObject{{"action", action->PolicyName()},
                                   {"allowed", decision.allowed()},
                                   {"reason", access::Explain(decision, *action)}});
    if (decision.limits.empty() || !limits.empty()) continue;
    for (const Grant* grant : decision.limits) {
      if (const auto on = FIRN_TRY(Subject::Of(call, grant->target)))
        limits.emplace_back(FIRN_TRY(GrantJson(call, *grant, *on, !is_self)));
    }
  }
  return http::JsonResponse(JsonObject{
      {"principal", name}, {"allowed", allowed}, {"checks", checks}, {"limits", limits}});
}

}  // namespace firn::api::own
