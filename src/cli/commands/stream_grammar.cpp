#include "cli/commands/stream.h"
#include "cli/grammar.h"

namespace firn::cli {

void AddStreamCommands(Grammar& g) {
  CLI::App& stream = g.AddGroup("stream", "Have the server copy Kafka topics into tables");
  CLI::App& add = g.AddClient(
      stream, "add", "Copy a topic of JSON records into a table, each once",
      [&g](Session& s) { return AddStream(s, *g.table_ref, g.request, g.choice, g.words); });
  g.Field(add, "NAME", "name", "TEXT",
          "A stream that is added again under its name goes on where it was")
      ->required();
  g.TakeTable(add)->required();
  g.Field(add, "--brokers", "brokers", "HOST:PORT,…", "As the server reaches them")->required();
  g.Field(add, "--topic", "topic", "NAME", "The topic")->required();
  g.Field(add, "--from", "from", "WHERE",
          "earliest (the default), latest, a time, or offsets as in 0:17,1:40");
  g.Field(add, "--commit-every", "commit_every", "DURATION",
          "How long a record may wait (default 5s)");
  add.add_option("--set", g.words, "A setting of librdkafka's, as for SASL or TLS")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add.add_option("--config", g.choice,
                 "A file of such settings, which keeps secrets off the command line")
      ->type_name("FILE");
  AddLoadOptions(g, add, formats::kForStream);

  g.AddRequest(stream, "list", "List the streams, with their lag", "GET", "BUCKET/streams",
               RenderStreams);
  g.AddRequest(stream, "pause", "Stop it until it is resumed", "POST", "BUCKET/streams/NAME/pause",
               RenderStream);
  CLI::App& resume = g.AddRequest(stream, "resume", "Let it go on", "POST",
                                  "BUCKET/streams/NAME/resume", RenderStream);
  g.Field(resume, "--from", "from", "WHERE",
          "earliest, latest, a time, or offsets as in 0:17,1:40 (default: where the table has "
          "got to)");
  g.Field(resume, "--skip", "skip", "WHERE..WHERE",
          "Leave out the records between two such places, and load those before and after");
  g.AddRequest(stream, "remove", "Forget it; its rows stay", "DELETE", "BUCKET/streams/NAME",
               RenderStream);
}

}  // namespace firn::cli
