#include "pgstream/guard.h"

#include "pgstream/definition.h"
#include "table/marks.h"

namespace firn::pgstream {
namespace {

using iceberg::TableMetadata;

enum class Move { kNone, kWrite, kRollback };

Move MoveOfMain(const TableMetadata& before, const TableMetadata& next) {
  const iceberg::Snapshot* was = before.Head();
  const iceberg::Snapshot* head = next.Head();
  if (head == nullptr) return was == nullptr ? Move::kNone : Move::kWrite;
  if (was != nullptr && head->id == was->id) return Move::kNone;
  for (const iceberg::Snapshot* each : next.Ancestry(head)) {
    if (each->Operation() != "replace") break;
    if (was != nullptr && each->parent_id == was->id) return Move::kNone;
  }
  const bool goes_back = was != nullptr && before.FindSnapshot(head->id) != nullptr &&
                         head->sequence_number < was->sequence_number;
  // A rollback can itself be undone, by a move to a state that the stream or maintenance made.
  const bool was_a_head =
      std::ranges::contains(before.snapshot_log, head->id, &iceberg::SnapshotLogEntry::snapshot_id);
  return goes_back || was_a_head ? Move::kRollback : Move::kWrite;
}

bool HaveSameColumns(const TableMetadata& one, const TableMetadata& other) {
  const auto shape = [](const iceberg::Field& field) {
    return std::tie(field.id, field.name, field.type, field.required);
  };
  return std::ranges::equal(one.CurrentSchema().fields, other.CurrentSchema().fields, {}, shape,
                            shape);
}

bool ErasesLiveRows(const TableMetadata& before, const TableMetadata& next) {
  for (const iceberg::Snapshot* each : next.Ancestry(next.Head())) {
    if (before.FindSnapshot(each->id) != nullptr) break;
    if (each->summary.contains(table::kErasedRows)) return true;
  }
  return false;
}

}  // namespace

Status GuardCommit(db::Database& database, catalog::CheckedCommit& commit) {
  const TableMetadata& before = commit.before;
  TableMetadata& next = commit.next;
  if (commit.request.author.actor.principal == kPrincipal || commit.request.replace_metadata)
    return {};
  std::optional<Binding> binding = Binding::Of(before).value_or(std::nullopt);
  if (!binding) return {};
  const std::string property(table::kBindingProperty);
  const bool erases = commit.request.forgets_history;
  const Move move = erases ? Move::kNone : MoveOfMain(before, next);
  const bool writes =
      move == Move::kWrite || (move == Move::kNone && !HaveSameColumns(before, next));
  const bool is_followed = FIRN_TRY(Member::Exists(database, binding->stream_id, commit.table.id));
  if (is_followed && (writes || commit.updates == nullptr)) {
    return Invalid(
        "{} follows a PostgreSQL table, and only its stream changes its rows and columns; change "
        "the source, or run `firn stream remove`",
        commit.table.name.ToString());
  }
  if (is_followed && next.properties.contains("firn.record-expiry.max-age") &&
      !before.properties.contains("firn.record-expiry.max-age"))
    return Invalid(
        "{} follows a PostgreSQL table, so its rows cannot expire; delete them at the source",
        commit.table.name.ToString());
  if (commit.updates == nullptr) return {};
  if (writes) {
    next.properties.erase(property);
    return {};
  }
  if (move == Move::kRollback) binding = binding->Stopped("it was rolled back");
  if (erases && ErasesLiveRows(before, next)) {
    ++binding->erasures;
    if (binding->state == Binding::State::kCopying) binding = CopyOrStop(*binding, binding->reason);
  }
  next.properties[property] = Serialize(binding->ToJson());
  return {};
}

}  // namespace firn::pgstream
