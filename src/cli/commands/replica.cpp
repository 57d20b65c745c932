#include "cli/commands/replica.h"

#include "cli/terminal/layout.h"

namespace firn::cli {

Status ChangeReplication(Session& session, const std::optional<wire::TableRef>& table,
                         const JsonObject& change) {
  client::Client& client = session.client();
  return session.ShowReply(table ? client.Do(*table, "replication", change)
                                 : client.OfBucket("POST", "/replication", change),
                           [&](const Json& rule) -> std::string {
                             const char* owner = table ? "table" : "bucket";
                             if (Items(rule, "destinations").empty())
                               return fmt::format("The {} has no rule of its own now.\n", owner);
                             return fmt::format("The {} is copied to {}\n{}\n", owner,
                                                Printable(Joined(Items(rule, "destinations"))),
                                                session.has_own_server()
                                                    ? "That starts with the server."
                                                    : "`firn status` shows the lag.");
                           });
}

std::string RenderPeers(const Json& reply) {
  if (Items(reply, "peers").empty()) return "No peers.\n";
  std::vector<Cells> rows{{"PEER", "URL", "ACCESS KEY"}};
  for (const Json& peer : Items(reply, "peers"))
    rows.push_back({Text(peer, "name"), Text(peer, "url"), Text(peer, "access_key")});
  return Columns(rows);
}

}  // namespace firn::cli
