// A result's values as text. It is all inline, since a row's encoder calls it for each value.
#pragma once

#include <cmath>

#include <arrow/buffer.h>
#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <fmt/compile.h>

#include "base/text.h"
#include "engine/results.h"

namespace firn::engine {

// A piece of this size stays in the processor's cache on its way to the socket.
inline constexpr size_t kTextPieceBytes = 256 * kKiB;
inline constexpr size_t kMostNumberBytes = 32;

// A string that is appended to without a call into the standard library.
class TextBuffer {
 public:
  size_t size() const { return size_; }
  std::string_view view() const { return {bytes_.data(), size_}; }
  char* data() { return bytes_.data(); }
  void Clear() { size_ = 0; }

  // Returns where up to `count` more bytes go. `Extend` then says where they end.
  char* Room(size_t count) {
    if (size_ + count > bytes_.size()) Grow(size_ + count);
    return bytes_.data() + size_;
  }
  void Extend(const char* end) { size_ = end - bytes_.data(); }

  void Append(char c) {
    *Room(1) = c;
    ++size_;
  }
  void Append(std::string_view text) {
    std::ranges::copy(text, Room(text.size()));
    size_ += text.size();
  }

  std::string Take() {
    bytes_.resize(std::exchange(size_, 0));
    last_size_ = std::min(bytes_.size(), kTextPieceBytes);
    return std::exchange(bytes_, {});
  }

 private:
  [[gnu::noinline]] void Grow(size_t least) {
    const size_t size = std::max(2 * least, last_size_ + (last_size_ / 8));
    bytes_.resize_and_overwrite(size, [size](char*, size_t) { return size; });
  }

  std::string bytes_;
  size_t size_ = 0;
  size_t last_size_ = 0;
};

using ByteSet = std::array<bool, 256>;

constexpr ByteSet SetOfBytes(std::string_view bytes, size_t and_all_below = 0) {
  ByteSet set{};
  std::ranges::fill(std::span(set).first(and_all_below), true);
  for (const char c : bytes) set[static_cast<unsigned char>(c)] = true;
  return set;
}

inline constexpr ByteSet kEscapedInJson = SetOfBytes("\"\\", ' ');

inline bool HasAnyOf(std::string_view text, const ByteSet& set) {
  bool has = false;
  for (const char c : text) has |= set[static_cast<unsigned char>(c)];
  return has;
}

inline void AppendJsonString(std::string_view text, TextBuffer& out) {
  if (HasAnyOf(text, kEscapedInJson)) {
    out.Append(Quoted(text));
    return;
  }
  char* at = out.Room(text.size() + 2);
  *at = '"';
  at = std::ranges::copy(text, at + 1).out;
  *at = '"';
  out.Extend(at + 1);
}

// As DuckDB spells it, with the fewest digits that give the value back.
inline char* WriteDouble(double value, char* at) {
  // Amounts and measures mostly have few decimals, and need no search for their digits: no two
  // numbers of up to 15 digits are the same double.
  constexpr int64_t kScale = 1'000'000;
  const double size = std::abs(value);
  const int64_t scaled = size >= 1e-4 && size < 1e9 ? std::llrint(size * kScale) : 0;
  if (scaled > 0 && static_cast<double>(scaled) / kScale == size) {
    if (value < 0) *at++ = '-';
    char* point = fmt::format_to(at, FMT_COMPILE("{}"), scaled / kScale);
    // The leading 1 keeps the zeros after the point, and then gives way to it.
    char* end = fmt::format_to(point, FMT_COMPILE("{}"), kScale + (scaled % kScale));
    *point = '.';
    while (end > point + 2 && end[-1] == '0') --end;
    return end;
  }
  char* end = fmt::format_to(at, FMT_COMPILE("{}"), value);
  const bool looks_whole = size < 1e16 && value == std::trunc(value);
  return looks_whole ? std::ranges::copy(std::string_view(".0"), end).out : end;
}

// The values of one vector as text. The commonest types are written here, and the others get
// DuckDB's cast. Nested values are JSON, but not by DuckDB's to_json, which rounds decimals and
// writes NaN bare.
class ColumnText {
 public:
  // With `is_key`, a nested value has DuckDB's own text.
  ColumnText(duckdb::Vector& values, size_t count, bool is_key = false)
      : kind_(KindOf(values.GetType(), is_key)), values_(&values) {
    const duckdb::LogicalType& type = values.GetType();
    if (const duckdb::LogicalTypeId held = HeldAs(kind_, type); held != type.id()) {
      cast_ = std::make_unique<duckdb::Vector>(held, count);
      duckdb::VectorOperations::DefaultCast(values, *cast_, count);
      values_ = cast_.get();
    } else if (kind_ >= Kind::kList) {
      values.Flatten(count);
      AddParts(values, count);
    }
    values_->ToUnifiedFormat(count, *view_);
  }

  bool IsNull(size_t row) const { return !view_->validity.RowIsValid(view_->sel->get_index(row)); }
  // Such text needs no escapes in any format.
  bool IsNumber() const { return kind_ <= Kind::kOtherNumber; }

  // For a row that is not null. The result is valid until `scratch` is changed.
  std::string_view Text(size_t row, TextBuffer& scratch) const {
    if (kind_ == Kind::kString || kind_ == Kind::kBoolean) return StringAt(row);
    scratch.Clear();
    if (IsNumber()) {
      AppendNumber(row, scratch);
    } else if (kind_ == Kind::kBlob) {
      scratch.Append(Hex(StringAt(row)));
    } else {
      AppendJson(row, scratch);
    }
    return scratch.view();
  }

  void AppendNumber(size_t row, TextBuffer& out) const {
    if (kind_ == Kind::kInteger) {
      out.Extend(fmt::format_to(out.Room(kMostNumberBytes), FMT_COMPILE("{}"), At<int64_t>(row)));
    } else if (kind_ == Kind::kDouble) {
      out.Extend(WriteDouble(At<double>(row), out.Room(kMostNumberBytes)));
    } else {
      // DuckDB leaves out the 0 of a decimal that has no room for whole digits.
      std::string_view text = StringAt(row);
      if (Consume(text, "-")) out.Append('-');
      if (text.starts_with('.')) out.Append('0');
      out.Append(text);
    }
  }

  void AppendJson(size_t row, TextBuffer& out) const {
    if (IsNull(row)) {
      out.Append("null");
    } else if (IsNumber()) {
      const bool is_finite = IsFinite(row);
      if (!is_finite) out.Append('"');
      AppendNumber(row, out);
      if (!is_finite) out.Append('"');
    } else if (kind_ == Kind::kString) {
      AppendJsonString(StringAt(row), out);
    } else if (kind_ == Kind::kBoolean) {
      out.Append(StringAt(row));
    } else if (kind_ == Kind::kBlob) {
      AppendJsonString(Hex(StringAt(row)), out);
    } else if (kind_ == Kind::kUnion) {
      parts_[duckdb::FlatVector::GetData<duckdb::union_tag_t>(
                 duckdb::UnionVector::GetTags(*values_))[row]]
          .AppendJson(row, out);
    } else if (kind_ == Kind::kStruct) {
      AppendStruct(row, out);
    } else {
      AppendItems(row, out);
    }
  }

 private:
  // Numbers come first, and nested kinds last.
  enum class Kind {
    kInteger,
    kDouble,
    kOtherNumber,
    kBoolean,
    kString,
    kBlob,
    kList,
    kArray,
    kMap,
    kStruct,
    kUnion,
  };

  static Kind KindOf(const duckdb::LogicalType& type, bool is_key) {
    using enum duckdb::LogicalTypeId;
    constexpr std::pair<duckdb::LogicalTypeId, Kind> kKinds[] = {
        {TINYINT, Kind::kInteger}, {SMALLINT, Kind::kInteger}, {INTEGER, Kind::kInteger},
        {BIGINT, Kind::kInteger},  {DOUBLE, Kind::kDouble},    {BOOLEAN, Kind::kBoolean},
        {BLOB, Kind::kBlob},       {LIST, Kind::kList},        {ARRAY, Kind::kArray},
        {MAP, Kind::kMap},         {STRUCT, Kind::kStruct},    {UNION, Kind::kUnion}};
    for (const auto& [id, kind] : kKinds) {
      if (id == type.id() && (!is_key || kind < Kind::kList)) return kind;
    }
    return type.IsNumeric() ? Kind::kOtherNumber : Kind::kString;
  }

  static duckdb::LogicalTypeId HeldAs(Kind kind, const duckdb::LogicalType& type) {
    if (kind == Kind::kInteger) return duckdb::LogicalTypeId::BIGINT;
    return kind == Kind::kDouble || kind >= Kind::kBlob ? type.id()
                                                        : duckdb::LogicalTypeId::VARCHAR;
  }

  void AddParts(duckdb::Vector& values, size_t count) {
    const duckdb::LogicalType& type = values.GetType();
    if (kind_ == Kind::kList) {
      parts_.emplace_back(duckdb::ListVector::GetEntry(values),
                          duckdb::ListVector::GetListSize(values));
    } else if (kind_ == Kind::kArray) {
      parts_.emplace_back(duckdb::ArrayVector::GetEntry(values),
                          count * duckdb::ArrayType::GetSize(type));
    } else if (kind_ == Kind::kMap) {
      const size_t entries = duckdb::ListVector::GetListSize(values);
      duckdb::ListVector::GetEntry(values).Flatten(entries);
      parts_.emplace_back(duckdb::MapVector::GetKeys(values), entries, true);
      parts_.emplace_back(duckdb::MapVector::GetValues(values), entries);
    } else if (kind_ == Kind::kUnion) {
      for (size_t i = 0; i < duckdb::UnionType::GetMemberCount(type); ++i)
        parts_.emplace_back(duckdb::UnionVector::GetMember(values, i), count);
    } else {
      for (const auto& field : duckdb::StructVector::GetEntries(values)) {
        if (!duckdb::StructType::IsUnnamed(type))
          labels_.push_back(Quoted(duckdb::StructType::GetChildName(type, parts_.size())) + ':');
        parts_.emplace_back(*field, count);
      }
    }
  }

  template <class T>
  const T& At(size_t row) const {
    return duckdb::UnifiedVectorFormat::GetData<T>(*view_)[view_->sel->get_index(row)];
  }
  std::string_view StringAt(size_t row) const {
    const auto& text = At<duckdb::string_t>(row);
    return {text.GetData(), text.GetSize()};
  }

  bool IsFinite(size_t row) const {
    if (kind_ == Kind::kDouble) return std::isfinite(At<double>(row));
    return kind_ == Kind::kInteger ||
           (!StringAt(row).ends_with("nan") && !StringAt(row).ends_with("inf"));
  }

  void AppendStruct(size_t row, TextBuffer& out) const {
    out.Append(labels_.empty() ? '[' : '{');
    for (size_t i = 0; i < parts_.size(); ++i) {
      if (i > 0) out.Append(',');
      if (!labels_.empty()) out.Append(labels_[i]);
      parts_[i].AppendJson(row, out);
    }
    out.Append(labels_.empty() ? ']' : '}');
  }

  void AppendItems(size_t row, TextBuffer& out) const {
    duckdb::list_entry_t items{};
    if (kind_ == Kind::kArray) {
      items.length = duckdb::ArrayType::GetSize(values_->GetType());
      items.offset = row * items.length;
    } else {
      items = At<duckdb::list_entry_t>(row);
    }
    const bool is_map = kind_ == Kind::kMap;
    TextBuffer key;
    out.Append(is_map ? '{' : '[');
    for (size_t i = items.offset; i < items.offset + items.length; ++i) {
      if (i > items.offset) out.Append(',');
      if (is_map) {
        AppendJsonString(parts_.front().Text(i, key), out);
        out.Append(':');
      }
      parts_.back().AppendJson(i, out);
    }
    out.Append(is_map ? '}' : ']');
  }

  Kind kind_;
  duckdb::Vector* values_;
  std::unique_ptr<duckdb::Vector> cast_;
  std::unique_ptr<duckdb::UnifiedVectorFormat> view_ =
      std::make_unique<duckdb::UnifiedVectorFormat>();
  std::vector<ColumnText> parts_;
  std::vector<std::string> labels_;  // Of a struct's fields, if they have names.
};

// An encoder that gathers the rows' bytes, and hands them on in pieces.
class BufferedEncoder : public RowEncoder {
 public:
  Status Flush(const PieceSink& sink) final {
    if (rows_ == 0) return {};
    std::string text = out_.Take();
    // Pieces that wait are counted by their size, so a short one must not keep a long buffer.
    if (text.size() < text.capacity() / 2) text.shrink_to_fit();
    return sink({arrow::Buffer::FromString(std::move(text)), std::exchange(rows_, 0)});
  }

 protected:
  TextBuffer& out() { return out_; }
  Status EndRow(const PieceSink& sink) {
    ++rows_;
    return out_.size() >= kTextPieceBytes ? Flush(sink) : Status();
  }

 private:
  TextBuffer out_;
  int64_t rows_ = 0;
};

}  // namespace firn::engine
