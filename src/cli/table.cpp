#include <fmt/ranges.h>

#include "base/units.h"
#include "cli/commands.h"
#include "cli/layout.h"

namespace firn::cli {
namespace {

template <class Write>
std::string Joined(const JsonArray& items, Write write) {
  Cells parts;
  for (const Json& item : items) parts.push_back(write(item));
  return fmt::to_string(fmt::join(parts, ", "));
}

// "month(ts)", "bucket(16, id)" or "city"
std::string Transformed(const Json& field) {
  const std::string transform = Text(field, "transform");
  if (transform == "identity") return Text(field, "column");
  const auto [name, rest] = Cut(transform, '[');
  const std::string width = rest.empty() ? "" : fmt::format("{}, ", Cut(rest, ']').first);
  return fmt::format("{}({}{})", name, width, Text(field, "column"));
}

std::string RenderDescription(const Json& table) {
  std::vector<Cells> facts{{"Table", TableName(table)},
                           {"Location", Text(table, "location")},
                           {"Format", Text(table, "format_version")},
                           {"Updated", Moment(table, "updated_at")},
                           {"Partitioned by", Joined(Items(table, "partition_by"), Transformed)}};
  facts.push_back({"Sorted by", Joined(Items(table, "sort_by"), [](const Json& field) {
                     return Transformed(field) +
                            (Text(field, "descending") == "true" ? " desc" : "");
                   })});
  facts.push_back({"Refs", Joined(Items(table, "refs"), [](const Json& ref) {
                     return fmt::format("{} ({} at {})", Text(ref, "name"), Text(ref, "type"),
                                        Text(ref, "snapshot_id"));
                   })});
  std::erase_if(facts, [](const Cells& row) { return row[1].empty(); });

  std::vector<Cells> columns{{"COLUMN", "TYPE", "REQUIRED", "DOC"}};
  for (const Json& column : Items(table, "columns")) {
    columns.push_back({Text(column, "name"), Text(column, "type"),
                       Text(column, "required") == "true" ? "yes" : "no", Text(column, "doc")});
  }
  std::vector<Cells> properties{{"PROPERTY", "VALUE"}};
  for (const auto& [key, value] : table.at("properties").as_object()) {
    properties.push_back({key, std::string(value.as_string())});
  }
  return fmt::format("{}\n{}\n{}", Columns(facts), Columns(columns), Columns(properties));
}

// "+3 -60"
std::string Change(const Json& summary, std::string_view noun) {
  const int64_t added = Number(summary, fmt::format("added-{}", noun));
  const int64_t deleted = Number(summary, fmt::format("deleted-{}", noun));
  return std::string(Trim((added > 0 ? "+" + WithCommas(added) : "") +
                          (deleted > 0 ? " -" + WithCommas(deleted) : "")));
}

std::string RenderHistory(const Json& table) {
  if (Items(table, "snapshots").empty()) return "No snapshots yet.\n";
  std::vector<Cells> rows{{"COMMITTED", "SNAPSHOT", "OPERATION", "FILES", "RECORDS", "REFS"}};
  for (const Json& snapshot : Items(table, "snapshots")) {
    const Json& summary = snapshot.at("summary");
    rows.push_back({Moment(snapshot, "committed_at"), Text(snapshot, "id"),
                    Text(snapshot, "operation"), Change(summary, "data-files"),
                    Change(summary, "records"),
                    Joined(Items(snapshot, "refs"),
                           [](const Json& ref) { return std::string(ref.as_string()); })});
  }
  return Columns(rows);
}

}  // namespace

Status ListTables(Session& session, bool dropped) {
  session.Show(FIRN_TRY(session.client().ListTables(dropped)), [&](const Json& reply) {
    std::vector<Cells> rows;
    if (dropped) rows.push_back({"TABLE", "DROPPED", "KEPT UNTIL", "ID"});
    for (const Json& table : Items(reply, "tables")) {
      rows.push_back(dropped ? Cells{TableName(table), Moment(table, "dropped_at"),
                                     Moment(table, "kept_until"), Text(table, "id")}
                             : Cells{TableName(table)});
    }
    return Columns(rows);
  });
  return {};
}

Status DescribeTable(Session& session, const client::TableRef& table) {
  session.Show(FIRN_TRY(session.client().Show(table, "")), RenderDescription);
  return {};
}

Status ShowHistory(Session& session, const client::TableRef& table) {
  session.Show(FIRN_TRY(session.client().Show(table, "history")), RenderHistory);
  return {};
}

Status Repair(Session& session, const client::TableRef& table, std::string_view action,
              const JsonObject& options) {
  session.Show(FIRN_TRY(session.client().Do(table, action, options)), RenderDescription);
  return {};
}

Status Defaults(Session& session, const std::vector<std::string>& levels,
                const JsonObject& change) {
  session.Show(
      FIRN_TRY(session.client().Defaults(levels, change)), [](const Json& reply) -> std::string {
        std::vector<Cells> rows{{"SETTING", "VALUE", "SET"}};
        for (const auto& [key, value] : reply.at("effective").as_object()) {
          rows.push_back({key, std::string(value.as_string()),
                          Find(reply.at("own"), key) != nullptr ? "here" : "above"});
        }
        return rows.size() == 1 ? "Nothing is set, so firn's own defaults hold.\n" : Columns(rows);
      });
  return {};
}

}  // namespace firn::cli
