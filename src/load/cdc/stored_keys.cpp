#include "load/cdc/stored_keys.h"

#include <ranges>

#include <arrow/record_batch.h>

#include "iceberg/pruning.h"
#include "table/index/keys.h"
#include "table/read/row_reader.h"

namespace firn::load {
namespace {

constexpr size_t kColumnsAfterKey = 3;

}  // namespace

const iceberg::Field* PositionField(const iceberg::Schema& schema) {
  const auto found =
      std::ranges::find(schema.fields, formats::kPositionColumn, &iceberg::Field::name);
  return found == schema.fields.end() ? nullptr : &*found;
}

iceberg::Schema DeletedKeysSchema(const iceberg::Schema& table, std::span<const int32_t> key) {
  iceberg::Schema schema;
  const auto add = [&](std::string_view name, const iceberg::Type& type) {
    schema.fields.push_back(
        {static_cast<int32_t>(schema.fields.size()) + 1, std::string(name), type});
  };
  for (const int32_t id : key) add(table.Find(id)->name, table.Find(id)->type);
  add(formats::kPositionColumn, {iceberg::TypeId::kString});
  add("_by_tombstone", {iceberg::TypeId::kBoolean});
  add("_deleted_at", {iceberg::TypeId::kTimestampTz});
  return schema;
}

std::string_view StoredKeys::State::Known() const {
  if (live) return *live;
  return deleted ? std::string_view(*deleted) : std::string_view();
}

Status StoredKeys::Searched::Open(const table::Manifests& manifests, table::KeyColumns wanted,
                                  const table::KeyFilter& keys) {
  table.emplace(manifests);
  columns = std::move(wanted);
  filter = keys.For(manifests.metadata().CurrentSchema(), columns.key);
  tasks =
      FIRN_TRY(FIRN_TRY(table::Scan::Of(manifests, manifests.metadata().Head(), filter)).PlanAll());
  return {};
}

Status StoredKeys::Searched::Search(std::span<const std::string_view> keys,
                                    const Resources& resources,
                                    const table::KeySearch::Visit& visit) const {
  if (tasks.empty() || keys.empty()) return {};
  FIRN_TRY(table::KeySearch{*table, columns, resources, &filter}.Run(tasks, keys, visit));
  return {};
}

Status StoredKeys::OpenTable(const table::Manifests& table, std::span<const int32_t> key,
                             const table::KeyFilter& filter) {
  const iceberg::Schema& schema = table.metadata().CurrentSchema();
  if (!std::ranges::all_of(key, [&](int32_t id) { return schema.Find(id) != nullptr; })) return {};
  // The table gets that column with its first events.
  const iceberg::Field* position = PositionField(schema);
  return live_.Open(table, {{std::from_range, key}, position == nullptr ? 0 : position->id},
                    filter);
}

Status StoredKeys::OpenDeletedKeys(const table::Manifests& side, const table::KeyFilter& filter) {
  const std::vector<iceberg::Field>& fields = side.metadata().CurrentSchema().fields;
  const size_t key_size = fields.size() - kColumnsAfterKey;
  table::KeyColumns columns{.carried = fields[key_size].id};
  for (size_t i = 0; i < key_size; ++i) columns.key.push_back(fields[i].id);
  by_tombstone_ = &fields[key_size + 1];
  deleted_at_ = &fields[key_size + 2];
  return deleted_.Open(side, std::move(columns), filter);
}

// Rows are found in no order. Of equivalent positions, the longer has the digests of more events.
void StoredKeys::Raise(std::optional<std::string>& highest, std::string_view position) const {
  if (highest) {
    const std::weak_ordering order = order_.Compare(position, *highest);
    const auto rank = [](std::string_view text) { return std::pair(text.size(), text); };
    if (std::is_lt(order) || (std::is_eq(order) && rank(position) < rank(*highest))) return;
  }
  highest = position;
}

Result<std::vector<StoredKeys::State>> StoredKeys::LookUp(
    std::span<const std::string_view> keys, const std::vector<bool>& is_removed) const {
  std::vector<State> states(keys.size());
  FIRN_TRY(live_.Search(keys, resources_, [&](const table::KeyMatch& match) {
    states[match.key].rows.emplace_back(&match.data, match.position);
    Raise(states[match.key].live, match.carried);
    return Status();
  }));
  std::vector<std::string_view> open_keys;
  std::vector<State*> open_states;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (states[i].live && !is_removed[i]) continue;
    open_keys.push_back(keys[i]);
    open_states.push_back(&states[i]);
  }
  FIRN_TRY(LookUpDeletes(open_keys, open_states));
  return states;
}

// Whether its bounds show that no row is from a tombstone alone, or from a commit that was undone.
bool StoredKeys::HasOnlyPlainDeletes(const iceberg::DataFile& file) const {
  const auto range_of = [&](const iceberg::Field* field) {
    return iceberg::ColumnRange::Of(file, field->id, field->type);
  };
  const iceberg::ColumnRange times = range_of(deleted_at_);
  const auto* first_us = std::get_if<int64_t>(&times.lower);
  const auto* last_us = std::get_if<int64_t>(&times.upper);
  return range_of(by_tombstone_).upper == iceberg::Value(false) && first_us != nullptr &&
         last_us != nullptr && !log_.IsAnyUndone(*first_us, *last_us);
}

Status StoredKeys::LookUpDeletes(std::span<const std::string_view> keys,
                                 std::span<State* const> states) const {
  std::unordered_map<const iceberg::ManifestEntry*, std::map<int64_t, Delete>> found;
  FIRN_TRY(deleted_.Search(keys, resources_, [&](const table::KeyMatch& match) {
    found[&match.data].try_emplace(match.position, states[match.key], std::string(match.carried));
    return Status();
  }));
  for (const table::ScanTask& task : deleted_.tasks) {
    const auto deletes = found.find(task.data.get());
    if (deletes == found.end()) continue;
    if (!HasOnlyPlainDeletes(task.data->file)) {
      FIRN_TRY(ReadDeletes(task.data->file, deletes->second));
      continue;
    }
    for (const Delete& each : std::views::values(deletes->second)) {
      Raise(each.state->deleted, each.position);
      each.state->had_delete = true;
    }
  }
  return {};
}

// Reads the two columns of those rows that the index does not carry.
Status StoredKeys::ReadDeletes(const iceberg::DataFile& file,
                               const std::map<int64_t, Delete>& deletes) const {
  const table::ReadSchema columns = FIRN_TRY(table::ReadSchema::OfColumns(
      deleted_.table->metadata(), {by_tombstone_->id, deleted_at_->id}));
  iceberg::Positions rows;
  for (const int64_t row : std::views::keys(deletes)) rows.Add(row);
  auto next = deletes.begin();
  const auto take = [&](const table::Batch& batch) -> Status {
    const auto flags = FIRN_TRY(table::ColumnView::Of(*batch, columns.schema, by_tombstone_->id));
    const auto times = FIRN_TRY(table::ColumnView::Of(*batch, columns.schema, deleted_at_->id));
    for (int64_t row = 0; row < batch->num_rows(); ++row, ++next) {
      const auto deleted_us = times.As<int64_t>(row);
      if (log_.IsAnyUndone(deleted_us, deleted_us)) continue;
      State& state = *next->second.state;
      Raise(state.deleted, next->second.position);
      state.had_delete = state.had_delete || !flags.As<bool>(row);
    }
    return {};
  };
  return table::ReadRowsAt(deleted_.table->files(), file, rows, columns, resources_.memory / 4,
                           take);
}

}  // namespace firn::load
