#include "cli/help.h"

#include <algorithm>

namespace firn::cli {
namespace {

using Named = std::pair<std::string_view, std::string_view>;

// Each command's arguments. A test parses them, and fails for a command that has none here.
constexpr Named kExamples[] = {
    {"serve", "--listen 127.0.0.1:9000 --memory 2GB"},
    {"load", "shop.orders orders.csv"},
    {"sql", R"("SELECT count(*) FROM shop.orders")"},
    {"mcp", "--allow-write"},
    {"connect", "spark"},
    {"status", "shop.orders"},
    {"search", "orders --tag tier=gold"},
    {"defaults", "shop --set firn.compaction.quiet-period=1m"},
    {"maintain", "shop.orders --only compact"},
    {"delete", R"(shop.orders --where "city = 'Oslo'")"},
    {"erase", R"(shop.orders --where "id = 7" --dry-run)"},
    {"verify", "shop.orders"},
    {"table list", "--dropped"},
    {"table create", "shop.orders --column 'id long not null' --column 'city string'"},
    {"table rename", "shop.orders archive.orders"},
    {"table describe", "shop.orders"},
    {"table history", "shop.orders"},
    {"table jobs", "shop.orders"},
    {"table noncurrent", "shop.orders"},
    {"table lineage", "shop.orders --limit 5"},
    {"table replay", "shop.orders"},
    {"table rollback", R"(shop.orders "2024-05-01 12:00:00")"},
    {"table tag", "shop.orders audited --keep-for 90d"},
    {"table branch", "shop.orders staging"},
    {"table alter", R"(shop.orders --add-column "note string" --partition-by city)"},
    {"table annotate", R"(shop.orders --owner sales --description "One row for each order")"},
    {"table lock", "shop.orders --until 90d --reason audit"},
    {"table drop", "shop.orders"},
    {"table undrop", "shop.orders"},
    {"stream add", "shop shop --postgres postgresql://db/shop"},
    {"stream list", ""},
    {"stream show", "shop"},
    {"stream verify", "shop"},
    {"stream pause", "orders"},
    {"stream resume", "orders --from latest"},
    {"stream remove", "orders"},
    {"contract set", "shop.orders contract.yaml"},
    {"contract show", "shop.orders"},
    {"contract check", "shop.orders"},
    {"contract diff", "shop.orders --drop-column city"},
    {"contract remove", "shop.orders"},
    {"user add", "etl --group pipelines"},
    {"user list", ""},
    {"user rotate", "etl --grace 1h"},
    {"user revoke", "etl"},
    {"user remove", "etl"},
    {"whoami", ""},
    {"group add", "pipelines"},
    {"group list", ""},
    {"group members", "pipelines --add etl"},
    {"group remove", "pipelines"},
    {"grant", "etl write shop.orders"},
    {"revoke", "etl write shop.orders"},
    {"access explain", "etl read shop.orders"},
    {"access list", "etl"},
    {"access review", "shop.orders --all"},
    {"encryption rotate", ""},
    {"recover", "--data firn-data"},
    {"migrate", "--db postgresql://localhost/firn"},
    {"relocate", "--storage s3://lake/firn"},
    {"replica add", "shop.orders --to backup/default"},
    {"replica remove", "shop.orders --from backup/default"},
    {"replica promote", "shop.orders"},
    {"peer add", "backup https://firn.example.com --access-key KEY --secret-key SECRET"},
    {"peer list", ""},
    {"peer remove", "backup"},
    {"ui", ""},
    {"cost", "--by namespace"},
    {"prices", "--json"},
    {"demo", "--namespace demo"},
    {"import", "shop.orders s3://lake/orders --follow"},
    {"location allow", "s3://lake/old"},
    {"location remove", "s3://lake/old"},
    {"location list", ""},
    {"apply", "cdk.out/Lake.template.json --dry-run"},
    {"volume create", "work --quota 500GB"},
    {"volume list", ""},
    {"volume set", "work --quota none"},
    {"volume delete", "work"},
    {"mount", "work ~/work --background"},
    {"completions", "bash"},
};

constexpr Named kScripts[] = {
    {"bash", R"sh(_firn() {
  local words hidden='-*'  # Unasked, flags would take the place of file names.
  [[ $2 == -* ]] && hidden=
  words=$(firn complete "${COMP_WORDS[@]:1:COMP_CWORD-1}")
  mapfile -t COMPREPLY < <(compgen -W "$words" -X "$hidden" -- "$2")
}
complete -o default -F _firn firn
)sh"},
    {"zsh", R"sh(#compdef firn
compadd -- ${(f)"$(firn complete ${words[2,CURRENT-1]})"} || _files
)sh"},
    {"fish", R"sh(complete -c firn -a '(firn complete (commandline -opc)[2..])'
)sh"}};

void AddExamplesBelow(CLI::App& command, const std::string& path) {
  const auto* example = std::ranges::find(kExamples, path, &Named::first);
  if (example != std::end(kExamples))
    command.footer(std::string(Trim(fmt::format("Example: firn {} {}", path, example->second))));
  for (CLI::App* below : command.get_subcommands({}))
    AddExamplesBelow(*below, std::string(Trim(path + ' ' + below->get_name())));
}

}  // namespace

void AddExamples(CLI::App& program) {
  // A wrapped example could not be pasted. Commands share the program's formatter.
  program.get_formatter()->enable_footer_formatting(false);
  AddExamplesBelow(program, "");
}

void AddCompletions(Grammar& grammar) {
  const auto print = [&grammar] {
    fmt::print("{}", std::ranges::find(kScripts, grammar.choice, &Named::first)->second);
    return Status();
  };
  grammar
      .Add(grammar.app, "completions", "Print a shell's script that completes commands and flags",
           print)
      .add_option("SHELL", grammar.choice)
      ->check(CLI::IsMember({"bash", "zsh", "fish"}))
      ->required();
}

void PrintCompletions(const CLI::App& program, std::span<char* const> words) {
  const CLI::App* command = &program;
  for (const std::string word : words) {
    const auto named =
        command->get_subcommands([&](const CLI::App* each) { return each->check_name(word); });
    if (!named.empty()) command = named[0];
  }
  for (const CLI::App* below : command->get_subcommands({})) {
    if (!below->get_group().empty()) fmt::println("{}", below->get_name());
  }
  for (const CLI::Option* option : command->get_options()) {
    for (const std::string& name : option->get_lnames()) fmt::println("--{}", name);
  }
}

}  // namespace firn::cli
