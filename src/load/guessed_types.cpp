#include "load/guessed_types.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "authz/inheritance.h"
#include "base/text.h"
#include "formats/names.h"
#include "formats/profile.h"
#include "table/read/row_reader.h"

namespace firn::load {
namespace {

using iceberg::Field;
using iceberg::TypeId;

// The kind of attribute whose keys are these columns' ids.
constexpr std::string_view kGuessedTypeKind = "guessed-type";

bool IsValueless(const formats::Shape& shape) {
  return shape.type.id == TypeId::kUnknown || shape.only_null_words ||
         (shape.type.id == TypeId::kList && IsValueless(shape.parts[0]));
}

// Hears of a field, of what the rows hold in it, and of the type that --type gives it or null.
using VisitShaped = std::function<Status(Field&, const formats::Shape&, const Field* stated)>;

// Only a struct's members can be replaced, so a list's element itself is not visited.
Status ForEachShaped(std::vector<Field>& fields, std::span<const formats::Shape> shapes,
                     std::span<const Field> stated, const VisitShaped& visit) {
  const std::vector<int> matches = formats::MatchNames(formats::NamesOf(shapes), fields);
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (matches[i] < 0) continue;
    FIRN_TRY(visit(fields[matches[i]], shapes[i], formats::MatchName(shapes[i].name, stated)));
    iceberg::Type* type = &fields[matches[i]].type;
    const formats::Shape* shape = &shapes[i];
    while (type->id == TypeId::kList && shape->type.id == TypeId::kList) {
      type = &type->fields[0].type;
      shape = shape->parts.data();
    }
    if (type->id == TypeId::kStruct && shape->type.id == TypeId::kStruct)
      FIRN_TRY(ForEachShaped(type->fields, shape->parts, {}, visit));
  }
  return {};
}

// Each field that is among `ids` gets the type unknown, and the id that it is mapped to.
void Untype(std::vector<Field>& fields, const std::map<int32_t, int32_t>& ids) {
  for (Field& field : fields) {
    if (const auto found = ids.find(field.id); found != ids.end()) {
      field.id = found->second;
      field.type = {};
    }
    Untype(field.type.fields, ids);
  }
}

// Blank text and words such as NA are no values, as a column of any other type reads them as null.
Result<bool> HoldsText(const arrow::Array& column) {
  if (column.type_id() == arrow::Type::STRING) {
    const auto& texts = static_cast<const arrow::StringArray&>(column);
    return std::ranges::any_of(std::views::iota(int64_t{0}, texts.length()), [&](int64_t row) {
      const std::string_view text = texts.IsNull(row) ? "" : Trim(texts.GetView(row));
      return !text.empty() && !formats::IsNullWord(text);
    });
  }
  if (column.type_id() == arrow::Type::LIST)
    return HoldsText(
        *FIRN_TRY(table::FromArrow(static_cast<const arrow::ListArray&>(column).Flatten())));
  if (column.type_id() != arrow::Type::STRUCT) return true;
  return HoldsText(*FIRN_TRY(
      table::FromArrow(static_cast<const arrow::StructArray&>(column).GetFlattenedField(0))));
}

}  // namespace

Status GuessedTypes::Open(catalog::TablePtr table) {
  table_ = std::move(table);
  const Properties marks = FIRN_TRY(catalog_.context.database.Fetch([&](db::Session& session) {
    return catalog::ReadAttributes(session, table_->files.table_id(), kGuessedTypeKind);
  }));
  const iceberg::TableMetadata& metadata = table_->metadata;
  for (const auto& [key, value] : marks) {
    const Field* field = metadata.CurrentSchema().Find(static_cast<int32_t>(*ParseInt(key)));
    if (field != nullptr && !field->required && field->write_default.is_null())
      ids_.insert(field->id);
  }
  // Whoever partitions or sorts by a column has taken its type as it is.
  for (const iceberg::PartitionSpec& spec : metadata.specs) {
    for (const iceberg::PartitionField& field : spec.fields) ids_.erase(field.source_id);
  }
  for (const iceberg::SortOrder& order : metadata.sort_orders) {
    for (const iceberg::SortField& field : order.fields) ids_.erase(field.source_id);
  }
  return {};
}

formats::Existing GuessedTypes::Unsettled(formats::Existing table) const {
  std::map<int32_t, int32_t> same;
  for (const int32_t id : ids_) same[id] = id;
  Untype(table.schema.fields, same);
  return table;
}

// Any engine may have written to the column, on any branch.
Result<bool> GuessedTypes::HasValues(const table::Manifests& table, int32_t id) const {
  const iceberg::Schema& schema = table_->metadata.CurrentSchema();
  iceberg::Expression filter;
  if (!schema.Find(id)->type.IsNested())
    filter = iceberg::MakeTest(schema, {.op = iceberg::Expression::Op::kNotNull, .field_id = id})
                 .value_or(filter);
  bool found = false;
  const auto look = [&](const arrow::RecordBatch& batch, const iceberg::Schema&) -> Status {
    found = FIRN_TRY(HoldsText(*batch.column(0)));
    return found ? Cancelled("one value is enough") : Status();
  };
  iceberg::TableMetadata branch = table.metadata();
  for (const auto& [name, ref] : table.metadata().refs) {
    if (ref.is_tag) continue;
    branch.refs[std::string(iceberg::kMainBranch)] = ref;
    const Status read = table::ReadColumns(table.Of(branch), {id}, filter, resources_, look);
    if (found) return true;
    FIRN_TRY(read);
  }
  return false;
}

Status GuessedTypes::Settle(formats::Existing& table, std::span<const formats::Shape> columns,
                            const formats::Options& options,
                            const std::optional<contracts::StoredContract>& contract) {
  columns_.assign_range(columns);
  last_old_id_ = table.last_column_id;
  if (ids_.empty()) return {};
  formats::Existing typed = table;
  std::vector<std::string> changes;
  const auto settle = [&](Field& field, const formats::Shape& shape,
                          const Field* stated) -> Status {
    const bool is_list = field.type.id == TypeId::kList;
    const bool tells_more = !IsValueless(shape) || (!is_list && shape.type.id == TypeId::kList);
    if (!ids_.contains(field.id) || (stated == nullptr && !tells_more)) return {};
    marks_.unset.push_back(std::to_string(field.id));
    const int32_t new_id = typed.last_column_id + 1;
    int32_t last_id = new_id;
    iceberg::Type type =
        stated != nullptr ? stated->type : formats::TypeFor(shape, table.format_version, last_id);
    if (type.ToString() == field.type.ToString() ||
        (is_list && stated == nullptr && type.id != TypeId::kList) ||
        FIRN_TRY(HasValues(catalog_.tables.ManifestsOf(*table_), field.id)))
      return {};
    changes.push_back(fmt::format("column '{}' had no values, and is {} now",
                                  table.schema.NameOf(field.id), type.ToString()));
    successors_[std::exchange(field.id, new_id)] = new_id;
    field.type = std::move(type);
    if (!field.doc) field.doc = shape.doc;
    typed.last_column_id = last_id;
    return {};
  };
  FIRN_TRY(ForEachShaped(typed.schema.fields, columns, options.types, settle));
  if (successors_.empty()) return {};

  iceberg::Schema untyped = table.schema;
  Untype(untyped.fields, successors_);
  // The columns stay text rather than fail the load, which a stream would never get past.
  std::string why = contract ? WhyRefused(contract->terms, untyped, typed.schema) : "";
  if (!why.empty()) why = "the contract refuses that: " + why;
  if (const Status named = formats::CheckColumnPaths(typed.schema); !named)
    why = named.error().message;
  if (!why.empty()) {
    notices_.Add("columns that had no values stay text, and do not take their values' type; " +
                 why);
    successors_.clear();
    return {};
  }
  for (const std::string& change : changes) notices_.Add(change);
  untyped_ = std::move(untyped);
  table = std::move(typed);
  return {};
}

void GuessedTypes::NoteNew(const iceberg::Schema& schema, const formats::Options& options) {
  if (columns_.empty()) return;
  std::vector<Field> fields = schema.fields;
  std::ignore =
      ForEachShaped(fields, columns_, options.types,
                    [&](const Field& field, const formats::Shape& shape, const Field* stated) {
                      if (field.id > last_old_id_ && stated == nullptr && IsValueless(shape))
                        marks_.set[std::to_string(field.id)] = "";
                      return Status();
                    });
}

Status GuessedTypes::Confirm(const table::Manifests& now) const {
  for (const auto& [id, successor] : successors_) {
    if (now.metadata().refs != table_->metadata.refs && FIRN_TRY(HasValues(now, id)))
      return Conflict("column '{}' got its first values during the load; load again",
                      table_->metadata.CurrentSchema().NameOf(id));
  }
  return {};
}

Status GuessedTypes::Save(db::Session& session, std::string_view table_id) const {
  for (const auto& [id, successor] : successors_)
    FIRN_TRY(authz::RebindRetypedColumn(session, table_id, id, successor));
  // A replaced field keeps its mark, since a rollback can bring it back, still without values.
  catalog::PropertyChange marks = marks_;
  for (const auto& [id, successor] : successors_) std::erase(marks.unset, std::to_string(id));
  return catalog::WriteAttributes(session, table_id, kGuessedTypeKind, marks);
}

}  // namespace firn::load
