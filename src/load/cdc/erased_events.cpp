#include "load/cdc/erased_events.h"

#include <ranges>

#include "load/cdc/erased_keys.h"
#include "load/cdc/stored_keys.h"
#include "table/index/keys.h"

namespace firn::load {

Result<ErasedEvents> ErasedEvents::Open(catalog::Catalog& catalog, const Destination& table,
                                        const TableLoad& load) {
  const std::string& id = table.table()->files.table_id();
  db::Database& database = catalog.context.database;
  FIRN_TRY(NoteChangeKey(database, id, load.key()));
  return ErasedEvents(database, load, id, FIRN_TRY(FewErasedKeysOf(database, id)));
}

Status ErasedEvents::PassOver(formats::Rows& rows, const formats::PositionOrder& order) const {
  if (all_ && all_->empty()) return {};
  const iceberg::Schema& schema = load_->schema();
  table::Keys keys = FIRN_TRY(table::Keys::Of(*rows.batch, schema, load_->key()));
  const table::ColumnView positions =
      FIRN_TRY(table::ColumnView::Of(*rows.batch, schema, PositionField(schema)->id));
  std::vector<int64_t> keyed;
  std::vector<std::string> hashes;
  for (int64_t row = 0; row < std::ssize(rows.ops); ++row) {
    // A tombstone has no position, and may be for a row that was made after the erasure.
    if (!formats::HasKey(rows.ops[row]) || rows.ops[row] == formats::Op::kTombstone ||
        keys.HasNull(row))
      continue;
    keyed.push_back(row);
    hashes.push_back(HashOfErasedKey(table_id_, keys.At(row)));
  }
  Properties found;
  if (!all_) found = FIRN_TRY(ErasedKeysAmong(*database_, table_id_, hashes));
  const Properties& erased_keys = all_ ? *all_ : found;
  for (const auto& [row, hash] : std::views::zip(keyed, hashes)) {
    const auto erased = erased_keys.find(hash);
    if (erased == erased_keys.end()) continue;
    const auto position = positions.As<std::string>(row);
    // An incremental snapshot's row has none either, and shows what the source has now.
    if (formats::PlaceOf(position).empty() || order.Compare(position, erased->second) > 0) continue;
    rows.ops[row] = formats::Op::kNone;
    rows.faults.erase(row);
  }
  return {};
}

}  // namespace firn::load
