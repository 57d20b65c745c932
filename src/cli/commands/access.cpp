#include "cli/commands/access.h"

#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

std::string Line(std::string text) { return Columns({{std::move(text)}}); }

std::string KeysOf(const Json& user) {
  if (IsSet(user, "oidc")) return "(through the issuer)";
  if (Items(user, "keys").empty()) return "(none)";
  return Joined(Items(user, "keys"), [](const Json& key) {
    const bool ends = Find(key, "expires_at") != nullptr;
    return Text(key, "access_key") + (ends ? " until " + Moment(key, "expires_at") : "");
  });
}

std::string UserTable(const JsonArray& users) {
  std::vector<Cells> rows{{"USER", "GROUPS", "KEYS"}};
  for (const Json& user : users)
    rows.push_back({Text(user, "name"), Joined(Items(user, "groups")), KeysOf(user)});
  return Columns(rows);
}

std::string GroupTable(const JsonArray& groups) {
  std::vector<Cells> rows{{"GROUP", "MEMBERS"}};
  for (const Json& group : groups) {
    rows.push_back({Text(group, "name"), Joined(Items(group, "members"))});
    if (Items(group, "token_members").empty()) continue;
    rows.back().push_back(Joined(Items(group, "token_members")));
    rows.front().resize(rows.back().size(), "BY TOKEN");
  }
  return Columns(rows);
}

std::string TargetOf(const Json& grant) {
  const std::string scope = Text(grant, "scope");
  if (scope == "all") return "the whole server";
  if (scope == "audit") return "the audit log";
  return scope == "tag" ? "tables tagged " + Text(grant, "on") : scope + ' ' + Text(grant, "on");
}

std::string LimitsOf(const Json& grant) {
  std::string text;
  for (const auto& [label, value] : {std::pair("rows", Text(grant, "rows")),
                                     {"columns", Joined(Items(grant, "columns"))},
                                     {"masks", Joined(Items(grant, "masks"))}}) {
    if (!value.empty()) text += fmt::format("{}{}: {}", text.empty() ? "" : "; ", label, value);
  }
  return text.empty() && IsSet(grant, "limited") ? "limited" : text;
}

std::string Sentence(const Json& grant, std::string_view verb) {
  const std::string limits = LimitsOf(grant);
  return fmt::format("{} {} {} on {}{}", Text(grant, "principal"), verb, Text(grant, "level"),
                     TargetOf(grant), limits.empty() ? "" : " (" + limits + ")");
}

std::string Notices(const Json& reply) {
  std::string text;
  for (const Json& notice : Items(reply, "notices"))
    text += Line("Note: " + std::string(notice.as_string()));
  return text;
}

}  // namespace

std::string RenderUser(const Json& user) {
  if (Find(user, "secret_key") == nullptr) return UserTable(JsonArray(1, user));
  return Line(fmt::format("# The keys of {}. The secret is shown only now.", Text(user, "name"))) +
         fmt::format("export FIRN_ACCESS_KEY={}\nexport FIRN_SECRET_KEY={}\n",
                     Text(user, "access_key"), Text(user, "secret_key"));
}

std::string RenderUsers(const Json& reply) { return UserTable(Items(reply, "users")); }
std::string RenderGroup(const Json& group) {
  return GroupTable(JsonArray(1, group)) + Notices(group);
}

std::string RenderGroups(const Json& reply) {
  return Items(reply, "groups").empty() ? "No groups yet.\n" : GroupTable(Items(reply, "groups"));
}

std::string RenderRemoval(const Json& reply) {
  return Line(fmt::format("Removed {}, with its grants.", Text(reply, "name"))) + Notices(reply);
}

std::string RenderCaller(const Json& reply) {
  const std::string groups = Joined(Items(reply, "groups"));
  return Line(Text(reply, "name") + (groups.empty() ? "" : ", in " + groups));
}

std::string RenderGrant(const Json& grant) {
  const Json* replaced = Find(grant, "replaced");
  return Line(Sentence(grant, "has")) +
         (replaced == nullptr ? "" : Line("Note: its limits were " + LimitsOf(*replaced))) +
         Notices(grant);
}

std::string RenderRevocation(const Json& reply) {
  std::string text;
  for (const Json& grant : Items(reply, "revoked")) text += Line(Sentence(grant, "no longer has"));
  return text + Notices(reply);
}

std::string RenderGrants(const Json& reply) {
  if (Items(reply, "grants").empty()) return "No grants.\n";
  std::vector<Cells> rows{{"WHO", "LEVEL", "ON", "BY", "LIMITS"}};
  for (const Json& grant : Items(reply, "grants")) {
    rows.push_back({Text(grant, "principal"), Text(grant, "level"), TargetOf(grant),
                    Text(grant, "granted_by"), LimitsOf(grant)});
  }
  return Columns(rows);
}

std::string RenderExplanation(const Json& reply) {
  const auto word = [](const Json& json) { return IsSet(json, "allowed") ? "allowed" : "denied"; };
  std::vector<Cells> rows;
  for (const Json& check : Items(reply, "checks"))
    rows.push_back(
        {"", Text(check, "action"), fmt::format("{}: {}", word(check), Text(check, "reason"))});
  for (const Json& grant : Items(reply, "limits"))
    rows.push_back({"", "Limit", Sentence(grant, "has")});
  return Line(fmt::format("{} is {}{}", Text(reply, "principal"), word(reply),
                          Items(reply, "limits").empty() || !IsSet(reply, "allowed")
                              ? ""
                              : ", with limits, and so only through SQL and MCP")) +
         Columns(rows);
}

std::string RenderReview(const Json& table) {
  const std::string reviewed = Joined(Items(table, "reviewed_columns"));
  const std::string waiting = Joined(Items(table, "unreviewed_columns"));
  const std::string done = reviewed.empty() ? "" : Line("Reviewed: " + reviewed);
  if (waiting.empty())
    return done + Line(fmt::format("No column of {} waits for review.", TableName(table)));
  return done + Line("Waiting for review: " + waiting) +
         "Tag those that need a mask with `firn table annotate --column-tag`, then name the others "
         "here, or pass --all.\n";
}

std::string RenderRotation(const Json& reply) {
  return fmt::format(
      "Put {} under the key {}, the key file's last line. Back the file up now.\nIts other lines "
      "are "
      "needed only for older backups.\n",
      Counted(reply, "tables", "table"), Text(reply, "key_id"));
}

}  // namespace firn::cli
