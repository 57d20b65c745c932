#include "cli/commands/replica.h"
#include "cli/grammar.h"

namespace firn::cli {

void AddReplicaCommands(Grammar& g) {
  CLI::App& replica =
      g.AddGroup("replica", "Keep read-only copies in other buckets, or on other servers");
  for (const auto& [name, flag, help] :
       {std::tuple("add", "--to",
                   "Copy a table, or without one every table of the bucket, and keep it up"),
        {"remove", "--from", "Stop copying; the replica stays as it is"}}) {
    CLI::App& command = g.AddClient(replica, name, help, [&g](Session& s) {
      return ChangeReplication(s, g.table_ref, g.request);
    });
    g.TakeTable(command);
    g.List(command, flag, name, "[PEER/]BUCKET", "A bucket of this server, or of a peer")
        ->required();
  }
  g.AddRequest(replica, "promote", "Make a replica writable, for good", "POST", "TABLE/promote",
               [](const Json& reply) {
                 return Printable(TableName(reply)) + " is writable now, and follows no source.\n";
               });

  CLI::App& peer = g.AddGroup("peer", "Name the other firn servers that take replicas");
  CLI::App& add = g.AddRequest(peer, "add", "Add a peer, or change its URL or keys", "POST",
                               "/peers", RenderPeers);
  g.Field(add, "NAME", "name", "TEXT", "It stands as the region in its buckets' ARNs")->required();
  g.Field(add, "URL", "url", "TEXT", "As in https://firn.example.com")->required();
  g.Field(add, "--access-key", "access_key", "KEY", "Of an admin of the buckets there")
      ->envname("FIRN_PEER_ACCESS_KEY")
      ->required();
  g.Field(add, "--secret-key", "secret_key", "KEY", "Better given as the variable")
      ->envname("FIRN_PEER_SECRET_KEY")
      ->required();
  g.Flag(add, "--allow-plain-http", "allow_plain_http", "Take an http:// URL beyond loopback");
  g.AddRequest(peer, "list", "List the peers", "GET", "/peers", RenderPeers);
  g.AddRequest(peer, "remove", "Forget a peer; copies to it then fail", "DELETE", "/peers/NAME",
               RenderPeers);
}

}  // namespace firn::cli
