#include "contracts/snapshot_checks.h"

#include <ranges>

#include <fmt/ranges.h>

#include "base/text.h"
#include "base/units.h"
#include "contracts/key_checks.h"
#include "query/quoting.h"

namespace firn::contracts {
namespace {

using query::SqlName;
using query::SqlText;
using Kind = QualityCheck::Kind;
using Op = iceberg::Expression::Op;
using Texts = std::vector<std::string>;

constexpr int64_t kMostRowsCounted = 10'000;
constexpr int64_t kKeyCheckBytes = 128 * kMiB;

std::string Joined(const Texts& parts, std::string_view between) {
  return fmt::to_string(fmt::join(parts, between));
}

std::string PathOf(const iceberg::Schema& schema, int32_t id, std::string path) {
  for (const iceberg::Field* step : schema.PathTo(id)) path += '.' + SqlName(step->name);
  return path;
}

bool IsPassing(const Error& error) {
  return error.kind == ErrorKind::kUnavailable || error.kind == ErrorKind::kConflict ||
         error.kind == ErrorKind::kCancelled;
}

// A query's message may quote a row, and a verdict goes to people who may read none.
std::string WithoutValues(const Error& error) {
  if (error.kind == ErrorKind::kTooLarge) return "it passes a limit of queries";
  if (error.kind == ErrorKind::kForbidden || error.kind == ErrorKind::kUnauthenticated ||
      error.kind == ErrorKind::kNotFound)
    return "a table is gone, or closed to whoever set the contract; set the contract again";
  return "try its query with `firn sql` to see why";
}

struct Answer {
  int64_t rows = 0;
  Texts first;  // Empty text for a null.
};

class Checker {
 public:
  Checker(const SnapshotChecks& job, std::optional<int64_t> snapshot_id,
          const std::optional<Baseline>& baseline)
      : job_(job),
        schema_(job.table.metadata.CurrentSchema()),
        name_(SqlName(job.record.name.name)),
        fresh_(SqlName("new rows of " + job.record.name.name)),
        snapshot_id_(snapshot_id),
        baseline_(baseline) {}

  // With `only_start`, it is cut off before its first row.
  Result<Answer> Ask(const std::string& sql, const access::Principal& as,
                     bool only_start = false) const {
    Answer answer;
    bool has_enough = false;
    const auto stop_if = [&](bool enough) {
      return (has_enough = enough) ? Cancelled("that is enough") : Status();
    };
    engine::Query query{sql, {engine::Format::kJsonText}, [&](const auto&, const auto&) {
                          return stop_if(only_start);
                        }};
    query.take = [&](std::string_view lines, int64_t rows) -> Status {
      if (answer.rows == 0) {
        const Json first = FIRN_TRY(ParseJson(Cut(lines, '\n').first));
        for (const Json& cell : first.as_array())
          answer.first.emplace_back(cell.is_null() ? "" : std::string_view(cell.as_string()));
      }
      return stop_if((answer.rows += rows) > kMostRowsCounted);
    };
    query::Scope scope{.space = job_.record.name.space, .principal = as};
    if (snapshot_id_) scope.pinned[job_.record.id] = *snapshot_id_;
    std::vector<query::SnapshotRead> read;
    const Result<query::Ending> ran = job_.queries.Run(query, scope, job_.wanted, read);
    if (FIRN_TRY(job_.catalog.tables.FindById(job_.record.id)).name != job_.record.name)
      return Conflict("the table was renamed");
    if (!has_enough) FIRN_TRY(ran);
    return answer;
  }

  // SQL for the number of rows that break it. It adds the columns that it needs to `columns`.
  Result<std::string> CountOf(const BoundCheck& bound, std::set<int32_t>& columns) const {
    columns.insert_range(bound.columns);
    const QualityCheck& check = *bound.check;
    if (check.IsOnOneRow())
      return fmt::format("SELECT count(*) FROM {} WHERE {}", fresh_, Breaking(bound));
    const catalog::TablePtr other =
        check.kind == Kind::kUnique ? nullptr : FIRN_TRY(TargetOf(check));
    const iceberg::Schema& theirs = other ? other->metadata.CurrentSchema() : schema_;
    const std::vector<int32_t> ids =
        other ? FIRN_TRY(BindTarget(bound, schema_, theirs)) : bound.columns;
    Texts paths;
    Texts equal;
    Texts filled;
    for (const auto [own, id] : std::views::zip(bound.columns, ids)) {
      paths.push_back(PathOf(theirs, id, "t"));
      equal.push_back(fmt::format("{} = n.c{}", paths.back(), own));
      filled.push_back(fmt::format("n.c{} IS NOT NULL", own));
    }
    if (!other) {
      return fmt::format(
          "SELECT coalesce(sum(times - 1), 0) FROM (SELECT count(*) AS times FROM {} t SEMI JOIN "
          "{} n ON {} GROUP BY {})",
          name_, fresh_, Joined(equal, " AND "), Joined(paths, ", "));
    }
    return fmt::format("SELECT count(*) FROM {} n ANTI JOIN {}.{} t ON {} WHERE {}", fresh_,
                       SqlName(Joined(check.space, ".")), SqlName(check.table),
                       Joined(equal, " AND "), Joined(filled, " AND "));
  }

  // The checks of keys that the index shows to hold, so that no query has to read the whole table.
  // Any other gets its verdict, and its count, from the query.
  Result<std::set<const BoundCheck*>> PassByIndex(std::span<const BoundCheck> checks) const {
    std::set<const BoundCheck*> passed;
    const auto is_of_keys = [](const BoundCheck& each) {
      return each.check->kind == Kind::kUnique || each.check->kind == Kind::kReference;
    };
    const iceberg::TableMetadata& metadata = job_.table.metadata;
    const iceberg::Snapshot* before =
        baseline_ ? metadata.FindSnapshot(baseline_->snapshot_id) : nullptr;
    if (before == nullptr || std::ranges::none_of(checks, is_of_keys)) return passed;
    const Budget::Share share = FIRN_TRY(job_.queries.budget().Take(
        {.use = Budget::Use::kQuery, .most = kKeyCheckBytes}, job_.wanted));
    const catalog::Tables& tables = job_.catalog.tables;
    const iceberg::Snapshot* snapshot = metadata.FindSnapshot(snapshot_id_);
    Result<table::RowDiff> rows =
        table::RowsOnlyIn(tables.ManifestsOf(job_.table), snapshot, before, *share);
    if (!rows) return passed;
    const FreshRows fresh{tables, job_.table, snapshot, *std::move(rows), *share, job_.wanted};
    for (const BoundCheck& bound : checks | std::views::filter(is_of_keys)) {
      Result<catalog::TablePtr> target = nullptr;
      if (bound.check->kind == Kind::kReference)
        target =
            ReferredTable(job_.catalog, job_.contract, *bound.check, job_.record.name.space.bucket);
      if (target && fresh.Pass(bound, *target).value_or(false)) passed.insert(&bound);
    }
    return passed;
  }

  // One query for all that count rows, so that the new ones are read once.
  Status CountAll(std::span<const BoundCheck> checks, Findings& findings) const {
    std::vector<const QualityCheck*> counted;
    std::set<int32_t> columns;
    Texts counts;
    const std::set<const BoundCheck*> passed = FIRN_TRY(PassByIndex(checks));
    for (const BoundCheck& bound : checks) {
      if (bound.check->kind > Kind::kRowCountChange || passed.contains(&bound)) continue;
      const Result<std::string> sql = bound.check->kind == Kind::kRowCountChange
                                          ? "SELECT count(*) FROM " + name_
                                          : CountOf(bound, columns);
      if (!FIRN_TRY(Ran(bound.check->name, sql, findings))) continue;
      counted.push_back(bound.check);
      counts.push_back('(' + *sql + ')');
    }
    if (counted.empty()) return {};
    // The table's own columns are checked even after the contract's setter has left.
    const access::Principal root{std::string(access::kRoot), std::string(access::kRoot)};
    const bool refers = std::ranges::contains(counted, Kind::kReference, &QualityCheck::kind);
    const Result<Answer> answer =
        Ask(fmt::format("{}SELECT {}", Fresh(columns), Joined(counts, ", ")),
            refers ? job_.contract.set_by : root);
    if (!FIRN_TRY(Ran("the checks of rows", answer, findings))) return {};
    for (const auto& [check, text] : std::views::zip(counted, answer->first)) {
      const int64_t count = ParseInt(text).value_or(-1);
      if (check->kind == Kind::kRowCountChange) {
        findings.row_count = count;
        JudgeChange(*check, findings);
      } else if (count != 0) {
        findings.breaches.push_back(
            {check->name, "broken by " + Count(count, "row"), check->kind <= Kind::kUnique});
      }
    }
    return {};
  }

  Status RunSql(const QualityCheck& check, Findings& findings) const {
    const Result<Answer> answer = Ask(check.sql, job_.contract.set_by);
    if (!FIRN_TRY(Ran(check.name, answer, findings))) return {};
    if (check.kind == Kind::kAssert && (answer->rows != 1 || answer->first != Texts{"true"}))
      findings.breaches.push_back({check.name, "it is not true"});
    if (check.kind == Kind::kSql && answer->rows > 0) {
      findings.breaches.push_back(
          {check.name, fmt::format("it gives {}{}", answer->rows > kMostRowsCounted ? "over " : "",
                                   Count(std::min(answer->rows, kMostRowsCounted), "row"))});
    }
    return {};
  }

 private:
  template <class T>
  static Result<bool> Ran(const std::string& name, const Result<T>& result, Findings& findings) {
    if (result) return true;
    if (IsPassing(result.error())) return Failure(result.error());
    findings.breaches.push_back(
        {name, "it cannot be run: " + (std::is_same_v<T, Answer> ? WithoutValues(result.error())
                                                                 : result.error().message)});
    return false;
  }

  Result<catalog::TablePtr> TargetOf(const QualityCheck& check) const {
    return job_.catalog.tables.Load(FIRN_TRY(
        job_.catalog.tables.Find({{job_.record.name.space.bucket, check.space}, check.table})));
  }

  static std::string Breaking(const BoundCheck& bound) {
    const std::string column = fmt::format("c{}", bound.columns[0]);
    if (bound.tests.empty()) return column + " IS NULL";
    Texts tests;
    for (const iceberg::Expression& test : bound.tests) {
      Texts values;
      for (const iceberg::Value& value : test.values)
        values.push_back(SqlText(iceberg::ToText(test.type, value)));
      const char* sign = test.op == Op::kLessOrEqual ? ">" : "<";
      tests.push_back(fmt::format("{} {} ({})", column, test.op == Op::kIn ? "NOT IN" : sign,
                                  Joined(values, ", ")));
    }
    if (bound.tests[0].type.IsFloating()) tests.push_back(fmt::format("isnan({})", column));
    return Joined(tests, " OR ");
  }

  std::string Fresh(const std::set<int32_t>& columns) const {
    if (columns.empty()) return "";
    Texts selected;
    for (const int32_t id : columns)
      selected.push_back(fmt::format("{} AS c{}", PathOf(schema_, id, "t"), id));
    const std::string rows = baseline_
                                 ? fmt::format("changes({}, '{}') t WHERE _change_type = 'insert'",
                                               SqlText(name_), baseline_->snapshot_id)
                                 : name_ + " t";
    return fmt::format("WITH {} AS (SELECT {} FROM {}) ", fresh_, Joined(selected, ", "), rows);
  }

  void JudgeChange(const QualityCheck& check, Findings& findings) const {
    if (!baseline_ || !baseline_->row_count) return;
    const int64_t before = *baseline_->row_count;
    const auto change = static_cast<double>(*findings.row_count - before);
    const auto passes = [&](const std::optional<RowChange>& limit, double sign) {
      // An empty table may grow by any share.
      if (!limit || (limit->is_percent && before == 0)) return false;
      return sign * change * (limit->is_percent ? 100 : 1) >
             sign * limit->amount * (limit->is_percent ? static_cast<double>(before) : 1);
    };
    if (passes(check.least_change, -1) || passes(check.most_change, 1))
      findings.breaches.push_back(
          {check.name, fmt::format("the rows went from {} to {}", WithCommas(before),
                                   WithCommas(*findings.row_count))});
  }

  const SnapshotChecks& job_;
  const iceberg::Schema& schema_;
  const std::string name_;
  const std::string fresh_;
  const std::optional<int64_t> snapshot_id_;
  const std::optional<Baseline> baseline_;
};

}  // namespace

Result<Findings> SnapshotChecks::Run(int64_t snapshot_id,
                                     const std::optional<Baseline>& baseline) const {
  const auto checks = Bind(contract.terms, table.metadata.CurrentSchema());
  if (!checks) return Findings{{{"the contract", checks.error().message}}};
  const Checker checker(*this, snapshot_id, baseline);
  Findings findings;
  FIRN_TRY(checker.CountAll(*checks, findings));
  for (const QualityCheck& check : contract.terms.checks) {
    if (!check.sql.empty()) FIRN_TRY(checker.RunSql(check, findings));
  }
  return findings;
}

Status SnapshotChecks::Try() const {
  const Checker checker(*this, std::nullopt, std::nullopt);
  for (const BoundCheck& bound : FIRN_TRY(Bind(contract.terms, table.metadata.CurrentSchema()))) {
    const QualityCheck& check = *bound.check;
    std::set<int32_t> columns;
    if (check.kind == Kind::kReference)
      FIRN_TRY(Within("the check " + check.name, checker.CountOf(bound, columns)));
    if (check.kind >= Kind::kSql)
      FIRN_TRY(Within("the check " + check.name, checker.Ask(check.sql, contract.set_by, true)));
  }
  return {};
}

}  // namespace firn::contracts
