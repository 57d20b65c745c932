// A result's rows as PostgreSQL's DataRow and CopyData messages.
#include <bit>

#include "base/ids.h"
#include "engine/column_text.h"
#include "engine/postgres_types.h"

namespace firn::engine {
namespace {

constexpr ByteSet kQuotedInArray = SetOfBytes("{},\"\\ ", ' ');

template <std::integral T>
void AppendBigEndian(T value, TextBuffer& out) {
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(std::byteswap(value));
  out.Append({bytes.data(), bytes.size()});
}

// Writes the number of bytes that `write` adds, plus `more`, and then those bytes.
template <class Write>
void WithLength(TextBuffer& out, size_t more, const Write& write) {
  const size_t start = out.size();
  out.Extend(out.Room(4) + 4);
  write();
  const auto length = std::byteswap(static_cast<uint32_t>(out.size() - start - 4 + more));
  std::memcpy(out.data() + start, &length, 4);
}

// Its digits are to the base 10,000, and the weight says where the point is.
void AppendBinaryNumeric(std::string_view text, TextBuffer& out) {
  constexpr int16_t kNegative = 0x4000;
  const bool is_negative = Consume(text, "-");
  const auto [whole, fraction] = Cut(text, '.');
  std::string padded = std::string((4 - whole.size() % 4) % 4, '0').append(whole);
  auto weight = static_cast<int16_t>((padded.size() / 4) - 1);
  padded.append(fraction).append((4 - fraction.size() % 4) % 4, '0');
  std::string_view digits = padded;
  while (Consume(digits, "0000")) --weight;
  while (digits.ends_with("0000")) digits.remove_suffix(4);
  for (const size_t part : {digits.size() / 4, digits.empty() ? 0 : static_cast<size_t>(weight),
                            is_negative ? size_t{kNegative} : 0, fraction.size()})
    AppendBigEndian(static_cast<int16_t>(part), out);
  for (; !digits.empty(); digits.remove_prefix(4))
    AppendBigEndian(static_cast<int16_t>(ParseInt(digits.substr(0, 4)).value_or(0)), out);
}

// DuckDB's type with the values and the width of that binary form, if it has one.
std::optional<duckdb::LogicalTypeId> FixedFormOf(uint32_t oid) {
  using enum duckdb::LogicalTypeId;
  constexpr std::pair<uint32_t, duckdb::LogicalTypeId> kForms[] = {{kBoolOid, BOOLEAN},
                                                                   {kInt2Oid, SMALLINT},
                                                                   {kInt4Oid, INTEGER},
                                                                   {kInt8Oid, BIGINT},
                                                                   {kOidOid, UINTEGER},
                                                                   {kFloat4Oid, FLOAT},
                                                                   {kFloat8Oid, DOUBLE},
                                                                   {kDateOid, DATE},
                                                                   {kTimeOid, TIME},
                                                                   {kTimestampOid, TIMESTAMP},
                                                                   {kTimestampTzOid, TIMESTAMP_TZ},
                                                                   {kIntervalOid, INTERVAL},
                                                                   {kUuidOid, UUID},
                                                                   {kByteaOid, BLOB}};
  const auto* found = std::ranges::find(kForms, oid, [](const auto& each) { return each.first; });
  return found == std::end(kForms) ? std::nullopt : std::optional(found->second);
}

// The values of one vector, in the text or the binary form of their PostgreSQL type.
class PostgresColumn {
 public:
  PostgresColumn(duckdb::ClientContext& context, duckdb::Vector& values, size_t count,
                 bool is_binary)
      : oid_(OidOf(values.GetType())), is_binary_(is_binary) {
    const auto hold_as = [&](duckdb::LogicalTypeId type) -> duckdb::Vector& {
      if (values.GetType().id() == type) return values;
      cast_ = std::make_unique<duckdb::Vector>(type, count);
      duckdb::VectorOperations::Cast(context, values, *cast_, count);
      return *cast_;
    };
    const std::optional<duckdb::LogicalTypeId> fixed = FixedFormOf(oid_);
    if (FindPostgresType(oid_)->oid != oid_) {
      values.Flatten(count);
      values.ToUnifiedFormat(count, *view_);
      items_ = std::make_unique<PostgresColumn>(context, duckdb::ListVector::GetEntry(values),
                                                duckdb::ListVector::GetListSize(values), is_binary);
    } else if (fixed && (is_binary || oid_ == kFloat4Oid || oid_ == kFloat8Oid)) {
      hold_as(*fixed).ToUnifiedFormat(count, *view_);
    } else {
      // Only the connection's own cast knows its time zone, and it is slow.
      duckdb::Value zone;
      const bool is_zoned = oid_ == kTimestampTzOid &&
                            context.TryGetCurrentSetting("TimeZone", zone) && zone != "UTC";
      text_.emplace(is_zoned ? hold_as(duckdb::LogicalTypeId::VARCHAR) : values, count);
    }
  }

  bool IsNull(size_t row) const {
    return text_ ? text_->IsNull(row) : !view_->validity.RowIsValid(view_->sel->get_index(row));
  }

  // With its length before it.
  void AppendField(size_t row, TextBuffer& out) {
    if (IsNull(row)) {
      AppendBigEndian(int32_t{-1}, out);
    } else {
      WithLength(out, 0, [&] { is_binary_ ? AppendBinary(row, out) : AppendText(row, out); });
    }
  }

  void AppendText(size_t row, TextBuffer& out) {
    if (items_) {
      AppendArrayText(At<duckdb::list_entry_t>(row), out);
    } else if (!text_) {
      oid_ == kFloat4Oid ? AppendFloat(At<float>(row), out) : AppendFloat(At<double>(row), out);
    } else if (text_->IsNumber()) {
      text_->AppendNumber(row, out);
    } else {
      AppendRespelled(text_->Text(row, scratch_), out);
    }
  }

 private:
  template <class T>
  const T& At(size_t row) const {
    return duckdb::UnifiedVectorFormat::GetData<T>(*view_)[view_->sel->get_index(row)];
  }

  template <class Real>
  static void AppendFloat(Real value, TextBuffer& out) {
    if (std::isnan(value)) {
      out.Append("NaN");
    } else if (std::isinf(value)) {
      out.Append(value < 0 ? "-Infinity" : "Infinity");
    } else if constexpr (std::is_same_v<Real, float>) {
      out.Extend(fmt::format_to(out.Room(kMostNumberBytes), FMT_COMPILE("{}"), value));
    } else {
      const char* end = WriteDouble(value, out.Room(kMostNumberBytes));
      out.Extend(end[-2] == '.' && end[-1] == '0' ? end - 2 : end);
    }
  }

  // From DuckDB's text.
  void AppendRespelled(std::string_view text, TextBuffer& out) const {
    const auto replace = [&](std::string_view word, std::string_view with, std::string_view end) {
      const size_t at = text.find(word);
      if (at == std::string_view::npos) {
        out.Append(text);
        return;
      }
      for (const std::string_view part :
           {text.substr(0, at), with, text.substr(at + word.size()), end})
        out.Append(part);
    };
    if (oid_ == kDateOid || oid_ == kTimestampOid || oid_ == kTimestampTzOid) {
      text.ends_with(')') || text.size() > 19 ? replace(" (BC)", "", " BC") : out.Append(text);
    } else if (oid_ == kIntervalOid) {
      replace("month", "mon", "");
    } else {
      if (oid_ == kByteaOid) out.Append("\\x");
      out.Append(oid_ == kBoolOid ? text.substr(0, 1) : text);
    }
  }

  void AppendArrayText(duckdb::list_entry_t list, TextBuffer& out) {
    out.Append('{');
    for (size_t i = list.offset; i < list.offset + list.length; ++i) {
      if (i > list.offset) out.Append(',');
      if (items_->IsNull(i)) {
        out.Append("NULL");
        continue;
      }
      scratch_.Clear();
      items_->AppendText(i, scratch_);
      const std::string_view item = scratch_.view();
      const bool is_quoted =
          item.empty() || HasAnyOf(item, kQuotedInArray) || EqualsIgnoringCase(item, "null");
      if (is_quoted) out.Append('"');
      for (const char c : item) {
        if (c == '"' || c == '\\') out.Append('\\');
        out.Append(c);
      }
      if (is_quoted) out.Append('"');
    }
    out.Append('}');
  }

  void AppendBinaryArray(duckdb::list_entry_t list, TextBuffer& out) {
    const auto items = std::views::iota(list.offset, list.offset + list.length);
    const bool has_null = std::ranges::any_of(items, [&](size_t i) { return items_->IsNull(i); });
    for (const uint32_t part : {uint32_t{list.length > 0}, uint32_t{has_null}, items_->oid_})
      AppendBigEndian(part, out);
    if (list.length == 0) return;
    AppendBigEndian(static_cast<int32_t>(list.length), out);
    AppendBigEndian(int32_t{1}, out);
    for (const size_t i : items) items_->AppendField(i, out);
  }

  // The two greatest values stand for the infinities, in both systems.
  template <class T>
  static T SinceYear2000(T value, T epoch) {
    constexpr T kMost = std::numeric_limits<T>::max();
    if (value == kMost) return kMost;
    return value <= -kMost + epoch ? std::numeric_limits<T>::min() : value - epoch;
  }

  void AppendBinary(size_t row, TextBuffer& out) {
    if (items_) {
      AppendBinaryArray(At<duckdb::list_entry_t>(row), out);
      return;
    }
    switch (oid_) {
      case kBoolOid:
        out.Append(static_cast<char>(At<bool>(row)));
        break;
      case kInt2Oid:
        AppendBigEndian(At<int16_t>(row), out);
        break;
      case kInt4Oid:
        AppendBigEndian(At<int32_t>(row), out);
        break;
      case kOidOid:
        AppendBigEndian(At<uint32_t>(row), out);
        break;
      case kFloat4Oid:
        AppendBigEndian(std::bit_cast<uint32_t>(At<float>(row)), out);
        break;
      case kFloat8Oid:
        AppendBigEndian(std::bit_cast<uint64_t>(At<double>(row)), out);
        break;
      case kInt8Oid:
      case kTimeOid:
        AppendBigEndian(At<int64_t>(row), out);
        break;
      case kDateOid:
        AppendBigEndian(SinceYear2000(At<int32_t>(row), kPostgresEpochDays), out);
        break;
      case kTimestampOid:
      case kTimestampTzOid:
        AppendBigEndian(SinceYear2000(At<int64_t>(row), kPostgresEpochMicros), out);
        break;
      case kIntervalOid:
        AppendBigEndian(At<duckdb::interval_t>(row).micros, out);
        AppendBigEndian(At<duckdb::interval_t>(row).days, out);
        AppendBigEndian(At<duckdb::interval_t>(row).months, out);
        break;
      case kUuidOid:
        // DuckDB flips the top bit, so that the numbers sort as the text does.
        AppendBigEndian(At<duckdb::hugeint_t>(row).upper ^ INT64_MIN, out);
        AppendBigEndian(At<duckdb::hugeint_t>(row).lower, out);
        break;
      case kByteaOid:
        out.Append({At<duckdb::string_t>(row).GetData(), At<duckdb::string_t>(row).GetSize()});
        break;
      case kNumericOid:
        AppendBinaryNumeric(text_->Text(row, scratch_), out);
        break;
      default:
        out.Append(text_->Text(row, scratch_));
        break;
    }
  }

  uint32_t oid_;
  bool is_binary_;
  std::unique_ptr<duckdb::Vector> cast_;
  // Either the first, or the second and for an array the third.
  std::optional<ColumnText> text_;
  std::unique_ptr<duckdb::UnifiedVectorFormat> view_ =
      std::make_unique<duckdb::UnifiedVectorFormat>();
  std::unique_ptr<PostgresColumn> items_;
  TextBuffer scratch_;
};

class PostgresEncoder final : public BufferedEncoder {
 public:
  PostgresEncoder(duckdb::ClientContext& context, const Encoding& encoding)
      : context_(context),
        encoding_(encoding),
        is_csv_(encoding.format == Format::kCopyCsv),
        special_(
            SetOfBytes(encoding.delimiter + (is_csv_ ? encoding.quote + "\r\n" : "\\\r\n\t"))) {}

  Status Add(duckdb::DataChunk& rows, const PieceSink& sink) override {
    duckdb::DataChunk own;  // Flattening must not reach the vectors that the plan still uses.
    own.InitializeEmpty(rows.GetTypes());
    own.Reference(rows);
    std::vector<PostgresColumn> columns;
    columns.reserve(own.data.size());
    for (duckdb::Vector& values : own.data)
      columns.emplace_back(context_, values, rows.size(), encoding_.IsBinary(columns.size()));
    const bool is_line = is_csv_ || encoding_.format == Format::kCopyText;
    for (size_t row = 0; row < rows.size(); ++row) {
      out().Append(encoding_.format == Format::kDataRows ? 'D' : 'd');
      WithLength(out(), 4, [&] {
        if (is_line) {
          AddLine(columns, row);
          return;
        }
        AppendBigEndian(static_cast<int16_t>(columns.size()), out());
        for (PostgresColumn& column : columns) column.AppendField(row, out());
      });
      FIRN_TRY(EndRow(sink));
    }
    return {};
  }

 private:
  void AddLine(std::span<PostgresColumn> columns, size_t row) {
    for (PostgresColumn& column : columns) {
      if (column.IsNull(row)) {
        out().Append(encoding_.null_text);
      } else {
        cell_.Clear();
        column.AppendText(row, cell_);
        is_csv_ ? AddCsvCell(cell_.view()) : AddTextCell(cell_.view());
      }
      out().Append(&column == &columns.back() ? '\n' : encoding_.delimiter[0]);
    }
  }

  void AddCsvCell(std::string_view text) {
    if (!HasAnyOf(text, special_) && text != encoding_.null_text && text != "\\.") {
      out().Append(text);
      return;
    }
    out().Append(encoding_.quote);
    for (const char c : text) {
      if (c == encoding_.quote[0] || c == encoding_.escape[0]) out().Append(encoding_.escape);
      out().Append(c);
    }
    out().Append(encoding_.quote);
  }

  void AddTextCell(std::string_view text) {
    constexpr std::string_view kControls = "\n\r\t";
    if (!HasAnyOf(text, special_)) {
      out().Append(text);
      return;
    }
    for (const char c : text) {
      if (special_[static_cast<unsigned char>(c)]) out().Append('\\');
      out().Append(kControls.contains(c) ? "nrt"[kControls.find(c)] : c);
    }
  }

  duckdb::ClientContext& context_;
  const Encoding& encoding_;
  const bool is_csv_;
  const ByteSet special_;
  TextBuffer cell_;
};

}  // namespace

uint32_t OidOf(const duckdb::LogicalType& type) {
  using enum duckdb::LogicalTypeId;
  constexpr std::pair<duckdb::LogicalTypeId, uint32_t> kOids[] = {{BOOLEAN, kBoolOid},
                                                                  {TINYINT, kInt2Oid},
                                                                  {UTINYINT, kInt2Oid},
                                                                  {SMALLINT, kInt2Oid},
                                                                  {USMALLINT, kInt4Oid},
                                                                  {INTEGER, kInt4Oid},
                                                                  {UINTEGER, kOidOid},
                                                                  {BIGINT, kInt8Oid},
                                                                  {UBIGINT, kNumericOid},
                                                                  {HUGEINT, kNumericOid},
                                                                  {UHUGEINT, kNumericOid},
                                                                  {DECIMAL, kNumericOid},
                                                                  {FLOAT, kFloat4Oid},
                                                                  {DOUBLE, kFloat8Oid},
                                                                  {BLOB, kByteaOid},
                                                                  {DATE, kDateOid},
                                                                  {TIME, kTimeOid},
                                                                  {TIMESTAMP, kTimestampOid},
                                                                  {TIMESTAMP_SEC, kTimestampOid},
                                                                  {TIMESTAMP_MS, kTimestampOid},
                                                                  {TIMESTAMP_TZ, kTimestampTzOid},
                                                                  {INTERVAL, kIntervalOid},
                                                                  {UUID, kUuidOid}};
  for (const auto& [id, oid] : kOids) {
    if (id == type.id()) return oid;
  }
  if (type.id() == LIST && !duckdb::ListType::GetChildType(type).IsNested())
    return FindPostgresType(OidOf(duckdb::ListType::GetChildType(type)))->array_oid;
  // PostgreSQL's times have no nanoseconds, so those go as text too.
  return type.IsJSONType() || (type.IsNested() && type.id() != VARIANT) ? kJsonOid : kTextOid;
}

std::unique_ptr<RowEncoder> NewPostgresEncoder(duckdb::ClientContext& context,
                                               const Encoding& encoding) {
  return std::make_unique<PostgresEncoder>(context, encoding);
}

}  // namespace firn::engine
