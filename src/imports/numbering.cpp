#include "imports/numbering.h"

#include <algorithm>

#include "imports/origin.h"

namespace firn::imports {
namespace {

using iceberg::NameMapping;

// Where a source numbers columns itself, firn's own numbers stay clear of those yet to come.
constexpr int32_t kFirstSpareId = 1 << 24;
// Formats keep the ids above for columns of their own.
constexpr int32_t kLastPlainId = 1'000'000'000;

bool Widens(const iceberg::Type& from, const iceberg::Type& to) {
  return iceberg::CanPromote(from, to) && table::ReadsAs(from, to);
}

}  // namespace

Result<Numbering> Numbering::Of(const iceberg::TableMetadata* table) {
  Numbering numbering;
  if (table == nullptr) return numbering;
  numbering.last_id = table->last_column_id;
  if (const auto text = table->properties.find(kNameMapping); text != table->properties.end())
    numbering.mapping = FIRN_TRY(iceberg::ParseNameMapping(text->second));
  const auto note = [&](const iceberg::Field& field) {
    numbering.past_[field.id] = field.type;
    numbering.used_.insert(field.id);
  };
  for (const auto& schema : table->schemas) iceberg::ForEachField(schema->fields, note);
  iceberg::ForEachField(table->CurrentSchema().fields, note);
  return numbering;
}

int32_t Numbering::SpareId() {
  last_id = std::max(last_id, is_numbered_ ? kFirstSpareId : 0);
  return ++last_id;
}

void Numbering::CollectIds(std::span<const Column> columns) {
  for (const Column& column : columns) {
    if (column.id >= 0) used_.insert(column.id);
    is_numbered_ |= column.id >= 0;
    if (column.hint <= kLastPlainId) last_id = std::max(last_id, column.hint);
    CollectIds(column.children);
  }
}

bool Numbering::BindAll(std::vector<Column>& columns, NameMapping& level, bool is_old) {
  bool fits = true;

  for (Column& column : columns) {
    const NameMapping* named = level.Find(column.physical);
    if (column.id < 0 && named != nullptr) column.id = named->field_id;
    if (column.id < 0 && column.hint >= 0 && column.hint <= kLastPlainId &&
        !used_.contains(column.hint))
      column.id = column.hint;
    if (column.id < 0) column.id = SpareId();
    used_.insert(column.id);
    last_id = std::max(last_id, column.id);

    const bool is_name_free = named == nullptr;
    if (!is_old) {
      fits &= is_name_free || named->field_id == column.id;
      if (const auto past = past_.find(column.id); past != past_.end())
        fits &= Widens(past->second, column.type);
      if (const auto later = later_.find(column.id); later != later_.end())
        fits &= Widens(column.type, later->second);
      later_[column.id] = column.type;
    }
    auto own = std::ranges::find(level.fields, column.id, &NameMapping::field_id);
    if (own == level.fields.end()) own = level.fields.insert(own, {column.id});
    if (is_name_free) own->names.push_back(column.physical);
    fits &= BindAll(column.children, *own, is_old);
  }
  return fits;
}

bool Numbering::Bind(Shape& shape) {
  CollectIds(shape.columns);
  if (!used_.empty()) last_id = std::max(last_id, *used_.rbegin());
  return BindAll(shape.columns, mapping, false);
}

void Numbering::BindOld(Shape& shape) { BindAll(shape.columns, mapping, true); }

void Numbering::ReserveAll(std::span<const table::FileColumn> columns, NameMapping* level) {
  for (const table::FileColumn& column : columns) {
    if (column.id <= kLastPlainId) last_id = std::max(last_id, column.id);
    NameMapping* own = nullptr;
    if (level != nullptr) {
      const NameMapping* named = level->Find(column.name);
      own = named == nullptr ? &level->fields.emplace_back(SpareId(), std::vector{column.name})
                             : &level->fields[named - level->fields.data()];
    }
    ReserveAll(column.children, own);
  }
}

void Numbering::Reserve(const table::Footer& footer) {
  ReserveAll(footer.columns, footer.HasAnyId() ? nullptr : &mapping);
}

void TakeHints(std::vector<Column>& columns, std::span<const table::FileColumn> stored) {
  for (Column& column : columns) {
    const auto found = std::ranges::find(stored, column.physical, &table::FileColumn::name);
    if (found == stored.end() || found->type.IsNested() != column.type.IsNested()) continue;
    if (column.hint < 0) column.hint = found->id;
    TakeHints(column.children, found->children);
  }
}

}  // namespace firn::imports
