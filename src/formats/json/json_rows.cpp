#include "formats/json/json_rows.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "formats/column_builder.h"
#include "formats/debezium/debezium.h"
#include "formats/names.h"
#include "iceberg/value_text.h"
#include "table/batches/column_view.h"
#include "table/read/variant.h"

namespace firn::formats {
namespace {

using iceberg::TypeId;

class RowParser {
 public:
  RowParser(std::span<const iceberg::Field> columns, const Options& options) {
    if (options.mode == Mode::kCdc) events_.emplace(columns, options);
  }

  // The result is valid until the next call.
  Result<const Event*> Parse(const Record& record) {
    if (record.fault != nullptr) return Invalid("{}", *record.fault);
    FIRN_TRY(parser_.ParseInto(record.text, events_ ? message_ : event_.row));
    if (events_) {
      FIRN_TRY(record.is_tombstone ? events_->ReadTombstone(message_, event_)
                                   : events_->Read(message_, record.text, event_));
    } else if (event_.row.kind != JsonNode::Kind::kObject) {
      return Invalid(R"(a row must be an object, such as {{"id": 1}}, and not '{}')",
                     Utf8Prefix(record.text, 30));
    }
    return &event_;
  }

 private:
  JsonParser parser_;
  std::optional<EventReader> events_;
  JsonNode message_;
  Event event_{Op::kCreate};
};

Result<std::string> CellAsJson(const table::Column& column, const iceberg::Type& type,
                               int64_t row) {
  if (column->IsNull(row)) return "null";
  if (type.id == TypeId::kVariant) {
    const table::Column text = FIRN_TRY(table::VariantsAsJson(*column->Slice(row, 1)));
    return static_cast<const arrow::StringArray&>(*text).GetString(0);
  }
  if (IsSpatial(type))
    return Quoted(Hex(static_cast<const arrow::BinaryArray&>(*column).GetView(row)));
  if (!type.IsNested()) {
    const iceberg::Value value = table::ColumnView(column, type).At(row);
    const Json json = iceberg::ValueToJson(type, value);
    return json.is_double() || type.id == TypeId::kDecimal ? iceberg::ToText(type, value)
                                                           : Serialize(json);
  }
  std::vector<std::string> parts;
  if (type.id == TypeId::kStruct) {
    for (int i = 0; const iceberg::Field& field : type.fields) {
      const table::Column part = static_cast<const arrow::StructArray&>(*column).field(i++);
      parts.push_back(Quoted(field.name) + ':' + FIRN_TRY(CellAsJson(part, field.type, row)));
    }
    return fmt::format("{{{}}}", fmt::join(parts, ","));
  }
  const table::Column items = static_cast<const arrow::ListArray&>(*column).value_slice(row);
  for (int64_t i = 0; i < items->length(); ++i) {
    if (type.id == TypeId::kList) {
      parts.push_back(FIRN_TRY(CellAsJson(items, type.fields[0].type, i)));
      continue;
    }
    const auto& pairs = static_cast<const arrow::StructArray&>(*items);
    const std::string key = FIRN_TRY(CellAsJson(pairs.field(0), type.fields[0].type, i));
    parts.push_back((key.starts_with('"') ? key : Quoted(key)) + ':' +
                    FIRN_TRY(CellAsJson(pairs.field(1), type.fields[1].type, i)));
  }
  const std::string joined = fmt::to_string(fmt::join(parts, ","));
  return type.id == TypeId::kList ? '[' + joined + ']' : '{' + joined + '}';
}

Shape ShapeOfDeclared(const iceberg::Field& field) {
  Shape shape{field.name, field.type};
  for (const iceberg::Field& part : std::exchange(shape.type.fields, {}))
    shape.parts.push_back(ShapeOfDeclared(part));
  return shape;
}

// Gives the columns whose types are not settled those that an event's schema declares.
Status Declare(std::span<const iceberg::Field> declared, std::span<const iceberg::Field> known,
               const Options& options, Profile& profile) {
  // Only a table that exists has that column before its first events.
  const bool may_add =
      options.evolve || !std::ranges::contains(known, kPositionColumn, &iceberg::Field::name);
  for (const iceberg::Field& field : declared) {
    const iceberg::Field* own = MatchName(field.name, known);
    if (own == nullptr ? may_add : own->type.id == TypeId::kUnknown)
      FIRN_TRY(profile.DeclareMember(ShapeOfDeclared(field)));
  }
  return {};
}

Result<table::Batch> FinishRows(ColumnBuilder& builder, const iceberg::Schema& target) {
  const table::Column built = FIRN_TRY(builder.Finish());
  return arrow::RecordBatch::Make(table::ToArrow(target), built->length(),
                                  built->data()->child_data);
}

// After `builder` has got the event's row: flags the cells that keep their values.
void NoteUnchanged(const Event& event, const ColumnBuilder& builder, const iceberg::Schema& target,
                   int64_t row, size_t count, Rows& rows) {
  const std::vector<int> matches = MatchNames(event.unchanged, target.fields);
  for (int column = 0; const iceberg::Field& field : target.fields) {
    if (std::ranges::contains(matches, column)) {
      rows.unchanged.try_emplace(field.id, count).first->second[row] = true;
    } else if (field.required && field.write_default.is_null() && !builder.Had(column)) {
      rows.faults.try_emplace(row, field.name, "it is empty, but the table requires a value");
    }
    ++column;
  }
}

}  // namespace

Status ProfileRecords(std::span<const Record> records, std::span<const iceberg::Field> known,
                      const Options& options, Profile& profile, Status& first_fault) {
  RowParser parser(known, options);
  std::vector<iceberg::Field> declared;
  for (const Record& record : records) {
    const Result<const Event*> parsed = parser.Parse(record);
    const Event* event = parsed.value_or(nullptr);
    if (auto own = event ? event->Declared() : declared; own != declared) {
      declared = std::move(own);
      FIRN_TRY(Declare(declared, known, options, profile));
    }
    if (event && event->op != Op::kNone) FIRN_TRY(profile.AddJson(event->row, record.place));
    if (!event && first_fault)
      first_fault = Within(fmt::format("line {}", record.place), parsed.error());
  }
  return {};
}

Result<Rows> ConvertRecords(std::span<const Record> records, const iceberg::Schema& target,
                            const Options& options, const Spelling& spelling, bool is_guess) {
  const iceberg::Field row{.type = {.id = TypeId::kStruct, .fields = target.fields}};
  ColumnBuilder builder = FIRN_TRY(ColumnBuilder::Make(row, spelling, options.types));
  FIRN_TRY(builder.Reserve(std::ssize(records)));
  const bool keeps_missing = options.missing == Missing::kKeep;
  std::optional<ColumnBuilder> former_keys;
  RowParser parser(target.fields, options);
  Rows rows{.place = [records](int64_t i) { return records[i].place; },
            .text = [records](int64_t i) { return std::string(records[i].text); },
            .is_json = true};
  for (int64_t i = 0; i < std::ssize(records); ++i) {
    const Result<const Event*> parsed = parser.Parse(records[i]);
    if (!parsed) rows.faults[i] = {"", Compose("{}", parsed.error())};
    const Event* event = parsed.value_or(nullptr);
    const Op op = event ? event->op : Op::kNone;
    if (options.mode == Mode::kCdc) rows.ops.push_back(op);
    // What removes a row has only its key, and needs no other column.
    const bool is_partial = event && !event->unchanged.empty();
    builder.AllowAbsent(keeps_missing || is_partial || Removes(op));
    const Status added = op == Op::kNone ? builder.AddNull() : builder.AddJson(event->row);
    if (!added && op != Op::kNone)
      rows.faults.try_emplace(i, builder.FaultyColumn(), Compose("{}", added.error()));
    if (is_partial) NoteUnchanged(*event, builder, target, i, records.size(), rows);
    if (event && event->former_key) {
      if (!former_keys) former_keys = FIRN_TRY(ColumnBuilder::Make(row, spelling, options.types));
      former_keys->AllowAbsent(true);
      rows.moved.push_back(i);
      if (const Status old = former_keys->AddJson(*event->former_key); !old)
        rows.faults.try_emplace(i, former_keys->FaultyColumn(), Compose("{}", old.error()));
    }
    for (size_t column = 0; keeps_missing && op != Op::kNone && column < target.fields.size();
         ++column) {
      if (!builder.Had(column))
        rows.unchanged.try_emplace(target.fields[column].id, records.size()).first->second[i] =
            true;
    }
  }
  if (is_guess && (!rows.faults.empty() || !builder.all_plain())) return WrongGuess();
  rows.batch = FIRN_TRY(FinishRows(builder, target));
  if (former_keys) rows.former_keys = FIRN_TRY(FinishRows(*former_keys, target));
  return rows;
}

Result<std::string> RowAsJson(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                              const Unchanged& unchanged, int64_t row) {
  std::vector<std::string> parts;
  for (int i = 0; const iceberg::Field& field : schema.fields) {
    const table::Column column = batch.column(i++);
    if (unchanged.contains(field.id) && unchanged.at(field.id)[row]) continue;
    parts.push_back(Quoted(field.name) + ':' + FIRN_TRY(CellAsJson(column, field.type, row)));
  }
  return fmt::format("{{{}}}", fmt::join(parts, ","));
}

}  // namespace firn::formats
