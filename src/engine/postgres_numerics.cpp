// Sums, quotients and averages with PostgreSQL's types, where DuckDB would give a double.
#include <boost/multiprecision/cpp_int.hpp>
#include <duckdb/catalog/catalog.hpp>
#include <duckdb/catalog/catalog_entry/aggregate_function_catalog_entry.hpp>
#include <duckdb/function/function_binder.hpp>
#include <duckdb/parser/parsed_data/create_aggregate_function_info.hpp>
#include <duckdb/parser/parsed_data/create_scalar_function_info.hpp>
#include <duckdb/planner/expression/bound_function_expression.hpp>

#include "engine/translation.h"

namespace firn::engine {
namespace {

using duckdb::hugeint_t;
using duckdb::LogicalType;
using duckdb::LogicalTypeId;
using Bound = Owned<duckdb::Expression>;
using Wide = boost::multiprecision::int512_t;

constexpr uint8_t kMostDigits = 38;
// As many decimals as PostgreSQL gives a quotient of ordinary numbers.
constexpr uint8_t kQuotientScale = 16;

int ScaleOf(const LogicalType& type) {
  return type.id() == LogicalTypeId::DECIMAL ? duckdb::DecimalType::GetScale(type) : 0;
}

LogicalType Widest(const LogicalType& type) {
  return LogicalType::DECIMAL(kMostDigits, ScaleOf(type));
}

LogicalType QuotientTypeOf(const LogicalType& dividend) {
  return LogicalType::DECIMAL(kMostDigits, std::max<int>(kQuotientScale, ScaleOf(dividend)));
}

Wide Widened(hugeint_t value) { return (Wide(value.upper) * (Wide(1) << 64)) + value.lower; }

// The dividend is first multiplied by 10 to the power of `shift`. A half goes away from zero.
hugeint_t Quotient(hugeint_t dividend, hugeint_t divisor, int shift) {
  static const Wide kLimit = pow(Wide(10), kMostDigits);
  if (divisor == 0) throw duckdb::InvalidInputException("division by zero");
  const Wide below = abs(Widened(divisor));
  const Wide size = ((abs(Widened(dividend)) * pow(Wide(10), shift)) + (below / 2)) / below;
  if (size >= kLimit)
    throw duckdb::OutOfRangeException("the quotient is too large for a numeric; cast to float8");
  const hugeint_t quotient(static_cast<int64_t>(size >> 64),
                           static_cast<uint64_t>(size & UINT64_MAX));
  return (dividend < 0) == (divisor < 0) ? quotient : -quotient;
}

void Divide(duckdb::DataChunk& operands, duckdb::ExpressionState&, duckdb::Vector& result) {
  const int shift = ScaleOf(result.GetType()) - ScaleOf(operands.data[0].GetType()) +
                    ScaleOf(operands.data[1].GetType());
  duckdb::BinaryExecutor::Execute<hugeint_t, hugeint_t, hugeint_t>(
      operands.data[0], operands.data[1], result, operands.size(),
      [&](hugeint_t dividend, hugeint_t divisor) { return Quotient(dividend, divisor, shift); });
}

// DuckDB's // truncates integers and divides the rest as doubles, which is right but for decimals.
Bound BindDivision(duckdb::FunctionBindExpressionInput& input) {
  const auto is = [&](auto test) {
    return std::ranges::count_if(input.children,
                                 [&](const Bound& each) { return test(each->return_type); });
  };
  const auto decimals = is([](const auto& type) { return type.id() == LogicalTypeId::DECIMAL; });
  duckdb::FunctionBinder binder(input.context);
  if (decimals > 0 && decimals + is([](const auto& type) { return type.IsIntegral(); }) == 2) {
    const LogicalType& dividend = input.children[0]->return_type;
    duckdb::ScalarFunction exact("pg_divide_numerics",
                                 {Widest(dividend), Widest(input.children[1]->return_type)},
                                 QuotientTypeOf(dividend), Divide);
    exact.SetFallible();
    return binder.BindScalarFunction(exact, std::move(input.children));
  }
  duckdb::ErrorData error;
  Bound plain = binder.BindScalarFunction(DEFAULT_SCHEMA, "//", std::move(input.children), error);
  if (!plain) error.Throw();
  return plain;
}

// What a sum and an average gather.
template <class Total>
struct Adding {
  struct State {
    Total sum;
    int64_t count;
  };

  template <class S>
  static void Initialize(S& state) {
    state = {0, 0};
  }
  template <class Input, class S, class>
  static void ConstantOperation(S& state, const Input& input, duckdb::AggregateUnaryInput&,
                                duckdb::idx_t rows) {
    const auto count = static_cast<int64_t>(rows);
    state = {state.sum + (Total{input} * Total{count}), state.count + count};
  }
  template <class Input, class S, class>
  static void Operation(S& state, const Input& input, duckdb::AggregateUnaryInput&) {
    state = {state.sum + Total{input}, state.count + 1};
  }
  template <class S, class>
  static void Combine(const S& from, S& to, duckdb::AggregateInputData&) {
    to = {to.sum + from.sum, to.count + from.count};
  }
  static bool IgnoreNull() { return true; }
};

// PostgreSQL's sum of 32-bit integers is a bigint, which no table has the rows to overflow.
struct IntegerSum : Adding<int64_t> {
  template <class Output, class S>
  static void Finalize(S& state, Output& output, duckdb::AggregateFinalizeData& data) {
    output = state.sum;
    if (state.count == 0) data.ReturnNull();
  }
};

struct Shift final : duckdb::FunctionData {
  explicit Shift(int count) : digits(count) {}
  Owned<FunctionData> Copy() const override { return duckdb::make_uniq<Shift>(digits); }
  bool Equals(const FunctionData& other) const override {
    return digits == other.Cast<Shift>().digits;
  }

  const int digits;
};

struct ExactAverage : Adding<hugeint_t> {
  template <class Output, class S>
  static void Finalize(S& state, Output& output, duckdb::AggregateFinalizeData& data) {
    if (state.count == 0) {
      data.ReturnNull();
    } else {
      output = Quotient(state.sum, state.count, data.input.bind_data->Cast<Shift>().digits);
    }
  }
};

// Of integers or of decimals.
duckdb::AggregateFunction ExactAverageOf(const LogicalType& input) {
  auto average =
      duckdb::AggregateFunction::UnaryAggregate<ExactAverage::State, hugeint_t, hugeint_t,
                                                ExactAverage>(input, LogicalTypeId::DECIMAL);
  average.bind = [](duckdb::ClientContext&, duckdb::AggregateFunction& bound,
                    duckdb::vector<Bound>& arguments) -> Owned<duckdb::FunctionData> {
    const LogicalType& type = arguments[0]->return_type;
    bound.arguments[0] = Widest(type);
    bound.return_type = QuotientTypeOf(type);
    return duckdb::make_uniq<Shift>(ScaleOf(bound.return_type) - ScaleOf(type));
  };
  return average;
}

// A sum's type decides whether dividing it truncates: that of bigints is a numeric, and does not.
duckdb::AggregateFunction PostgresSum(duckdb::AggregateFunction sum) {
  const LogicalType input = sum.arguments[0];
  if (input.id() == LogicalTypeId::INTEGER || input.id() == LogicalTypeId::SMALLINT) {
    using duckdb::AggregateFunction;
    return input.id() == LogicalTypeId::INTEGER
               ? AggregateFunction::UnaryAggregate<IntegerSum::State, int32_t, int64_t, IntegerSum>(
                     input, LogicalType::BIGINT)
               : AggregateFunction::UnaryAggregate<IntegerSum::State, int16_t, int64_t, IntegerSum>(
                     input, LogicalType::BIGINT);
  }
  if (input.id() == LogicalTypeId::BIGINT) {
    sum.return_type = LogicalType::DECIMAL(kMostDigits, 0);  // It has the bits of a HUGEINT.
    sum.statistics = nullptr;
  }
  return sum;
}

duckdb::AggregateFunction PostgresAverage(duckdb::AggregateFunction average) {
  const LogicalType& input = average.arguments[0];
  return input.IsIntegral() || input.id() == LogicalTypeId::DECIMAL ? ExactAverageOf(input)
                                                                    : std::move(average);
}

}  // namespace

void RegisterPostgresNumerics(duckdb::ClientContext& context) {
  duckdb::Catalog& catalog = duckdb::Catalog::GetSystemCatalog(context);
  for (const auto& [name, adapt] : {std::pair("sum", &PostgresSum), {"avg", &PostgresAverage}}) {
    duckdb::AggregateFunctionSet adapted(fmt::format("pg_{}", name));
    for (const duckdb::AggregateFunction& own :
         catalog.GetEntry<duckdb::AggregateFunctionCatalogEntry>(context, DEFAULT_SCHEMA, name)
             .functions.functions) {
      duckdb::AggregateFunction function = adapt(own);
      function.name = adapted.name;
      adapted.AddFunction(std::move(function));
    }
    duckdb::CreateAggregateFunctionInfo info(std::move(adapted));
    catalog.CreateFunction(context, info);
  }
  duckdb::ScalarFunction division("pg_divide", {LogicalType::ANY, LogicalType::ANY},
                                  LogicalType::ANY, nullptr);
  division.bind_expression = BindDivision;
  division.SetNullHandling(duckdb::FunctionNullHandling::SPECIAL_HANDLING);
  duckdb::CreateScalarFunctionInfo info(std::move(division));
  catalog.CreateFunction(context, info);
}

}  // namespace firn::engine
