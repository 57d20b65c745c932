// From JSON records, which are rows or in the mode cdc change events, to a table's columns.
#pragma once

#include "formats/json/json_records.h"
#include "formats/profile.h"
#include "formats/source.h"

namespace firn::formats {

// Adds them to the profile of whole rows, whose settled columns are `known`. `first_fault` keeps
// why the first that is no row is none.
Status ProfileRecords(std::span<const Record> records, std::span<const iceberg::Field> known,
                      const Options& options, Profile& profile, Status& first_fault);

// The result refers to `records`. If the types of `target` are a guess from other records, it fails
// at a value that would have changed the guess.
Result<Rows> ConvertRecords(std::span<const Record> records, const iceberg::Schema& target,
                            const Options& options, const Spelling& spelling,
                            bool is_guess = false);

// A row of a batch in the columns of `schema`, as JSON that converts to the same row. It
// leaves out the cells that are unchanged.
Result<std::string> RowAsJson(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                              const Unchanged& unchanged, int64_t row);

}  // namespace firn::formats
