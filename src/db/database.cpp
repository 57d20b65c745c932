#include "db/database.h"

#include <algorithm>
#include <ranges>

#include <fmt/ranges.h>

#include "base/write_barrier.h"

namespace firn::db {
namespace {

std::optional<Row> First(std::vector<Row> rows) {
  return rows.empty() ? std::nullopt : std::optional(std::move(rows.front()));
}

Status ForEachStatement(const Bulk& bulk, std::span<const Parameter> values,
                        const std::function<Status(std::string_view, Parameters)>& run) {
  const size_t list_at = bulk.sql.find("{}");
  const std::string_view head = bulk.sql.substr(0, list_at);
  const auto width = static_cast<size_t>(std::ranges::count(bulk.row, '?'));
  // Only a few sizes, since each statement stays prepared.
  for (const size_t count : {256U, 64U, 16U, 4U, 1U}) {
    for (; values.size() >= count * width; values = values.subspan(count * width)) {
      std::vector<Parameter> all = bulk.parameters;
      all.insert_range(all.begin() + std::ranges::count(head, '?'), values.first(count * width));
      FIRN_TRY(run(fmt::format("{}{}{}", head, fmt::join(std::views::repeat(bulk.row, count), ", "),
                               bulk.sql.substr(list_at + 2)),
                   all));
    }
  }
  return {};
}

}  // namespace

std::optional<int64_t> Row::OptionalInt(size_t column) const {
  const int64_t* number = std::get_if<int64_t>(&cells_.at(column));
  return number == nullptr ? std::nullopt : std::optional(*number);
}

std::string Row::Text(size_t column) const {
  const std::string* text = std::get_if<std::string>(&cells_.at(column));
  return text == nullptr ? "" : *text;
}

Result<std::optional<Row>> Session::QueryOne(std::string_view sql, Parameters parameters) {
  return Query(sql, parameters).transform(First);
}

Status Session::Send(std::string_view sql, Parameters parameters) {
  return Execute(sql, parameters).transform([](int64_t) {});
}

Status Session::Require(std::string_view sql, Parameters parameters, const Failure& refusal) {
  return FIRN_TRY(Execute(sql, parameters)) > 0 ? Status() : refusal;
}

std::string Session::UnlockedRows(std::string_view table, std::string_view primary_key,
                                  std::string_view selection) const {
  return fmt::format("({0}) IN (SELECT {0} FROM {1} WHERE {2})", primary_key, table, selection);
}

std::vector<Parameter> Row::AsParameters() const {
  std::vector<Parameter> parameters;
  for (size_t i = 0; i < cells_.size(); ++i) {
    const std::string* text = std::get_if<std::string>(&cells_[i]);
    parameters.push_back(text == nullptr ? Parameter(OptionalInt(i)) : Parameter(*text));
  }
  return parameters;
}

Status Database::CheckWritable() const {
  FIRN_TRY(WriteBarrier::Check());
  const std::shared_ptr<const Error> why = frozen_;
  return why ? Failure(*why) : Status();
}

Result<std::vector<Row>> Database::Query(std::string_view sql, Parameters parameters) {
  std::vector<Row> rows;
  FIRN_TRY(ReadOnce([&](Session& session) -> Status {
    rows = FIRN_TRY(session.Query(sql, parameters));
    return {};
  }));
  return rows;
}

Result<std::optional<Row>> Database::QueryOne(std::string_view sql, Parameters parameters) {
  return Query(sql, parameters).transform(First);
}

Result<int64_t> Database::Execute(std::string_view sql, Parameters parameters) {
  return ExecuteFor({}, sql, parameters);
}

Result<int64_t> Database::ExecuteFor(const Keys& keys, std::string_view sql,
                                     Parameters parameters) {
  int64_t changed = 0;
  FIRN_TRY(WriteFor(keys, [&](Session& session) -> Status {
    changed = FIRN_TRY(session.Execute(sql, parameters));
    return {};
  }));
  return changed;
}

Status Bulk::Send(Session& session, std::span<const Parameter> values) const {
  return ForEachStatement(*this, values, std::bind_front(&Session::Send, &session));
}

Result<std::vector<Row>> Bulk::Query(Session& session, std::span<const Parameter> values) const {
  std::vector<Row> rows;
  FIRN_TRY(ForEachStatement(*this, values, [&](std::string_view text, Parameters all) -> Status {
    std::vector<Row> some = FIRN_TRY(session.Query(text, all));
    rows.append_range(std::views::as_rvalue(some));
    return {};
  }));
  return rows;
}

Status InsertAll(Session& session, std::string_view into, std::span<const Row> rows) {
  if (rows.empty()) return {};
  std::vector<Parameter> values;
  for (const Row& row : rows) values.append_range(row.AsParameters());
  const std::string sql = fmt::format("INSERT INTO {} VALUES {{}}", into);
  const std::string marks =
      fmt::format("({})", fmt::join(std::views::repeat('?', values.size() / rows.size()), ", "));
  return Bulk{sql, {}, marks}.Send(session, values);
}

}  // namespace firn::db
