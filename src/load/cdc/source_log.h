#pragma once

#include "formats/debezium/source_position.h"
#include "iceberg/table_metadata.h"

namespace firn::load {

// What a table knows of its source's log besides each row's position. It is kept in the snapshots'
// summaries as a stream's offsets are, so a rollback takes it back too.
struct SourceLog {
  // Of main. One that no snapshot records goes by the time of the head.
  static Result<SourceLog> Of(const iceberg::TableMetadata& table);
  Properties::value_type ToMark() const;

  // Takes note of an event, whether or not it changes a row.
  void Advance(const formats::PositionOrder& order, std::string_view position);
  // For an event that loses to one with a higher place. It fails if the event is newer than all
  // that the log had at its highest, since the positions have then started again.
  Status CheckIsOld(std::string_view position) const;

  // `side` is that of the table of deleted keys, which a rollback leaves as it is.
  void NoteUndoneDeletes(const SourceLog& side);
  // Whether a delete that was recorded at either time, or between them, may have been undone.
  bool IsAnyUndone(int64_t first_us, int64_t last_us) const;

  bool is_recorded = false;
  std::string highest;
  // The latest time of the events that were the highest when they came.
  std::optional<int64_t> latest_ms;
  std::string truncated;  // The position of the last truncate, or empty.
  // The `_deleted_at` of the newest deleted keys, and the spans of it (after the first, up to the
  // second) whose commits were rolled back.
  int64_t deleted_us = 0;
  std::vector<std::pair<int64_t, int64_t>> undone_us;
  std::string failovers;  // The table's property, and no part of the mark.
};

}  // namespace firn::load
