// What is stored of a stream, apart from its tables' bindings.
#pragma once

#include "catalog/catalog.h"
#include "pgstream/binding.h"
#include "pgstream/selection.h"

namespace firn::pgstream {

// Whose its commits are.
inline constexpr std::string_view kPrincipal = "firn:postgres";

// The bucket keeps a copy of this, of the members and of the progress.
struct Definition {
  static Result<std::vector<Definition>> List(db::Session& session, std::string_view id = {});
  Status Save(db::Session& session) const;
  // Fails with kCancelled unless it is still as stored.
  Status CheckCurrent(db::Session& session) const;
  // With all that is stored under it.
  Status Forget(db::Session& session) const;

  // The name of both its slot and its publication.
  std::string SlotName() const;
  catalog::Author AuthorWith(const tasks::Lease& lease) const;
  bool operator==(const Definition&) const = default;

  std::string id;
  std::string name;
  catalog::NamespaceName space;
  std::string label;  // Of its source.
  std::string sealed_settings;
  std::string tables;  // As Selection reads it.
  int64_t interval_ms = 0;
  int32_t format_version = 2;
  bool is_paused = false;
  // A verification reads the log in the task's place until then.
  int64_t lent_until_ms = 0;
  int64_t resumes = 0;
};

// A table of the source's, and the one that follows it.
struct Member {
  static Result<std::vector<Member>> List(db::Session& session, const Definition& stream);
  static Result<bool> Exists(db::Database& database, std::string_view stream_id,
                             std::string_view table_id);
  Status Save(db::Session& session, const Definition& stream) const;

  std::string table_id;
  TableLabel source;
  // Its table has been dropped, and so has missed changes even if it is brought back.
  bool was_dropped = false;
};

// How far a stream has come.
struct Progress {
  static Result<Progress> Of(db::Database& database, const Definition& stream);
  Status Save(db::Session& session, const Definition& stream) const;

  // Every table that is following has each transaction that commits before this. 0 if not known.
  Lsn position = 0;
  std::string system_id;
  int64_t timeline = 0;
};

// The entry of a snapshot's summary by which its table has all before `position`.
Properties::value_type PositionMark(const Definition& stream, const Progress& progress);
// Without a mark, its position is 0.
Result<Progress> MarkedIn(const Definition& stream, const iceberg::TableMetadata& table);

// Commits a change of the binding alone, unless `change` gives the same. Any unfinished copy of the
// table is given up.
Status ChangeBinding(catalog::Catalog& catalog, const std::string& table_id,
                     const catalog::Author& author,
                     const std::function<Binding(const Binding&)>& change);

}  // namespace firn::pgstream
