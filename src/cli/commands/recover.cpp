#include "cli/commands/recover.h"

#include "base/units.h"
#include "cli/terminal/layout.h"
#include "server/offline.h"

namespace firn::cli {
namespace {

std::string AndVolumes(const Json& report) {
  const int64_t volumes = Number(report, "volumes");
  return volumes == 0 ? "" : " and " + Count(volumes, "volume");
}

Result<JsonObject> WithoutServer(
    const GlobalOptions& global,
    const std::function<Result<JsonObject>(const server::DataFolder&)>& work,
    std::string (*render)(const Json&)) {
  const server::DataFolder folder = FolderOf(global);
  const auto [lock, url, pid, pin] = FIRN_TRY(server::FolderLock::Acquire(folder));
  if (!lock)
    return Invalid("a firn server (process {}, at {}) is using {}; stop it first", pid, url,
                   folder.root.string());
  JsonObject report = FIRN_TRY(work(folder));
  fmt::print("{}", global.json ? PrettyJson(report) + '\n' : render(report));
  return report;
}

std::string RenderRecovery(const Json& report) {
  const auto count = [&](std::string_view noun) {
    return Count(Number(report, fmt::format("{}s", noun)), noun);
  };
  std::string text =
      fmt::format("Recovered {}, {}, {}, {} and {} from {}\n", count("table") + AndVolumes(report),
                  count("view"), count("namespace"), count("bucket"), count("user"),
                  Printable(Text(report, "storage")));
  if (const JsonArray& rolled = Items(report, "rolled_forward"); !rolled.empty())
    text += fmt::format("Found later commits of {}\n", Printable(Joined(rolled)));
  for (const Json& problem : Items(report, "problems"))
    text += Printable(problem.as_string().c_str()) + '\n';
  if (!report.at("keys_kept").as_bool())
    text +=
        "The next start sets root's keys anew. Other users need `firn user rotate`, and peers "
        "`firn peer add`.\n";
  return text;
}

std::string RenderMigration(const Json& report) {
  return fmt::format(
      "Moved {} to PostgreSQL, which this data folder now uses.\nDelete {} once the server runs "
      "well.\n",
      Counted(report, "rows", "row"), Printable(Text(report, "old_database")));
}

std::string RenderRelocation(const Json& report) {
  std::string text = fmt::format(
      "Moved {} with {} to {}\nDelete {} and any cold store once the server runs well: `erase` "
      "does not reach them.\n",
      Counted(report, "tables", "table") + AndVolumes(report), Counted(report, "files", "file"),
      Printable(Text(report, "storage")), Printable(Text(report, "old_files")));
  if (const int64_t untiered = Number(report, "tables_untiered"); untiered > 0)
    text += fmt::format("The store does not take INTELLIGENT_TIERING, so {} became STANDARD.\n",
                        Count(untiered, "table"));
  return text;
}

}  // namespace

Status Recover(const GlobalOptions& global, const server::Options& options,
               const std::vector<std::string>& chosen) {
  const JsonObject report = FIRN_TRY(WithoutServer(
      global,
      [&](const auto& folder) {
        return server::Recover(folder, options, {std::from_range, chosen});
      },
      RenderRecovery));
  const int64_t problems = std::ssize(report.at("problems").as_array());
  if (problems == 0) return {};
  return Invalid(
      "the catalog is rebuilt and can be served, but with {}; restore the missing files, and "
      "recover again",
      Count(problems, "problem"));
}

Status Migrate(const GlobalOptions& global, const std::string& url) {
  FIRN_TRY(WithoutServer(
      global, [&](const auto& folder) { return server::Migrate(folder, url); }, RenderMigration));
  return {};
}

Status Relocate(const GlobalOptions& global, const std::string& uri) {
  FIRN_TRY(WithoutServer(
      global, [&](const auto& folder) { return server::Relocate(folder, uri); }, RenderRelocation));
  return {};
}

}  // namespace firn::cli
