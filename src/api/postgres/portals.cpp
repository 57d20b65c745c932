#include "api/postgres/portals.h"

#include "api/postgres/copy.h"
#include "base/text.h"
#include "base/units.h"
#include "engine/postgres_types.h"
#include "pgwire/sqlstate.h"
#include "pgwire/values.h"

namespace firn::api::postgres {
namespace {

using engine::SqlReader;

constexpr uint32_t kUnknownOid = 705;
// Stopping a query costs its process, so this much is rather thrown away.
constexpr int64_t kMostUnwantedBytes = 4 * kMiB;

// Text that would stand for something else as an array or a bytea needs its type, as binary does.
bool NeedsTypes(const Prepared& prepared, const pgwire::Bind& bind) {
  for (size_t i = 0; i < bind.values.size(); ++i) {
    const std::optional<std::string_view>& value = bind.values[i];
    if (!value || (i < prepared.types.size() && prepared.types[i] != 0)) continue;
    if (pgwire::IsBinary(bind.value_formats, i) || value->starts_with('{') || value->contains('\\'))
      return true;
  }
  return false;
}

std::string TagOf(const sql::Done& done) {
  if (!done.rows) return done.command;
  if (done.command == "INSERT") return fmt::format("INSERT 0 {}", *done.rows);
  if (done.command == "TRUNCATE TABLE") return done.command;
  return fmt::format("{} {}", done.command.starts_with("CREATE") ? "SELECT" : done.command,
                     *done.rows);
}

struct CursorMove {
  std::string cursor;
  int64_t rows = 1;
};

Result<CursorMove> ReadMove(SqlReader reader) {
  CursorMove move;
  std::ignore = reader.Take("next") || reader.Take("forward");
  if (reader.Take("all")) move.rows = INT64_MAX;
  if (const auto count = ParseInt(SqlReader(reader).Next().text); count && *count > 0) {
    move.rows = *count;
    reader.Next();
  }
  std::ignore = reader.Take("from") || reader.Take("in");
  const std::optional<std::string> name = reader.TakeName();
  if (!name || !reader.AtEnd())
    return Unsupported("a cursor only moves forward, as in FETCH 100 FROM name");
  move.cursor = *name;
  return move;
}

}  // namespace

Status Portals::Prepare(pgwire::Parse parse) {
  FIRN_TRY(query::CheckSqlSize(parse.sql));
  std::string_view text = parse.sql;
  const std::vector<std::string_view> statements = engine::TakeStatements(text, true);
  if (statements.size() > 1)
    return Coded("SyntaxError",
                 Invalid("cannot insert multiple commands into a prepared statement"));
  if (parse.name.empty()) Close({});
  if (prepared_.contains(parse.name))
    return Coded("DuplicateStatement",
                 Invalid("prepared statement \"{}\" already exists", parse.name));
  if (prepared_.size() >= kMaxPrepared ||
      prepared_bytes_ + std::ssize(parse.sql) > kMaxPreparedBytes) {
    return TooLarge("a connection may have {} prepared statements, with {} of SQL; deallocate some",
                    kMaxPrepared, FormatSize(kMaxPreparedBytes));
  }
  std::ranges::replace(parse.types, kUnknownOid, 0);
  const auto prepared = std::make_shared<Prepared>(
      std::string(statements.empty() ? "" : statements[0]), std::move(parse.types));
  prepared_bytes_ += std::ssize(prepared->sql);
  prepared_[parse.name] = prepared;
  client_.link().Hold(pgwire::Framed('1'));
  return {};
}

Result<std::shared_ptr<Prepared>> Portals::FindPrepared(const std::string& name) const {
  if (const auto found = prepared_.find(name); found != prepared_.end()) return found->second;
  return Coded("NoSuchStatement", NotFound("prepared statement \"{}\" does not exist", name));
}

Result<std::shared_ptr<Portal>> Portals::Find(const std::string& name) const {
  if (const auto found = portals_.find(name); found != portals_.end()) return found->second;
  return Coded("NoSuchCursor", NotFound("cursor \"{}\" does not exist", name));
}

Status Portals::Add(const std::string& name, std::shared_ptr<Portal> portal) {
  if (name.empty()) portals_.erase(name);
  if (portals_.contains(name))
    return Coded("DuplicateCursor", Invalid("cursor \"{}\" already exists", name));
  if (!name.empty() && portals_.size() - portals_.count("") >= kMaxPortals)
    return TooLarge("a connection may have {} cursors; close some", kMaxPortals);
  portals_[name] = std::move(portal);
  return {};
}

Status Portals::Bind(const pgwire::Bind& bind) {
  const auto portal = std::make_shared<Portal>(FIRN_TRY(FindPrepared(bind.statement)));
  Prepared& prepared = *portal->prepared;
  if (bind.values.size() < prepared.types.size())
    return pgwire::Malformed("it gives fewer parameters than the statement has");
  if (NeedsTypes(prepared, bind)) FIRN_TRY(Examine(prepared));
  for (size_t i = 0; i < bind.values.size(); ++i) {
    engine::Parameter& parameter = portal->parameters.emplace_back(std::to_string(i + 1));
    parameter.oid = i < prepared.types.size() ? prepared.types[i] : 0;
    if (!bind.values[i]) continue;
    parameter.value =
        FIRN_TRY(Within(Compose("parameter ${}", i + 1),
                        pgwire::ReadValue(parameter.oid, pgwire::IsBinary(bind.value_formats, i),
                                          *bind.values[i])));
  }
  portal->formats = bind.result_formats;
  FIRN_TRY(Add(bind.portal, portal));
  client_.link().Hold(pgwire::Framed('2'));
  return {};
}

Result<std::optional<ResultColumns>> Portals::Examine(Prepared& prepared) {
  std::optional<ResultColumns> columns;
  SqlReader reader(prepared.sql);
  if (reader.Take("fetch")) return FIRN_TRY(Find(FIRN_TRY(ReadMove(reader)).cursor))->columns;
  if (reader.AtEnd() || reader.Take("copy") || reader.Take("move") || reader.Take("close") ||
      reader.Take("deallocate"))
    return columns;
  const bool declares = reader.Take("declare");
  while (declares && !reader.AtEnd() && !reader.Take("for")) reader.Next();
  sql::Statement statement{{std::string(reader.rest()), {engine::Format::kDataRows}}};
  statement.query.only_describes = true;
  for (const uint32_t type : prepared.types)
    statement.query.parameters.push_back(
        {std::to_string(statement.query.parameters.size() + 1), {}, type});
  statement.query.start = [&](const ResultColumns& found, const auto&) {
    if (!declares) columns = found;
    return Status();
  };
  const std::vector<uint32_t> found = FIRN_TRY(client_.Run(std::move(statement))).parameter_types;
  prepared.types.resize(std::max(prepared.types.size(), found.size()));
  for (size_t i = 0; i < prepared.types.size(); ++i) {
    if (prepared.types[i] == 0) prepared.types[i] = i < found.size() ? found[i] : engine::kTextOid;
  }
  return columns;
}

void Portals::SayColumns(const std::optional<ResultColumns>& columns,
                         const pgwire::Formats& formats) {
  client_.link().Hold(columns ? pgwire::RowDescription(*columns, formats) : pgwire::Framed('n'));
}

Status Portals::Describe(const pgwire::Subject& subject) {
  if (!subject.is_portal) {
    Prepared& prepared = *FIRN_TRY(FindPrepared(subject.name));
    prepared.told = FIRN_TRY(Examine(prepared));
    client_.link().Hold(pgwire::ParameterDescription(prepared.types));
    SayColumns(prepared.told, {});
    return {};
  }
  const std::shared_ptr<Portal> portal = FIRN_TRY(Find(subject.name));
  if (!portal->columns)
    portal->prepared->told = portal->columns = FIRN_TRY(Examine(*portal->prepared));
  SayColumns(portal->columns, portal->formats);
  return {};
}

void Portals::Close(const pgwire::Subject& subject) {
  if (subject.is_portal) {
    portals_.erase(subject.name);
  } else if (const auto closed = prepared_.extract(subject.name)) {
    prepared_bytes_ -= std::ssize(closed.mapped()->sql);
  }
}

void Portals::EndTransaction() {
  std::erase_if(portals_, [](const auto& each) { return !each.second->is_held; });
}

Status Portals::Run(Portal& portal, const Fetching& fetching) {
  Link& link = client_.link();
  std::optional<std::string> tag = portal.tag;
  if (portal.rest || tag) {
    FIRN_TRY(client_.session().CheckNotFailed());
    if (fetching.describes) SayColumns(portal.columns, portal.formats);
  }
  if (portal.rest) {
    const int64_t rows =
        FIRN_TRY(portal.rest->Take(fetching.most_rows, std::bind_front(&Link::Write, &link)));
    if (portal.rest->IsEmpty()) tag = fmt::format("SELECT {}", rows);
  } else if (!tag) {
    const int64_t transactions = client_.session().transactions();
    tag = FIRN_TRY(Start(portal, fetching));
    if (!portal.rest) portal.tag = tag;
    if (client_.session().transactions() != transactions) EndTransaction();
  }
  if (tag) {
    link.Hold(tag->empty() ? pgwire::Framed('I') : pgwire::CommandComplete(*tag));
  } else {
    link.Hold(pgwire::Framed('s'));
  }
  return {};
}

Result<std::optional<std::string>> Portals::Start(Portal& portal, const Fetching& fetching) {
  constexpr std::string_view kOwnWords[] = {"",        "close", "copy", "deallocate",
                                            "declare", "fetch", "move"};
  SqlReader reader(portal.prepared->sql);
  const std::string word = Lower(reader.Next().text);
  if (word == "prepare" || word == "execute")
    return Unsupported("{} is not supported in SQL; have the driver prepare the statement",
                       Upper(word));
  if (!std::ranges::contains(kOwnWords, word)) return RunQuery(portal, fetching);
  if (fetching.says_no_data && word != "fetch") SayColumns({}, {});
  if (word.empty()) return "";
  FIRN_TRY(client_.session().CheckNotFailed());
  if (word == "copy")
    return fmt::format("COPY {}", FIRN_TRY(RunCopy(client_, reader.rest(), portal.parameters)));
  if (word == "declare") return Declare(portal, reader);
  if (word == "fetch" || word == "move")
    return Fetch(portal, reader, word == "fetch", fetching.describes);
  return Release(reader, word == "close");
}

Result<std::optional<std::string>> Portals::RunQuery(Portal& portal, const Fetching& fetching) {
  Link& link = client_.link();
  Prepared& prepared = *portal.prepared;
  int64_t left = fetching.most_rows;
  int64_t unwanted_bytes = 0;
  sql::Statement statement{
      {prepared.sql, {.format = engine::Format::kDataRows, .binary = portal.formats}}};
  statement.query.parameters = portal.parameters;
  if (left != INT64_MAX) {
    statement.on_read = [&](std::span<const query::SnapshotRead> read) {
      for (const query::SnapshotRead& each : read)
        portal.holds.push_back(client_.entry().HoldRowsOf(each.table_id));
    };
  }
  statement.query.start = [&](const ResultColumns& columns, const auto&) -> Status {
    constexpr auto kOid = &engine::ResultColumn::oid;
    if (portal.formats.size() > 1 && portal.formats.size() != columns.size() && !prepared.told)
      return pgwire::Malformed("it has not as many formats as the result has columns");
    if (!fetching.describes && prepared.told &&
        !std::ranges::equal(columns, *prepared.told, {}, kOid, kOid))
      return Coded(pgwire::kResultChanged, Invalid("cached plan must not change result type"));
    portal.columns = columns;
    portal.rest.emplace(client_.services().loader.scratch());
    if (!fetching.describes) return {};
    prepared.told = columns;
    SayColumns(columns, portal.formats);
    return {};
  };
  statement.query.take = [&](std::string_view rows, int64_t count) -> Status {
    if (count <= left) {
      left -= count;
      return link.Write(rows);
    }
    FIRN_TRY(link.Write(pgwire::TakeMessages(rows, left)));
    if (!fetching.is_last) return portal.rest->Add(rows);
    unwanted_bytes += std::ssize(rows);
    return unwanted_bytes > kMostUnwantedBytes
               ? Cancelled("the client has the rows that it asked for")
               : Status();
  };
  const Result<sql::Done> done = client_.Run(std::move(statement));
  if (unwanted_bytes > kMostUnwantedBytes) return std::nullopt;
  if (!done) portal.rest.reset();
  if (FIRN_TRY(done).command.empty()) {
    if (unwanted_bytes > 0 || !portal.rest->IsEmpty()) return std::nullopt;
    return fmt::format("SELECT {}", fetching.most_rows - left);
  }
  if (fetching.says_no_data) SayColumns({}, {});
  if (done->command == "DISCARD ALL") {
    FIRN_TRY(Release(SqlReader("all"), true));
    FIRN_TRY(Release(SqlReader("all"), false));
  }
  return TagOf(*done);
}

Result<std::string> Portals::Declare(const Portal& portal, SqlReader reader) {
  const std::optional<std::string> name = reader.TakeName();
  const auto cursor = std::make_shared<Portal>(nullptr, portal.parameters, portal.formats);
  if (reader.Take("binary")) cursor->formats = {true};
  while (reader.Take("insensitive") || reader.Take("asensitive") || reader.Take("no scroll") ||
         reader.Take("scroll")) {
  }
  if (!name || !reader.Take("cursor")) return sql::Unexpected(reader);
  cursor->is_held = !reader.Take("without hold") && reader.Take("with hold");
  if (!reader.Take("for")) return sql::Unexpected(reader);
  if (!cursor->is_held && client_.session().phase() == sql::Session::Phase::kIdle)
    return Coded("NoTransaction", Invalid("DECLARE CURSOR can only be used in transaction blocks"));
  if (!engine::MayBeQuery(reader.rest())) return sql::Unexpected(reader);
  cursor->prepared = std::make_shared<Prepared>(std::string(reader.rest()));
  FIRN_TRY(RunQuery(*cursor, {.most_rows = 0}));
  if (!cursor->rest) return Invalid("a cursor is for a query");
  FIRN_TRY(Add(*name, cursor));
  return "DECLARE CURSOR";
}

Result<std::string> Portals::Fetch(const Portal& portal, SqlReader reader, bool sends,
                                   bool describes) {
  const CursorMove move = FIRN_TRY(ReadMove(reader));
  const std::shared_ptr<Portal> cursor = FIRN_TRY(Find(move.cursor));
  if (!cursor->rest) FIRN_TRY(RunQuery(*cursor, {.most_rows = 0}));
  if (!cursor->rest) return Invalid("a cursor is for a query");
  for (size_t i = 0; sends && !portal.formats.empty() && i < cursor->columns->size(); ++i) {
    if (pgwire::IsBinary(portal.formats, i) != pgwire::IsBinary(cursor->formats, i))
      return Unsupported(
          "a cursor gives text or binary values as it was declared; ask for the same");
  }
  if (sends && describes) SayColumns(cursor->columns, cursor->formats);
  const int64_t rows = FIRN_TRY(cursor->rest->Take(move.rows, [&](std::string_view some) {
    return sends ? client_.link().Write(some) : Status();
  }));
  return fmt::format("{} {}", sends ? "FETCH" : "MOVE", rows);
}

Result<std::string> Portals::Release(SqlReader reader, bool is_portal) {
  std::string tag = is_portal ? "CLOSE CURSOR" : "DEALLOCATE";
  std::ignore = !is_portal && reader.Take("prepare");
  if (reader.Take("all")) {
    if (is_portal) portals_.clear();
    while (!is_portal && !prepared_.empty()) Close({false, prepared_.begin()->first});
    return tag + " ALL";
  }
  const std::optional<std::string> name = reader.TakeName();
  if (!name || !reader.AtEnd()) return sql::Unexpected(reader);
  if (is_portal) FIRN_TRY(Find(*name));
  if (!is_portal) FIRN_TRY(FindPrepared(*name));
  Close({is_portal, *name});
  return tag;
}

}  // namespace firn::api::postgres
