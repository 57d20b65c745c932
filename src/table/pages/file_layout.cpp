#include "table/pages/file_layout.h"

#include <algorithm>
#include <ranges>

#include <arrow/type.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>
#include <parquet/properties.h>
#include <parquet/schema.h>

#include "base/clock.h"

namespace firn::table {
namespace {

using iceberg::NameMapping;
using iceberg::TypeId;
using parquet::arrow::SchemaField;
using Widening = LeafSource::Widening;

std::optional<Widening> WideningOf(const parquet::ColumnDescriptor& column,
                                   const arrow::DataType& stored, const Leaf& leaf) {
  using Arrow = arrow::Type;
  const iceberg::Type& type = leaf.field->type;
  const parquet::Type::type physical = column.physical_type();
  if (type.id == TypeId::kDecimal && stored.id() == Arrow::DECIMAL128) {
    const auto& decimal = static_cast<const arrow::DecimalType&>(stored);
    if (decimal.scale() != type.scale || decimal.precision() > type.size) return std::nullopt;
    if (physical == parquet::Type::INT32 || physical == parquet::Type::INT64) {
      const bool same = std::cmp_equal(parquet::GetTypeByteSize(physical), leaf.width);
      if (same) return Widening::kNone;
      return Widening::kInteger;
    }
    if (physical != parquet::Type::FIXED_LEN_BYTE_ARRAY || column.type_length() > 16)
      return std::nullopt;
    const bool same = type.size > 18 && std::cmp_equal(column.type_length(), leaf.width);
    return same ? Widening::kNone : Widening::kBigEndian;
  }
  if (type.id == TypeId::kLong && stored.id() == Arrow::INT32) return Widening::kInteger;
  if (type.id == TypeId::kDouble && stored.id() == Arrow::FLOAT) return Widening::kFloat;
  const bool same = type.id == TypeId::kUuid ? stored.Equals(arrow::fixed_size_binary(16))
                                             : stored.Equals(ToArrow(type));
  if (!same || physical == parquet::Type::INT96 || type.id == TypeId::kUnknown) return std::nullopt;
  return Widening::kNone;
}

class LeafMatcher {
 public:
  LeafMatcher(const ReadSchema& target, const parquet::SchemaDescriptor& columns)
      : target_(target), columns_(columns), leaves_(LeavesOf(target.schema)) {}

  // `mapping` is null for a file with ids. `levels` are LeafSource::definitions, so far.
  bool MatchFields(std::span<const iceberg::Field> wanted, std::span<const SchemaField> stored,
                   const NameMapping* mapping, const std::vector<uint32_t>& levels) {
    std::map<int32_t, const SchemaField*> by_id;
    for (const SchemaField& each : stored) {
      const int32_t id = mapping == nullptr ? FieldIdOf(*each.field)
                                            : Child(mapping, each.field->name())->field_id;
      if (id < 0 && mapping == nullptr) return false;
      by_id[id] = &each;
    }
    return std::ranges::all_of(wanted, [&](const iceberg::Field& field) {
      const auto found = by_id.find(field.id);
      if (found == by_id.end()) return wanted.data() == target_.schema.fields.data() && Lack(field);
      return Match(field, *found->second, Child(mapping, found->second->field->name()), levels);
    });
  }

  std::vector<LeafSource> TakeSources() { return std::move(sources_); }

 private:
  static const NameMapping* Child(const NameMapping* mapping, std::string_view name) {
    static const NameMapping nothing;
    if (mapping == nullptr) return nullptr;
    const NameMapping* child = mapping->Find(name);
    return child == nullptr ? &nothing : child;
  }

  bool Lack(const iceberg::Field& field) {
    const auto partitions = [&](const iceberg::PartitionSpec& spec) {
      return std::ranges::contains(spec.fields, field.id, &iceberg::PartitionField::source_id);
    };
    const auto position = &field - target_.schema.fields.data();
    while (sources_.size() < leaves_.size() &&
           leaves_[sources_.size()].path[0].position == position)
      sources_.emplace_back();
    return !field.required && field.initial_default.is_null() &&
           std::ranges::none_of(target_.specs, partitions);
  }

  bool Match(const iceberg::Field& field, const SchemaField& stored, const NameMapping* mapping,
             std::vector<uint32_t> levels) {
    const uint32_t defined = levels.back() + (field.required ? 0 : 1);
    if (stored.field->nullable()) {
      // A null in a column of the lineage stands for a value that the row inherits.
      if (field.required || field.id >= kLastUpdatedId) levels.back() = LeafSource::kForbidden;
      levels.emplace_back();
    }
    levels.back() = defined;
    const arrow::Type::type kind = stored.field->type()->id();
    const std::vector<iceberg::Field>& parts = field.type.fields;
    if (field.type.id == TypeId::kStruct)
      return kind == arrow::Type::STRUCT && MatchFields(parts, stored.children, mapping, levels);
    if (!field.type.IsNested()) return stored.is_leaf() && MatchLeaf(stored, std::move(levels));

    // The parts of lists and maps match by position, since writers name them as they like.
    const bool is_map = field.type.id == TypeId::kMap;
    if (kind != (is_map ? arrow::Type::MAP : arrow::Type::LIST)) return false;
    const std::vector<SchemaField>& items = (is_map ? stored.children[0] : stored).children;
    levels.push_back(defined + 1);
    for (size_t i = 0; i < parts.size(); ++i) {
      if (i == items.size() || !Match(parts[i], items[i], Child(mapping, parts[i].name), levels))
        return false;
    }
    return true;
  }

  bool MatchLeaf(const SchemaField& stored, std::vector<uint32_t> levels) {
    const Leaf& leaf = leaves_[sources_.size()];
    const parquet::ColumnDescriptor& column = *columns_.Column(stored.column_index);
    const std::optional<Widening> widening = WideningOf(column, *stored.field->type(), leaf);
    if (!widening || std::ssize(levels) != column.max_definition_level() + 1 ||
        std::cmp_not_equal(leaf.max_repetition, column.max_repetition_level()))
      return false;
    size_t width = leaf.width;
    if (*widening == Widening::kBigEndian) {
      width = column.type_length();
    } else if (*widening != Widening::kNone) {
      width = parquet::GetTypeByteSize(column.physical_type());
    }
    const bool same = std::ranges::equal(levels, std::views::iota(0U, leaf.max_definition + 1));
    sources_.push_back({stored.column_index, width, *widening, std::move(levels), same});
    return true;
  }

  const ReadSchema& target_;
  const parquet::SchemaDescriptor& columns_;
  const std::vector<Leaf> leaves_;
  std::vector<LeafSource> sources_;
};

std::vector<NameMapping> OwnNames(std::span<const iceberg::Field> fields) {
  std::vector<NameMapping> names;
  for (const iceberg::Field& field : fields)
    names.push_back({field.id, {field.name}, OwnNames(field.type.fields)});
  return names;
}

// With `names`, the file's ids are ignored.
std::optional<std::vector<LeafSource>> MatchAll(const ReadSchema& target,
                                                const parquet::FileMetaData& footer,
                                                const NameMapping* names) {
  parquet::ArrowReaderProperties options;
  options.set_arrow_extensions_enabled(false);
  parquet::arrow::SchemaManifest manifest;
  if (!parquet::arrow::SchemaManifest::Make(footer.schema(), nullptr, options, &manifest).ok())
    return std::nullopt;
  const bool has_ids = std::ranges::any_of(
      manifest.schema_fields, [](const SchemaField& each) { return FieldIdOf(*each.field) >= 0; });
  if (names == nullptr && !has_ids) {
    if (!target.name_mapping) return std::nullopt;
    names = &*target.name_mapping;
  }
  LeafMatcher matcher(target, *footer.schema());
  if (!matcher.MatchFields(target.schema.fields, manifest.schema_fields, names, {0}))
    return std::nullopt;
  return matcher.TakeSources();
}

}  // namespace

std::optional<std::vector<LeafSource>> MatchLeaves(const ReadSchema& target,
                                                   const parquet::FileMetaData& footer) {
  return MatchAll(target, footer, nullptr);
}

std::optional<std::vector<LeafSource>> MatchLeavesByName(const ReadSchema& target,
                                                         const parquet::FileMetaData& footer) {
  const NameMapping names{.fields = OwnNames(target.schema.fields)};
  auto sources = MatchAll(target, footer, &names);
  if (!sources) return std::nullopt;
  for (LeafSource& source : *sources) {
    if (source.column < 0) return std::nullopt;
    const parquet::ColumnDescriptor& column = *footer.schema()->Column(source.column);
    const parquet::LogicalType& type = *column.logical_type();
    source.is_checked = true;
    if (type.is_time()) source.range = {0, kDayMs * 1000 - 1};
    if (!type.is_decimal()) continue;
    Int128 end = 1;
    for (int digit = 0; digit < column.type_precision(); ++digit) end *= 10;
    source.range = {1 - end, end - 1};
    source.is_big_endian = column.physical_type() == parquet::Type::FIXED_LEN_BYTE_ARRAY;
  }
  return sources;
}

}  // namespace firn::table
