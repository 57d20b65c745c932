#pragma once

#include "iceberg/expression.h"
#include "iceberg/positions.h"
#include "table/snapshot/manifests.h"

namespace firn::table {

// Finds the rows for which a condition holds. Safe to share between threads.
class RowMatcher {
 public:
  // `condition`, and what `table` refers to, must outlive it.
  static Result<RowMatcher> Of(const Manifests& table, const iceberg::Expression& condition);

  // Those of one file, whether or not they have been deleted. If the condition names whole keys by
  // which the file has an index, it asks that. Else it reads the condition's columns, in the row
  // groups whose statistics allow a match.
  Result<iceberg::Positions> Find(const iceberg::ManifestEntry& data, int64_t memory) const;
  // If the condition names whole keys by which the file has an index: the rows that have them.
  std::optional<iceberg::Positions> AskIndex(const iceberg::ManifestEntry& data) const {
    return Lookup(data).first;
  }

 private:
  struct Lookups;
  RowMatcher(const Manifests& table, const iceberg::Expression& condition,
             std::shared_ptr<const Lookups> lookups)
      : table_(table), condition_(condition), lookups_(std::move(lookups)) {}

  // The flag says whether each of those rows matches.
  std::pair<std::optional<iceberg::Positions>, bool> Lookup(
      const iceberg::ManifestEntry& data) const;

  Manifests table_;
  const iceberg::Expression& condition_;
  std::shared_ptr<const Lookups> lookups_;
};

}  // namespace firn::table
