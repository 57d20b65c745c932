#include "table/metrics.h"

#include <bit>
#include <cmath>

#include <arrow/array.h>
#include <arrow/record_batch.h>
#include <arrow/util/bit_run_reader.h>

namespace firn::table {
namespace {

using iceberg::TypeId;
using iceberg::Value;

void FindLeaves(const iceberg::Schema& schema, std::span<const iceberg::Field> fields,
                const Settings& settings, std::vector<int> path,
                std::vector<Metrics::Leaf>& leaves) {
  path.push_back(0);
  for (const iceberg::Field& field : fields) {
    if (field.type.id == TypeId::kStruct) {
      FindLeaves(schema, field.type.fields, settings, path, leaves);
    } else if (field.type.IsOrdered()) {
      const MetricsMode mode = settings.MetricsFor(schema.NameOf(field.id));
      if (mode.counts) leaves.push_back({field.id, field.type, path, mode.bound_length});
    }
    ++path.back();
  }
}

// Widens the leaf's bounds by the values that are not null. `key(i)` orders them as Iceberg does,
// or gives nothing for one that is no bound; `value` turns a key back.
template <class Key, class ToValue>
void Widen(const arrow::Array& column, Metrics::Leaf& leaf, Key key, ToValue value) {
  decltype(key(0)) lower;
  decltype(key(0)) upper;
  const auto scan = [&](int64_t start, int64_t length) {
    const int64_t end = start + length;
    for (; !lower && start < end; ++start) lower = upper = key(start);
    if (!lower) return;
    auto low = *lower;
    auto high = *upper;
    for (int64_t i = start; i < end; ++i) {
      const auto each = key(i).value_or(low);
      low = std::min(low, each);
      high = std::max(high, each);
    }
    lower = low;
    upper = high;
  };
  arrow::internal::VisitSetBitRunsVoid(column.null_bitmap_data(), column.offset(), column.length(),
                                       scan);
  if (!lower) return;
  const bool first = iceberg::IsNull(leaf.lower);
  if (Value low = value(*lower); first || iceberg::Compare(low, leaf.lower) < 0) {
    leaf.lower = std::move(low);
  }
  if (Value high = value(*upper); first || iceberg::Compare(high, leaf.upper) > 0) {
    leaf.upper = std::move(high);
  }
}

template <class Stored>
void WidenIntegers(const arrow::Array& column, Metrics::Leaf& leaf) {
  const Stored* values = column.data()->GetValues<Stored>(1);
  Widen(
      column, leaf, [&](int64_t i) { return std::optional<int64_t>(values[i]); },
      [](int64_t key) { return key; });
}

// Orders floats by their bits, so that -0.0 is below 0.0. It is its own inverse.
int64_t Ordered(int64_t bits) { return bits < 0 ? bits ^ INT64_MAX : bits; }

template <class Stored>
void WidenFloats(const arrow::Array& column, Metrics::Leaf& leaf) {
  const Stored* values = column.data()->GetValues<Stored>(1);
  int64_t nans = 0;
  const auto key = [&](int64_t i) -> std::optional<int64_t> {
    if (!std::isnan(values[i])) return Ordered(std::bit_cast<int64_t>(double{values[i]}));
    ++nans;
    return std::nullopt;
  };
  Widen(column, leaf, key, [](int64_t bits) { return std::bit_cast<double>(Ordered(bits)); });
  leaf.nans += nans;
}

// Bytes that compare quickly: most pairs differ in their first eight.
struct BytesKey {
  explicit BytesKey(std::string_view text) : bytes(text) {
    if (text.size() >= 8) {
      head = std::byteswap(FromLittleEndian<uint64_t>(text));
      return;
    }
    for (size_t i = 0; i < text.size(); ++i) {
      head |= uint64_t{static_cast<unsigned char>(text[i])} << (56 - 8 * i);
    }
  }
  bool operator<(const BytesKey& other) const {
    if (head != other.head) return head < other.head;
    if (bytes.size() <= 8 || other.bytes.size() <= 8) return bytes.size() < other.bytes.size();
    return bytes < other.bytes;
  }

  uint64_t head = 0;
  std::string_view bytes;
};

template <class Array>
void WidenBytes(const Array& column, Metrics::Leaf& leaf) {
  Widen(
      column, leaf, [&](int64_t i) { return std::optional(BytesKey(column.GetView(i))); },
      [](const BytesKey& key) { return std::string(key.bytes); });
}

void AddColumn(const arrow::Array& column, Metrics::Leaf& leaf) {
  leaf.values += column.length();
  leaf.nulls += column.null_count();
  const auto same = [](auto key) { return key; };
  switch (leaf.type.id) {
    case TypeId::kBoolean: {
      const arrow::BooleanArray flags(column.data());
      Widen(column, leaf, [&](int64_t i) { return std::optional(flags.Value(i)); }, same);
      break;
    }
    case TypeId::kDecimal: {
      const arrow::Decimal128Array decimals(column.data());
      const auto key = [&](int64_t i) {
        return std::optional(FromLittleEndian<Int128>(decimals.GetView(i)));
      };
      Widen(column, leaf, key, same);
      break;
    }
    case TypeId::kUuid:
    case TypeId::kFixed: {
      const auto type =
          arrow::fixed_size_binary(leaf.type.id == TypeId::kUuid ? 16 : leaf.type.size);
      WidenBytes(arrow::FixedSizeBinaryArray(Retyped(column, type)->data()), leaf);
      break;
    }
      // clang-format off
    case TypeId::kString:
    case TypeId::kBinary: WidenBytes(static_cast<const arrow::BinaryArray&>(column), leaf); break;
    case TypeId::kFloat: WidenFloats<float>(column, leaf); break;
    case TypeId::kDouble: WidenFloats<double>(column, leaf); break;
    case TypeId::kInt:
    case TypeId::kDate: WidenIntegers<int32_t>(column, leaf); break;
    default: WidenIntegers<int64_t>(column, leaf);
      // clang-format on
  }
}

}  // namespace

Metrics::Metrics(const iceberg::Schema& schema, const Settings& settings) {
  FindLeaves(schema, schema.fields, settings, {}, leaves_);
}

Status Metrics::Add(const arrow::RecordBatch& batch) {
  for (Leaf& leaf : leaves_) {
    Column column = batch.column(leaf.path[0]);
    for (const int position : std::span(leaf.path).subspan(1)) {
      // Flattened, a field is null wherever its struct is.
      column = FIRN_TRY(
          FromArrow(static_cast<const arrow::StructArray&>(*column).GetFlattenedField(position)));
    }
    AddColumn(*column, leaf);
  }
  return {};
}

void Metrics::WriteTo(iceberg::DataFile& file) const {
  for (const Leaf& leaf : leaves_) {
    file.value_counts.emplace_back(leaf.id, leaf.values);
    file.null_counts.emplace_back(leaf.id, leaf.nulls);
    if (leaf.type.IsFloating()) file.nan_counts.emplace_back(leaf.id, leaf.nans);
    if (leaf.bound_length == 0 || iceberg::IsNull(leaf.lower)) continue;
    std::string lower = iceberg::ToBytes(leaf.type, leaf.lower);
    std::optional<std::string> upper = iceberg::ToBytes(leaf.type, leaf.upper);
    if (leaf.type.id == TypeId::kString || leaf.type.id == TypeId::kBinary) {
      lower = iceberg::CutLowerBound(leaf.type, lower, leaf.bound_length);
      upper = iceberg::CutUpperBound(leaf.type, *upper, leaf.bound_length);
    }
    file.lower_bounds.emplace_back(leaf.id, std::move(lower));
    if (upper) file.upper_bounds.emplace_back(leaf.id, *std::move(upper));
  }
}

}  // namespace firn::table
