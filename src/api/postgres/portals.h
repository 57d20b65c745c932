#pragma once

#include "api/postgres/client.h"
#include "api/postgres/row_spool.h"
#include "pgwire/messages.h"

namespace firn::api::postgres {

inline constexpr size_t kMaxPortals = 100;
inline constexpr size_t kMaxPrepared = 10'000;
inline constexpr int64_t kMaxPreparedBytes = 64 * kMiB;

using ResultColumns = std::vector<engine::ResultColumn>;

struct Prepared {
  std::string sql;                    // Empty if there is no statement.
  std::vector<uint32_t> types;        // Of its parameters. 0 for one that is not known yet.
  std::optional<ResultColumns> told;  // What the client has last heard of its result.
};

// A statement with its parameters' values, and what is left of its result. A cursor is one too.
struct Portal {
  std::shared_ptr<Prepared> prepared;
  std::vector<engine::Parameter> parameters;
  pgwire::Formats formats;
  bool is_held = false;  // Beyond its transaction.
  std::optional<ResultColumns> columns;
  std::optional<RowSpool> rest;              // Once it has run.
  std::optional<std::string> tag;            // The same, of a statement without rows.
  std::vector<std::shared_ptr<void>> holds;  // On the tables whose rows `rest` may have.
};

struct Fetching {
  int64_t most_rows = INT64_MAX;
  bool describes = false;     // The result, before its rows.
  bool says_no_data = false;  // If it describes a statement without rows.
  bool is_last = false;       // Nobody will ask for more.
};

// A connection's prepared statements and portals. These calls send their answers.
class Portals {
 public:
  explicit Portals(Client& client) : client_(client) {}

  Status Prepare(pgwire::Parse parse);
  Status Bind(const pgwire::Bind& bind);
  Status Describe(const pgwire::Subject& subject);
  void Close(const pgwire::Subject& subject);
  Result<std::shared_ptr<Portal>> Find(const std::string& name) const;
  Status Run(Portal& portal, const Fetching& fetching);
  // Closes the portals that end with their transaction.
  void EndTransaction();

 private:
  Result<std::shared_ptr<Prepared>> FindPrepared(const std::string& name) const;
  Status Add(const std::string& name, std::shared_ptr<Portal> portal);
  // Finds the types of its parameters, and its columns if it has any.
  Result<std::optional<ResultColumns>> Examine(Prepared& prepared);
  void SayColumns(const std::optional<ResultColumns>& columns, const pgwire::Formats& formats);

  // These give the command's tag, or nothing while the portal has more rows.
  Result<std::optional<std::string>> Start(Portal& portal, const Fetching& fetching);
  Result<std::optional<std::string>> RunQuery(Portal& portal, const Fetching& fetching);
  Result<std::string> Declare(const Portal& portal, engine::SqlReader reader);
  Result<std::string> Fetch(const Portal& portal, engine::SqlReader reader, bool sends,
                            bool describes);
  Result<std::string> Release(engine::SqlReader reader, bool is_portal);

  Client& client_;
  std::map<std::string, std::shared_ptr<Prepared>> prepared_;
  int64_t prepared_bytes_ = 0;
  std::map<std::string, std::shared_ptr<Portal>> portals_;
};

}  // namespace firn::api::postgres
