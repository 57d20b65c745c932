#pragma once

#include "load/cdc/kept_values.h"
#include "load/cdc/stored_keys.h"
#include "load/side_table.h"

namespace firn::load {

// Events that turned out to be bad only when a load was finished, by the digests of their texts.
using RejectedEvents = std::map<std::string, formats::Fault>;

// Holds one load's change events, and passes on those that are each key's newest in the source's
// order. A live row has its position. That of a deleted one is kept in a side table, so that no
// late update brings it back.
//
// The events are sorted by key, on disk if need be, and folded one key at a time. Only two bytes of
// each stay in memory, unless it leaves values out or its row needs another position.
class ChangeMerge {
 public:
  // The arguments must outlive the result.
  static Result<std::unique_ptr<ChangeMerge>> Make(catalog::Catalog& catalog,
                                                   const Destination& table, TableLoad& load,
                                                   const Resources& resources,
                                                   RejectedEvents& rejected);

  // Gives a fault to each event that has been rejected, or whose position does not compare with
  // the table's.
  Status Check(formats::Rows& rows);
  // `good` are the rows of `rows` that `kept` numbers. Only a truncate may have a null key.
  Status Add(const formats::Rows& rows, std::span<const int64_t> kept, const table::Batch& good);
  // Writes the changes that are newer than what `now` has. Returns how many events that leaves out.
  // If it rejects more events it fails, and the load must start again.
  Result<int64_t> Finish(const table::Manifests& now);
  SideTable& deleted_keys() { return deleted_; }
  const formats::PositionOrder& order() const { return order_; }

 private:
  // One row of the load, and what becomes of it.
  struct Change {
    formats::Op op = formats::Op::kNone;
    bool is_event : 1 = true;    // Else it is the delete that a change of key implies.
    bool is_behind : 1 = false;  // It lost to a higher place in the source's log.
    bool is_written : 1 = false;
    bool is_removing : 1 = false;  // It takes its key's row out of the table.
    bool is_recorded : 1 = false;  // In the table of deleted keys.
  };
  // A row of the load, and its position. The table's own rows have the number -1.
  struct Mark {
    int64_t row = -1;
    std::string position;
    bool is_position_new = false;  // It differs from the one in that row.
  };
  struct Key {
    std::string bytes;
    StoredKeys::State stored;
    Mark newest;  // The event that supersedes what is stored, and all other events.
    Mark newest_delete;
    int64_t tombstone = -1;
  };

  ChangeMerge(catalog::Catalog& catalog, const Destination& table, TableLoad& load,
              Resources resources, RejectedEvents& rejected);

  Status LearnKind(const table::Manifests& table);
  Status CheckKind(std::string_view position);
  Status AddChanges(const formats::Rows& rows, std::span<const int64_t> origins,
                    const table::Batch& batch);
  Status CheckHeld() const;

  Status ReadLog(const table::Manifests& now, const catalog::TablePtr& side);
  Status FindTruncateAndKeyChanges();
  Status FollowLog();
  bool Survives(const Mark& truncate, int64_t row, std::string_view position) const;

  Status FoldAll();
  Status FoldPart(std::span<const table::Batch> sorted);
  Status StartKey(std::string_view bytes, StoredKeys::State stored);
  void Fold(int64_t row, std::string_view position);
  Status EndKey();
  void Decide(const Key& key);
  void DecideRow(const Key& key);
  void Remove(const Key& key, int64_t row);
  void Replace(const Key& key);
  void Record(const Mark& mark);

  void Truncate();
  Status Write(const table::Manifests& now);
  Status WriteDeletedKeys(const table::Batch& batch, int64_t start);

  catalog::Catalog& catalog_;
  TableLoad& load_;
  const Resources resources_;
  const int32_t position_id_;
  SideTable deleted_;
  RejectedEvents& rejected_;
  formats::PositionOrder order_;
  std::string kind_;  // Of the positions.
  SourceLog log_;
  Mark truncate_;  // The log's last.

  table::BatchSpool spool_;      // The rows, in the order of arrival.
  std::vector<Change> changes_;  // One for each of those.
  table::Sorter by_key_;         // Their positions, by key and then by the order of arrival.
  table::KeyFilter filter_;
  KeptValues kept_{order_};
  int64_t held_bytes_ = 0;  // Of what cannot go to disk.

  StoredKeys stored_{order_, log_, resources_};
  std::optional<Key> key_;  // The one that is being folded.
  // Keys whose events leave values out are decided last, since those may be another key's.
  std::vector<Key> waiting_;

  StoredKeys::Rows replaced_;
  RowPatches patches_{load_, resources_};
  // Of the recorded rows whose own position is not the one to record.
  std::map<int64_t, std::string> recorded_positions_;
  RejectedEvents incomplete_;
  bool lacks_values_ = false;
  int64_t applied_ = 0;  // Events.
};

}  // namespace firn::load
