// Carries out in a transaction what the engine has made of a statement.
#pragma once

#include "sql/row_writer.h"

namespace firn::sql {

// How a statement has ended.
struct Done {
  std::string command;          // Such as "INSERT" or "CREATE TABLE". Empty for a query.
  std::optional<int64_t> rows;  // That it has changed.
  std::vector<query::SnapshotRead> read;
  std::vector<std::string> notices;
  std::vector<uint32_t> parameter_types;  // Of a description.
};

struct CommandRun {
  Transaction& transaction;
  const Caller& caller;
  const query::NameLookup& lookup;
  const engine::Command& command;
  const CommandRows& rows;
  std::span<const std::string> addressed_files;
  Done& done;

  catalog::Catalog& catalog() const { return transaction.parts().catalog; }
};

Status RunRowChange(const CommandRun& run);
// As that, on a table that the caller has opened.
Status ChangeRows(const CommandRun& run, engine::Command::Verb verb, query::OpenTable& open,
                  const std::string& branch);
// CREATE, ALTER, COMMENT or DROP.
Status RunDefinition(const CommandRun& run);

}  // namespace firn::sql
