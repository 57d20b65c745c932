#include "cli/commands/volume.h"

#include <fcntl.h>
#include <unistd.h>

#include "cli/commands/inputs.h"
#include "cli/terminal/layout.h"
#include "mount/table_files.h"

namespace firn::cli {
namespace {

std::string VolumeTable(const JsonArray& volumes) {
  std::vector<Cells> rows{{"VOLUME", "FILES", "SIZE", "QUOTA", "LOCATION"}};
  for (const Json& each : volumes) {
    rows.push_back({Text(each, "name"), Figure(each, "files"), Size(each, "bytes"),
                    Find(each, "quota_bytes") == nullptr ? "none" : Size(each, "quota_bytes"),
                    Text(each, "location")});
  }
  return Columns(rows);
}

Result<File> OpenMountLog(const std::string& chosen) {
  constexpr int kFlags = O_WRONLY | O_CREAT | O_APPEND;
  if (!chosen.empty()) return File::Open(chosen, kFlags);
  const Path folder = StateFolder();
  if (!folder.is_absolute() || !MakeFolders(folder)) return File::Open("/dev/null", kFlags);
  return File::Open(folder / "mount.log", kFlags, 0600).or_else([&](const Error&) {
    return File::Open("/dev/null", kFlags);
  });
}

// Returns only in the child. The parent ends once that has written to the result, or has ended.
Result<Descriptor> Fork() {
  int ends[2];
  if (pipe2(ends, O_CLOEXEC) != 0) return Unavailable("cannot make a pipe: {}", ErrnoText());
  const Descriptor waiting(ends[0]);
  Descriptor telling(ends[1]);
  const pid_t child = fork();
  if (child < 0) return Unavailable("cannot start a process: {}", ErrnoText());
  if (child == 0) {
    setsid();
    return telling;
  }
  telling = Descriptor();
  char ready = 0;
  _exit(read(waiting.get(), &ready, 1) == 1 ? 0 : 1);
}

}  // namespace

std::string RenderVolume(const Json& volume) { return VolumeTable(JsonArray(1, volume)); }

std::string RenderVolumes(const Json& reply) {
  return Items(reply, "volumes").empty() ? "No volumes yet.\n"
                                         : VolumeTable(Items(reply, "volumes"));
}

std::string RenderVolumeDeletion(const Json& volume) {
  return fmt::format("Deleted the volume {}, with its files and grants.\n", Text(volume, "name"));
}

Status Mount(const GlobalOptions& global, MountRequest request) {
  std::optional<File> log;
  Descriptor parent;
  if (request.in_background) {
    log = FIRN_TRY(OpenMountLog(request.log));
    parent = FIRN_TRY(Fork());
  }
  Session session = FIRN_TRY(Session::Open(global));
  if (session.has_own_server())
    return Invalid("a mount needs a running server; start `firn serve`, or set FIRN_URL");
  const client::Endpoint& endpoint = session.client().endpoint();
  std::unique_ptr<mount::FileSystem> files;
  if (request.volume.empty()) {
    files = FIRN_TRY(mount::OpenTables(endpoint, global.bucket));
    request.mount.source = "firn:tables";
  } else {
    const Json volume =
        FIRN_TRY(session.client().OfServer("GET", "/volumes/" + PercentEncode(request.volume)));
    if (request.files.spill_folder.empty())
      request.files.spill_folder =
          Environment("TMPDIR").empty() ? "/var/tmp" : Environment("TMPDIR");
    files = FIRN_TRY(mount::OpenVolume(endpoint, Text(volume, "id"), request.files));
    request.mount.source = "firn:" + Text(volume, "name");
  }
  return mount::Serve(*files, request.mount, [&] {
    const JsonObject greeting{{"folder", std::filesystem::absolute(request.mount.folder).string()},
                              {"read_only", files->IsReadOnly()},
                              {"pid", getpid()}};
    fmt::println(
        "{}", global.json
                  ? Serialize(greeting)
                  : fmt::format("{} mounted at {}{}; `kill {}` unmounts.",
                                request.volume.empty() ? "The tables are" : request.volume + " is",
                                Printable(Text(greeting, "folder")),
                                files->IsReadOnly() ? ", read-only" : "", getpid()));
    std::ignore = std::fflush(stdout);
    if (!log) return;
    const Descriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
    dup2(nothing.get(), STDIN_FILENO);
    dup2(log->fd(), STDOUT_FILENO);
    dup2(log->fd(), STDERR_FILENO);
    std::ignore = write(parent.get(), "", 1);
  });
}

}  // namespace firn::cli
