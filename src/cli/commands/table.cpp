#include "base/units.h"
#include "cli/commands.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

// "month(ts)", "bucket(16, id)" or "city"
std::string Transformed(const Json& field) {
  const std::string transform = Text(field, "transform");
  if (transform == "identity") return Text(field, "column");
  const auto [name, rest] = Cut(transform, '[');
  const std::string width = rest.empty() ? "" : fmt::format("{}, ", Cut(rest, ']').first);
  return fmt::format("{}({}{})", name, width, Text(field, "column"));
}

// "pii, tier=gold"
std::string TagsText(const Json& object, std::string_view key) {
  const Json* tags = Find(object, key);
  if (tags == nullptr) return "";
  return Joined(ToJsonArray(tags->as_object(), [](const auto& tag) {
    const std::string_view value = tag.value().as_string();
    return fmt::format("{}{}{}", std::string_view(tag.key()), value.empty() ? "" : "=", value);
  }));
}

void DropEmptyColumns(std::vector<Cells>& rows, size_t first) {
  for (size_t column = rows[0].size(); column-- > first;) {
    if (std::ranges::any_of(std::span(rows).subspan(1),
                            [&](const Cells& row) { return !row[column].empty(); }))
      continue;
    for (Cells& row : rows) row.erase(row.begin() + static_cast<ptrdiff_t>(column));
  }
}

// "+3 -60"
std::string Change(const Json& summary, std::string_view noun) {
  const int64_t added = Number(summary, fmt::format("added-{}", noun));
  const int64_t deleted = Number(summary, fmt::format("deleted-{}", noun));
  return std::string(Trim((added > 0 ? "+" + WithCommas(added) : "") +
                          (deleted > 0 ? " -" + WithCommas(deleted) : "")));
}

// "snapshot 42 of 2024-05-01 12:00:00.000 UTC, with 3 rows"
std::string StateText(const Json& state) {
  return fmt::format("snapshot {} of {}{}", Text(state, "snapshot_id"),
                     ExactMoment(state, "committed_at"),
                     Find(state, "rows") ? ", with " + Counted(state, "rows", "row") : "");
}

std::string RenderRollback(const Json& table, const Json& rollback) {
  const Json& from = rollback.at("from");
  const Json& to = rollback.at("to");
  const std::string branch = Text(rollback, "branch");
  const std::string subject = Printable(fmt::format("{} of {}", branch, TableName(table)));
  std::string text = from == to ? fmt::format("{} is at {} already.\n", subject, StateText(to))
                                : fmt::format("Rolled back {}\n  from {}\n  to   {}\n", subject,
                                              StateText(from), StateText(to));
  for (const Json& change : Items(rollback, "column_changes"))
    text += fmt::format("  {}\n", Printable(change.as_string()));
  if (from == to) return text;
  return text + fmt::format("A rollback to {} undoes this.\n", Text(from, "snapshot_id"));
}

std::string RenderDefaults(const Json& reply) {
  std::vector<Cells> rows{{"SETTING", "VALUE", "SET"}};
  for (const auto& [key, value] : reply.at("effective").as_object()) {
    rows.push_back({key, std::string(value.as_string()),
                    Find(reply.at("own"), key) != nullptr ? "here" : "above"});
  }
  return rows.size() == 1 ? "Nothing is set, so firn's own defaults hold.\n" : Columns(rows);
}

}  // namespace

Status ListTables(Session& session, bool dropped) {
  return session.ShowReply(
      session.client().OfBucket("GET", dropped ? "/tables?dropped=true" : "/tables"),
      [&](const Json& reply) {
        std::vector<Cells> rows;
        if (dropped) rows.push_back({"TABLE", "DROPPED", "KEPT UNTIL", "ID", "KIND", "BUCKET"});
        for (const Json& table : Items(reply, "tables")) {
          rows.push_back(dropped ? Cells{TableName(table), Moment(table, "dropped_at"),
                                         Moment(table, "kept_until"), Text(table, "id"),
                                         Text(table, "kind"), Text(table, "bucket")}
                                 : Cells{TableName(table)});
        }
        return Columns(rows);
      });
}

Status DropTable(Session& session, const wire::TableRef& table) {
  FIRN_TRY(session.client().Drop(table));
  session.Show(JsonObject{{"dropped", table.ToString()}}, [&](const Json&) {
    return fmt::format("Dropped {}. `firn table undrop` brings it back.\n",
                       Printable(table.ToString()));
  });
  return {};
}

std::string RenderSearch(const Json& reply) {
  if (Items(reply, "tables").empty()) return "No table matches.\n";
  std::vector<Cells> rows{{"TABLE", "OWNER", "TAGS", "COLUMNS", "DESCRIPTION"}};
  for (const Json& table : Items(reply, "tables")) {
    rows.push_back(
        {TableName(table), Text(table, "owner"), TagsText(table, "tags"),
         Joined(Items(table, "columns"), [](const Json& column) { return Text(column, "name"); }),
         Text(table, "description")});
  }
  DropEmptyColumns(rows, 1);
  return Columns(rows) + (IsSet(reply, "truncated") ? "There are more; add a word.\n" : "");
}

Status Defaults(Session& session, const std::vector<std::string>& levels,
                const JsonObject& change) {
  client::Client& client = session.client();
  return session.ShowReply(client.Call(change.empty() ? "GET" : "POST",
                                       client.PathOf(levels) + "/defaults", Serialize(change)),
                           RenderDefaults);
}

std::string RenderDescription(const Json& table) {
  const bool is_limited = IsSet(table, "limited");
  std::vector<Cells> facts{
      {"Table", TableName(table)},
      {"Description", Text(table, "description")},
      {"Owner", Text(table, "owner")},
      {"Tags", TagsText(table, "tags")},
      {"Inherited tags", TagsText(table, "inherited_tags")},
      {"To review", Joined(Items(table, "unreviewed_columns"))},
      {"Access", is_limited ? "limited by a grant; read it with `firn sql`" : ""},
      {"Location", Text(table, "location")},
      {"Format", Text(table, "format_version")},
      {"Updated", is_limited ? "" : Moment(table, "updated_at")},
      {"Partitioned by", Joined(Items(table, "partition_by"), Transformed)}};
  facts.push_back({"Sorted by", Joined(Items(table, "sort_by"), [](const Json& field) {
                     return Transformed(field) + (IsSet(field, "descending") ? " desc" : "");
                   })});
  facts.push_back({"Refs", Joined(Items(table, "refs"), [](const Json& ref) {
                     return fmt::format("{} ({} at {})", Text(ref, "name"), Text(ref, "type"),
                                        Text(ref, "snapshot_id"));
                   })});
  for (const Json& lock : Items(table, "locks")) {
    const std::string reason = Text(lock, "reason");
    facts.push_back({"Locked", fmt::format("{} until {}, by {}{}{}", Text(lock, "snapshot_id"),
                                           Moment(lock, "until"), Text(lock, "locked_by"),
                                           reason.empty() ? "" : ": ", reason)});
  }
  std::erase_if(facts, [](const Cells& row) { return row[1].empty(); });

  std::vector<Cells> columns{{"COLUMN", "TYPE", "REQUIRED", "DOC", "TAGS", "MASK"}};
  for (const Json& column : Items(table, "columns")) {
    columns.push_back({Text(column, "name"), Text(column, "type"),
                       IsSet(column, "required") ? "yes" : "no", Text(column, "doc"),
                       TagsText(table.at("column_tags"), Text(column, "name")),
                       Text(table.at("masks"), Text(column, "name"))});
  }
  DropEmptyColumns(columns, 4);
  if (is_limited) return fmt::format("{}\n{}", Columns(facts), Columns(columns));
  std::vector<Cells> properties{{"PROPERTY", "VALUE"}};
  for (const auto& [key, value] : table.at("properties").as_object()) {
    properties.push_back({key, std::string(value.as_string())});
  }
  return fmt::format("{}\n{}\n{}", Columns(facts), Columns(columns), Columns(properties));
}

std::string RenderHistory(const Json& table) {
  if (Items(table, "snapshots").empty()) return "No snapshots yet.\n";
  std::vector<Cells> rows{{"COMMITTED", "SNAPSHOT", "OPERATION", "FILES", "RECORDS", "REFS"}};
  for (const Json& snapshot : Items(table, "snapshots")) {
    const Json& summary = snapshot.at("summary");
    rows.push_back({ExactMoment(snapshot, "committed_at"), Text(snapshot, "id"),
                    Text(snapshot, "operation"), Change(summary, "data-files"),
                    Change(summary, "records"), Joined(Items(snapshot, "refs"))});
    if (const Json* quality = Find(snapshot, "quality")) {
      rows.back().push_back(Text(*quality, "status"));
      rows.front().resize(rows.back().size(), "QUALITY");
    }
  }
  return Columns(rows);
}

std::string RenderRepair(const Json& table) {
  const Json* rollback = Find(table, "rollback");
  std::string text = rollback ? RenderRollback(table, *rollback) : RenderDescription(table);
  for (const Json& notice : Items(table, "notices"))
    text += fmt::format("{}.\n", Printable(notice.as_string()));
  return text;
}

}  // namespace firn::cli
