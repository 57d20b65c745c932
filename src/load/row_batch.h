#pragma once

#include "formats/json/json_records.h"
#include "formats/source.h"

namespace firn::load {

inline constexpr int64_t kMaxUnpackedBytes = 128 * kMiB;

// Rows in memory: one request's, or those of one partition of a stream.
struct RowBatch {
  // These refer to `body`. JSON may also be as a file would have it: packed, or in an array.
  static Result<RowBatch> OfJson(std::string_view body, const formats::Options& options,
                                 const Path& scratch);
  static Result<RowBatch> OfArrow(std::string_view body);

  std::string source;
  std::vector<formats::Record> records;
  // In their place. The first has no rows.
  std::vector<table::Batch> batches;
  int64_t bytes = 0;
  // What `records` refer to, if the body had to be unpacked or decoded.
  std::shared_ptr<const std::string> decoded;

  int64_t Size() const;
  // Its columns, as Source::InferColumns gives them.
  Result<std::vector<formats::Shape>> InferColumns(std::span<const iceberg::Field> known,
                                                   const formats::Options& options) const;
  // The result refers to it.
  Result<std::vector<formats::Rows>> Convert(const iceberg::Schema& target,
                                             const formats::Options& options, int threads) const;
};

}  // namespace firn::load
