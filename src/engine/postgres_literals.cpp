// Text in quotes that PostgreSQL and DuckDB would read as different values of one type.
#include "base/text.h"
#include "engine/postgres_types.h"
#include "engine/translation.h"

namespace firn::engine {
namespace {

using duckdb::LogicalType;
using duckdb::LogicalTypeId;

bool IsMomentType(LogicalTypeId id) {
  using enum LogicalTypeId;
  return std::ranges::contains(std::array{DATE, TIME, TIME_TZ, TIMESTAMP, TIMESTAMP_TZ,
                                          TIMESTAMP_SEC, TIMESTAMP_MS, TIMESTAMP_NS},
                               id);
}

struct OtherReading {
  std::string_view types;  // A pattern for the names of those in which it holds.
  Expr text;               // As DuckDB would spell the value.
};

std::optional<OtherReading> OtherReadingOf(const std::string& text) {
  if (text.contains('\\')) {
    const Result<std::string> bytes = ParseBytea(text);
    if (bytes) return OtherReading{"BLOB", Constant(duckdb::Value::BLOB_RAW(*bytes).ToString())};
  }
  if (text.starts_with('{')) {
    const Result<Json> items = ParsePostgresArray(text);
    if (items) return OtherReading{R"(.*\[\])", CastTo(LogicalType::VARCHAR, ValueOf(*items))};
  }
  const size_t digits = text.find_first_not_of("0123456789");
  if (digits == 0 || digits > 4 || !std::string_view("-/:").contains(text[digits]))
    return std::nullopt;
  const Result<std::string> iso = IsoMoment(text);
  if (iso && *iso == text) return std::nullopt;
  return OtherReading{"DATE|TIME.*",
                      iso ? Constant(*iso) : Call("error", ListOf(Constant(iso.error().message)))};
}

}  // namespace

void ReadPostgresLiteral(const Translator& translator, Expr& value, const LogicalType& type) {
  const std::string* text = StringOf(*value);
  if (type.id() == LogicalTypeId::LIST) {
    if (text != nullptr && text->starts_with('{'))
      value = ValueOf(translator.scans.Must(ParsePostgresArray(*text)));
    if (value->GetExpressionClass() != duckdb::ExpressionClass::FUNCTION) return;
    auto& list = value->Cast<duckdb::FunctionExpression>();
    if (list.function_name != "list_value") return;
    for (Expr& item : list.children)
      ReadPostgresLiteral(translator, item, duckdb::ListType::GetChildType(type));
  } else if (text == nullptr) {
    if (type.id() != LogicalTypeId::BLOB ||
        value->GetExpressionClass() == duckdb::ExpressionClass::CONSTANT ||
        value->GetExpressionClass() == duckdb::ExpressionClass::PARAMETER)
      return;
    value = FromTemplate(R"(CASE WHEN typeof($1) = 'VARCHAR' AND starts_with($1::VARCHAR, '\x')
        THEN unhex(substr($1::VARCHAR, 3)) ELSE $1::BLOB END)",
                         ListOf(std::move(value)));
  } else if (type.id() == LogicalTypeId::BLOB) {
    value = Constant(duckdb::Value::BLOB_RAW(translator.scans.Must(ParseBytea(*text))));
  } else if (IsMomentType(type.id())) {
    value = Constant(translator.scans.Must(IsoMoment(*text)));
  } else if (type.IsIntegral() && text->find_first_of(".eE") != std::string::npos) {
    translator.Raise(Coded("InvalidText", Invalid("'{}' is no whole number", *text)));
  }
}

// The type is known only once the names are bound, so the choice is left for DuckDB to fold.
void ReadPostgresLiteralsAlike(std::span<Expr* const> values) {
  const auto typed = std::ranges::find_if(values, [](const Expr* each) {
    return (*each)->GetExpressionClass() != duckdb::ExpressionClass::CONSTANT &&
           (*each)->GetExpressionClass() != duckdb::ExpressionClass::PARAMETER;
  });
  if (typed == values.end()) return;
  for (Expr* value : values) {
    const std::string* text = StringOf(**value);
    std::optional<OtherReading> other = text == nullptr ? std::nullopt : OtherReadingOf(*text);
    if (!other) continue;
    *value = FromTemplate(
        "cast_to_type(CASE WHEN regexp_full_match(typeof($1), $2) THEN $3 ELSE $4 END, $1)",
        ListOf((**typed)->Copy(), Constant(std::string(other->types)), std::move(other->text),
               std::move(*value)));
  }
}

}  // namespace firn::engine
