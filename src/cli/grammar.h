#pragma once

#include <CLI/CLI.hpp>

#include "cli/commands.h"
#include "cli/terminal/layout.h"
#include "formats/option_table.h"

namespace firn::cli {

// An option whose text `parse` turns into a value; a failure is a usage error.
template <class Target, class Parse>
CLI::Option* AddParsed(CLI::App& command, const std::string& name, Target& target, Parse parse,
                       const std::string& help) {
  const auto store = [&target, parse, name](const std::string& text) {
    auto value = parse(text);
    if (!value) throw CLI::ValidationError(name, value.error().message);
    target = *std::move(value);
  };
  return command.add_option_function<std::string>(name, store, help);
}

// Each of the server's flags is also a variable.
inline std::string VariableOf(std::string flag) {
  std::ranges::replace(flag, '-', '_');
  return "FIRN_" + Upper(flag.substr(2));
}

template <class Target>
CLI::Option* AddSetting(CLI::App& command, const std::string& flag, Target& target,
                        const char* type, const char* help) {
  return command.add_option(flag, target, help)->envname(VariableOf(flag))->type_name(type);
}

template <class Target, class Parse>
CLI::Option* AddParsedSetting(CLI::App& command, const std::string& flag, Target& target,
                              Parse parse, const char* type, const char* help) {
  return AddParsed(command, flag, target, parse, help)->envname(VariableOf(flag))->type_name(type);
}

inline void AddSwitch(CLI::App& command, const std::string& flag, bool& target, const char* help) {
  command.add_flag(flag, target, help)->envname(VariableOf(flag));
}

// This check adds nothing to the option's help, which names the choices itself.
inline CLI::Validator Among(const Cells& choices) { return CLI::IsMember(choices).description(""); }

// What the commands are declared with, and where their arguments land.
struct Grammar {
  // Global options may stand before or after the command.
  void AddGlobalOptions(CLI::App& command) {
    command.add_option("--data", data, "The data folder (FIRN_DATA; default ./firn-data)")
        ->type_name("DIR");
    command.add_option("--bucket", global.bucket, "The table bucket (default: default)")
        ->type_name("NAME")
        ->each([this](const std::string&) { global.bucket_is_explicit = true; });
    command.add_flag("--json", global.json, "Print the result as JSON");
  }

  CLI::App& Add(CLI::App& parent, const std::string& name, const std::string& help,
                std::function<Status()> action) {
    CLI::App& command = *parent.add_subcommand(name, help);
    command.callback([this, action = std::move(action)] { chosen = action; });
    AddGlobalOptions(command);
    return command;
  }

  CLI::App& AddClient(CLI::App& parent, const std::string& name, const std::string& help,
                      std::function<Status(Session&)> action) {
    return Add(parent, name, help, [this, action = std::move(action)]() -> Status {
      Session session = FIRN_TRY(Session::Open(global));
      return action(session);
    });
  }

  CLI::Option* TakeTable(CLI::App& command) {
    return AddParsed(command, "TABLE", table_ref, wire::TableRef::Parse, "namespace.table");
  }

  CLI::App& AddOnTable(CLI::App& parent, const std::string& name, const std::string& help,
                       std::function<Status(Session&, const wire::TableRef&)> action) {
    CLI::App& command =
        AddClient(parent, name, help,
                  [this, action = std::move(action)](Session& s) { return action(s, *table_ref); });
    TakeTable(command)->required();
    return command;
  }

  // Adds a command that is one request, to a path below /api/v1. BUCKET or TABLE at its start
  // stands for the path of the bucket or of the table, and NAME for an argument. The options go
  // into the body of a POST, and else into the query.
  CLI::App& AddRequest(CLI::App& parent, const std::string& name, const std::string& help,
                       const std::string& method, const std::string& path, const Renderer& render) {
    CLI::App& command =
        AddClient(parent, name, help, [this, method, path, render](Session& session) {
          return session.ShowReply(Send(session.client(), method, path), render);
        });
    if (path.starts_with("TABLE")) TakeTable(command)->required();
    if (path.contains("NAME")) command.add_option("NAME", choice)->required();
    return command;
  }

  Result<Json> Send(client::Client& client, const std::string& method, std::string path) const {
    if (path.contains("NAME")) path.replace(path.find("NAME"), 4, PercentEncode(choice));
    if (method != "POST") path += QueryOf(request);
    std::string_view rest = path;
    std::string root = "/api/v1";
    if (Consume(rest, "BUCKET")) root = client.PathOf({});
    if (Consume(rest, "TABLE")) root = client.PathOf(*table_ref, "");
    return client.Call(method, root.append(rest), method == "POST" ? Serialize(request) : "");
  }

  // These options go into the API's request, as the field `key`.
  CLI::Option* Field(CLI::App& command, const std::string& name, const char* key,
                     const std::string& type, const std::string& help) {
    return command
        .add_option_function<std::string>(
            name, [this, key](const std::string& text) { request[key] = text; }, help)
        ->type_name(type);
  }

  void Flag(CLI::App& command, const std::string& name, const char* key, const std::string& help,
            bool value = true) {
    command.add_flag_callback(name, [this, key, value] { request[key] = value; }, help);
  }

  CLI::Option* List(CLI::App& command, const std::string& name, const char* key,
                    const std::string& type, const std::string& help) {
    const auto store = [this, key](const Cells& items) { request[key] = ToJsonArray(items); };
    return command.add_option_function<Cells>(name, store, help)
        ->type_name(type)
        ->allow_extra_args(false);
  }

  void SetAndUnset(CLI::App& command, const std::string& what = "a property") {
    Set(command, "Set " + what);
    List(command, "--unset", "unset", "KEY", "Unset " + what);
  }

  void Set(CLI::App& command, const std::string& help) { Pairs(command, "--set", "set", help); }
  CLI::Option* Pairs(CLI::App& command, const std::string& name, const char* field,
                     const std::string& help) {
    const auto store = [this, name, field](const Cells& pairs) {
      JsonObject& set = request[field].emplace_object();
      for (const std::string& pair : pairs) {
        const auto [key, value] = Cut(pair, '=');
        if (key.empty() || key == pair) throw CLI::ValidationError(name, "write it as KEY=VALUE");
        set[key] = value;
      }
    };
    return command.add_option_function<Cells>(name, store, help)
        ->type_name("KEY=VALUE")
        ->allow_extra_args(false);
  }

  void Whole(CLI::App& command, const std::string& name, const char* key, const std::string& help) {
    command
        .add_option_function<int64_t>(
            name, [this, key](int64_t number) { request[key] = number; }, help)
        ->type_name("N");
  }

  // A command that has commands.
  CLI::App& AddGroup(const std::string& name, const std::string& help) {
    CLI::App& group = *app.add_subcommand(name, help)->require_subcommand(1);
    AddGlobalOptions(group);
    return group;
  }

  CLI::App app{
      "firn: Apache Iceberg tables that keep themselves fast, on a folder or any S3 bucket"};
  std::function<Status()> chosen;
  GlobalOptions global;
  std::string data;
  std::optional<wire::TableRef> table_ref;
  std::string choice;
  std::vector<std::string> words;
  bool flag = false;
  JsonObject request;
};

void AddServeCommand(Grammar& grammar, server::Options& options);
// The limits of the server that a command runs in-process.
void AddOwnLimits(Grammar& grammar, CLI::App& command);
void AddLoadCommand(Grammar& grammar);
// `sql`, `mcp` and the queries' worker.
void AddSqlCommands(Grammar& grammar);
// `connect`, `status`, `search` and `defaults`.
void AddClientCommands(Grammar& grammar);
// `maintain`, `delete`, `erase` and `verify`.
void AddJobCommands(Grammar& grammar);
void AddTableCommands(Grammar& grammar);
// Users, groups, grants and keys.
void AddAccessCommands(Grammar& grammar);
void AddSecurityOptions(CLI::App& serve, server::Options& options);
// `recover`, `migrate` and `relocate`.
void AddRecoveryCommands(Grammar& g, server::Options& options);
// Replicas and peers.
void AddReplicaCommands(Grammar& g);
void AddStreamCommands(Grammar& g);
void AddContractCommands(Grammar& g);
void AddReplayCommand(Grammar& g, CLI::App& table);
// The console's link, cost, prices and the demo.
void AddInsightCommands(Grammar& grammar);
// Imports, and the locations that they may read.
void AddImportCommands(Grammar& grammar);
void AddApplyCommand(Grammar& grammar);
// Volumes, and `mount`.
void AddVolumeCommands(Grammar& grammar);
// These declare options that several commands share.
void AddLoadOptions(Grammar& g, CLI::App& command, formats::OptionUse use);
void AddColumnChanges(Grammar& grammar, CLI::App& command);

}  // namespace firn::cli
