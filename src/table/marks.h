// What firn writes in its snapshots' summaries, and later reads.
#pragma once

#include "iceberg/table_metadata.h"

namespace firn::table {

inline constexpr std::string_view kRunIdMark = "firn.run-id";
// Of a batch of requests or of a stream's records: how many requests or partitions it holds.
inline constexpr std::string_view kBatchMark = "firn.load.batch";
// Before a stream's name. It says up to where a snapshot has the stream's records. Other engines
// do not write it, so their snapshots go by their ancestors. Where those have expired, a table
// property of that name with @ and the id of the oldest one left stands in, or @0 for no snapshot.
inline constexpr std::string_view kOffsetsPrefix = "firn.stream.offsets.";

// Among those: how far the table has followed the log that its change events come from. No stream
// can have this name.
inline constexpr std::string_view kSourceLogName = "$source";
// The table property that lists the times at which that log started again.
inline constexpr std::string_view kFailoversProperty = "firn.cdc.failovers";
Result<std::vector<int64_t>> ParseFailovers(std::string_view text);

// How the table follows one of a database's. As a property, it changes in one commit with the rows.
inline constexpr std::string_view kBindingProperty = "firn.postgres.source";

// The tag on main's newest snapshot that has passed its contract's checks.
inline constexpr std::string_view kTrustedRef = "trusted";

// In the summary of a snapshot of `erase` or of record expiry. The rows that it removes are meant
// to stay away, so it does not count as a removal of loaded rows.
inline constexpr std::string_view kRemovesForGood = "firn.removes-for-good";

// How many live rows a snapshot of `erase` removes, if any.
inline constexpr std::string_view kErasedRows = "firn.erased-rows";

inline bool IsBatch(const iceberg::Snapshot& snapshot) {
  return snapshot.summary.contains(kBatchMark);
}

// Whether a stream has committed a batch within the last minute.
bool IsStreaming(const iceberg::TableMetadata& table, int64_t now_ms);

// Those of main, under their marks.
Properties OffsetsOnMain(const iceberg::TableMetadata& table);
// Empty for none.
std::string OffsetsOf(const iceberg::TableMetadata& table, std::string_view stream);
// Sets the properties by which each snapshot of `next` has the offsets that it had before.
void KeepOffsets(const iceberg::TableMetadata& before, iceberg::TableMetadata& next);
// Enough for a commit that removes no snapshot: undoes what it did to those properties.
void RestoreOffsets(const iceberg::TableMetadata& before, iceberg::TableMetadata& next);
void CopyOffsets(const iceberg::Snapshot& from, Properties& summary);

}  // namespace firn::table
