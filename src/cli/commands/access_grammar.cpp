#include "access/grants.h"
#include "cli/commands/access.h"
#include "cli/grammar.h"

namespace firn::cli {
namespace {

void AddLiftFlag(Grammar& g, CLI::App& command) {
  g.Flag(command, "--lift-limits", "lift_limits", "Go on even if a limited reader then sees more");
}

void AddUsers(Grammar& g) {
  CLI::App& user = g.AddGroup("user", "Add and remove users, and change their keys");
  CLI::App& add = g.AddRequest(user, "add", "Add a user, and print its keys once", "POST", "/users",
                               RenderUser);
  g.Field(add, "NAME", "name", "TEXT", "With --oidc, as the issuer's tokens have it")->required();
  g.List(add, "--group", "groups", "NAME", "Put it in this group");
  g.Flag(add, "--oidc", "oidc", "It signs in through the issuer, and gets no keys");
  g.AddRequest(user, "list", "List the users", "GET", "/users", RenderUsers);
  g.Field(g.AddRequest(user, "rotate", "Give a user new keys, and end the old ones", "POST",
                       "/users/NAME/rotate", RenderUser),
          "--grace", "grace", "DURATION", "Let the old ones work for this long");
  g.Field(g.AddRequest(user, "revoke", "End a user's keys, with their tokens and vended keys",
                       "POST", "/users/NAME/revoke", RenderUser),
          "--key", "key", "ACCESS_KEY", "Only this one");
  g.AddRequest(user, "remove", "Remove a user, with its keys and grants", "DELETE", "/users/NAME",
               RenderRemoval);
  g.AddRequest(g.app, "whoami", "Show whose keys or token these are", "GET", "/whoami",
               RenderCaller);
}

void AddGroups(Grammar& g) {
  CLI::App& group = g.AddGroup("group", "Add and remove groups, and change their members");
  g.Field(g.AddRequest(group, "add", "Add a group", "POST", "/groups", RenderGroup), "NAME", "name",
          "TEXT", "An issuer's token that claims this name is in it")
      ->required();
  g.AddRequest(group, "list", "List the groups", "GET", "/groups", RenderGroups);
  CLI::App& members = g.AddRequest(group, "members", "Change a group's members", "POST",
                                   "/groups/NAME/members", RenderGroup);
  g.List(members, "--add", "add", "USER", "Put a user in it")->delimiter(',');
  g.List(members, "--remove", "remove", "USER", "Take a user out")->delimiter(',');
  AddLiftFlag(g, members);
  AddLiftFlag(g, g.AddRequest(group, "remove", "Remove a group, with its grants", "DELETE",
                              "/groups/NAME", RenderRemoval));
}

// A command about a user or group, and a table or something wider.
CLI::App& AddOnTarget(Grammar& g, CLI::App& parent, const std::string& name,
                      const std::string& help, const char* path, const Renderer& render) {
  CLI::App& command = g.AddRequest(parent, name, help, "POST", path, render);
  g.Field(command, "USER", "principal", "NAME", "A user or a group")->required();
  return command;
}

void AddTarget(Grammar& g, CLI::App& command, bool with_tags) {
  const std::string group = "In place of TABLE (or --bucket alone, for all of that)";
  g.Field(command, "TABLE", "table", "TEXT", "namespace.table, or a view");
  g.Field(command, "--namespace", "namespace", "NAME", "It, and all in and below it")->group(group);
  g.Field(command, "--volume", "volume", "NAME", "A volume")->group(group);
  if (with_tags) {
    g.Field(command, "--tag", "tag", "KEY[=VALUE]", "The bucket's tables that have this tag")
        ->group(group);
  }
  for (const auto& [scope, help] :
       {std::pair("all", "The whole server"), {"audit", "The audit log"}}) {
    command
        .add_flag_callback(
            fmt::format("--{}", scope), [&g, scope] { g.request["scope"] = scope; }, help)
        ->group(group);
  }
  command.get_option("--all")->excludes("--audit");
}

// After all arguments, so that --bucket is known wherever it stood.
void CheckTarget(Grammar& g) {
  JsonObject& request = g.request;
  // `firn revoke USER TABLE` leaves the level out.
  if (const std::string level = Text(request, "level");
      level.contains('.') && !request.contains("table")) {
    request["table"] = level;
    request.erase("level");
  }
  if (request.contains("level") && !access::ParseLevel(Text(request, "level")))
    throw CLI::ValidationError("LEVEL", "it must be read, write, admin or limit");
  const size_t targets = request.count("table") + request.count("namespace") +
                         request.count("tag") + request.count("volume") + request.count("scope");
  if (targets == 0 && g.global.bucket_is_explicit) {
    request["scope"] = "bucket";
  } else if (targets != 1 || (request.contains("scope") && g.global.bucket_is_explicit)) {
    throw CLI::ValidationError(
        "name one TABLE, or one of --namespace, --bucket, --tag, --volume, --all and --audit");
  }
}

void AddReview(Grammar& g, CLI::App& access) {
  CLI::App& review = g.AddOnTable(
      access, "review", "List a table's new columns, or let readers with masks by tag see them",
      [&g](Session& session, const wire::TableRef& table) {
        client::Client& client = session.client();
        return session.ShowReply(
            g.request.empty() ? client.Show(table, "") : client.Do(table, "review", g.request),
            RenderReview);
      });
  CLI::Option* columns =
      g.List(review, "COLUMN", "columns", "NAME", "Those that have the tags they need")
          ->allow_extra_args();
  g.Flag(review, "--all", "all", "All that wait");
  columns->excludes("--all");
}

void AddGrants(Grammar& g) {
  CLI::App& grant = AddOnTarget(g, g.app, "grant", "Let a user or group read, write or administer",
                                "BUCKET/grants", RenderGrant);
  g.Field(grant, "LEVEL", "level", "TEXT", "read, write or admin; or limit, which gives no access")
      ->required()
      ->check(Among({"read", "write", "admin", "limit"}));
  AddTarget(g, grant, true);
  grant.option_defaults()->group("Limits on read; a COLUMN may be tag:KEY[=VALUE]");
  g.Field(grant, "--rows", "rows", "EXPR", "Only these, as in \"owner = current_user()\"");
  g.List(grant, "--columns", "columns", "A,B", "Only these")->delimiter(',');
  g.List(grant, "--mask", "masks", "COLUMN=MASK", "null, hash or last4")->delimiter(',');
  g.Flag(grant, "--lift-limits", "lift_limits",
         "Keep none of the grant's earlier limits, and go on even if a reader then sees more");

  CLI::App& revoke = AddOnTarget(g, g.app, "revoke", "Take a grant back", "BUCKET/grants/revoke",
                                 RenderRevocation);
  g.Field(revoke, "LEVEL", "level", "TEXT", "read, write, admin or limit (default: all)");
  AddTarget(g, revoke, true);
  AddLiftFlag(g, revoke);

  CLI::App& access = g.AddGroup("access", "See who may do what, and why");
  CLI::App& explain = AddOnTarget(g, access, "explain", "Say why a request would pass or fail",
                                  "BUCKET/grants/explain", RenderExplanation);
  g.Field(explain, "ACTION", "action", "TEXT", "read, write, admin, or one such as DeleteTable")
      ->required();
  AddTarget(g, explain, false);
  g.List(explain, "--group", "groups", "NAME", "As if the user's token claimed this group");
  g.Field(g.AddRequest(access, "list", "List the grants", "GET", "BUCKET/grants", RenderGrants),
          "USER", "principal", "TEXT", "Only this user's or group's");
  AddReview(g, access);
  g.app.callback([&g, &grant, &revoke, &explain] {
    if (grant.parsed() || revoke.parsed() || explain.parsed()) CheckTarget(g);
  });
}

}  // namespace

void AddAccessCommands(Grammar& grammar) {
  AddUsers(grammar);
  AddGroups(grammar);
  AddGrants(grammar);
  CLI::App& encryption = grammar.AddGroup("encryption", "Manage the key of encrypted tables");
  grammar.Flag(grammar.AddRequest(encryption, "rotate",
                                  "Add a key to the key file, and put every table under it", "POST",
                                  "/encryption/rotate", RenderRotation),
               "--no-new-key", "new_key", "Use the line that you have added to the file", false);
}

void AddSecurityOptions(CLI::App& serve, server::Options& options) {
  serve.option_defaults()->group("Security");
  const auto add = [&](const char* name, auto& target, const char* type, const char* help) {
    return AddSetting(serve, name, target, type, help)->capture_default_str();
  };
  add("--tls-cert", options.tls_certificate, "FILE", "Serve TLS with this certificate, in PEM");
  add("--tls-key", options.tls_key, "FILE", "Its private key, in PEM");
  AddSwitch(serve, "--allow-plain-http", options.allow_plain_http,
            "Listen beyond loopback without TLS");
  add("--encryption-key", options.encryption_key, "FILE",
      "Encrypt new tables in the folder, under the keys in this file");
  access::IssuerOptions& issuer = options.issuer;
  add("--oidc-issuer", issuer.url, "URL", "Take this issuer's tokens");
  add("--oidc-audience", issuer.audience, "TEXT", "The audience that they must be for");
  add("--oidc-jwks-url", issuer.jwks_url, "URL", "The issuer's keys (default: as it says)");
  add("--oidc-user-claim", issuer.user_claim, "CLAIM", "Names the user");
  add("--oidc-groups-claim", issuer.groups_claim, "CLAIM", "Lists the user's groups");
  const auto range = CLI::Range(1, 100'000'000).description("");
  add("--rate-limit", options.quota.per_second, "N", "Requests a second, for each user but root")
      ->check(range);
  add("--concurrency-limit", options.quota.at_once, "N",
      "Requests under way, for each user but root")
      ->check(range);
}

}  // namespace firn::cli
