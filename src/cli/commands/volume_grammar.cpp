#include "base/units.h"
#include "cli/commands/volume.h"
#include "cli/grammar.h"

namespace firn::cli {
namespace {

Result<int64_t> ParseCache(std::string_view text) {
  const int64_t bytes = FIRN_TRY(ParseSize(text));
  if (bytes >= mount::kLeastCacheBytes) return bytes;
  return Invalid("it must be at least {}", FormatSize(mount::kLeastCacheBytes));
}

Result<int64_t> ParseWait(std::string_view text) {
  const int64_t ms = FIRN_TRY(ParseDuration(text));
  if (ms <= 365 * kDayMs) return ms;
  return Invalid("it must be at most 365d");
}

void AddVolumes(Grammar& g) {
  CLI::App& volume = g.AddGroup("volume", "Make and delete volumes, which hold files");
  CLI::App& create =
      g.AddRequest(volume, "create", "Make a volume", "POST", "/volumes", RenderVolume);
  g.Field(create, "NAME", "name", "TEXT", "Lower-case letters, digits, - and _")->required();
  g.Field(create, "--quota", "quota", "SIZE", "The most that it may hold");
  g.Flag(create, "--adopt", "adopt", "Take the objects that are at its location already");
  g.Flag(create, "--unencrypted", "unencrypted", "Make it on a server that encrypts its tables");
  g.AddRequest(volume, "list", "List the volumes, with their usage", "GET", "/volumes",
               RenderVolumes);
  CLI::App& set = g.AddRequest(volume, "set", "Change a volume's quota, or count its files again",
                               "POST", "/volumes/NAME", RenderVolume);
  g.Field(set, "--quota", "quota", "SIZE", "The most that it may hold, or none");
  g.Flag(set, "--recount", "recount", "Take in what was changed straight in the store");
  CLI::App& remove = g.AddRequest(volume, "delete", "Delete a volume, with its grants", "DELETE",
                                  "/volumes/NAME", RenderVolumeDeletion);
  g.Flag(remove, "--force", "force", "Delete its files too, for good");
}

void AddMount(Grammar& g) {
  const auto request = std::make_shared<MountRequest>();
  CLI::App& command = g.Add(g.app, "mount", "Mount a volume, or the tables, until SIGTERM",
                            [&g, request] { return Mount(g.global, *request); });
  CLI::Option* volume = command.add_option("VOLUME", request->volume, "Its name");
  CLI::Option* folder =
      command.add_option("DIR", request->mount.folder, "An empty folder, made if it is missing")
          ->type_name("DIR");
  CLI::Option* tables =
      command
          .add_option("--tables", request->mount.folder,
                      "In place of those two: each table's schema, history and rows")
          ->type_name("DIR");
  volume->needs(folder)->excludes(tables)->check(
      [](const std::string& name) { return std::string(name.empty() ? "it is empty" : ""); });
  command.parse_complete_callback([volume, tables] {
    if (volume->empty() && tables->empty())
      throw CLI::ValidationError("give VOLUME DIR, or --tables DIR");
  });
  mount::VolumeOptions& files = request->files;
  command.add_flag("--read-only", files.read_only, "Refuse every change");
  CLI::Option* background =
      command.add_flag("--background", request->in_background, "Return once it is mounted");
  command.add_option("--log", request->log, "Where it reports failures in the background")
      ->type_name("FILE")
      ->needs(background);
  command.add_flag("--allow-other", request->mount.allow_other,
                   "Let this machine's other users in, as the modes allow");
  const auto add = [&](const char* name, int64_t& target, auto parse, const char* type,
                       const char* help) {
    AddParsed(command, name, target, parse, help)->type_name(type)->excludes(tables);
  };
  add("--cache", files.cache_bytes, ParseCache, "SIZE", "Memory for files' bytes (default 512MB)");
  add("--spill", files.spill_bytes, ParseSize, "SIZE",
      "Disk for changes that pass the memory (default 16GB)");
  command
      .add_option("--spill-dir", files.spill_folder, "Where that is (default TMPDIR, or /var/tmp)")
      ->type_name("DIR")
      ->excludes(tables);
  add("--refresh", files.refresh_ms, ParseWait, "DURATION",
      "Until a change made straight in the store shows (default 5s)");
  add("--timeout", files.timeout_ms, ParseWait, "DURATION",
      "How long to wait for a server that is away (default 30s)");
}

}  // namespace

void AddVolumeCommands(Grammar& grammar) {
  AddVolumes(grammar);
  AddMount(grammar);
}

}  // namespace firn::cli
