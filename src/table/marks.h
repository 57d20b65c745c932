// What firn writes in its snapshots' summaries, and later reads.
#pragma once

#include "iceberg/table_metadata.h"

namespace firn::table {

inline constexpr std::string_view kRunIdMark = "firn.run-id";
// Of a batch of requests or of a stream's records: how many requests or partitions it holds.
inline constexpr std::string_view kBatchMark = "firn.load.batch";
// Before a stream's name. It says up to where main has the stream's records.
inline constexpr std::string_view kOffsetsPrefix = "firn.stream.offsets.";

// As main's newest snapshot that has them says, or else the table's property. Empty for none.
std::string OffsetsOf(const iceberg::TableMetadata& table, std::string_view stream);
// Those that main's snapshots have before a commit and lack after it, to be kept as properties.
Properties OffsetsLost(const iceberg::TableMetadata& before, const iceberg::TableMetadata& after);
void CopyOffsets(const iceberg::Snapshot& from, Properties& summary);

}  // namespace firn::table
