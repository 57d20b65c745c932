#include "streams/record_rows.h"

#include "base/text.h"
#include "formats/names.h"
#include "iceberg/value.h"

namespace firn::streams {
namespace {

constexpr std::string_view kKafkaPrefix = "_kafka_";
constexpr size_t kRegistryBytes = 5;
constexpr std::pair<std::string_view, iceberg::TypeId> kKafkaColumns[] = {
    {"key", iceberg::TypeId::kString},       {"headers", iceberg::TypeId::kList},
    {"time", iceberg::TypeId::kTimestampTz}, {"topic", iceberg::TypeId::kString},
    {"partition", iceberg::TypeId::kInt},    {"offset", iceberg::TypeId::kLong}};

const auto* FindKafkaColumn(std::string_view name) {
  return std::ranges::find(kKafkaColumns, name, [](const auto& each) { return each.first; });
}

// Bytes that are no text are spelled as PostgreSQL spells them.
void AppendTextOrHex(std::optional<std::string_view> bytes, std::string& json) {
  if (!bytes) {
    json += "null";
  } else {
    json += Quoted(IsUtf8(*bytes) && !bytes->contains('\0') ? std::string(*bytes)
                                                            : "\\x" + Hex(*bytes));
  }
}

void Widen(std::vector<iceberg::Field>& fields, std::span<const formats::Shape> columns,
           int format_version, int32_t& last_id) {
  const std::vector<std::string> names = formats::NamesOf(columns);
  const std::vector<int> places = formats::MatchNames(names, fields);
  for (const auto& [column, place] : std::views::zip(columns, places)) {
    if (place < 0) {
      const int32_t id = ++last_id;
      fields.push_back({id, column.name, formats::TypeFor(column, format_version, last_id)});
    } else if (iceberg::Type& type = fields[place].type; type.IsNested()) {
      if (type.id == column.type.id) Widen(type.fields, column.parts, format_version, last_id);
    } else if (!type.IsMoment() && !column.type.IsNested() &&
               iceberg::CanPromote(type, column.type)) {
      type = column.type;
    }
  }
}

}  // namespace

Status CheckKafkaColumns(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (FindKafkaColumn(name) == std::end(kKafkaColumns) || std::ranges::count(names, name) > 1)
      return Invalid("--kafka-columns takes each of {} once, and not '{}'",
                     fmt::to_string(fmt::join(std::views::keys(kKafkaColumns), ", ")), name);
  }
  return {};
}

iceberg::Schema Widened(const formats::Existing& table, std::span<const formats::Shape> columns) {
  iceberg::Schema schema = table.schema;
  int32_t last_id = table.last_column_id;
  // One at a time, since two schemas may declare the same column.
  for (const formats::Shape& column : columns)
    Widen(schema.fields, {&column, 1}, table.format_version, last_id);
  return schema;
}

RecordRows::RecordRows(std::optional<SchemaRegistry> registry,
                       std::vector<std::string> kafka_columns, std::string topic, bool of_events)
    : registry_(std::move(registry)),
      kafka_columns_(std::move(kafka_columns)),
      topic_(std::move(topic)),
      of_events_(of_events) {}

void RecordRows::AddColumnsOf(const formats::Shape& record) {
  const auto row = std::ranges::find(record.parts, "after", &formats::Shape::name);
  if (of_events_ && row == record.parts.end()) return;
  const formats::Shape& columns = of_events_ ? *row : record;
  if (columns.type.id == iceberg::TypeId::kStruct) new_columns_.append_range(columns.parts);
}

Status RecordRows::AppendKey(const KafkaRecord& record, std::string& json) {
  std::string decoded;
  if (registry_ && record.key && SchemaRegistry::IsFramed(*record.key)) {
    // A plain number may start with a zero too.
    const Result<const formats::Shape*> shape = registry_->Decode(*record.key, decoded);
    if (!Is(shape, ErrorKind::kInvalid)) FIRN_TRY(shape);
    if (shape) {
      json += decoded.starts_with('"') ? decoded : Quoted(decoded);
      return {};
    }
  }
  AppendTextOrHex(record.key, json);
  return {};
}

Status RecordRows::AppendKafkaColumns(const KafkaRecord& record, std::string& json) {
  json.resize(json.find_last_not_of(" \t\r\n") + 1);
  if (!json.ends_with('}')) return {};  // The load says what is wrong with it.
  json.resize(json.find_last_not_of(" \t\r\n", json.size() - 2) + 1);
  if (!json.ends_with('{') && !json.ends_with(',')) json += ',';
  for (const std::string& name : kafka_columns_) {
    json.append("\"").append(kKafkaPrefix).append(name).append("\":");
    if (name == "key") FIRN_TRY(AppendKey(record, json));
    if (name == "topic") json += Quoted(topic_);
    if (name == "partition") json += std::to_string(record.partition);
    if (name == "offset") json += std::to_string(record.offset);
    if (name == "time") {
      json += record.time_ms < 0 || record.time_ms > INT64_MAX / 1000
                  ? "null"
                  : Quoted(iceberg::ToText({iceberg::TypeId::kTimestampTz}, record.time_ms * 1000));
    }
    if (name == "headers") {
      json += '[';
      for (const auto& [key, value] : record.headers()) {
        json.append(R"({"key":)").append(Quoted(RepairUtf8(key))).append(R"(,"value":)");
        AppendTextOrHex(value, json);
        json += "},";
      }
      CloseJson(']', json);
    }
    json += ',';
  }
  CloseJson('}', json);
  return {};
}

Status RecordRows::Append(const KafkaRecord& record, std::string& json) {
  std::string_view text = record.text;
  if (registry_ && SchemaRegistry::IsFramed(text)) {
    const formats::Shape* shape = FIRN_TRY(registry_->Decode(text, json));
    if (shape != nullptr && record.has_value && seen_.insert(shape).second) AddColumnsOf(*shape);
  } else {
    if (SchemaRegistry::IsFramed(text) && text.size() > kRegistryBytes) {
      if (text[kRegistryBytes] != '{')
        return Invalid("it is in Avro or Protobuf; add the stream again with --registry");
      text.remove_prefix(kRegistryBytes);
    }
    json += text;
  }
  return kafka_columns_.empty() || text.empty() ? Status() : AppendKafkaColumns(record, json);
}

std::vector<formats::Shape> RecordRows::TakeNewColumns() {
  for (size_t i = 0; !has_told_own_ && i < kafka_columns_.size(); ++i) {
    const auto& [name, type] = *FindKafkaColumn(kafka_columns_[i]);
    formats::Shape& column =
        new_columns_.emplace_back(fmt::format("{}{}", kKafkaPrefix, name), iceberg::Type{type});
    const iceberg::Type text{iceberg::TypeId::kString};
    if (type == iceberg::TypeId::kList)
      column.parts = {{"element", {iceberg::TypeId::kStruct}, {{"key", text}, {"value", text}}}};
  }
  has_told_own_ = true;
  return std::exchange(new_columns_, {});
}

Result<std::vector<formats::Shape>> RecordRows::RegisteredColumns() {
  const formats::Shape* record =
      registry_ ? FIRN_TRY(registry_->LatestOf(topic_ + "-value")) : nullptr;
  if (record != nullptr) AddColumnsOf(*record);
  return new_columns_.empty() ? new_columns_ : TakeNewColumns();
}

Result<std::vector<std::string>> RecordRows::RegisteredKey() {
  const formats::Shape* key = registry_ ? FIRN_TRY(registry_->LatestOf(topic_ + "-key")) : nullptr;
  if (key == nullptr || key->type.id != iceberg::TypeId::kStruct) return {};
  return formats::NamesOf(key->parts);
}

}  // namespace firn::streams
