#include "query/create_statement.h"

#include "iceberg/value_text.h"
#include "query/quoting.h"
#include "table/history/history.h"
#include "table/marks.h"

namespace firn::query {
namespace {

template <class Range, class Spell>
std::string Listed(const Range& items, Spell spell, std::string_view between = ", ") {
  return fmt::to_string(fmt::join(std::views::transform(items, spell), between));
}

std::string FullName(const catalog::TableName& name) {
  return SqlName(name.space.ToString()) + "." + SqlName(name.name);
}

std::string ColumnDefinitionOf(const iceberg::Field& field) {
  std::string text = SqlName(field.name) + " " + SqlTypeOf(field.type);
  if (field.required) text += " NOT NULL";
  const Result<iceberg::Value> value = iceberg::ValueFromJson(field.type, field.write_default);
  if (value && !iceberg::IsNull(*value))
    text += " DEFAULT " + SqlText(iceberg::ToText(field.type, *value));
  return text;
}

// From "bucket[16]" to bucket(16, "id").
std::string TermOf(const iceberg::Schema& schema, int32_t source_id,
                   const iceberg::Transform& transform) {
  std::string column = SqlName(schema.NameOf(source_id));
  if (transform.kind == iceberg::Transform::Kind::kIdentity) return column;
  const std::string text = transform.ToString();
  const auto [name, width] = Cut(text, '[');
  return fmt::format("{}({}{}{})", name, Cut(width, ']').first, width.empty() ? "" : ", ", column);
}

}  // namespace

std::string SqlTypeOf(const iceberg::Type& type) {
  using enum iceberg::TypeId;
  switch (type.id) {
      // clang-format off
    case kInt: return "INTEGER";
    case kLong: return "BIGINT";
    case kString: case kUnknown: return "VARCHAR";
    case kVariant: return "JSON";
    case kTimestampTzNs: return "TIMESTAMP_NS";
    case kBinary: case kFixed: case kGeometry: case kGeography: return "BLOB";
    case kList: return SqlTypeOf(type.fields[0].type) + "[]";
    case kMap: return fmt::format("MAP({}, {})", SqlTypeOf(type.fields[0].type), SqlTypeOf(type.fields[1].type));
      // clang-format on
    case kStruct:
      return fmt::format("STRUCT({})", Listed(type.fields, [](const iceberg::Field& field) {
                           return SqlName(field.name) + " " + SqlTypeOf(field.type);
                         }));
    default:
      return Upper(type.ToString());
  }
}

std::string CreateTableStatement(const catalog::TableName& name,
                                 const iceberg::TableMetadata& table) {
  const iceberg::Schema& schema = table.CurrentSchema();
  std::string sql = fmt::format("CREATE TABLE {} (\n  {}", FullName(name),
                                Listed(schema.fields, ColumnDefinitionOf, ",\n  "));
  if (!schema.identifier_field_ids.empty()) {
    sql += fmt::format(",\n  PRIMARY KEY ({})",
                       Listed(schema.identifier_field_ids,
                              [&](int32_t id) { return SqlName(schema.NameOf(id)); }));
  }
  sql += "\n)";
  const auto term = [&](const auto& field) {
    return TermOf(schema, field.source_id, field.transform);
  };
  if (const auto& fields = table.FindSpec(table.default_spec_id)->fields; !fields.empty())
    sql += fmt::format("\nPARTITIONED BY ({})", Listed(fields, term));
  if (const auto& fields = table.FindSortOrder(table.default_sort_order_id)->fields;
      !fields.empty()) {
    sql += fmt::format("\nSORTED BY ({})", Listed(fields, [&](const iceberg::SortField& field) {
                         return fmt::format("{} {} NULLS {}", term(field),
                                            field.descending ? "DESC" : "ASC",
                                            field.nulls_first ? "FIRST" : "LAST");
                       }));
  }
  Properties properties = table.properties;
  properties.erase(std::string(table::kHistoryProperty));
  properties.erase(std::string(table::kBindingProperty));
  properties["format-version"] = std::to_string(table.format_version);
  sql += fmt::format("\nWITH ({});", Listed(properties, [](const auto& property) {
                       return SqlText(property.first) + " = " + SqlText(property.second);
                     }));
  for (const iceberg::Field& field : schema.fields) {
    if (!field.doc) continue;
    sql += fmt::format("\nCOMMENT ON COLUMN {}.{} IS {};", FullName(name), SqlName(field.name),
                       SqlText(*field.doc));
  }
  return sql;
}

std::string CreateViewStatement(const catalog::TableName& name, std::string_view sql) {
  return fmt::format("CREATE VIEW {} AS\n{}", FullName(name), sql);
}

}  // namespace firn::query
