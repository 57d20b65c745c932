#include "iceberg/expression.h"
#include "iceberg/value_text.h"

namespace firn::iceberg {
namespace {

using Op = Expression::Op;

struct Operator {
  std::string_view name;
  Op op;
  Op mirrored;  // With the value on the left.
};

constexpr Operator kOperators[] = {
    {"is-null", Op::kIsNull},
    {"not-null", Op::kNotNull},
    {"is-nan", Op::kIsNan},
    {"not-nan", Op::kNotNan},
    {"lt", Op::kLess, Op::kGreater},
    {"lt-eq", Op::kLessOrEqual, Op::kGreaterOrEqual},
    {"gt", Op::kGreater, Op::kLess},
    {"gt-eq", Op::kGreaterOrEqual, Op::kLessOrEqual},
    {"eq", Op::kIn, Op::kIn},
    {"not-eq", Op::kNotIn, Op::kNotIn},
    {"in", Op::kIn},
    {"not-in", Op::kNotIn},
    {"starts-with", Op::kStartsWith},
    {"not-starts-with", Op::kNotStartsWith},
};

std::string KindOf(const Json& json) { return Get<std::string>(json, "type").value_or(""); }

// A literal may stand bare or in an object.
const Json& Unwrapped(const Json& literal) {
  const Json* inner = Find(literal, KindOf(literal) == "literals" ? "values" : "value");
  return *(inner == nullptr ? &literal : inner);
}

struct Binder {
  const Schema& schema;
  bool case_sensitive;

  Result<Expression> Bind(const Json& json) const {
    if (json.is_bool()) return Expression{json.get_bool() ? Op::kTrue : Op::kFalse};
    const std::string kind = FIRN_TRY(Get<std::string>(json, "type"));
    const auto bind = [&](std::string_view key) { return Bind(json, key); };
    if (kind == "true" || kind == "false") return Bind(Json(kind == "true"));
    if (kind == "literal") return Bind(Json(FIRN_TRY(Get<bool>(json, "value"))));
    if (kind == "not") return Not(FIRN_TRY(bind("child")));
    if (kind == "and" || kind == "or") {
      std::vector<Expression> sides;
      for (const char* side : {"left", "right"}) sides.push_back(FIRN_TRY(bind(side)));
      return Join(kind == "and" ? Op::kAnd : Op::kOr, std::move(sides));
    }
    const auto* known = std::ranges::find(kOperators, kind, &Operator::name);
    if (known == std::end(kOperators)) return Invalid("'{}' is not a kind of expression", kind);
    return BindTest(*known, json);
  }

  Result<Expression> Bind(const Json& parent, std::string_view key) const {
    return Bind(*FIRN_TRY(Member(parent, key)));
  }

  Result<Expression> BindTest(const Operator& known, const Json& json) const {
    Expression test{known.op};
    const bool older = Find(json, "term") != nullptr;
    const char* newer = Find(json, "child") != nullptr ? "child" : "left";
    const Json* term = FIRN_TRY(Member(json, older ? "term" : newer));
    const Json* literals = nullptr;
    if (known.op >= Op::kLess) {
      const char* single = older ? "value" : "right";
      literals = FIRN_TRY(Member(json, known.name.ends_with("in") ? "values" : single));
    }
    if (!older && known.mirrored != Op::kTrue &&
        (!term->is_object() || KindOf(*term) == "literal")) {
      std::swap(term, literals);
      test.op = known.mirrored;
    }
    FIRN_TRY(BindTerm(*term, test));
    const Field* column = schema.Find(test.field_id);
    if (column != nullptr && literals != nullptr) {
      FIRN_TRY(Within(fmt::format("column '{}'", column->name),
                      BindValues(test.transform.ResultType(column->type), *literals,
                                 known.name.ends_with("in"), test)));
    }
    return MakeTest(schema, std::move(test));
  }

  static Status BindValues(const Type& type, const Json& json, bool many, Expression& test) {
    if (many && !Unwrapped(json).is_array()) return Invalid("'values' must be an array");
    const std::span<const Json> literals =
        many ? std::span<const Json>(Unwrapped(json).get_array()) : std::span(&json, 1);
    // A number too large for an int column still compares with it.
    const Type wide = type.id == TypeId::kInt ? Type{TypeId::kLong} : type;
    for (const Json& literal : literals) {
      test.values.push_back(FIRN_TRY(ValueFromJson(wide, Unwrapped(literal))));
    }
    return {};
  }

  Status BindTerm(const Json& json, Expression& test) const {
    const std::string kind = KindOf(json);
    if (kind == "transform" || kind == "apply") {
      if (test.transform.kind != Transform::Kind::kIdentity) {
        return Invalid("a transform cannot be applied to a transform");
      }
      if (kind == "apply") return BindFunction(json, test);
      test.transform = FIRN_TRY(Transform::Parse(FIRN_TRY(Get<std::string>(json, "transform"))));
      return BindTerm(*FIRN_TRY(Member(json, "term")), test);
    }
    if (Find(json, "id") != nullptr) {
      test.field_id = FIRN_TRY(Get<int32_t>(json, "id"));
      return {};
    }
    const Json* name = Find(json, Find(json, "name") != nullptr ? "name" : "term");
    const std::string text = FIRN_TRY(As<std::string>(name == nullptr ? json : *name));
    test.field_id = FIRN_TRY(FindColumn(schema, text, case_sensitive))->id;
    return {};
  }

  Status BindFunction(const Json& json, Expression& test) const {
    const Json* function = FIRN_TRY(Member(json, "function"));
    if (const Json* identifier = Find(*function, "identifier")) function = identifier;
    if (const JsonArray* parts = function->if_array(); parts != nullptr && !parts->empty()) {
      function = &parts->back();
    }
    std::string name = FIRN_TRY(As<std::string>(*function));
    const JsonArray* arguments = FIRN_TRY(Member(json, "arguments"))->if_array();
    if (arguments == nullptr || arguments->empty() || arguments->size() > 2) {
      return Invalid("function '{}' needs one or two arguments", name);
    }
    if (arguments->size() == 2) name += "[" + Serialize(Unwrapped(arguments->front())) + "]";
    test.transform = FIRN_TRY(Transform::Parse(name));
    return BindTerm(arguments->back(), test);
  }
};

}  // namespace

Result<Expression> ExpressionFromJson(const Json& json, const Schema& schema, bool case_sensitive) {
  return Binder{schema, case_sensitive}.Bind(json);
}

}  // namespace firn::iceberg
