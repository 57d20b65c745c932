#include "api/postgres/copy.h"

#include <arrow/array/builder_binary.h>
#include <arrow/record_batch.h>

#include "base/text.h"
#include "engine/postgres_types.h"
#include "pgwire/copy_reader.h"
#include "pgwire/messages.h"
#include "pgwire/sqlstate.h"
#include "pgwire/values.h"

namespace firn::api::postgres {
namespace {

Result<int64_t> CopyOut(Client& client, const pgwire::CopyStatement& copy,
                        std::vector<engine::Parameter> parameters) {
  Link& link = client.link();
  // ADBC expects these bytes in one message with the first row, as PostgreSQL sends them.
  std::string opening(copy.IsBinary() ? pgwire::kBinaryCopyStart : "");
  int64_t count = 0;
  sql::Statement statement{.query = {copy.query, copy.encoding}, .is_read_only = true};
  statement.query.parameters = std::move(parameters);
  statement.query.start = [&](const ResultColumns& columns, const auto&) {
    link.Hold(pgwire::CopyResponse('H', columns.size(), copy.IsBinary()));
    if (copy.has_header && !copy.IsBinary())
      link.Hold(pgwire::Framed('d', pgwire::CopyHeader(copy.encoding, columns)));
    return Status();
  };
  statement.query.take = [&](std::string_view rows, int64_t more) {
    count += more;
    if (int64_t one = 1; !opening.empty() && more > 0)
      link.Hold(pgwire::Framed(
          'd', std::exchange(opening, {}).append(pgwire::TakeMessages(rows, one).substr(5))));
    return link.Write(rows);
  };
  if (!engine::MayBeQuery(copy.query))
    return Unsupported("COPY sends the rows of a table or of a query");
  FIRN_TRY(client.Run(std::move(statement)));
  if (copy.IsBinary()) link.Hold(pgwire::Framed('d', opening.append(pgwire::kBinaryCopyEnd)));
  link.Hold(pgwire::Framed('c'));
  return count;
}

bool HasDay(uint32_t oid) {
  return oid == engine::kDateOid || oid == engine::kTimestampOid || oid == engine::kTimestampTzOid;
}

// Gathers cells as text, which the table's writer turns into the columns' types.
class CopiedRows {
 public:
  CopiedRows(const ResultColumns& columns, bool is_binary, sql::CommandRows& rows)
      : columns_(columns), is_binary_(is_binary), rows_(rows), builders_(columns.size()) {
    arrow::FieldVector fields;
    for (const engine::ResultColumn& column : columns)
      fields.push_back(arrow::field(column.name, arrow::utf8()));
    rows_.schema = arrow::schema(std::move(fields));
  }

  Status Add(pgwire::CopyReader::Row row) {
    if (row.size() != columns_.size()) {
      return Coded(
          "InvalidCopy",
          Invalid(
              "it has {} values for {} columns; check FORMAT and DELIMITER, or list the columns",
              row.size(), columns_.size()));
    }
    for (const auto& [cell, column, builder] : std::views::zip(row, columns_, builders_)) {
      bytes_ += 8 + std::ssize(cell.value_or(""));
      if (!cell) {
        FIRN_TRY(table::FromArrow(builder.AppendNull()));
      } else if (!is_binary_ && pgwire::IsPlainText(column.oid)) {
        if (!IsUtf8(*cell)) return pgwire::NotUtf8();
        // The table's writer would guess at a year of two digits.
        if (HasDay(column.oid) && cell->find('-') != 4) FIRN_TRY(engine::IsoMoment(*cell));
        FIRN_TRY(table::FromArrow(builder.Append(*cell)));
      } else {
        const Json value = FIRN_TRY(pgwire::ReadValue(column.oid, is_binary_, *cell));
        FIRN_TRY(table::FromArrow(builder.Append(value.is_string() ? std::string(value.get_string())
                                                                   : Serialize(value))));
      }
    }
    return bytes_ < 4 * kMiB ? Status() : Flush();
  }

  Status Flush() {
    const int64_t count = builders_[0].length();
    if (count == 0) return {};
    arrow::ArrayVector arrays;
    for (arrow::StringBuilder& builder : builders_)
      arrays.push_back(FIRN_TRY(table::FromArrow(builder.Finish())));
    bytes_ = 0;
    return rows_.Add(arrow::RecordBatch::Make(rows_.schema, count, std::move(arrays)));
  }

 private:
  const ResultColumns& columns_;
  const bool is_binary_;
  sql::CommandRows& rows_;
  std::vector<arrow::StringBuilder> builders_;
  int64_t bytes_ = 0;
};

Status ReceiveCopyData(Client& client, pgwire::CopyReader& reader) {
  while (true) {
    if (!client.link().Await(kHourMs))
      return client.link().IsStopping() ? Stopping() : Cancelled("COPY got no data for an hour");
    const ClientMessage message = FIRN_TRY(client.link().Read());
    if (!message.body) return Failure(message.body.error());
    if (message.type == 'c') return reader.Finish();
    if (message.type == 'f')
      return Cancelled("COPY from stdin failed: {}", FIRN_TRY(pgwire::ReadText(*message.body)));
    if (message.type == 'd') {
      FIRN_TRY(reader.Add(*message.body));
    } else if (message.type != 'H' && message.type != 'S') {
      return pgwire::Malformed("COPY's data was to come");
    }
  }
}

Result<int64_t> CopyIn(Client& client, const pgwire::CopyStatement& copy) {
  ResultColumns columns;
  sql::Statement looking{{.sql = copy.query, .encoding = copy.encoding, .only_describes = true}};
  looking.query.start = [&](const ResultColumns& found, const auto&) {
    columns = found;
    return Status();
  };
  FIRN_TRY(client.Run(looking));
  // So that whoever may not write hears it before the rows are sent.
  const std::string insert = fmt::format("INSERT INTO {} DEFAULT VALUES", copy.table);
  looking.query.sql = insert;
  FIRN_TRY(client.Run(looking));
  client.link().Hold(pgwire::CopyResponse('G', columns.size(), copy.IsBinary()));
  FIRN_TRY(client.link().Flush());

  sql::CommandRows rows(client.services().loader.budget());
  if (const std::string& zone = client.session().settings()["timezone"]; zone != "UTC")
    rows.zone = std::chrono::locate_zone(zone);
  CopiedRows copied(columns, copy.IsBinary(), rows);
  pgwire::CopyReader reader(copy, std::bind_front(&CopiedRows::Add, &copied));
  FIRN_TRY(ReceiveCopyData(client, reader));
  FIRN_TRY(copied.Flush());
  FIRN_TRY(client.Run({.query = {insert}, .rows = &rows}));
  return rows.count;
}

}  // namespace

Result<int64_t> RunCopy(Client& client, std::string_view sql,
                        std::vector<engine::Parameter> parameters) {
  const pgwire::CopyStatement copy = FIRN_TRY(pgwire::ParseCopy(sql));
  return copy.is_inward ? CopyIn(client, copy) : CopyOut(client, copy, std::move(parameters));
}

}  // namespace firn::api::postgres
