// PostgreSQL's functions and operators that DuckDB lacks, or gives another meaning.
#include "base/text.h"
#include "engine/postgres_types.h"
#include "engine/tokens.h"
#include "engine/translation.h"

namespace firn::engine {
namespace {

struct Expansion {
  std::string_view name;
  int arguments;  // -1 for any number.
  std::string_view sql;
};

constexpr std::string_view kQuotedIdentifier =
    R"(CASE WHEN regexp_full_match($1, '[a-z_][a-z0-9_$]*') THEN $1
        ELSE '"' || replace($1, '"', '""') || '"' END)";

// Those on the catalog's objects have aliases that no client uses, so arguments keep their meaning.
constexpr Expansion kExpansions[] = {
    {"/", 2,
     "pg_divide($1, CASE WHEN $2 = 0 AND $1 IS NOT NULL THEN error('division by zero') ELSE $2 "
     "END)"},
    {"%", 2, "$1 % CASE WHEN $2 = 0 AND $1 IS NOT NULL THEN error('division by zero') ELSE $2 END"},
    {"~~", 2, R"(like_escape($1, $2, '\'))"},
    {"!~~", 2, R"(not_like_escape($1, $2, '\'))"},
    {"~~*", 2, R"(ilike_escape($1, $2, '\'))"},
    {"!~~*", 2, R"(not_ilike_escape($1, $2, '\'))"},
    {"~*", 2, "regexp_matches($1, $2, 'i')"},
    {"!~*", 2, "NOT regexp_matches($1, $2, 'i')"},
    {"regexp_full_match", 2, "regexp_matches($1, $2)"},
    {"substr", 2, "substr($1, CASE WHEN $2 < 1 THEN 1 ELSE $2 END)"},
    {"substr", 3,
     "CASE WHEN $3 < 0 THEN error('negative substring length not allowed') WHEN $2 < 1 THEN "
     "substr($1, 1, greatest($3 + $2 - 1, $3 * 0)) ELSE substr($1, $2, $3) END"},
    {"btrim", 1, "trim($1)"},
    {"btrim", 2, "trim($1, $2)"},
    {"cardinality", 1, "len($1)"},
    {"array_length", 2, "nullif(array_length($1, $2), 0)"},
    {"array_upper", 2, "nullif(array_length($1, $2), 0)"},
    {"array_lower", 2, "CASE WHEN len($1) > 0 THEN 1 END"},
    {"array_remove", 2, "list_filter($1, lambda firn$item: firn$item IS DISTINCT FROM $2)"},
    {"_pg_expandarray", 1, "unnest(list_transform($1, lambda x, n: {'x': x, 'n': n}))"},
    {"clock_timestamp", 0, "now()"},
    {"statement_timestamp", 0, "now()"},
    {"quote_literal", 1, "'''' || replace($1::VARCHAR, '''', '''''') || ''''"},
    {"quote_ident", 1, kQuotedIdentifier},
    {"pg_table_is_visible", 1,
     "$1 IN (SELECT unnest([oid, oid + (kind = 'r')::UINTEGER]) FROM pg_catalog.firn_relations "
     "WHERE is_visible)"},
    {"pg_partition_ancestors", 1, "NULL::UINTEGER"},
    {"pg_advisory_unlock_all", 0, "''"},
    {"pg_type_is_visible", 1, "true"},
    {"pg_function_is_visible", 1, "true"},
    {"pg_collation_is_visible", 1, "true"},
    {"pg_is_in_recovery", 0, "false"},
    {"pg_is_other_temp_schema", 1, "false"},
    {"pg_relation_is_publishable", 1, "false"},
    {"pg_my_temp_schema", 0, "(SELECT oid FROM pg_catalog.firn_schemas WHERE name = 'pg_temp')"},
    {"pg_encoding_to_char", 1, "'UTF8'"},
    {"pg_client_encoding", 0, "'UTF8'"},
    {"pg_get_expr", -1, "$1"},
    {"pg_get_serial_sequence", 2, "NULL::VARCHAR"},
    {"pg_get_partkeydef", 1, "NULL::VARCHAR"},
    {"pg_get_triggerdef", -1, "NULL::VARCHAR"},
    {"pg_get_ruledef", -1, "NULL::VARCHAR"},
    {"pg_get_statisticsobjdef_columns", 1, "NULL::VARCHAR"},
    {"pg_get_function_result", 1, "NULL::VARCHAR"},
    {"pg_get_function_arguments", 1, "NULL::VARCHAR"},
    {"pg_tablespace_location", 1, "NULL::VARCHAR"},
    {"shobj_description", 2, "NULL::VARCHAR"},
    {"pg_size_pretty", 1, "format_bytes($1)"},
    {"pg_get_viewdef", -1,
     "(SELECT map(list(relid), list(definition)) FROM pg_catalog.firn_columns WHERE position = "
     "0)[$1]"},
    {"pg_table_size", 1,
     "(SELECT map(list(relid), list(bytes)) FROM pg_catalog.firn_columns WHERE position = 0)[$1]"},
    {"obj_description", -1,
     "(SELECT description FROM pg_catalog.pg_description firn$d WHERE firn$d.objoid = $1 AND "
     "firn$d.objsubid = 0)"},
    {"col_description", 2,
     "(SELECT description FROM pg_catalog.pg_description firn$d WHERE firn$d.objoid = $1 AND "
     "firn$d.objsubid = $2)"},
    {"pg_get_constraintdef", -1,
     "(SELECT 'PRIMARY KEY (' || key_columns || ')' FROM pg_catalog.firn_keys WHERE key_oid = $1)"},
    {"pg_get_indexdef", 1, "(SELECT key_definition FROM pg_catalog.firn_keys WHERE key_oid = $1)"},
    {"pg_get_indexdef", 3,
     "(SELECT coalesce(key_names[$2], key_definition) FROM pg_catalog.firn_keys WHERE key_oid = "
     "$1)"},
    {"to_regclass", 1,
     "(SELECT min(firn$r.oid) FROM pg_catalog.firn_relations firn$r WHERE "
     "list_contains(firn$r.spellings, $1))"},
    {"to_regnamespace", 1,
     "(SELECT min(oid) FROM pg_catalog.firn_schemas WHERE name = trim($1, '\"'))"},
    {"to_regtype", 1, "(SELECT min(oid) FROM pg_catalog.firn_types WHERE $1 IN (name, sql_name))"},
    {"name_of_regclass", 1,
     "coalesce((SELECT map(list(oid), list(spellings[1])) FROM "
     "pg_catalog.firn_relations)[TRY_CAST($1 AS UINTEGER)], $1::VARCHAR)"},
    {"name_of_regnamespace", 1,
     "(SELECT map(list(oid), list(name)) FROM pg_catalog.firn_schemas)[$1]"},
};

// PostgreSQL's name, and that of the function here with the same meaning.
constexpr std::pair<std::string_view, const char*> kSynonyms[] = {
    {"pg_relation_size", "pg_table_size"},
    {"pg_total_relation_size", "pg_table_size"},
    {"json_build_object", "json_object"},
    {"jsonb_build_object", "json_object"},
    {"json_build_array", "json_array"},
    {"to_jsonb", "to_json"},
    {"mod", "%"},
    {"substring", "substr"},
    {"name_of_regtype", "format_type"}};

// The setting that each gives. Those that start with "firn." are filled in for this.
constexpr std::pair<std::string_view, const char*> kSessionFacts[] = {
    {"version", "firn.version"},
    {"current_database", "firn.database"},
    {"current_catalog", "firn.database"},
    {"current_schema", "firn.schema"},
    {"current_user", "session_authorization"},
    {"session_user", "session_authorization"},
    {"current_role", "session_authorization"},
    {"pg_get_userbyid", "session_authorization"}};

std::string FormatTypeSql(bool has_modifier) {
  std::string sql = "CASE $1";
  for (const PostgresType& type : kPostgresTypes) {
    const bool is_sized = type.oid == kNumericOid && has_modifier;
    const std::string_view size =
        is_sized
            ? " || CASE WHEN $2 > 0 THEN concat('(', ($2 - 4) >> 16, ',', ($2 - 4) & 65535, ')') "
              "ELSE '' END"
            : "";
    sql += fmt::format(" WHEN {0} THEN '{2}'{3} WHEN {1} THEN '{2}'{3} || '[]'", type.oid,
                       type.array_oid, type.sql_name, size);
  }
  return sql + " END";
}

// From the patterns of to_char to those of strftime.
Result<std::string> TimeFormatOf(std::string_view pattern) {
  constexpr std::pair<std::string_view, std::string_view> kFields[] = {
      {"YYYY", "%Y"}, {"YY", "%y"}, {"MM", "%m"},    {"FMMonth", "%B"}, {"Mon", "%b"},
      {"DDD", "%j"},  {"DD", "%d"}, {"FMDay", "%A"}, {"Dy", "%a"},      {"HH24", "%H"},
      {"HH12", "%I"}, {"HH", "%I"}, {"MI", "%M"},    {"SS", "%S"},      {"MS", "%g"},
      {"US", "%f"},   {"AM", "%p"}, {"PM", "%p"},    {"IW", "%V"},      {"IYYY", "%G"},
      {"\"T\"", "T"}, {"%", "%%"}};
  std::string format;
  while (!pattern.empty()) {
    const auto* field = std::ranges::find_if(kFields, [&](const auto& each) {
      const bool is_number = Upper(each.first) == each.first && !each.first.ends_with('M');
      return pattern.starts_with(each.first) ||
             ((is_number || each.first == "MM") && pattern.starts_with(Lower(each.first)));
    });
    if (field == std::end(kFields) && (std::isalnum(pattern[0]) != 0 || pattern[0] == '"'))
      return Unsupported("the pattern '{}' is not supported; use strftime or strptime", pattern);
    format += field == std::end(kFields) ? pattern.substr(0, 1) : field->second;
    pattern.remove_prefix(field == std::end(kFields) ? 1 : field->first.size());
  }
  return format;
}

class CallExpander {
 public:
  CallExpander(const Translator& translator, duckdb::FunctionExpression& call)
      : translator_(translator),
        name_(call.function_name),
        is_operator_(call.is_operator),
        arguments_(call.children) {
    for (const auto& [own, other] : kSynonyms) {
      if (name_ == own) name_ = other;
    }
  }

  Expr Expand() {
    if (Expr special = OfSession()) return special;
    if (Expr special = OfTimes()) return special;
    if (name_ == "format_type")
      return FromTemplate(FormatTypeSql(arguments_.size() > 1), arguments_);
    if (std::string_view kind = name_; Consume(kind, "require_")) {
      const std::string missing = fmt::format("{} does not exist", *Literal(0));
      name_ = fmt::format("to_{}", kind);
      return FromTemplate("coalesce($1, error($2))", ListOf(Expand(), Constant(missing)));
    }
    if (name_ == "regexp_full_match" && Lower(translator_.query.sql).contains("similar to"))
      translator_.Raise(
          Unsupported("SIMILAR TO is not supported; write LIKE, or ~ with a regular expression"));
    if (name_ == "regexp_matches")
      translator_.Raise(Unsupported(
          "regexp_matches is not supported; write ~, regexp_extract or regexp_extract_all"));
    if (name_ == "format") return OfFormat();
    if (MeansTheSame()) return nullptr;
    for (const auto& [name, count, sql] : kExpansions) {
      const bool fits = count < 0 ? !arguments_.empty() : count == std::ssize(arguments_);
      if (name == name_ && fits) return FromTemplate(sql, arguments_);
    }
    return nullptr;
  }

 private:
  const std::string* Literal(size_t argument) const {
    return argument < arguments_.size() ? StringUnderCast(*arguments_[argument]) : nullptr;
  }

  // The plain forms are quicker, and let the scan prune.
  bool MeansTheSame() {
    if (name_ == "substr" && arguments_.size() > 1) {
      return std::ranges::all_of(std::views::drop(arguments_, 1), [](const Expr& each) {
        return ParseInt(each->ToString()).value_or(0) > 0;
      });
    }
    if (arguments_.size() != 2) return false;
    if (name_ == "regexp_full_match") return translator_.query.sql.contains(name_);
    if (name_.contains("~~")) return Literal(1) != nullptr && !Literal(1)->contains('\\');
    if ((name_ != "/" && name_ != "%") ||
        arguments_[1]->GetExpressionClass() != duckdb::ExpressionClass::CONSTANT ||
        ParseDouble(arguments_[1]->ToString()).value_or(0) == 0)
      return false;
    if (name_ == "/") {
      name_ = "pg_divide";
      is_operator_ = false;
    }
    return true;
  }

  Expr OfFormat() const {
    constexpr std::pair<std::string_view, std::string_view> kMarks[] = {
        {"%s", "$1"},
        {"%I", kQuotedIdentifier},
        {"%L", "coalesce('''' || replace($1::VARCHAR, '''', '''''') || '''', 'NULL')"}};
    const Failure unknown =
        Unsupported("format takes a constant pattern, with an argument for each %s, %I or %L");
    if (Literal(0) == nullptr) translator_.Raise(unknown);
    Exprs parts;
    size_t next = 1;
    for (std::string_view rest = *Literal(0);; rest.remove_prefix(2)) {
      const size_t at = std::min(rest.find('%'), rest.size());
      parts.push_back(Constant(std::string(rest.substr(0, at))));
      rest.remove_prefix(at);
      if (rest.empty()) return Call("concat", std::move(parts));
      const auto* mark =
          std::ranges::find(kMarks, rest.substr(0, 2), [](const auto& each) { return each.first; });
      if (rest.starts_with("%%")) {
        parts.push_back(Constant("%"));
      } else if (mark == std::end(kMarks) || next == arguments_.size()) {
        translator_.Raise(unknown);
      } else {
        parts.push_back(FromTemplate(mark->second, ListOf(arguments_[next++]->Copy())));
      }
    }
  }

  Expr Setting(const std::string& name, bool may_be_missing) const {
    const Properties& settings = translator_.query.settings;
    if (const auto found = settings.find(Lower(name)); found != settings.end())
      return Constant(found->second);
    if (may_be_missing) return Constant(duckdb::Value(duckdb::LogicalType::VARCHAR));
    translator_.Raise(
        Coded("UndefinedObject", Invalid("unrecognized configuration parameter \"{}\"", name)));
  }

  Expr OfSession() const {
    for (const auto& [function, setting] : kSessionFacts) {
      if (name_ == function) return Setting(setting, true);
    }
    if (name_ == "pg_backend_pid")
      return CastTo(duckdb::LogicalType::INTEGER, Setting("firn.pid", true));
    if (name_ == "current_schemas" && arguments_.size() == 1) {
      return FromTemplate(
          R"(list_concat(CASE WHEN $1 THEN ['pg_catalog'] END, from_json($2, '["VARCHAR"]')))",
          ListOf(arguments_[0]->Copy(), Setting("firn.schemas", false)));
    }
    if (name_ == "current_setting" && Literal(0) != nullptr)
      return Setting(*Literal(0), arguments_.size() > 1);
    // asyncpg turns off what firn does not have, and back again.
    if (name_ == "set_config" && Literal(0) != nullptr && *Literal(0) == "jit")
      return Setting("jit", false);
    if (name_.starts_with("has_") && name_.ends_with("_privilege") && arguments_.size() >= 2) {
      const std::string* asked = Literal(arguments_.size() - 1);
      const std::string right = asked == nullptr ? "" : Lower(*asked);
      // The catalog lists only what the caller may see.
      if (right == "usage" || right == "connect" || right.starts_with("select"))
        return FromTemplate("true");
      translator_.Raise(Unsupported(
          "only the right to read can be asked for; `firn access` explains the others"));
    }
    return nullptr;
  }

  Expr OfTimes() const {
    if (arguments_.size() != 2) return nullptr;
    if (name_ == "date_part") {
      const std::string part = Literal(0) == nullptr ? "" : Lower(*Literal(0));
      if (part.starts_with("second"))
        return FromTemplate("date_part('microsecond', $2) / 1e6", arguments_);
      if (part.starts_with("millisecond"))
        return FromTemplate("date_part('microsecond', $2) / 1e3", arguments_);
      return FromTemplate("date_part($1, $2)::DOUBLE", arguments_);
    }
    constexpr std::pair<std::string_view, std::string_view> kFormatters[] = {
        {"to_char", "strftime($1, $2)"},
        {"to_date", "strptime($1, $2)::DATE"},
        {"to_timestamp", "strptime($1, $2)::TIMESTAMPTZ"}};
    for (const auto& [function, sql] : kFormatters) {
      if (name_ != function || Literal(1) == nullptr) continue;
      return FromTemplate(sql, ListOf(arguments_[0]->Copy(),
                                      Constant(translator_.scans.Must(TimeFormatOf(*Literal(1))))));
    }
    return nullptr;
  }

  const Translator& translator_;
  std::string& name_;
  bool& is_operator_;
  const Exprs& arguments_;
};

}  // namespace

Expr ExpandPostgresCall(const Translator& translator, duckdb::FunctionExpression& call) {
  return CallExpander(translator, call).Expand();
}

}  // namespace firn::engine
