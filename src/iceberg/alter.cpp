#include "iceberg/alter.h"

#include <algorithm>

#include "base/text.h"
#include "iceberg/expression.h"
#include "iceberg/name_mapping.h"

namespace firn::iceberg {
namespace {

// Takes a name from the front of `text`, with the spaces around it.
Result<std::string> TakeName(std::string_view& text) {
  const std::string_view whole = text = Trim(text);
  std::string name;
  while (Consume(text, "\"")) {
    if (!text.contains('"')) return Invalid("a quote in '{}' is not closed", whole);
    const auto [inside, rest] = Cut(text, '"');
    name += inside;
    text = rest;
    if (text.starts_with('"')) name += '"';
  }
  if (!whole.starts_with('"')) {
    name = text.substr(0, text.find_first_of(" =,()"));
    text.remove_prefix(name.size());
  }
  text = Trim(text);
  if (name.empty()) return Invalid("a column's name was expected at '{}'", whole);
  return name;
}

Result<Field*> TakeColumn(Schema& schema, std::string_view& text) {
  const std::string name = FIRN_TRY(TakeName(text));
  const auto found = std::ranges::find(schema.fields, name, &Field::name);
  if (found != schema.fields.end()) return &*found;
  FIRN_TRY(FindColumn(schema, name, true));
  return Unsupported("'{}' is inside a struct; change it with an engine such as Spark", name);
}

Status RequireEnd(std::string_view rest) {
  return Trim(rest).empty()
             ? Status()
             : Invalid("'{}' was not expected; put double quotes around an odd name", rest);
}

Result<Schema> Altered(const TableMetadata& table, const Alteration& change) {
  Schema schema = table.CurrentSchema();
  for (std::string_view text : change.drop_columns) {
    const int32_t id = FIRN_TRY(TakeColumn(schema, text))->id;
    FIRN_TRY(RequireEnd(text));
    std::erase_if(schema.fields, [&](const Field& field) { return field.id == id; });
  }
  for (std::string_view text : change.rename_columns) {
    Field* field = FIRN_TRY(TakeColumn(schema, text));
    if (!Consume(text, "=")) return Invalid("write a renaming as OLD=NEW");
    field->name = FIRN_TRY(TakeName(text));
    FIRN_TRY(RequireEnd(text));
  }
  for (std::string_view text : change.widen_columns) {
    Field* field = FIRN_TRY(TakeColumn(schema, text));
    field->type = FIRN_TRY(ParsePrimitiveType(text));
  }
  int32_t id = table.last_column_id;
  for (const std::string& text : change.add_columns) {
    Field& field = schema.fields.emplace_back(FIRN_TRY(ParseColumn(text)));
    if (field.required)
      return Invalid("the table's rows lack '{}', so it cannot be NOT NULL", field.name);
    field.id = ++id;
  }
  if (schema.fields.empty()) return Invalid("a table needs at least one column");
  return schema;
}

// Files without field ids find a new or renamed column only through this.
Result<std::string> Remapped(std::string_view text, const Schema& before, const Schema& after) {
  Json mapping = FIRN_TRY(ParseJson(text));
  FIRN_TRY(ParseNameMapping(text));
  for (const Field& field : after.fields) {
    const Field* old = before.Find(field.id);
    if (old != nullptr && old->name == field.name) continue;
    bool is_mapped = false;
    for (Json& entry : mapping.as_array()) {
      auto names = FIRN_TRY(GetOptionalList(entry, "names", As<std::string>));
      std::erase(names, field.name);
      if (Get<int32_t>(entry, "field-id") == field.id) {
        names.push_back(field.name);
        is_mapped = true;
      }
      entry.as_object()["names"] = ToJsonArray(names);
    }
    if (is_mapped) continue;
    JsonObject entry{{"field-id", field.id}};
    entry["names"].emplace_array().emplace_back(field.name);
    mapping.as_array().emplace_back(std::move(entry));
  }
  return Serialize(mapping);
}

// Keeps the properties that name columns true to the new schema.
Status FollowColumns(const TableMetadata& table, const Schema& after,
                     std::vector<Update>& updates) {
  constexpr std::string_view kPerColumn[] = {
      "write.metadata.metrics.column.", "write.parquet.bloom-filter-enabled.column.",
      "write.parquet.bloom-filter-fpp.column.", "write.parquet.bloom-filter-ndv.column."};
  const Schema& before = table.CurrentSchema();
  RemoveProperties removed;
  SetProperties set;
  for (const auto& [key, value] : table.properties) {
    if (key == "schema.name-mapping.default")
      set.updates[key] = FIRN_TRY(Remapped(value, before, after));
    const auto* start = std::ranges::find_if(
        kPerColumn, [&](std::string_view each) { return key.starts_with(each); });
    const bool in_key = start != std::end(kPerColumn);
    if (!in_key && key != "firn.record-expiry.column") continue;
    const auto column = FindColumn(before, in_key ? key.substr(start->size()) : value, true);
    if (!column) continue;
    if (in_key) removed.keys.push_back(key);
    if (after.Find((*column)->id) == nullptr) continue;
    const std::string name = after.NameOf((*column)->id);
    set.updates[in_key ? std::string(*start) + name : key] = in_key ? value : name;
  }
  updates.emplace_back(std::move(removed));
  updates.emplace_back(std::move(set));
  return {};
}

// Reads "city, bucket(16, id) desc". A partition field is a sort field without a direction.
Result<std::vector<SortField>> ParseTerms(const Schema& schema, std::string_view text,
                                          bool with_direction) {
  std::vector<SortField> terms;
  while (!Trim(text).empty()) {
    SortField& term = terms.emplace_back();
    std::string name = FIRN_TRY(TakeName(text));
    if (Consume(text, "(")) {
      std::string transform = Lower(std::exchange(name, FIRN_TRY(TakeName(text))));
      if (Consume(text, ","))
        transform += '[' + std::exchange(name, FIRN_TRY(TakeName(text))) + ']';
      if (!Consume(text, ")"))
        return Invalid("write a transform as in month(ts) or bucket(16, id)");
      if (transform.ends_with('s')) transform.pop_back();  // As Spark spells them.
      term.transform = FIRN_TRY(Transform::Parse(transform));
    }
    term.source_id = FIRN_TRY(FindColumn(schema, name, false))->id;
    const auto [words, rest] = Cut(text, ',');
    const std::string lower = with_direction ? Lower(Trim(words)) : "";
    std::string_view order = with_direction ? lower : words;
    if (with_direction) {
      term.descending = !Consume(order, "asc") && Consume(order, "desc");
      order = Trim(order);
      term.nulls_first =
          Consume(order, "nulls first") || (!Consume(order, "nulls last") && !term.descending);
    }
    FIRN_TRY(RequireEnd(order));
    text = rest;
  }
  return terms;
}

}  // namespace

Result<Field> ParseColumn(std::string_view text) {
  constexpr std::string_view kRequired = " not null";
  Field field{.name = FIRN_TRY(TakeName(text))};
  if (text.empty())
    return Invalid("write a new column as 'NAME TYPE', such as '{} string'", field.name);
  field.required = Lower(text).ends_with(kRequired);
  if (field.required) text.remove_suffix(kRequired.size());
  field.type = FIRN_TRY(ParsePrimitiveType(text));
  return field;
}

Result<PartitionSpec> ParseSpec(const TableMetadata& table, const Schema& schema,
                                std::string_view text) {
  PartitionSpec spec;
  int32_t id = table.last_partition_id;
  for (const SortField& term : FIRN_TRY(ParseTerms(schema, text, false))) {
    PartitionField field{term.source_id, 0, schema.NameOf(term.source_id), term.transform};
    if (term.transform.kind != Transform::Kind::kIdentity)
      field.name += '_' + term.transform.ToString();
    std::ranges::replace(field.name, '[', '_');
    std::erase(field.name, ']');
    // A field that the table has had before keeps its id.
    for (const PartitionSpec& older : table.specs) {
      for (const PartitionField& known : older.fields) {
        if (known.source_id == field.source_id && known.transform == field.transform) field = known;
      }
    }
    if (field.field_id == 0) field.field_id = ++id;
    spec.fields.push_back(std::move(field));
  }
  return spec;
}

Result<SortOrder> ParseSortOrder(const Schema& schema, std::string_view text) {
  return SortOrder{0, FIRN_TRY(ParseTerms(schema, text, true))};
}

Result<std::vector<Update>> UpdatesToSetSchema(const TableMetadata& table, const Schema& schema) {
  if (schema.fields == table.CurrentSchema().fields) return {};
  std::vector<Update> updates{AddSchema{schema}, SetCurrentSchema{-1}};
  FIRN_TRY(FollowColumns(table, schema, updates));
  return updates;
}

Result<std::vector<Update>> UpdatesToAlter(const TableMetadata& table, const Alteration& change) {
  std::vector<Update> updates;
  if (change.format_version) updates.emplace_back(UpgradeFormatVersion{*change.format_version});
  const Schema schema = FIRN_TRY(Altered(table, change));
  updates.append_range(FIRN_TRY(UpdatesToSetSchema(table, schema)));
  if (change.partition_by) {
    if (change.format_version.value_or(table.format_version) == 1)
      return Unsupported("firn changes partitions from format 2 on; add --format-version 2");
    updates.emplace_back(AddSpec{FIRN_TRY(ParseSpec(table, schema, *change.partition_by))});
    updates.emplace_back(SetDefaultSpec{-1});
  }
  if (change.sort_by) {
    updates.emplace_back(AddSortOrder{FIRN_TRY(ParseSortOrder(schema, *change.sort_by))});
    updates.emplace_back(SetDefaultSortOrder{-1});
  }
  if (change.set.contains("format-version"))
    return Invalid("format-version is no property; use --format-version");
  if (!change.unset.empty()) updates.emplace_back(RemoveProperties{change.unset});
  if (!change.set.empty()) updates.emplace_back(SetProperties{change.set});
  return updates;
}

}  // namespace firn::iceberg
