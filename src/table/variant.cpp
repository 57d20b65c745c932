#include "table/variant.h"

#include <map>
#include <set>

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>

#include "base/numbers.h"

namespace firn::table {
namespace {

enum class Primitive : uint8_t {
  // clang-format off
  kNull, kTrue, kFalse, kInt8, kInt16, kInt32, kInt64, kDouble, kDecimal4, kDecimal8, kDecimal16,
  kDate, kTimestampTz, kTimestamp, kFloat, kBinary, kString, kTime, kTimestampTzNs, kTimestampNs,
  kUuid,
  // clang-format on
};

constexpr int kObject = 2;
constexpr int kArray = 3;

// An object's values by name, each with the name's place in the metadata.
using Members = std::map<std::string_view, std::pair<size_t, std::string>>;

std::string Header(Primitive kind) { return {static_cast<char>(static_cast<int>(kind) << 2)}; }

// Throws if the bytes end early.
size_t NumberAt(std::string_view bytes, size_t at, size_t width) {
  size_t number = 0;
  for (size_t i = 0; i < width; ++i)
    number |= size_t{static_cast<uint8_t>(bytes.at(at + i))} << 8 * i;
  return number;
}

void PutNumber(std::string& out, size_t number, size_t width) {
  out.append(LittleEndian(number), 0, width);
}

size_t WidthFor(size_t number) { return std::max<size_t>(1, (std::bit_width(number) + 7) / 8); }

std::vector<std::string_view> NamesIn(std::string_view metadata) {
  const size_t width = (NumberAt(metadata, 0, 1) >> 6) + 1;
  const size_t count = NumberAt(metadata, 1, width);
  const std::string_view text = metadata.substr(1 + (count + 2) * width);
  std::vector<std::string_view> names;
  names.reserve(count);
  for (size_t i = 1; i <= count; ++i) {
    const size_t start = NumberAt(metadata, 1 + i * width, width);
    names.push_back(text.substr(start, NumberAt(metadata, 1 + (i + 1) * width, width) - start));
  }
  return names;
}

Members MembersOf(std::string_view object, const std::vector<std::string_view>& names) {
  const size_t header = NumberAt(object, 0, 1);
  if ((header & 3) != kObject) throw std::runtime_error("a variant is both an object and not one");
  const size_t offset_width = (header >> 2 & 3) + 1;
  const size_t id_width = (header >> 4 & 3) + 1;
  const size_t ids = (header & 64) != 0 ? 5 : 2;
  const size_t count = NumberAt(object, 1, ids - 1);
  const size_t offsets = ids + count * id_width;
  const std::string_view values = object.substr(offsets + (count + 1) * offset_width);
  // The values may lie in any order, so each ends where the next one up starts.
  std::set<size_t> starts{SIZE_MAX};
  for (size_t i = 0; i <= count; ++i) {
    starts.insert(NumberAt(object, offsets + i * offset_width, offset_width));
  }
  Members members;
  for (size_t i = 0; i < count; ++i) {
    const size_t id = NumberAt(object, ids + i * id_width, id_width);
    const size_t start = NumberAt(object, offsets + i * offset_width, offset_width);
    members[names.at(id)] = {id,
                             std::string(values.substr(start, *starts.upper_bound(start) - start))};
  }
  return members;
}

// An array, or with `ids` an object.
std::string Container(const std::vector<std::string>& values, const std::vector<size_t>* ids) {
  size_t total = 0;
  for (const std::string& value : values) total += value.size();
  const size_t large = values.size() > 255 ? 1 : 0;
  const size_t width = WidthFor(total);
  const size_t id_width = ids == nullptr || ids->empty() ? 1 : WidthFor(std::ranges::max(*ids));
  std::string out;
  PutNumber(out,
            (width - 1) << 2 |
                (ids == nullptr ? kArray | large << 4 : kObject | (id_width - 1) << 4 | large << 6),
            1);
  PutNumber(out, values.size(), large == 1 ? 4 : 1);
  for (size_t i = 0; ids != nullptr && i < ids->size(); ++i) PutNumber(out, (*ids)[i], id_width);
  size_t offset = 0;
  for (const std::string& value : values) {
    PutNumber(out, std::exchange(offset, offset + value.size()), width);
  }
  PutNumber(out, total, width);
  for (const std::string& value : values) out += value;
  return out;
}

Primitive KindOfTimestamp(const arrow::TimestampType& type) {
  if (type.unit() < arrow::TimeUnit::MICRO) throw std::runtime_error("a variant has milliseconds");
  const bool nanos = type.unit() == arrow::TimeUnit::NANO;
  if (type.timezone().empty()) return nanos ? Primitive::kTimestampNs : Primitive::kTimestamp;
  return nanos ? Primitive::kTimestampTzNs : Primitive::kTimestampTz;
}

std::string EncodePrimitive(const arrow::Array& typed, int64_t row) {
  const auto raw = [&](size_t width) {
    const int64_t at = (typed.offset() + row) * typed.type()->byte_width();
    return std::string(typed.data()->GetValues<char>(1, at), width);
  };
  const auto fixed = [&](Primitive kind) { return Header(kind) + raw(typed.type()->byte_width()); };
  switch (typed.type_id()) {
    case arrow::Type::BOOL:
      return Header(static_cast<const arrow::BooleanArray&>(typed).Value(row) ? Primitive::kTrue
                                                                              : Primitive::kFalse);
    case arrow::Type::STRING:
    case arrow::Type::BINARY: {
      const std::string_view bytes = static_cast<const arrow::BinaryArray&>(typed).GetView(row);
      const bool text = typed.type_id() == arrow::Type::STRING;
      return Header(text ? Primitive::kString : Primitive::kBinary) +
             LittleEndian(static_cast<uint32_t>(bytes.size())).append(bytes);
    }
    case arrow::Type::DECIMAL128: {
      const auto& type = static_cast<const arrow::DecimalType&>(*typed.type());
      const int step = (type.precision() > 9) + (type.precision() > 18);
      return Header(static_cast<Primitive>(static_cast<int>(Primitive::kDecimal4) + step)) +
             static_cast<char>(type.scale()) + raw(4U << step);
    }
    case arrow::Type::TIMESTAMP:
      return fixed(KindOfTimestamp(static_cast<const arrow::TimestampType&>(*typed.type())));
      // clang-format off
    case arrow::Type::INT8: return fixed(Primitive::kInt8);
    case arrow::Type::INT16: return fixed(Primitive::kInt16);
    case arrow::Type::INT32: return fixed(Primitive::kInt32);
    case arrow::Type::INT64: return fixed(Primitive::kInt64);
    case arrow::Type::FLOAT: return fixed(Primitive::kFloat);
    case arrow::Type::DOUBLE: return fixed(Primitive::kDouble);
    case arrow::Type::DATE32: return fixed(Primitive::kDate);
    // clang-format on
    default:
      if (typed.type()->Equals(arrow::time64(arrow::TimeUnit::MICRO)))
        return fixed(Primitive::kTime);
      if (typed.type()->Equals(arrow::fixed_size_binary(16))) return fixed(Primitive::kUuid);
      throw std::runtime_error("a variant is shredded as " + typed.type()->ToString());
  }
}

template <class Array>
const Array* Part(const arrow::Array& group, const std::string& name, int64_t row) {
  const auto& fields = dynamic_cast<const arrow::StructArray&>(group);
  const int at = fields.struct_type()->GetFieldIndex(name);
  if (at < 0 || group.IsNull(row) || fields.field(at)->IsNull(row)) return nullptr;
  return &dynamic_cast<const Array&>(*fields.field(at));
}

// The value in a group of `value` and `typed_value`; empty if it is missing.
std::string Encode(const arrow::Array& group, int64_t row, std::string_view metadata) {
  const auto* rest = Part<arrow::BinaryArray>(group, "value", row);
  const auto* typed = Part<arrow::Array>(group, "typed_value", row);
  if (typed == nullptr) return rest == nullptr ? "" : rest->GetString(row);
  std::vector<std::string> values;
  if (const auto* list = dynamic_cast<const arrow::ListArray*>(typed)) {
    for (int64_t i = list->value_offset(row); i < list->value_offset(row + 1); ++i) {
      values.push_back(Encode(*list->values(), i, metadata));
      if (values.back().empty()) values.back() = Header(Primitive::kNull);
    }
    return Container(values, nullptr);
  }
  const auto* object = dynamic_cast<const arrow::StructArray*>(typed);
  if (object == nullptr) return EncodePrimitive(*typed, row);

  const std::vector<std::string_view> names = NamesIn(metadata);
  Members members = rest == nullptr ? Members() : MembersOf(rest->GetView(row), names);
  for (int i = 0; i < object->num_fields(); ++i) {
    std::string value = Encode(*object->field(i), row, metadata);
    if (value.empty()) continue;
    const auto name = std::ranges::find(names, object->type()->field(i)->name());
    if (name == names.end()) throw std::runtime_error("a variant's metadata lacks a name");
    members[*name] = {name - names.begin(), std::move(value)};
  }
  std::vector<size_t> ids;
  for (auto& [name, member] : members) {
    ids.push_back(member.first);
    values.push_back(std::move(member.second));
  }
  return Container(values, &ids);
}

}  // namespace

Result<Column> Unshred(const arrow::Array& stored, const std::shared_ptr<arrow::DataType>& type) {
  arrow::BinaryBuilder metadatas;
  arrow::BinaryBuilder values;
  arrow::TypedBufferBuilder<bool> valid;
  for (int64_t row = 0; row < stored.length(); ++row) {
    const auto* metadata = Part<arrow::BinaryArray>(stored, "metadata", row);
    if (metadata == nullptr && stored.IsValid(row)) return Invalid("a variant has no metadata");
    const std::string_view names = metadata == nullptr ? "" : metadata->GetView(row);
    const std::string value = Encode(stored, row, names);
    FIRN_TRY(FromArrow(metadatas.Append(names) & valid.Append(stored.IsValid(row)) &
                       values.Append(value.empty() ? Header(Primitive::kNull) : value)));
  }
  const arrow::ArrayVector parts{FIRN_TRY(FromArrow(metadatas.Finish())),
                                 FIRN_TRY(FromArrow(values.Finish()))};
  return std::make_shared<arrow::StructArray>(type, stored.length(), parts,
                                              FIRN_TRY(FromArrow(valid.Finish())));
}

}  // namespace firn::table
