#include "erasure/computed_condition.h"

#include "catalog/side_tables.h"
#include "engine/tokens.h"
#include "erasure/history_rows.h"
#include "erasure/raw_match.h"
#include "iceberg/condition_words.h"
#include "query/create_statement.h"
#include "query/quoting.h"

namespace firn::erasure {
namespace {

using iceberg::Expression;

constexpr int64_t kTrialBytes = 2 * kMiB;

Result<std::vector<iceberg::Field>> ColumnsNamedIn(std::string_view where,
                                                   const iceberg::Schema& schema) {
  const std::set<std::string> words = FIRN_TRY(iceberg::WordsOfCondition(where));
  std::vector<iceberg::Field> columns;
  for (const iceberg::Field& field : schema.fields) {
    if (std::ranges::none_of(
            words, [&](const std::string& word) { return EqualsIgnoringCase(word, field.name); }))
      continue;
    if (!field.type.IsOrdered() || query::SqlTypeOf(field.type) == "BLOB")
      return Invalid("an erasure cannot compute with column '{}' ({}); compare it with a value",
                     field.name, field.type.ToString());
    columns.push_back(field);
  }
  if (columns.empty()) return Invalid("the condition names none of the table's columns");
  return columns;
}

// Tries a condition on rows of values, many at a time, and keeps those for which it holds.
class Trial {
 public:
  Trial(query::Queries& queries, const maintenance::Run& run,
        std::span<const iceberg::Field> columns, std::string_view condition)
      : queries_(queries), run_(run), columns_(columns) {
    std::string values;
    for (const auto& [index, column] : std::views::enumerate(columns))
      values += fmt::format(", CAST(unnest($p{}::JSON::VARCHAR[]) AS {}) AS {}", index,
                            query::SqlTypeOf(column.type), query::SqlName(column.name));
    sql_ = fmt::format(
        R"(SELECT "firn row" FROM (SELECT unnest(range($count)) AS "firn row"{}) WHERE {})", values,
        condition);
  }

  Status Add(Values row) {
    const auto [entry, is_new] = waiting_.try_emplace(BytesOfKey(row), std::move(row));
    if (is_new) bytes_ += 16 + std::ssize(entry->first);
    return bytes_ < kTrialBytes ? Status() : Run();
  }

  Status Run() {
    const auto rows =
        std::exchange(waiting_, {}) | std::views::as_rvalue | std::ranges::to<std::vector>();
    bytes_ = 0;
    engine::Query query{
        sql_, {engine::Format::kJsonText}, [](const auto&, const auto&) { return Status(); }};
    query.parameters.push_back({"count", rows.size()});
    for (size_t i = 0; i < columns_.size(); ++i) {
      const auto text = [&](const auto& row) {
        const iceberg::Value& value = row.second[i];
        return iceberg::IsNull(value) ? Json()
                                      : Json(RepairUtf8(iceberg::ToText(columns_[i].type, value)));
      };
      query.parameters.push_back({fmt::format("p{}", i), Json(Serialize(ToJsonArray(rows, text)))});
    }
    query.take = [&](std::string_view lines, int64_t) -> Status {
      for (const std::string_view line : Split(Trim(lines), '\n'))
        matches_.insert(rows.at(ParseInt(line.substr(2, line.size() - 4)).value_or(-1)));
      if (matches_.size() <= kMaxComputedMatches) return {};
      return TooLarge(
          "a computed condition may hold for {} different values; erase in parts, or compare "
          "columns with values",
          kMaxComputedMatches);
    };
    // As nobody, so that it reads no table.
    std::vector<query::SnapshotRead> read;
    const Result<query::Ending> ran = queries_.Run(
        query, {{run_.record.name.space.bucket}}, [this] { return run_.control.Advance(); }, read);
    if (ran) return {};
    // The message is kept with the job, and DuckDB's may quote a value.
    if (ran.error().code == "UndefinedColumn")
      return Coded("UndefinedColumn", Invalid("the condition names a column that the table lacks"));
    if (ran.error().kind != ErrorKind::kInvalid) return Failure(ran.error());
    return Invalid(
        "the condition cannot be computed for every row; try it in a query with `firn sql`");
  }

  const std::map<std::string, Values>& matches() const { return matches_; }

 private:
  query::Queries& queries_;
  const maintenance::Run& run_;
  const std::span<const iceberg::Field> columns_;
  std::string sql_;
  std::map<std::string, Values> waiting_;
  int64_t bytes_ = 0;
  std::map<std::string, Values> matches_;
};

Status TrySide(const maintenance::Run& table, SideSearch& side,
               std::span<const iceberg::Field> columns, const Expression& reads, Trial& trial) {
  const iceberg::Schema& schema = side.run.metadata().CurrentSchema();
  std::vector<int32_t> ids;
  if (side.role == catalog::kDeletedKeys) {
    for (const iceberg::Field& column : columns) {
      const iceberg::Field* own = schema.Find(IdOfColumn(schema, column.name));
      if (own == nullptr || own->type != column.type) return {};
      ids.push_back(own->id);
    }
    return VisitHistory(side.run, ids, {}, std::bind_front(&Trial::Add, &trial));
  }
  for (const iceberg::Field& column : columns) ids.push_back(column.id);
  RawRowMatcher matcher(table.metadata(), reads, ids);
  const int32_t raw[] = {IdOfColumn(schema, "raw"), IdOfColumn(schema, "column_name")};
  return VisitHistory(side.run, raw, {}, [&](const Values& row) -> Status {
    std::vector<Values> found = matcher.ReadKeys(TextIn(row[0]), TextIn(row[1]));
    side.unreadable += found.empty();
    for (Values& values : found) FIRN_TRY(trial.Add(std::move(values)));
    return {};
  });
}

Result<Expression> HasValue(const iceberg::Schema& schema, int32_t id,
                            const iceberg::Value& value) {
  using enum Expression::Op;
  if (!iceberg::IsNull(value) && !iceberg::IsNan(value))
    return iceberg::MakeTest(schema, {.op = kIn, .field_id = id, .values = {value}});
  return iceberg::MakeTest(schema,
                           {.op = iceberg::IsNull(value) ? kIsNull : kIsNan, .field_id = id});
}

}  // namespace

Result<std::optional<Expression>> ParseIfSimple(std::string_view where,
                                                const iceberg::Schema& schema) {
  Result<Expression> parsed = iceberg::ParseExpression(where, schema);
  if (!parsed && parsed.error().code == iceberg::kNotSimple && engine::AsOneCondition(where))
    return std::nullopt;
  return parsed;
}

Result<Expression> ParseCondition(std::string_view where, const iceberg::Schema& schema) {
  if (auto simple = FIRN_TRY(ParseIfSimple(where, schema))) return *std::move(simple);
  std::vector<Expression> tests;
  for (const iceberg::Field& column : FIRN_TRY(ColumnsNamedIn(where, schema)))
    tests.push_back(FIRN_TRY(
        iceberg::MakeTest(schema, {.op = Expression::Op::kNotNull, .field_id = column.id})));
  return Expression{Expression::Op::kAnd, std::move(tests)};
}

Result<Expression> ComputeCondition(query::Queries& queries, const maintenance::Run& table,
                                    std::span<SideSearch> sides, std::string_view where,
                                    const iceberg::Schema& schema) {
  const std::vector<iceberg::Field> columns = FIRN_TRY(ColumnsNamedIn(where, schema));
  const auto ids =
      std::views::transform(columns, &iceberg::Field::id) | std::ranges::to<std::vector>();
  const Expression reads = FIRN_TRY(ParseCondition(where, schema));
  Trial trial(queries, table, columns, *engine::AsOneCondition(where));
  FIRN_TRY(VisitHistory(table, ids, {}, std::bind_front(&Trial::Add, &trial)));
  for (SideSearch& side : sides) FIRN_TRY(TrySide(table, side, columns, reads, trial));
  FIRN_TRY(trial.Run());

  std::vector<Expression> any;
  Values plain;
  for (const Values& row : std::views::values(trial.matches())) {
    std::vector<Expression> all;
    bool lacks_dropped = false;
    for (const auto& [id, value] : std::views::zip(ids, row)) {
      // In rows that were written without it, a dropped column is null. That must not select them.
      lacks_dropped = lacks_dropped || (iceberg::IsNull(value) &&
                                        table.metadata().CurrentSchema().Find(id) == nullptr);
      all.push_back(FIRN_TRY(HasValue(schema, id, value)));
    }
    if (lacks_dropped) continue;
    if (all.size() == 1 && all[0].op == Expression::Op::kIn) {
      plain.push_back(row[0]);
    } else {
      any.push_back(iceberg::Join(Expression::Op::kAnd, std::move(all)));
    }
  }
  if (!plain.empty())
    any.push_back(FIRN_TRY(iceberg::MakeTest(
        schema, {.op = Expression::Op::kIn, .field_id = ids[0], .values = std::move(plain)})));
  return iceberg::Join(Expression::Op::kOr, std::move(any));
}

}  // namespace firn::erasure
