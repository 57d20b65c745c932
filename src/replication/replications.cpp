#include "replication/replications.h"

#include "base/message_parts.h"
#include "base/text.h"
#include "wire/arn.h"

namespace firn::replication {
namespace {

constexpr const char* kRuleKey = "rule";
constexpr const char* kReplicaKind = "replica";
constexpr std::string_view kSelect =
    "SELECT table_id, destination, is_wanted, replica_id, version, metadata_location, newest_ms, "
    "copied_ms, error FROM replications WHERE ";

Replication ReplicationOf(const db::Row& row) {
  return {row.Text(0), row.Text(1),        row.Int(2) != 0,
          row.Text(3), row.Int(4),         row.Text(5),
          row.Int(6),  row.OptionalInt(7), DecodeMessage(row.Text(8))};
}

Result<std::optional<ReplicationRule>> ReadRule(db::Session& session, std::string_view owner_id) {
  const Properties stored =
      FIRN_TRY(catalog::ReadAttributes(session, owner_id, catalog::kReplicationKind));
  if (stored.empty()) return std::nullopt;
  const Json json = FIRN_TRY(ParseJson(stored.begin()->second));
  ReplicationRule rule{FIRN_TRY(Get<std::string>(json, "role"))};
  rule.destinations = FIRN_TRY(GetList(json, "destinations", As<std::string>));
  rule.token = FIRN_TRY(Get<std::string>(json, "token"));
  return rule;
}

}  // namespace

// A replica is not copied on, so two buckets can have rules towards each other.
Result<std::vector<std::string>> DestinationsOf(db::Session& session,
                                                const catalog::TableRecord& table) {
  if (table.state != catalog::TableState::kLive || table.kind != catalog::Kind::kTable ||
      table.IsReplica())
    return {};
  auto rule = FIRN_TRY(ReadRule(session, table.id));
  if (!rule)
    rule = FIRN_TRY(
        ReadRule(session, FIRN_TRY(catalog::ReadBucket(session, table.name.space.bucket)).id));
  return rule.value_or(ReplicationRule()).destinations;
}

Result<std::optional<ReplicationRule>> Replications::RuleOf(std::string_view owner_id) const {
  return context_.database.Fetch([&](db::Session& session) { return ReadRule(session, owner_id); });
}

Result<std::string> Replications::SetRule(const catalog::BucketRecord& bucket,
                                          const catalog::TableRecord* table, ReplicationRule rule,
                                          std::string_view token) {
  const std::string& owner_id = table == nullptr ? bucket.id : table->id;
  rule.token = Hex(context_.ids.Bytes(10));
  catalog::PropertyChange change{.unset = {kRuleKey}};
  if (!rule.destinations.empty()) {
    change.set[kRuleKey] = Serialize(JsonObject{{"role", rule.role},
                                                {"destinations", ToJsonArray(rule.destinations)},
                                                {"token", rule.token}});
  }
  FIRN_TRY(changes_.Write([&](db::Session& session) -> Status {
    if (FIRN_TRY(ReadRule(session, owner_id)).value_or(ReplicationRule()).token != token)
      return Conflict("the versionToken is not that of the current rule; get the rule again");
    FIRN_TRY(catalog::WriteAttributes(session, owner_id, catalog::kReplicationKind, change));
    // Putting a rule again looks for each replica afresh, in case it was dropped or lost.
    FIRN_TRY(
        session.Execute("UPDATE replications SET version = 0, error = '' "
                        "WHERE table_id IN (SELECT id FROM tables WHERE id = ? OR bucket = ?)",
                        {owner_id, table == nullptr ? bucket.name : ""}));
    if (table == nullptr) return changes_.NoteSettingsBelow(session, {bucket.name});
    return changes_.NoteSettings(session, table->id);
  }));
  return rule.token;
}

Status Replications::Restart(std::string_view region) {
  std::string start = wire::Arn{"s3tables", std::string(region)}.ToString();
  start.pop_back();  // What is left ends where the account would start.
  return changes_.Write([&](db::Session& session) -> Status {
    for (const db::Row& row : FIRN_TRY(session.Query(
             "UPDATE replications SET version = 0, error = '' "
             "WHERE is_wanted = 1 AND substr(destination, 1, length(?)) = ? RETURNING table_id",
             {start, start})))
      FIRN_TRY(changes_.NoteSettings(session, row.Text(0)));
    return {};
  });
}

Status Replications::NoteReplica(const Replication& replication) {
  return changes_.Write([&](db::Session& session) {
    return catalog::WriteAttributes(session, replication.table_id, kReplicaKind,
                                    {{{replication.ReplicaArn(), ""}}});
  });
}

Result<Properties> Replications::ReplicasEverMade(std::string_view table_id) const {
  return context_.database.Fetch([&](db::Session& session) {
    return catalog::ReadAttributes(session, table_id, kReplicaKind);
  });
}

Result<std::vector<std::string>> Replications::Plan(const catalog::TableRecord& table) {
  std::vector<std::string> destinations = FIRN_TRY(context_.database.Fetch(
      [&](db::Session& session) { return DestinationsOf(session, table); }));
  if (destinations.empty() && FIRN_TRY(Of(table.id)).empty()) return {};
  FIRN_TRY(context_.database.WriteFor({table.id}, [&](db::Session& session) -> Status {
    FIRN_TRY(
        session.Execute("UPDATE replications SET is_wanted = 0 WHERE table_id = ?", {table.id}));
    for (const std::string& destination : destinations) {
      FIRN_TRY(session.Execute(
          "INSERT INTO replications (table_id, destination, is_wanted) VALUES (?, ?, 1) "
          "ON CONFLICT (table_id, destination) DO UPDATE SET is_wanted = 1",
          {table.id, destination}));
    }
    return {};
  }));
  return destinations;
}

Result<std::vector<Replication>> Replications::Of(std::string_view table_id) const {
  std::vector<Replication> found;
  for (const db::Row& row : FIRN_TRY(context_.database.Query(
           std::string(kSelect) + "table_id = ? ORDER BY destination", {table_id})))
    found.push_back(ReplicationOf(row));
  return found;
}

Result<std::vector<Replication>> Replications::AllWanted() const {
  std::vector<Replication> found;
  for (const db::Row& row :
       FIRN_TRY(context_.database.Query(std::string(kSelect) + "is_wanted = 1")))
    found.push_back(ReplicationOf(row));
  return found;
}

Status Replications::Save(const Replication& replication, const tasks::Lease& lease) {
  return context_.database.WriteFor({replication.table_id}, [&](db::Session& session) -> Status {
    FIRN_TRY(lease.CheckHeld(session));
    FIRN_TRY(session.Execute(
        "UPDATE replications SET replica_id = ?, version = ?, metadata_location = ?, "
        "newest_ms = ?, copied_ms = ?, error = ? WHERE table_id = ? AND destination = ?",
        {replication.replica_id, replication.version, replication.metadata_location,
         replication.newest_ms, replication.copied_ms, EncodeMessage(replication.error),
         replication.table_id, replication.destination}));
    return {};
  });
}

Result<std::optional<int64_t>> Replications::BehindSince(const catalog::TableRecord& table,
                                                         const Replication& replication) const {
  if (table.version <= replication.version) return std::nullopt;
  const auto task = FIRN_TRY(queue_.Find({kReplicateTask, table.id, replication.destination}));
  return std::min(table.modified_ms, task ? task->first_change_ms : kNever);
}

}  // namespace firn::replication
