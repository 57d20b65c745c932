// What a PostgreSQL client sends: messages, values, SCRAM and the data of COPY.
#include "base/text.h"
#include "engine/postgres_types.h"
#include "engine/tokens.h"
#include "pgwire/copy_reader.h"
#include "pgwire/messages.h"
#include "pgwire/scram.h"
#include "pgwire/values.h"
#include "target.h"

namespace firn::fuzz {
namespace {

using namespace std::string_literals;

Status ReadAsCopy(std::string_view input) {
  const auto [statement, data] = Cut(input, ';');
  const pgwire::CopyStatement copy = FIRN_TRY(pgwire::ParseCopy(statement));
  pgwire::CopyReader reader(copy, [](pgwire::CopyReader::Row) { return Status(); });
  FIRN_TRY(reader.Add(data.substr(0, data.size() / 2)));
  FIRN_TRY(reader.Add(data.substr(data.size() / 2)));
  return reader.Finish();
}

Status ReadAsPostgres(std::string_view input) {
  std::ignore = pgwire::ReadStartup(input);
  std::ignore = pgwire::ReadParse(input);
  std::ignore = pgwire::ReadBind(input);
  std::ignore = pgwire::ReadSubject(input);
  std::ignore = pgwire::ReadExecute(input);
  for (const engine::PostgresType& type : engine::kPostgresTypes) {
    for (const bool is_binary : {false, true}) {
      std::ignore = pgwire::ReadValue(type.oid, is_binary, input);
      std::ignore = pgwire::ReadValue(type.array_oid, is_binary, input);
    }
  }
  pgwire::Scram scram("nonce", "salt");
  if (scram.Start(Cut(input, ';').first)) std::ignore = scram.TakeProof(Cut(input, ';').second);
  std::string_view sql = input;
  for (const std::string_view each : engine::TakeStatements(sql, true))
    engine::WithoutLiterals(each);
  std::ignore = ReadAsCopy(input);
  return {};
}

Seeds PostgresSeeds() {
  return {"\0\3\0\0user\0ann\0database\0default\0\0"s,
          "s\0SELECT $1, $$a$$, E'\\n' /* c */\0\0\1\0\0\0\x17"s,
          "p\0s\0\0\1\0\1\0\2\0\0\0\1x\xff\xff\xff\xff\0\0"s,
          "\0\0\0\1\0\0\0\0\0\0\0\x17\0\0\0\1\0\0\0\1\0\0\0\4\0\0\0\7"s,
          "\0\2\0\0\x40\0\0\2\0\1\x13\x88"s,
          R"({{"a\"",NULL},{b,"\\x00"}})",
          "n,,n=,r=abc;c=biws,r=abcnonce,p=AAAA",
          "t (a, b) FROM STDIN (FORMAT csv, HEADER true);a,b\n1,\"x\"\"\"\n",
          "t FROM STDIN;1\t\\N\n\\101\t\\x41\n\\.\n",
          "t FROM STDIN BINARY;"s.append(pgwire::kBinaryCopyStart) + "\0\1\0\0\0\1x\xff\xff"s};
}

}  // namespace

Target Postgres() { return {ReadAsPostgres, PostgresSeeds}; }

}  // namespace firn::fuzz
