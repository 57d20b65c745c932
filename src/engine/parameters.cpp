// A parameter becomes a constant in the syntax tree, so its value never passes through the parser.
#include <duckdb/planner/binder.hpp>
#include <duckdb/planner/bound_parameter_map.hpp>

#include "base/text.h"
#include "engine/postgres_types.h"
#include "engine/translation.h"

namespace firn::engine {
namespace {

using duckdb::LogicalType;

constexpr int64_t kMostParameters = 65'535;

const std::string* ParameterNameOf(const Expr& value) {
  if (value->GetExpressionClass() != duckdb::ExpressionClass::PARAMETER) return nullptr;
  return &value->Cast<duckdb::ParameterExpression>().identifier;
}

// Without an exponent, which DuckDB reads only into a decimal that is wider than the number.
std::string PlainNumber(std::string_view text) {
  const size_t mark = text.find_first_of("eE");
  if (mark == std::string_view::npos) return std::string(text);
  std::string_view power = text.substr(mark + 1);
  Consume(power, "+");
  const int64_t shift = ParseInt(power).value_or(INT32_MAX);
  if (std::abs(shift) > 100) return std::string(text);
  std::string_view mantissa = text.substr(0, mark);
  const std::string sign = Consume(mantissa, "-") ? "-" : "";
  const auto [whole, fraction] = Cut(mantissa, '.');
  const int64_t point = std::ssize(whole) + shift;
  std::string digits =
      std::string(std::max<int64_t>(-point, 0), '0').append(whole).append(fraction);
  if (point > std::ssize(digits)) digits.resize(point, '0');
  return sign + digits.insert(std::max<int64_t>(point, 0), ".");
}

// Finds the narrowest type that holds some numbers exactly.
class NumericFit {
 public:
  // Respells each number in `json`, which may be a list, without an exponent.
  void Add(Json& json) {
    if (json.is_array()) {
      for (Json& item : json.get_array()) Add(item);
    }
    if (!json.is_string()) return;
    json = PlainNumber(json.get_string());
    std::string_view text = json.get_string();
    std::ignore = Consume(text, "-") || Consume(text, "+");
    while (Consume(text, "0")) {
    }
    if (!text.empty() && std::isalpha(text[0]) != 0) {
      has_special_ = true;
    } else if (text.find_first_of("eE") != std::string_view::npos) {
      whole_ = kMostDigits + 1;
    } else {
      const auto [whole, fraction] = Cut(text, '.');
      whole_ = std::max(whole_, whole.size());
      scale_ = std::max(scale_, fraction.size());
      needed_scale_ = std::max(needed_scale_, fraction.find_last_not_of('0') + 1);
    }
  }

  Result<LogicalType> Type() const {
    const size_t digits = whole_ + needed_scale_;
    // Only a double has NaN and the infinities.
    if (has_special_ && digits <= std::numeric_limits<double>::digits10) return LogicalType::DOUBLE;
    if (has_special_ || digits > kMostDigits) {
      return Coded("OutOfRange",
                   Invalid("a numeric parameter may have {} digits, or 15 beside NaN or infinity; "
                           "round it, or send it as a float",
                           kMostDigits));
    }
    const size_t scale = std::min(scale_, kMostDigits - whole_);
    return LogicalType::DECIMAL(std::max<size_t>(whole_ + scale, 1), scale);
  }

 private:
  static constexpr size_t kMostDigits = 38;

  size_t whole_ = 0;
  size_t scale_ = 0;
  size_t needed_scale_ = 0;  // Without the zeros at the end.
  bool has_special_ = false;
};

Expr Typed(Expr value, uint32_t oid, const LogicalType& numeric = LogicalType::DECIMAL(18, 3)) {
  const PostgresType* type = FindPostgresType(oid);
  if (type == nullptr) return value;
  const bool is_array = oid != type->oid;
  LogicalType cast = LogicalType::VARCHAR;
  if (type->oid == kNumericOid) {
    cast = numeric;
  } else if (type->duckdb_name == "JSON") {
    cast = LogicalType::JSON();
  } else if (!type->duckdb_name.empty()) {
    cast = duckdb::TransformStringToLogicalTypeId(std::string(type->duckdb_name));
  } else if (!is_array && StringOf(*value) != nullptr) {
    return value;
  }
  return CastTo(is_array ? LogicalType::LIST(cast) : cast, std::move(value));
}

Result<Expr> ConstantOf(const Parameter& given) {
  const PostgresType* type = FindPostgresType(given.oid);
  if (type != nullptr && type->category == 'S' && given.value.is_null())
    return Constant(duckdb::Value());
  if (type == nullptr || type->oid != kNumericOid) return Typed(ValueOf(given.value), given.oid);
  Json numbers = given.value;
  NumericFit fit;
  fit.Add(numbers);
  return Typed(ValueOf(numbers), given.oid, FIRN_TRY(fit.Type()));
}

void ReplaceParameters(duckdb::QueryNode& node,
                       const std::function<Expr(const std::string& name, Expr)>& replace) {
  Walker{[&](Expr& value) {
    const std::string* name = ParameterNameOf(value);
    if (name == nullptr) return;
    std::string alias = value->GetAlias();
    value->ClearAlias();
    value = Named(replace(std::string(*name), value->Copy()), std::move(alias));
  }}.Walk(node);
}

duckdb::QueryNode& QueryOf(duckdb::SQLStatement& statement) {
  return *statement.Cast<duckdb::SelectStatement>().node;
}

bool IsKnown(const LogicalType& type) {
  using enum duckdb::LogicalTypeId;
  if (type.id() == LIST) return type.AuxInfo() && IsKnown(duckdb::ListType::GetChildType(type));
  return !std::ranges::contains(std::array{INVALID, UNKNOWN, ANY, SQLNULL}, type.id());
}

// Some functions need a constant, and others would fold a null into a result of another type.
Expr SampleOf(const LogicalType& type) {
  if (type.IsNumeric()) return CastTo(type, Constant(duckdb::Value::INTEGER(1)));
  return CastTo(type, Constant(OidOf(type) == kTextOid && type.id() == LogicalType::VARCHAR
                                   ? duckdb::Value("day")
                                   : duckdb::Value()));
}

// In arithmetic, PostgreSQL gives a parameter the type of the other operand.
void LendOperandType(Expr& value) {
  constexpr std::string_view kOperators[] = {"+", "-", "*", "pg_divide", "%"};
  if (value->GetExpressionClass() != duckdb::ExpressionClass::FUNCTION) return;
  auto& call = value->Cast<duckdb::FunctionExpression>();
  if (call.children.size() != 2 || !std::ranges::contains(kOperators, call.function_name)) return;
  for (const size_t side : {0, 1}) {
    Expr& own = call.children[side];
    const Expr& other = call.children[1 - side];
    if (ParameterNameOf(own) != nullptr && ParameterNameOf(other) == nullptr)
      own = FromTemplate("coalesce($1, $2)", ListOf(std::move(own), other->Copy()));
  }
}

// The types that DuckDB's binder finds for parameters, as far as it gets.
std::map<std::string, LogicalType> InferTypes(duckdb::ClientContext& context,
                                              const duckdb::SQLStatement& bound) {
  duckdb::case_insensitive_map_t<duckdb::BoundParameterData> no_values;
  duckdb::BoundParameterMap parameters(no_values);
  context.RunFunctionInTransaction([&] {
    const auto binder = duckdb::Binder::CreateBinder(context);
    binder->SetParameters(parameters);
    try {
      binder->Bind(*bound.Copy());
    } catch (const std::exception& error) {
      if (duckdb::ErrorData(error).Type() != duckdb::ExceptionType::PARAMETER_NOT_RESOLVED) throw;
    }
  });
  std::map<std::string, LogicalType> types;
  for (const auto& [name, data] : parameters.GetParameters()) types[name] = data->return_type;
  return types;
}

// Those of the parameters that are cast. The binder would take a later, implicit cast's.
std::map<std::string, LogicalType> CastTypes(const Translator& translator,
                                             duckdb::QueryNode& node) {
  std::vector<std::string> names;
  Exprs casts;
  Walker{[&](Expr& value) {
    if (value->GetExpressionClass() != duckdb::ExpressionClass::CAST) return;
    const auto& cast = value->Cast<duckdb::CastExpression>();
    if (ParameterNameOf(cast.child) == nullptr) return;
    names.push_back(*ParameterNameOf(cast.child));
    casts.push_back(CastTo(cast.cast_type, Constant(duckdb::Value())));
  }}.Walk(node);
  if (names.empty()) return {};
  const Types types = ColumnsOfBound(translator.connection, *SelectOf(std::move(casts))).second;
  return {std::from_range, std::views::zip(names, types)};
}

}  // namespace

void BindParameters(const Translator& translator, duckdb::QueryNode& node, bool as_nulls) {
  const Query& query = translator.query;
  std::unordered_map<std::string, const Parameter*> by_name;
  for (const Parameter& each : query.parameters) by_name[Lower(each.name)] = &each;
  ReplaceParameters(node, [&](const std::string& name, Expr itself) {
    const Parameter* given = by_name[Lower(name)];
    if (query.only_describes) {
      return Typed(as_nulls ? Constant(duckdb::Value()) : std::move(itself),
                   given == nullptr ? 0 : given->oid);
    }
    if (given == nullptr)
      translator.Raise(Coded("UndefinedParameter", Invalid("parameter ${} has no value", name)));
    return translator.scans.Must(ConstantOf(*given));
  });
}

Description DescribeWithParameters(const Translator& translator, duckdb::SQLStatement& bound) {
  duckdb::ClientContext& context = *translator.connection.context;
  Description description;
  std::set<std::string> open;
  ReplaceParameters(QueryOf(bound), [&](const std::string& name, Expr itself) {
    const int64_t number = ParseInt(name).value_or(0);
    if (number < 1 || number > kMostParameters)
      translator.Raise(Coded("UndefinedParameter", Invalid("there is no parameter ${}", name)));
    open.insert(name);
    if (std::ssize(description.parameter_types) < number)
      description.parameter_types.resize(number, kTextOid);
    return itself;
  });
  Walker{LendOperandType}.Walk(QueryOf(bound));
  // The binder stops at a parameter whose type it cannot tell. That one is text, as in PostgreSQL.
  for (auto found = CastTypes(translator, QueryOf(bound)); !open.empty(); found.clear()) {
    if (found.empty()) found = InferTypes(context, bound);
    std::erase_if(found, [&](const auto& each) { return !open.contains(each.first); });
    const std::string stop = found.empty() ? *open.begin() : found.begin()->first;
    std::erase_if(found, [](const auto& each) { return !IsKnown(each.second); });
    if (found.empty()) found[stop] = LogicalType::VARCHAR;
    for (const auto& [name, type] : found) {
      description.parameter_types[*ParseInt(name) - 1] = OidOf(type);
      open.erase(name);
    }
    ReplaceParameters(QueryOf(bound), [&](const std::string& name, Expr itself) {
      return found.contains(name) ? SampleOf(found[name]) : std::move(itself);
    });
  }
  std::tie(description.names, description.types) = ColumnsOfBound(translator.connection, bound);
  return description;
}

}  // namespace firn::engine
