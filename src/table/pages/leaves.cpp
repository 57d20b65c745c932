#include "table/pages/leaves.h"

#include <algorithm>
#include <numeric>

#include <arrow/array/data.h>
#include <arrow/type.h>
#include <arrow/util/bit_util.h>

#include "table/pages/page_encoding.h"

namespace firn::table {
namespace {

using iceberg::TypeId;

size_t WidthOf(const iceberg::Type& type) {
  switch (type.id) {
      // clang-format off
    case TypeId::kString: case TypeId::kBinary: case TypeId::kVariant:
    case TypeId::kGeometry: case TypeId::kGeography: return 0;
    case TypeId::kBoolean: return 1;
    case TypeId::kInt: case TypeId::kDate: case TypeId::kFloat: return 4;
    case TypeId::kUuid: return 16;
    case TypeId::kFixed: return type.size;
    // clang-format on
    case TypeId::kDecimal:
      if (type.size > 18) return iceberg::DecimalBytes(type.size);
      return type.size > 9 ? 8 : 4;
    default:
      return 8;
  }
}

void AddLeaves(std::span<const iceberg::Field> fields, const Leaf& parent,
               std::vector<Leaf>& leaves) {
  for (int position = 0; const iceberg::Field& field : fields) {
    const bool is_map = field.type.id == TypeId::kMap;
    const bool repeats = is_map || field.type.id == TypeId::kList;
    Leaf leaf = parent;
    leaf.field = &field;
    leaf.path.push_back({position++, !field.required, repeats, is_map});
    leaf.width = WidthOf(field.type);
    leaf.max_definition += (field.required ? 0 : 1) + (repeats ? 1 : 0);
    leaf.max_repetition += repeats ? 1 : 0;
    if (field.type.IsNested()) {
      AddLeaves(field.type.fields, leaf, leaves);
    } else if (field.type.id == TypeId::kVariant) {
      for (const int part : {0, 1}) leaves.emplace_back(leaf).path.push_back({part});
    } else {
      leaves.push_back(std::move(leaf));
    }
  }
}

bool HasNulls(const arrow::ArrayData& data) {
  return data.type->id() == arrow::Type::NA || data.GetNullCount() > 0;
}

}  // namespace

std::vector<Leaf> LeavesOf(const iceberg::Schema& schema) {
  std::vector<Leaf> leaves;
  AddLeaves(schema.fields, {}, leaves);
  return leaves;
}

LeafRun LeafRun::TakeRows(size_t count, const Leaf& leaf) {
  if (count >= rows) return std::exchange(*this, {});
  size_t taken = count;
  if (!repetitions.empty()) {
    taken = 0;
    for (size_t left = count + 1; (left -= repetitions[taken] == 0 ? 1 : 0) > 0;) ++taken;
  }
  const auto take = [&](std::span<const uint32_t>& levels) {
    const size_t size = std::min(taken, levels.size());
    return std::exchange(levels, levels.subspan(size)).first(size);
  };
  const size_t present =
      definitions.empty() ? taken : CountEqual(definitions.first(taken), leaf.max_definition);
  entries -= taken;
  rows -= count;
  if (taken > 0) page = nullptr;
  return {taken,     count, take(definitions), take(repetitions), values.TakeFirst(present),
          dictionary};
}

void PutInteger(Int128 number, const iceberg::Type& type, std::span<char> out) {
  if (type.id == TypeId::kDecimal && type.size > 18) {
    for (size_t i = out.size(); i > 0; --i, number >>= 8) out[i - 1] = static_cast<char>(number);
  } else if (out.size() == sizeof(int64_t)) {
    std::memcpy(out.data(), &number, sizeof(int64_t));
  } else {
    std::memcpy(out.data(), &number, sizeof(int32_t));
  }
}

// Entries at `level` go one level further where `data` is not null. False if a required one is.
bool Shredder::Descend(const Leaf::Step& step, const arrow::ArrayData& data, uint32_t level) {
  uint32_t* const definitions = definitions_.data();
  const size_t entries = definitions_.size();
  if (!HasNulls(data)) {
    for (size_t i = 0; step.optional && i < entries; ++i)
      definitions[i] += definitions[i] == level ? 1 : 0;
    return true;
  }
  const auto* valid = data.GetValues<uint8_t>(0, 0);
  const auto offset = static_cast<uint64_t>(data.offset);
  const uint32_t* from = places_.data();
  uint32_t* to = places_.data();
  for (size_t i = 0; valid != nullptr && i < entries; ++i) {
    if (definitions[i] != level) continue;
    *to = *from++;
    const uint32_t is_valid = arrow::bit_util::GetBit(valid, offset + *to) ? 1 : 0;
    to += is_valid;
    definitions[i] += is_valid;
  }
  const auto kept = static_cast<size_t>(to - places_.data());
  if (!step.optional && kept < places_.size()) return false;
  places_.resize(kept);
  return true;
}

// Each entry at `level` becomes one for each item of its list, unless that is empty.
void Shredder::Expand(const arrow::ArrayData& lists, uint32_t level, uint32_t depth) {
  const auto* offsets = lists.GetValues<uint32_t>(1);
  size_t items = 0;
  for (const uint32_t place : places_) items += offsets[place + 1] - offsets[place];
  // Short lists are written as if they had this many items, which spares a branch on their length.
  constexpr uint32_t kStride = 4;
  uint32_t* place = Refill(spare_[0], items + kStride).data();
  uint32_t* const definitions = Refill(spare_[1], items + definitions_.size() + kStride).data();
  uint32_t* const repetitions = Refill(spare_[2], items + definitions_.size() + kStride).data();
  const uint32_t* list = places_.data();
  size_t end = 0;
  for (size_t i = 0; i < definitions_.size(); ++i) {
    const uint32_t definition = definitions_[i];
    const uint32_t first = definition == level ? offsets[*list] : 0;
    const uint32_t length = definition == level ? offsets[*list++ + 1] - first : 0;
    for (uint32_t done = 0; done == 0 || done < length; done += kStride) {
      for (uint32_t k = done; k != done + kStride; ++k) {
        place[k] = first + k;
        definitions[end + k] = definition + (length > 0 ? 1 : 0);
        repetitions[end + k] = depth;
      }
    }
    repetitions[end] = depth == 1 ? 0 : repetitions_[i];
    place += length;
    end += std::max(length, 1U);
  }
  spare_[0].resize(items);
  spare_[1].resize(end);
  spare_[2].resize(end);
  places_.swap(spare_[0]);
  definitions_.swap(spare_[1]);
  repetitions_.swap(spare_[2]);
}

// `places` has only the count and the picks. Without picks, it is `stored` places from the start.
Values Shredder::ValuesOf(const Leaf& leaf, const arrow::ArrayData& data, Values places) {
  const iceberg::Type& type = leaf.field->type;
  const size_t count = places.count;
  if (count == 0) return {leaf.width};
  const auto place_of = [=](size_t i) {
    return places.picks != nullptr ? places.picks[i] : places.stored + i;
  };
  if (type.id == TypeId::kBoolean) {
    const std::span out = Refill(converted_, count);
    const auto* bits = data.GetValues<uint8_t>(1, 0);
    for (size_t i = 0; i < count; ++i)
      out[i] = arrow::bit_util::GetBit(bits, data.offset + place_of(i)) ? 1 : 0;
    return {1, out.data(), count};
  }
  if (type.id == TypeId::kDecimal) {
    const std::span out = Refill(converted_, count * leaf.width);
    const char* digits = data.GetValues<char>(1, data.offset * 16);
    for (size_t i = 0; i < count; ++i) {
      PutInteger(FromLittleEndian<Int128>({digits + place_of(i) * 16, 16}), type,
                 out.subspan(i * leaf.width, leaf.width));
    }
    return {leaf.width, out.data(), count};
  }
  Values all{.width = leaf.width, .count = static_cast<size_t>(data.length)};
  if (leaf.width == 0) {
    all.starts = data.GetValues<uint32_t>(1);
    all.bytes = data.buffers[2] && data.buffers[2]->size() > 0 ? data.GetValues<char>(2, 0) : "";
  } else {
    all.bytes = data.GetValues<char>(1, data.offset * static_cast<int64_t>(leaf.width));
  }
  if (places.picks != nullptr) return all.Pick({places.picks, count});
  all.TakeFirst(places.stored);
  return all.TakeFirst(count);
}

Result<LeafRun> Shredder::Shred(const Leaf& leaf, const arrow::ArrayData& column, int64_t first,
                                int64_t rows) {
  const auto count = static_cast<size_t>(rows);
  LeafRun run{.entries = count, .rows = count};
  Values places{.count = count, .stored = static_cast<size_t>(first)};
  const arrow::ArrayData* data = &column;
  if (leaf.path.size() > 1 || HasNulls(column)) {
    std::ranges::iota(Refill(places_, count), static_cast<uint32_t>(first));
    definitions_.assign(count, 0);
    uint32_t level = 0;
    uint32_t depth = 0;
    for (size_t i = 0;; ++i) {
      const Leaf::Step& step = leaf.path[i];
      if (!Descend(step, *data, level))
        return Invalid("column '{}' is required, but has nulls", leaf.field->name);
      level += step.optional ? 1 : 0;
      if (i + 1 == leaf.path.size()) break;
      if (step.repeats) Expand(*data, level++, ++depth);
      if (step.is_map) data = data->child_data[0].get();
      // A struct's offset also applies to its fields.
      const auto shift = static_cast<uint32_t>(step.repeats && !step.is_map ? 0 : data->offset);
      for (size_t k = 0; shift > 0 && k < places_.size(); ++k) places_[k] += shift;
      data = data->child_data[leaf.path[i + 1].position].get();
    }
    run.entries = definitions_.size();
    if (places_.size() < run.entries) run.definitions = View(definitions_);
    if (depth > 0) run.repetitions = View(repetitions_);
    places = {.count = places_.size(), .picks = places_.data()};
    if (!places_.empty() && !data->dictionary && CountsUp(View(places_)))
      places = {.count = places_.size(), .stored = places_[0]};
  }
  if (data->dictionary) {
    const auto* indices = data->GetValues<uint32_t>(1);
    for (size_t i = 0; places.picks != nullptr && i < places.count; ++i)
      places_[i] = indices[places_[i]];
    if (places.picks == nullptr) places.picks = indices + first;
    run.dictionary = data->dictionary;
    data = data->dictionary.get();
  }
  run.values = ValuesOf(leaf, *data, places);
  if (run.values.picks == nullptr) run.dictionary.reset();
  return run;
}

}  // namespace firn::table
