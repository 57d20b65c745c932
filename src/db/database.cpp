#include "db/database.h"

namespace firn::db {

std::optional<int64_t> Row::OptionalInt(size_t column) const {
  const int64_t* number = std::get_if<int64_t>(&cells_.at(column));
  return number == nullptr ? std::nullopt : std::optional(*number);
}

std::string Row::Text(size_t column) const {
  const std::string* text = std::get_if<std::string>(&cells_.at(column));
  return text == nullptr ? "" : *text;
}

Result<std::optional<Row>> Session::QueryOne(std::string_view sql, Parameters parameters) {
  std::vector<Row> rows = FIRN_TRY(Query(sql, parameters));
  if (rows.empty()) return std::nullopt;
  return std::move(rows.front());
}

Result<std::vector<Row>> Database::Query(std::string_view sql, Parameters parameters) {
  return Fetch([&](Session& session) { return session.Query(sql, parameters); });
}

Result<std::optional<Row>> Database::QueryOne(std::string_view sql, Parameters parameters) {
  return Fetch([&](Session& session) { return session.QueryOne(sql, parameters); });
}

Result<int64_t> Database::Execute(std::string_view sql, Parameters parameters) {
  int64_t changed = 0;
  FIRN_TRY(Write([&](Session& session) -> Status {
    changed = FIRN_TRY(session.Execute(sql, parameters));
    return {};
  }));
  return changed;
}

Status Migrate(Database& database, std::string_view component,
               std::span<const std::string_view> scripts) {
  return database.Write([&](Session& session) -> Status {
    FIRN_TRY(session.Script(
        "CREATE TABLE IF NOT EXISTS migrations ("
        "component TEXT NOT NULL, number BIGINT NOT NULL, PRIMARY KEY (component, number))"));
    const int64_t applied =
        FIRN_TRY(
            session.QueryOne("SELECT MAX(number) FROM migrations WHERE component = ?", {component}))
            ->Int(0);
    if (applied > std::ssize(scripts)) {
      return Unsupported(
          "a newer firn wrote this database ({} schema {}, where this one knows {}); upgrade firn",
          component, applied, scripts.size());
    }
    for (int64_t number = applied + 1; number <= std::ssize(scripts); ++number) {
      FIRN_TRY(Within(fmt::format("{} migration {}", component, number),
                      session.Script(std::string(scripts[number - 1]))));
      FIRN_TRY(session.Execute("INSERT INTO migrations VALUES (?, ?)", {component, number}));
    }
    return {};
  });
}

}  // namespace firn::db
