#include "base/units.h"
#include "cli/commands/insight.h"
#include "cli/grammar.h"

namespace firn::cli {

void AddInsightCommands(Grammar& g) {
  g.AddClient(g.app, "ui", "Print a link that signs you in to the console, once", ShowSignInLink);

  CLI::App& cost =
      g.AddRequest(g.app, "cost", "Show what tables cost in a month, here and in S3 Tables", "GET",
                   "BUCKET/cost", RenderCost);
  g.Field(cost, "--by", "by", "GROUP", "table (the default), namespace or tag:KEY");
  g.Whole(cost, "--limit", "limit", "How many of the dearest to list (default 100)");
  g.SetAndUnset(g.AddClient(g.app, "prices", "Show or change the prices that `firn cost` goes by",
                            [&g](Session& s) { return Prices(s, g.request); }),
                "a price, such as own.storage_gb_month");

  const auto options = std::make_shared<DemoOptions>();
  CLI::App& demo =
      g.Add(g.app, "demo",
            "Stream made-up rides, and show compaction, an upsert, an erasure and a rollback",
            [&g, options] { return Demo(g.global, *options); });
  AddParsed(demo, "--namespace", options->space, wire::ParseNamespace,
            "For its tables (default demo)")
      ->type_name("NAME");
  AddParsed(demo, "--pause", options->pause_ms, ParseDuration, "Between its steps (default 2s)")
      ->type_name("DURATION");
}

}  // namespace firn::cli
