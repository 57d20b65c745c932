#include "cli/commands/insight.h"

#include "base/units.h"
#include "cli/terminal/layout.h"

namespace firn::cli {
namespace {

double Real(const Json& object, std::string_view key) { return object.at(key).to_number<double>(); }

// Small tables cost fractions of a cent, which still compare.
std::string Money(double amount) {
  if (amount > 0 && amount < 0.0001) return "<0.0001";
  return fmt::format("{:.{}f}", amount, amount > 0 && amount < 1 ? 4 : 2);
}

Cells CostRow(std::string name, const Json& group) {
  const Json& own = group.at("own");
  return {std::move(name),
          Size(group, "live_bytes"),
          Size(group, "history_bytes"),
          Size(group, "noncurrent_bytes"),
          WithCommas(Number(group, "get_requests") + Number(group, "put_requests")),
          Size(group, "bytes_compacted"),
          Money(Real(own, "total")),
          Money(Real(group.at("s3_tables"), "total"))};
}

std::string RenderPrices(const Json& reply) {
  std::vector<Cells> rows{{"PRICE", "own.", "s3_tables."}};
  for (const auto& price : reply.at("own").as_object()) {
    rows.push_back({price.key(), fmt::to_string(Real(reply.at("own"), price.key())),
                    fmt::to_string(Real(reply.at("s3_tables"), price.key()))});
  }
  return Columns(rows);
}

}  // namespace

Status ShowSignInLink(Session& session) {
  if (session.has_own_server())
    return NotFound("no server is running on the data folder; start `firn serve --sign-in-link`");
  return session.ShowReply(session.client().OfServer("POST", "/sign-in-links"),
                           [](const Json& reply) { return Printable(Text(reply, "url")) + '\n'; });
}

Status Prices(Session& session, const JsonObject& change) {
  return session.ShowReply(
      session.client().OfBucket(change.empty() ? "GET" : "POST", "/prices", change), RenderPrices);
}

std::string RenderCost(const Json& reply) {
  const JsonArray& groups = Items(reply, "groups");
  if (Number(reply, "group_count") == 0) return "No tables yet, or none whose files you may see.\n";
  std::vector<Cells> rows{{Upper(Cut(Text(reply, "by"), ':').first), "LIVE", "HISTORY",
                           "NONCURRENT", "REQUESTS", "COMPACTED", "HERE", "S3 TABLES"}};
  for (const Json& group : groups)
    rows.push_back(
        CostRow(Find(group, "name") == nullptr ? "(untagged)" : Text(group, "name"), group));
  if (const int64_t more = Number(reply, "group_count") - std::ssize(groups); more > 0)
    rows.push_back({fmt::format("({} more)", WithCommas(more))});
  rows.push_back(CostRow("(all)", reply.at("total")));

  std::vector<Cells> parts{{"FOR", "HERE", "S3 TABLES"}};
  for (const char* part : {"storage", "requests", "monitoring", "compaction"}) {
    const Json& total = reply.at("total");
    parts.push_back(
        {part, Money(Real(total.at("own"), part)), Money(Real(total.at("s3_tables"), part))});
  }
  std::string text = fmt::format(
      "{}\n{}\nA month of today's storage, and the work of the last {} days, at `firn "
      "prices`.\nThe machines that run firn are not in it.\n",
      Columns(rows), Columns(parts), Number(reply, "days"));
  if (const int64_t tables = Number(reply, "tables_unmeasured"); tables > 0)
    text += fmt::format("It lacks the storage of {}, not measured yet.\n", Count(tables, "table"));
  return text;
}

}  // namespace firn::cli
