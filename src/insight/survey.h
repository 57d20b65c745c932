#pragma once

#include <atomic>

#include "insight/advice.h"
#include "insight/usage.h"

namespace firn::insight {

struct Figures {
  // Of main's head.
  int64_t data_files = 0;
  int64_t data_bytes = 0;
  int64_t small_files = 0;
  int64_t damaged_files = 0;
  int64_t delete_files = 0;
  int64_t delete_bytes = 0;
  int64_t records = 0;
  int64_t deletes = 0;
  int64_t partitions = 0;
  int64_t manifests = 0;
  int64_t backlog_bytes = 0;
  int64_t snapshots = 0;
  // Of the table's folder, when it was last listed.
  int64_t objects = 0;
  int64_t history_bytes = 0;  // Older snapshots' files, metadata, and what no sweep has seen yet.
  int64_t noncurrent_bytes = 0;

  int64_t LiveBytes() const { return data_bytes + delete_bytes; }
  int64_t StoredBytes() const { return LiveBytes() + history_bytes + noncurrent_bytes; }
  Figures& operator+=(const Figures& other);
};
JsonObject ToJson(const Figures& figures);

// Compaction's backlog over the surveys. Its unit is bytes, and each file adds what it costs to
// open.
struct BacklogTrend {
  int64_t last = 0;
  // The backlog has stayed above `first` since then.
  int64_t first = 0;
  int64_t since_ms = 0;
  int64_t rising_ms = 0;  // For how long, as of the last survey.

  void Add(int64_t bytes, int64_t files, int64_t now_ms);
  bool IsGrowing() const;
};

// What a look at one table has found.
struct Survey {
  Figures figures;
  BacklogTrend backlog;
  std::vector<Finding> advice;
  int64_t advice_until_ms = kNever;  // Not stored.
  std::string error;                 // Why it could not be read. The rest is then from before.
  // 0 for never.
  int64_t oldest_snapshot_ms = 0;
  int64_t written_ms = 0;  // When main's rows last changed.
  int64_t listed_ms = 0;
  int64_t listing_took_ms = 0;
  int64_t took_ms = 0;  // Without the listing.

  static Result<Survey> Decode(std::string_view text);
  std::string Encode() const;
};

// Each brings its part of `survey` up to date.
Status SurveyMetadata(catalog::Catalog& catalog, const std::string& table_id, Survey& survey);
Status SurveyFolder(const table::Warehouse& warehouse, const catalog::Leftovers& leftovers,
                    const std::string& table_id, const std::atomic<bool>& stop, Survey& survey);

}  // namespace firn::insight
