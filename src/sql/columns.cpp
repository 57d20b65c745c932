#include "sql/columns.h"

#include <arrow/record_batch.h>
#include <arrow/type.h>

#include "base/text.h"
#include "formats/conform.h"
#include "iceberg/value_text.h"
#include "table/batches/column_view.h"

namespace firn::sql {
namespace {

using iceberg::Field;

Field* FieldNamed(std::vector<Field>& fields, std::string_view name) {
  const auto found = std::ranges::find_if(
      fields, [&](const Field& each) { return EqualsIgnoringCase(each.name, name); });
  return found == fields.end() ? nullptr : &*found;
}

Failure NoSuchColumn(std::span<const std::string> path) {
  return Coded("UndefinedColumn",
               Invalid("there is no column '{}'", fmt::to_string(fmt::join(path, "."))));
}

Result<std::vector<Field>> FieldsOf(const arrow::Schema& result, int format_version,
                                    int32_t& last_id) {
  std::vector<Field> fields;
  for (const formats::Shape& shape : FIRN_TRY(formats::ShapesOf(result))) {
    const int32_t id = ++last_id;
    fields.push_back({id, shape.name, formats::TypeFor(shape, format_version, last_id)});
  }
  return fields;
}

// From the column of that name in the one row of a definition.
Result<Json> DefaultOf(Field field, const CommandRows& rows, int format_version) {
  field.required = false;
  field.write_default = nullptr;
  const iceberg::Schema alone{.fields = {field}};
  const table::Batch row = FIRN_TRY(ConformRows(*FIRN_TRY(rows.batches.Read(0)), alone));
  const iceberg::Value value = FIRN_TRY(table::ColumnView::Of(*row, alone, field.id)).At(0);
  if (iceberg::IsNull(value)) return Json();
  if (!field.type.IsOrdered())
    return Unsupported("column '{}' is of a type that can have no default", field.name);
  if (format_version >= 3) return iceberg::ValueToJson(field.type, value);
  return Unsupported(
      "Iceberg has defaults from format 3 on; give the table the property 'format-version' = '3', "
      "or leave out the DEFAULT of column '{}'",
      field.name);
}

// Gives `field` the ids of `old`, if files written for that can be read as it.
bool TakeIds(Field& field, const Field& old) {
  Field same = field;
  same.id = old.id;
  if (field.type.IsNested()) {
    if (field.type.id != old.type.id || field.type.fields.size() != old.type.fields.size())
      return false;
    for (const auto& [part, old_part] : std::views::zip(same.type.fields, old.type.fields)) {
      if (part.name != old_part.name || !TakeIds(part, old_part)) return false;
    }
  } else if (field.type != old.type && !iceberg::CanPromote(old.type, field.type)) {
    return false;
  }
  same.initial_default = old.initial_default;
  field = std::move(same);
  return true;
}

Status Retype(Field& field, const iceberg::Type& to) {
  if (to.ToString() == field.type.ToString()) return {};
  if (to.IsNested() || !iceberg::CanPromote(field.type, to)) {
    return Unsupported(
        "Iceberg cannot change column '{}' from {} to {}; write CREATE OR REPLACE TABLE with a "
        "query",
        field.name, field.type.ToString(), to.ToString());
  }
  field.type = to;
  return {};
}

}  // namespace

Result<iceberg::Schema> SchemaToCreate(const iceberg::TableMetadata& table,
                                       const engine::Command& command, const CommandRows& rows) {
  int32_t last_id = table.last_column_id;
  iceberg::Schema schema{.fields = FIRN_TRY(FieldsOf(*rows.schema, table.format_version, last_id))};
  std::vector<Field> former =
      table.schemas.empty() ? std::vector<Field>() : table.CurrentSchema().fields;
  for (Field& field : schema.fields) {
    if (const Field* old = FieldNamed(former, field.name); old != nullptr && TakeIds(field, *old))
      field.doc = old->doc;
    if (!command.has_rows)
      field.write_default = FIRN_TRY(DefaultOf(field, rows, table.format_version));
  }
  for (const std::vector<std::string>* names : {&command.required, &command.key}) {
    for (const std::string& name : *names) {
      Field* field = FieldNamed(schema.fields, name);
      if (field == nullptr) return NoSuchColumn({&name, 1});
      field->required = true;
      if (names == &command.key) schema.identifier_field_ids.push_back(field->id);
    }
  }
  FIRN_TRY(formats::CheckColumnPaths(schema));
  return schema;
}

Result<iceberg::Schema> SchemaOfView(const arrow::Schema& result) {
  arrow::FieldVector columns = result.fields();
  for (auto& column : columns) {
    if (Is(formats::ShapesOf(arrow::Schema({column})), ErrorKind::kUnsupported))
      column = column->WithType(arrow::utf8());
  }
  int32_t last_id = 0;
  return iceberg::Schema{.fields = FIRN_TRY(FieldsOf(arrow::Schema(columns), 2, last_id))};
}

Result<std::optional<iceberg::Schema>> WithColumnChanged(iceberg::Schema schema,
                                                         const iceberg::TableMetadata& table,
                                                         const engine::Command& command,
                                                         const CommandRows& rows) {
  using enum engine::Command::Verb;
  std::vector<Field>* level = &schema.fields;
  for (const std::string& name : std::span(command.column).first(command.column.size() - 1)) {
    Field* above = FieldNamed(*level, name);
    if (above == nullptr || !above->type.IsNested()) return NoSuchColumn(command.column);
    level = &above->type.fields;
  }
  Field* field = FieldNamed(*level, command.column.back());
  const auto taken = [](const std::string& name) {
    return Coded("DuplicateColumn", Invalid("there is a column '{}' already", name));
  };
  if ((field != nullptr) == (command.verb == kAddColumn)) {
    if (command.is_column_conditional) return std::nullopt;
    return field == nullptr ? NoSuchColumn(command.column) : taken(field->name);
  }
  int32_t last_id = table.last_column_id;
  if (command.verb == kAddColumn || command.verb == kRetypeColumn) {
    Field given = FIRN_TRY(FieldsOf(*rows.schema, table.format_version, last_id)).front();
    if (command.verb == kRetypeColumn)
      return Retype(*field, given.type).transform([&] { return schema; });
    given.initial_default = given.write_default =
        FIRN_TRY(DefaultOf(given, rows, table.format_version));
    level->push_back(std::move(given));
  } else if (command.verb == kDropColumn) {
    if (level->size() == 1)
      return Invalid("'{}' is the last column there; drop what holds it", field->name);
    level->erase(level->begin() + (field - level->data()));
  } else if (command.verb == kRenameColumn) {
    const Field* rival = FieldNamed(*level, *command.text);
    if (rival != nullptr && rival != field) return taken(rival->name);
    field->name = *command.text;
  } else if (command.verb == kSetDefault) {
    field->write_default = FIRN_TRY(DefaultOf(*field, rows, table.format_version));
  } else if (command.verb == kCommentColumn) {
    field->doc = command.text;
  } else {
    if (rows.count > 0)
      return Coded("NotNullViolation",
                   Invalid("column '{}' has nulls; update those rows first", field->name));
    field->required = command.verb == kRequireColumn;
  }
  FIRN_TRY(formats::CheckColumnPaths(schema));
  return schema;
}

}  // namespace firn::sql
