#include "sql/caller.h"

#include "base/log.h"
#include "base/text.h"
#include "engine/tokens.h"

namespace firn::sql {
namespace {

// A record for each table. An error's message is left out, as it may quote values; and so is SQL
// that did not run, where a misquoted value would pass for a name.
void AuditQuery(access::AuditLog& log, const access::Actor& actor, std::string_view sql,
                std::span<const query::SnapshotRead> read, const Error* error) {
  constexpr size_t kMostCharacters = 8000;
  access::AuditEntry entry{actor, "firn:Query"};
  if (error == nullptr) {
    entry.detail["sql"] = Utf8Prefix(engine::WithoutLiterals(sql), kMostCharacters);
  } else if (error->kind == ErrorKind::kForbidden) {
    entry.outcome = access::kDenied;
    if (!read.empty()) entry.detail["reason"] = error->message;
  } else {
    entry.outcome = access::kFailed;
  }
  std::vector<access::AuditEntry> entries(std::max<size_t>(1, read.size()), entry);
  for (const auto& [each, table] : std::views::zip(entries, read)) {
    each.bucket = table.table.space.bucket;
    each.space = table.table.space.ToString();
    each.table = table.table.name;
    each.table_id = table.table_id;
    each.snapshot_id = table.snapshot_id;
  }
  log.Record(entries);
}

}  // namespace

Result<query::Ending> RunAudited(const Parts& parts, const Caller& caller,
                                 const engine::Query& query, query::Scope scope,
                                 std::vector<query::SnapshotRead>& read) {
  access::AuditLog& log = parts.catalog.audit;
  // Its process sees only what has reached the database.
  if (Lower(query.sql).contains("audit")) LogIfFailed("writing the audit log", log.Flush());
  scope.principal = caller.authorizer.principal();
  scope.hurry = caller.hurry;
  bool is_recorded = false;
  const auto record = [&](const Error* error) {
    is_recorded = true;
    // A description reads no row.
    if (error != nullptr || !query.only_describes)
      AuditQuery(log, caller.authorizer.actor(), query.sql, read, error);
  };
  Result<query::Ending> ending = parts.queries.Run(query::WithPrelude(query,
                                                                      [&] {
                                                                        record(nullptr);
                                                                        return Status();
                                                                      }),
                                                   scope, caller.wanted, read);
  if (!ending && ending.error().code == query::kRowsAreHeld) return ending;
  if (!is_recorded || (!ending && !Is(ending, ErrorKind::kCancelled)))
    record(ending ? nullptr : &ending.error());
  // So that the refusal is not recorded again.
  if (!ending) caller.authorizer.Forget();
  return ending;
}

JsonArray SnapshotsJson(std::span<const query::SnapshotRead> read) {
  return ToJsonArray(read, [](const query::SnapshotRead& each) {
    return JsonObject{{"bucket", each.table.space.bucket},
                      {"table", each.table.AsWritten()},
                      {"snapshot_id", each.snapshot_id ? Json(*each.snapshot_id) : Json()}};
  });
}

Properties ReadMarks(std::span<const query::SnapshotRead> read) {
  return {{"firn.load.read", Serialize(SnapshotsJson(read))},
          {"firn.load.read-ids",
           Serialize(ToJsonArray(read, [](const auto& each) { return each.table_id; }))}};
}

}  // namespace firn::sql
