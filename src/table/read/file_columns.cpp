#include "table/read/file_columns.h"

#include <algorithm>

#include <arrow/extension_type.h>
#include <arrow/type.h>
#include <arrow/type_traits.h>
#include <arrow/util/key_value_metadata.h>
#include <parquet/arrow/schema.h>
#include <parquet/metadata.h>
#include <parquet/statistics.h>

#include "base/digest.h"
#include "table/batches/arrow_bridge.h"
#include "table/read/parquet_footer.h"

namespace firn::table {
namespace {

using iceberg::Type;
using iceberg::TypeId;
using iceberg::Value;

Type TypeOfTimestamp(const arrow::TimestampType& type) {
  return iceberg::TimestampType(!type.timezone().empty(), type.unit() == arrow::TimeUnit::NANO);
}

// Nothing if no Iceberg type holds its values.
std::optional<Type> TypeOf(const arrow::DataType& type) {
  using enum arrow::Type::type;
  switch (type.id()) {
      // clang-format off
    case NA: return Type{TypeId::kUnknown};
    case BOOL: return Type{TypeId::kBoolean};
    case INT8: case INT16: case INT32: case UINT8: case UINT16: return Type{TypeId::kInt};
    case INT64: case UINT32: case UINT64: return Type{TypeId::kLong};
    case FLOAT: return Type{TypeId::kFloat};
    case DOUBLE: return Type{TypeId::kDouble};
    case DATE32: return Type{TypeId::kDate};
    case TIME32: case TIME64: return Type{TypeId::kTime};
    case TIMESTAMP: return TypeOfTimestamp(static_cast<const arrow::TimestampType&>(type));
    case STRING: return Type{TypeId::kString};
    case BINARY: return Type{TypeId::kBinary};
    case FIXED_SIZE_BINARY: return Type{TypeId::kFixed, type.byte_width()};
    case STRUCT: return Type{TypeId::kStruct};
    case LIST: return Type{TypeId::kList};
    case MAP: return Type{TypeId::kMap};
      // clang-format on
    case DECIMAL128: {
      const auto& decimal = static_cast<const arrow::DecimalType&>(type);
      return Type{TypeId::kDecimal, decimal.precision(), decimal.scale()};
    }
    default:
      return std::nullopt;
  }
}

// Null if it is no use as a bound.
Value BoundOf(std::string plain, const parquet::ColumnDescriptor& stored, const Type& type) {
  const parquet::Type::type physical = stored.physical_type();
  if (type.id == TypeId::kDecimal &&
      (physical == parquet::Type::INT32 || physical == parquet::Type::INT64))
    std::ranges::reverse(plain);
  Value value = iceberg::FromBytes(type, plain).value_or(Value());
  return iceberg::IsNan(value) || !iceberg::Fits(type, value) ? Value() : value;
}

void AddStatistics(const parquet::FileMetaData& file, const parquet::arrow::SchemaField& leaf,
                   FileColumn& column) {
  // Writers disagree on the order of uuids.
  bool is_bounded = column.oddity.empty() && column.type.id != TypeId::kUuid;
  column.nulls = 0;
  for (int g = 0; g < file.num_row_groups(); ++g) {
    const auto chunk = file.RowGroup(g)->ColumnChunk(leaf.column_index);
    column.size += chunk->total_compressed_size();
    column.values += chunk->num_values();
    if (chunk->num_values() == 0) continue;
    const auto stats = chunk->statistics();
    const bool is_counted = stats && stats->HasNullCount();
    column.nulls = is_counted && column.nulls ? std::optional(*column.nulls + stats->null_count())
                                              : std::nullopt;
    if (is_counted && stats->null_count() == chunk->num_values()) continue;
    is_bounded = is_bounded && stats && stats->HasMinMax();
    if (!is_bounded) continue;
    Value lower = BoundOf(stats->EncodeMin(), *stats->descr(), column.type);
    Value upper = BoundOf(stats->EncodeMax(), *stats->descr(), column.type);
    is_bounded = !iceberg::IsNull(lower) && !iceberg::IsNull(upper);
    if (!is_bounded) continue;
    // Parquet takes the two zeros as equal, and Iceberg does not.
    if (lower == Value(0.0)) lower = -0.0;
    if (upper == Value(0.0)) upper = 0.0;
    if (iceberg::IsNull(column.lower) || iceberg::Compare(lower, column.lower) < 0)
      column.lower = std::move(lower);
    if (iceberg::IsNull(column.upper) || iceberg::Compare(upper, column.upper) > 0)
      column.upper = std::move(upper);
  }
  if (!is_bounded) column.lower = column.upper = Value();
}

Result<FileColumn> FooterColumn(const parquet::FileMetaData& file,
                                const parquet::arrow::SchemaField& field) {
  const arrow::DataType& stored = *field.field->type();
  const std::optional<Type> type = TypeOf(stored);
  if (!type) {
    return Unsupported("column '{}' is {}, which Iceberg lacks; `firn load` can convert files",
                       field.field->name(), stored.ToString());
  }
  FileColumn column{field.field->name(), FieldIdOf(*field.field), *type};
  for (const auto& child :
       type->id == TypeId::kMap ? field.children.at(0).children : field.children)
    column.children.push_back(FIRN_TRY(FooterColumn(file, child)));
  // Writers name these as they like, and readers go by position.
  if (type->id == TypeId::kList) column.children.at(0).name = "element";
  if (type->id == TypeId::kMap) {
    column.children.at(0).name = "key";
    column.children.at(1).name = "value";
  }
  if (!field.is_leaf()) return column;

  const parquet::ColumnDescriptor& leaf = *file.schema()->Column(field.column_index);
  if (leaf.logical_type()->is_UUID()) column.type = {TypeId::kUuid};
  if (leaf.logical_type()->is_enum()) column.type = {TypeId::kString};
  const bool is_millis =
      stored.id() == arrow::Type::TIMESTAMP &&
      static_cast<const arrow::TimestampType&>(stored).unit() == arrow::TimeUnit::MILLI;
  if (arrow::is_unsigned_integer(stored.id()) || is_millis ||
      (type->id == TypeId::kTime && !stored.Equals(ToArrow(*type))))
    column.oddity = stored.ToString();
  AddStatistics(file, field, column);
  if (leaf.physical_type() == parquet::Type::INT96) {
    column.type = {TypeId::kTimestampTz};
    column.is_int96 = true;
    column.lower = column.upper = Value();
  }
  return column;
}

// Iceberg's Java reader loses its place in such a list.
bool HasOldList(const parquet::schema::Node& node) {
  const auto* group =
      node.is_group() ? static_cast<const parquet::schema::GroupNode*>(&node) : nullptr;
  if (node.is_repeated()) {
    const bool is_in_list = node.parent()->logical_type()->is_list();
    const bool is_in_map = node.parent()->logical_type()->is_map() ||
                           node.parent()->converted_type() == parquet::ConvertedType::MAP_KEY_VALUE;
    if (group == nullptr || (!is_in_list && !is_in_map) ||
        (is_in_list &&
         (group->field_count() != 1 || node.name() == "array" || node.name().ends_with("_tuple"))))
      return true;
  }
  for (int i = 0; group != nullptr && i < group->field_count(); ++i) {
    if (HasOldList(*group->field(i))) return true;
  }
  return false;
}

bool IsOdd(const std::shared_ptr<arrow::Field>& field) {
  using enum arrow::Type::type;
  const arrow::DataType& type = *field->type();
  if (type.id() == TIMESTAMP) {
    const std::string& zone = static_cast<const arrow::TimestampType&>(type).timezone();
    return !zone.empty() && zone != "UTC" && zone != "+00:00";
  }
  if (type.id() == EXTENSION)
    return static_cast<const arrow::ExtensionType&>(type).extension_name() != "arrow.uuid";
  constexpr arrow::Type::type kOdd[] = {STRING_VIEW,     BINARY_VIEW, LIST_VIEW, LARGE_LIST_VIEW,
                                        FIXED_SIZE_LIST, DICTIONARY,  DURATION,  DECIMAL32,
                                        DECIMAL64,       DECIMAL256};
  return std::ranges::contains(kOdd, type.id()) || std::ranges::any_of(type.fields(), IsOdd);
}

// Its place in the footer, or npos.
size_t FindOddHint(const parquet::FileMetaData& file, std::string_view footer) {
  // In Thrift: a first field that is text, its length, and the key.
  const size_t at = footer.rfind(
      "\x18\x0c"
      "ARROW:schema");
  std::shared_ptr<arrow::Schema> hinted;
  if (at == std::string_view::npos ||
      (parquet::arrow::FromParquetSchema(file.schema(), parquet::ArrowReaderProperties(),
                                         file.key_value_metadata(), &hinted)
           .ok() &&
       std::ranges::none_of(hinted->fields(), IsOdd)))
    return std::string_view::npos;
  return at + 2;
}

void NoteCalendar(const parquet::FileMetaData& file, Footer& footer) {
  const auto& pairs = file.key_value_metadata();
  if (!pairs || !pairs->Contains("org.apache.spark.version")) return;
  const std::string version = pairs->Get("org.apache.spark.version").ValueOr("");
  footer.has_old_calendar =
      version.starts_with("2.") || pairs->Contains("org.apache.spark.legacyDateTime");
  footer.has_old_int96_calendar = version.starts_with("2.") || version.starts_with("3.0.") ||
                                  pairs->Contains("org.apache.spark.legacyINT96");
}

class Unhinted final : public storage::ObjectReader {
 public:
  Unhinted(std::shared_ptr<ObjectReader> file, int64_t at) : file_(std::move(file)), at_(at) {}
  const storage::ObjectInfo& info() const override { return file_->info(); }
  Status ReadAt(int64_t offset, std::span<char> out) const override {
    FIRN_TRY(file_->ReadAt(offset, out));
    if (at_ >= offset && at_ - offset < std::ssize(out) && out[at_ - offset] == 'A')
      out[at_ - offset] = '_';
    return {};
  }

 private:
  std::shared_ptr<ObjectReader> file_;
  int64_t at_;
};

template <class Test>
bool AnyColumn(std::span<const FileColumn> columns, Test test) {
  return std::ranges::any_of(columns, [&](const FileColumn& each) {
    return test(each) || AnyColumn(each.children, test);
  });
}

std::string Describe(std::span<const FileColumn> columns) {
  std::string text;
  for (const FileColumn& each : columns) {
    text += fmt::format("{} {} {}{}({})", Quoted(each.name), each.id, each.type.ToString(),
                        each.oddity, Describe(each.children));
  }
  return text;
}

}  // namespace

Result<Footer> Footer::Read(const storage::ObjectReader& file) {
  const std::string bytes = FIRN_TRY(ReadFooterBytes(file));
  return Catching(ErrorKind::kInvalid, [&]() -> Result<Footer> {
    auto length = static_cast<uint32_t>(bytes.size());
    const auto metadata = parquet::FileMetaData::Make(bytes.data(), &length);
    if (metadata->is_encryption_algorithm_set())
      return Unsupported("it has Parquet's own encryption");
    parquet::ArrowReaderProperties options;
    options.set_arrow_extensions_enabled(false);
    parquet::arrow::SchemaManifest manifest;
    FIRN_TRY(FromArrow(
        parquet::arrow::SchemaManifest::Make(metadata->schema(), nullptr, options, &manifest)));
    Footer footer{.rows = metadata->num_rows(), .size = file.info().size};
    if (const int64_t rows = FIRN_TRY(CountRows(*metadata, footer.size)); rows != footer.rows) {
      return Invalid("its footer counts {} rows, but its row groups have {}; write the file again",
                     footer.rows, rows);
    }
    NoteCalendar(*metadata, footer);
    if (const size_t at = FindOddHint(*metadata, bytes); at != std::string_view::npos)
      footer.odd_hint_at = footer.size - 8 - static_cast<int64_t>(bytes.size() - at);
    for (int i = 0; i < std::ssize(manifest.schema_fields); ++i) {
      footer.columns.push_back(FIRN_TRY(FooterColumn(*metadata, manifest.schema_fields[i])));
      if (HasOldList(*metadata->schema()->group_node()->field(i)))
        footer.columns.back().oddity = "a list in Parquet's old two-level form";
    }
    for (int g = 0; g < metadata->num_row_groups() && metadata->num_columns() > 0; ++g) {
      const auto chunk = metadata->RowGroup(g)->ColumnChunk(0);
      const int64_t dictionary = chunk->has_dictionary_page() ? chunk->dictionary_page_offset() : 0;
      footer.split_offsets.push_back(dictionary > 0 ? dictionary : chunk->data_page_offset());
    }
    if (std::ranges::adjacent_find(footer.split_offsets, std::greater_equal()) !=
        footer.split_offsets.end())
      footer.split_offsets.clear();
    return footer;
  });
}

bool Footer::HasAnyId() const {
  return AnyColumn(columns, [](const FileColumn& each) { return each.id >= 0; });
}

bool Footer::HasAllIds() const {
  return !AnyColumn(columns, [](const FileColumn& each) { return each.id < 0; });
}

std::string Footer::Layout() const { return Sha256Hex(Describe(columns)).substr(0, 24); }

std::shared_ptr<storage::ObjectReader> WithoutHint(std::shared_ptr<storage::ObjectReader> file,
                                                   int64_t hint_at) {
  return hint_at == 0 ? file : std::make_shared<Unhinted>(std::move(file), hint_at);
}

const FileColumn* SeenByIceberg(std::span<const FileColumn> columns, int32_t field_id,
                                const iceberg::NameMapping* names) {
  const iceberg::NameMapping* own = NamesBelow(names, field_id);
  const auto found = std::ranges::find_if(columns, [&](const FileColumn& each) {
    if (names == nullptr) return each.id == field_id;
    // A name that two fields have leads to the first. That search is the costly one, so it is last.
    return std::ranges::contains(own->names, each.name) && names->Find(each.name) == own;
  });
  return found == columns.end() ? nullptr : &*found;
}

const iceberg::NameMapping* NamesBelow(const iceberg::NameMapping* names, int32_t field_id) {
  static const iceberg::NameMapping nothing;
  if (names == nullptr) return nullptr;
  const auto found = std::ranges::find(names->fields, field_id, &iceberg::NameMapping::field_id);
  return found == names->fields.end() ? &nothing : &*found;
}

bool ReadsAs(const Type& stored, const Type& wanted) {
  if (stored.id == TypeId::kUnknown || stored.id == TypeId::kDate) return stored.id == wanted.id;
  return iceberg::CanPromote(stored, wanted) ||
         (stored.id == TypeId::kTimestamp && wanted.id == TypeId::kTimestampTz);
}

}  // namespace firn::table
