#include "pgwire/messages.h"

#include "base/text.h"
#include "engine/postgres_types.h"
#include "pgwire/sqlstate.h"

namespace firn::pgwire {
namespace {

std::string Ended(std::string_view text) {
  std::string ended = RepairUtf8(text);
  std::ranges::replace(ended, '\0', ' ');
  return ended + '\0';
}

Result<Formats> ReadFormats(Fields& fields) {
  Formats formats;
  for (auto left = FIRN_TRY(fields.Number<uint16_t>()); left > 0; --left) {
    const auto code = FIRN_TRY(fields.Number<uint16_t>());
    if (code > 1) return Malformed("a format is neither text nor binary");
    formats.push_back(code == 1);
  }
  return formats;
}

std::string Report(char type, std::string_view severity, std::string_view state,
                   std::string_view text, std::string_view more = {}) {
  return Framed(type, fmt::format("S{0}V{0}C{1}M{2}{3}{4}", Ended(severity), Ended(state),
                                  Ended(text), more, '\0'));
}

}  // namespace

Failure Malformed(std::string_view what) {
  return Coded(kProtocolViolation, Invalid("a message breaks PostgreSQL's protocol: {}", what));
}

Result<std::string_view> Fields::Bytes(size_t count) {
  if (count > rest_.size()) return Malformed("it ends early");
  return std::exchange(rest_, rest_.substr(count)).substr(0, count);
}

Result<std::string> Fields::Text() {
  const std::string_view text = FIRN_TRY(Bytes(rest_.find('\0')));
  rest_.remove_prefix(1);
  if (!IsUtf8(text)) return NotUtf8();
  return std::string(text);
}

Result<std::optional<std::string_view>> Fields::Value() {
  const auto size = FIRN_TRY(Number<int32_t>());
  if (size == -1) return std::nullopt;
  return Bytes(static_cast<uint32_t>(size));
}

Status Fields::End() const {
  return rest_.empty() ? Status() : Malformed("it goes on after its last field");
}

Result<Startup> ReadStartup(std::string_view body) {
  constexpr uint16_t kSpecialMajor = 1234;
  constexpr uint16_t kCancelMinor = 5678;
  Fields fields(body);
  const auto major = FIRN_TRY(fields.Number<uint16_t>());
  const auto minor = FIRN_TRY(fields.Number<uint16_t>());
  if (major == kSpecialMajor && minor == kCancelMinor + 1) return Startup{Startup::Kind::kTls};
  if (major == kSpecialMajor && minor == kCancelMinor + 2) return Startup{Startup::Kind::kGss};
  Startup startup{.minor_version = minor};
  if (major == kSpecialMajor && minor == kCancelMinor) {
    startup.kind = Startup::Kind::kCancel;
    startup.process = FIRN_TRY(fields.Number<int32_t>());
    startup.secret = FIRN_TRY(fields.Number<int32_t>());
    return startup;
  }
  if (major != 3)
    return Unsupported("the client speaks PostgreSQL's protocol {}.{}, and firn 3.0", major, minor);
  for (std::string name; !(name = FIRN_TRY(fields.Text())).empty();)
    startup.options[name] = FIRN_TRY(fields.Text());
  return fields.End().transform([&] { return std::move(startup); });
}

Result<std::string> ReadText(std::string_view body) {
  Fields fields(body);
  std::string text = FIRN_TRY(fields.Text());
  return fields.End().transform([&] { return std::move(text); });
}

Result<Parse> ReadParse(std::string_view body) {
  Fields fields(body);
  Parse parse;
  parse.name = FIRN_TRY(fields.Text());
  parse.sql = FIRN_TRY(fields.Text());
  for (auto left = FIRN_TRY(fields.Number<uint16_t>()); left > 0; --left)
    parse.types.push_back(FIRN_TRY(fields.Number<uint32_t>()));
  return fields.End().transform([&] { return std::move(parse); });
}

Result<Bind> ReadBind(std::string_view body) {
  Fields fields(body);
  Bind bind;
  bind.portal = FIRN_TRY(fields.Text());
  bind.statement = FIRN_TRY(fields.Text());
  bind.value_formats = FIRN_TRY(ReadFormats(fields));
  for (auto left = FIRN_TRY(fields.Number<uint16_t>()); left > 0; --left)
    bind.values.push_back(FIRN_TRY(fields.Value()));
  if (bind.value_formats.size() > 1 && bind.value_formats.size() != bind.values.size())
    return Malformed("it has not as many formats as parameters");
  bind.result_formats = FIRN_TRY(ReadFormats(fields));
  return fields.End().transform([&] { return std::move(bind); });
}

Result<Subject> ReadSubject(std::string_view body) {
  const bool is_portal = Consume(body, "P");
  if (!is_portal && !Consume(body, "S")) return Malformed("it names no statement or portal");
  return Subject{is_portal, FIRN_TRY(ReadText(body))};
}

Result<Execute> ReadExecute(std::string_view body) {
  Fields fields(body);
  Execute execute;
  execute.portal = FIRN_TRY(fields.Text());
  if (const auto rows = FIRN_TRY(fields.Number<int32_t>()); rows > 0) execute.most_rows = rows;
  return fields.End().transform([&] { return std::move(execute); });
}

std::string Framed(char type, std::string_view body) {
  return (type + BigEndian(static_cast<uint32_t>(body.size() + 4))).append(body);
}

std::string CommandComplete(std::string_view tag) { return Framed('C', Ended(tag)); }

std::string ParameterStatus(std::string_view name, std::string_view value) {
  return Framed('S', Ended(name) + Ended(value));
}

std::string ParameterDescription(std::span<const uint32_t> types) {
  std::string body = BigEndian(static_cast<uint16_t>(types.size()));
  for (const uint32_t type : types) body += BigEndian(type);
  return Framed('t', body);
}

std::string RowDescription(std::span<const engine::ResultColumn> columns, const Formats& formats) {
  std::string body = BigEndian(static_cast<uint16_t>(columns.size()));
  for (const auto& [index, column] : std::views::enumerate(columns)) {
    const engine::PostgresType& type = *engine::FindPostgresType(column.oid);
    // No table's oid and no column's number, as for a computed value.
    body += Ended(column.name) + std::string(6, '\0') + BigEndian(column.oid) +
            BigEndian<int16_t>(type.oid == column.oid ? type.size : int16_t{-1}) +
            BigEndian(column.modifier) + BigEndian<int16_t>(IsBinary(formats, index) ? 1 : 0);
  }
  return Framed('T', body);
}

std::string CopyResponse(char type, size_t columns, bool is_binary) {
  std::string body = static_cast<char>(is_binary) + BigEndian(static_cast<uint16_t>(columns));
  for (size_t i = 0; i < columns; ++i) body += BigEndian<int16_t>(is_binary ? 1 : 0);
  return Framed(type, body);
}

std::string ErrorResponse(const Error& error, bool is_fatal) {
  // By this routine's name, drivers know to prepare the statement again.
  const std::string more = error.code == kResultChanged ? Ended("RRevalidateCachedQuery") : "";
  return Report('E', is_fatal ? "FATAL" : "ERROR", SqlStateOf(error), error.message, more);
}

std::string NoticeResponse(std::string_view text) { return Report('N', "NOTICE", "00000", text); }

std::string_view TakeMessages(std::string_view& messages, int64_t& count) {
  size_t end = 0;
  for (; count > 0 && end < messages.size(); --count)
    end += 1 + std::byteswap(FromLittleEndian<uint32_t>(messages.substr(end + 1)));
  return std::exchange(messages, messages.substr(end)).substr(0, end);
}

}  // namespace firn::pgwire
