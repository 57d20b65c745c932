#include "pgstream/pgoutput.h"

#include "base/clock.h"
#include "engine/postgres_types.h"
#include "pgwire/messages.h"

namespace firn::pgstream {
namespace {

using pgwire::Fields;

Result<int64_t> ReadTimeMs(Fields& fields) {
  return (FIRN_TRY(fields.Number<int64_t>()) / 1000) + (engine::kPostgresEpochMicros / 1000);
}

// It runs for every cell, so it checks lengths itself.
Status ReadTuple(std::string_view& rest, std::vector<Cell>& cells) {
  const auto is_short = [&](size_t needed) { return rest.size() < needed; };
  if (is_short(2)) return pgwire::Malformed("a row is cut short");
  cells.resize(std::byteswap(FromLittleEndian<uint16_t>(rest)));
  rest.remove_prefix(2);
  for (Cell& cell : cells) {
    if (is_short(1)) return pgwire::Malformed("a row is cut short");
    cell = {static_cast<Cell::Kind>(rest[0])};
    rest.remove_prefix(1);
    if (cell.kind == Cell::Kind::kNull || cell.kind == Cell::Kind::kUnchanged) continue;
    const size_t size = is_short(4) ? 0 : std::byteswap(FromLittleEndian<uint32_t>(rest));
    if (cell.kind != Cell::Kind::kText || is_short(4 + size))
      return pgwire::Malformed("a value is cut short, or is not text");
    cell.text = rest.substr(4, size);
    rest.remove_prefix(4 + size);
  }
  return {};
}

}  // namespace

Result<Frame> Frame::Read(std::string_view bytes) {
  Fields fields(bytes);
  Frame frame;
  const auto kind = FIRN_TRY(fields.Number<char>());
  if (kind == 'k') {
    frame.sent = FIRN_TRY(fields.Number<Lsn>());
    frame.time_ms = FIRN_TRY(ReadTimeMs(fields));
    frame.wants_reply = FIRN_TRY(fields.Number<uint8_t>()) != 0;
    return frame;
  }
  FIRN_TRY(fields.Bytes(2 * sizeof(Lsn)));
  frame.time_ms = FIRN_TRY(ReadTimeMs(fields));
  frame.message = fields.rest();
  if (kind != 'w' || frame.message.empty()) return pgwire::Malformed("it is not of replication");
  return frame;
}

std::string StatusUpdate(Lsn received, Lsn flushed) {
  const int64_t now_us = (SystemClock().NowMs() * 1000) - engine::kPostgresEpochMicros;
  return 'r' + BigEndian(received) + BigEndian(flushed) + BigEndian(flushed) + BigEndian(now_us) +
         '\1';
}

Result<Begin> Begin::Read(std::string_view message) {
  Fields fields(message.substr(1));
  const auto commit = FIRN_TRY(fields.Number<Lsn>());
  return Begin{commit, FIRN_TRY(ReadTimeMs(fields))};
}

Result<Lsn> ReadCommit(std::string_view message) {
  Fields fields(message);
  FIRN_TRY(fields.Bytes(2 + sizeof(Lsn)));
  return fields.Number<Lsn>();
}

Result<std::vector<uint32_t>> ReadTruncate(std::string_view message) {
  Fields fields(message.substr(1));
  auto count = FIRN_TRY(fields.Number<uint32_t>());
  FIRN_TRY(fields.Number<uint8_t>());  // Its options.
  std::vector<uint32_t> tables;
  for (; count > 0; --count) tables.push_back(FIRN_TRY(fields.Number<uint32_t>()));
  return tables;
}

Result<Relation> Relation::Read(std::string_view message) {
  Fields fields(message.substr(1));
  Relation relation{FIRN_TRY(fields.Number<uint32_t>())};
  FIRN_TRY(fields.Text());  // Its schema and its name.
  FIRN_TRY(fields.Text());
  relation.has_full_identity = FIRN_TRY(fields.Number<char>()) == 'f';
  relation.columns.resize(FIRN_TRY(fields.Number<uint16_t>()));
  for (Column& column : relation.columns) {
    column.is_identity = (FIRN_TRY(fields.Number<uint8_t>()) & 1U) != 0;
    column.name = FIRN_TRY(fields.Text());
    column.type = FIRN_TRY(fields.Number<uint32_t>());
    column.modifier = FIRN_TRY(fields.Number<int32_t>());
  }
  return relation;
}

Result<uint32_t> RowChange::TableOf(std::string_view message) {
  return Fields(message.substr(1)).Number<uint32_t>();
}

Status RowChange::Read(std::string_view message) {
  before.clear();
  after.clear();
  std::string_view rest = message.substr(std::min<size_t>(message.size(), 5));
  while (!rest.empty()) {
    const bool is_new = rest[0] == 'N';
    rest.remove_prefix(1);
    FIRN_TRY(ReadTuple(rest, is_new ? after : before));
  }
  return before.empty() && after.empty() ? pgwire::Malformed("a change has no row") : Status();
}

}  // namespace firn::pgstream
