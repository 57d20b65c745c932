#include "cli/commands/stream.h"
#include "cli/grammar.h"

namespace firn::cli {
namespace {

void AddNewStreamCommand(Grammar& g, CLI::App& group) {
  const auto stream = std::make_shared<NewStream>();
  CLI::App& add =
      g.AddClient(group, "add", "Follow a database, a topic or a folder, with each change once",
                  [&g, stream](Session& s) { return AddStream(s, *stream, g.request); });
  g.Field(add, "NAME", "name", "TEXT", "A name of your own for the stream")->required();
  add.add_option("TARGET", stream->target, "namespace.table, or with --postgres a namespace")
      ->required();
  g.Field(add, "--commit-every", "commit_every", "DURATION",
          "How long a change may wait (default 5s, and 500ms for PostgreSQL)");
  g.Field(
      add, "--from", "from", "WHERE",
      "For a topic or files: earliest (the default), latest, a time, or offsets as in 0:17,1:40");
  add.add_option("--set", stream->settings,
                 "A setting of the source's client: libpq, librdkafka or S3")
      ->type_name("KEY=VALUE")
      ->allow_extra_args(false);
  add.add_option("--config", stream->settings_file,
                 "A file of such settings, which keeps secrets off the command line")
      ->type_name("FILE");

  add.option_defaults()->group("From PostgreSQL");
  g.Field(add, "--postgres", "postgres", "URL",
          "As the server reaches it. PGUSER and PGPASSWORD fill it in");
  g.Field(add, "--tables", "tables", "LIST",
          "As in 'orders, sales.*, customers(id, city)' (default: all that have a key)");
  add.option_defaults()->group("From Kafka");
  g.Field(add, "--brokers", "brokers", "HOST:PORT,…", "As the server reaches them");
  g.Field(add, "--topic", "topic", "NAME", "The topic");
  g.Field(add, "--topic-pattern", "topic_pattern", "REGEX",
          "Every topic that matches, new ones too");
  g.Field(add, "--registry", "registry", "URL", "A schema registry, for Avro and Protobuf");
  g.List(add, "--kafka-columns", "kafka_columns", "A,B",
         "Columns for any of key, headers, time, topic, partition and offset")
      ->delimiter(',');
  add.option_defaults()->group("From files");
  g.Field(add, "--files", "files", "GLOB",
          "As in '/data/in/*.csv' or 's3://bucket/logs/**/*.json.gz'");
  add.option_defaults()->group("Rows of a topic or of files, as in `firn load`");
  AddLoadOptions(g, add, formats::kForStream | formats::kForFiles);
}

}  // namespace

void AddStreamCommands(Grammar& g) {
  CLI::App& stream = g.AddGroup("stream", "Have the server follow databases, topics and folders");
  AddNewStreamCommand(g, stream);
  g.AddRequest(stream, "list", "List the streams, with their lag", "GET", "BUCKET/streams",
               RenderStreams);
  g.AddRequest(stream, "show", "Show one, with its tables or its bad files", "GET",
               "BUCKET/streams/NAME", RenderStream);
  CLI::App& verify = g.AddClient(stream, "verify", "Compare a followed database with its source",
                                 [&g](Session& s) { return VerifyStream(s, g.choice, g.request); });
  verify.add_option("NAME", g.choice)->required();
  g.List(verify, "--tables", "tables", "A,B", "Only these")->delimiter(',');
  g.AddRequest(stream, "pause", "Stop it until it is resumed", "POST", "BUCKET/streams/NAME/pause",
               RenderStream);
  CLI::App& resume = g.AddRequest(stream, "resume", "Let it go on", "POST",
                                  "BUCKET/streams/NAME/resume", RenderStream);
  g.Field(resume, "--from", "from", "WHERE",
          "earliest, latest, a time, or offsets as in 0:17,1:40 (default: where the table has "
          "got to)");
  g.Field(resume, "--skip", "skip", "WHERE..WHERE",
          "Leave out the records between two such places, and load those before and after");
  g.List(resume, "--tables", "tables", "A,B",
         "Of a database: copy these again (default: those that have stopped)")
      ->delimiter(',');
  CLI::App& remove = g.AddRequest(stream, "remove", "Forget it, and drop its slot; its rows stay",
                                  "DELETE", "BUCKET/streams/NAME", RenderStream);
  g.Flag(remove, "--force", "force", "Even if the database cannot be reached");
}

}  // namespace firn::cli
