#include <arrow/record_batch.h>

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "api/firn/work.h"
#include "base/units.h"
#include "erasure/computed_condition.h"
#include "maintenance/row_removal.h"
#include "query/quoting.h"
#include "table/read/row_reader.h"

namespace firn::api::own {
namespace {

Result<int64_t> CountMatching(const Call& call, const catalog::TablePtr& table,
                              const iceberg::Expression& condition) {
  const Budget::Share share = FIRN_TRY(sql::ShareFor(call.services.Sql(), CallerOf(call), 0));
  int64_t count = 0;
  FIRN_TRY(table::ReadColumns(
      call.catalog().tables.ManifestsOf(*table), condition.FieldIds(), condition, *share,
      [&](const arrow::RecordBatch& batch, const iceberg::Schema& schema) -> Status {
        count += std::ranges::count(FIRN_TRY(table::Evaluate(condition, schema, batch)), true);
        return CheckWanted(call);
      }));
  return count;
}

// Returns how many rows it has deleted, or would.
Result<int64_t> DeleteInSql(const Call& call, std::string_view where, bool dry_run) {
  sql::Statement statement{.scope = {{call.space().bucket}}};
  statement.query.sql =
      fmt::format("{} FROM {}.{} WHERE {}", dry_run ? "SELECT count(*)" : "DELETE",
                  query::SqlName(call.space().ToString()), query::SqlName(call.name.name),
                  *engine::AsOneCondition(where));
  int64_t count = 0;
  statement.query.encoding.format = engine::Format::kJson;
  statement.query.start = [](const auto&, const auto&) { return Status(); };
  statement.query.take = [&](std::string_view line, int64_t) -> Status {
    count = FIRN_TRY(Get<int64_t>(FIRN_TRY(ParseJson(line)), "count_star()"));
    return {};
  };
  return FIRN_TRY(RunSql(call, statement)).rows.value_or(count);
}

}  // namespace

Reply Delete(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"where", "dry_run"}));
  const std::string where = FIRN_TRY(Get<std::string>(options, "where"));
  const bool dry_run = FIRN_TRY(GetOr(options, "dry_run", false));
  const catalog::TablePtr table = FIRN_TRY(call.LoadTable());
  const iceberg::Schema& schema = table->metadata.CurrentSchema();
  const auto parsed = FIRN_TRY(erasure::ParseIfSimple(where, schema));
  call.authorizer.Note("where", engine::WithoutLiterals(where));
  if (parsed && !dry_run) {
    const auto work = [where, actor = call.authorizer.actor()](maintenance::Run& run,
                                                               tasks::Job& job) -> Status {
      run.author.actor = actor;
      const iceberg::Expression condition =
          FIRN_TRY(iceberg::ParseExpression(where, run.metadata().CurrentSchema()));
      return maintenance::DeleteRows(run, condition, catalog::kFromClient, job);
    };
    return Queue(call, {.kind = "delete", .work = work, .is_writer = true});
  }

  // These are done at once, and answered as a job that has ended.
  if (dry_run) call.authorizer.Note("dry_run", true);
  tasks::Job job{.kind = "delete", .requested = true, .started_ms = call.context().clock.NowMs()};
  const int64_t rows =
      FIRN_TRY(parsed ? CountMatching(call, table, *parsed) : DeleteInSql(call, where, dry_run));
  job.finished_ms = call.context().clock.NowMs();
  job.state = rows == 0 || dry_run ? tasks::JobState::kSkipped : tasks::JobState::kSucceeded;
  job.details[dry_run ? "rows_matching" : "rows_deleted"] = rows;
  if (job.state == tasks::JobState::kSucceeded) {
    job.details["summary"] = "deleted " + Count(rows, "row");
  } else {
    job.reason =
        rows == 0 ? "no row matches" : "without --dry-run it would delete " + Count(rows, "row");
  }
  return http::JsonResponse(JobJson(job));
}

}  // namespace firn::api::own
