#pragma once

#include <boost/unordered/unordered_flat_set.hpp>

#include "contracts/stored_contract.h"
#include "formats/source.h"
#include "load/destination.h"
#include "table/index/keys.h"

namespace firn::load {

// Finds the rows of one load that break the table's contract. What it cannot tell is left to the
// checks after the commit.
class RowValidator {
 public:
  // `table` must be prepared, and `schema` are the rows' columns. All must outlive the result.
  static Result<RowValidator> Make(catalog::Catalog& catalog,
                                   const contracts::StoredContract& contract,
                                   const Destination& table, const iceberg::Schema& schema,
                                   formats::Mode mode, Resources resources,
                                   formats::Notices& notices);

  // Looks up the keys of all that Check is about to get.
  Status LookUp(std::span<const formats::Rows* const> coming);
  // Adds to their faults, and remembers the keys of the others.
  Status Check(formats::Rows& rows);
  // For rows that have been checked, but are not written after all.
  Status Forget(const formats::Rows& rows);

 private:
  // The keys that a unique check must not meet again, or that a reference must meet.
  struct Index {
    contracts::BoundCheck bound;
    catalog::TablePtr table;  // Null if only the load's own rows count.
    std::vector<int32_t> columns;
    boost::unordered_flat_set<std::string> keys;
    int64_t bytes = 0;

    bool IsUnique() const { return bound.check->kind == contracts::QualityCheck::Kind::kUnique; }
    void Add(const std::string& key);
  };

  RowValidator(catalog::Catalog& catalog, const iceberg::Schema& schema, Resources resources,
               formats::Notices& notices)
      : catalog_(&catalog),
        schema_(&schema),
        resources_(std::move(resources)),
        notices_(&notices) {}

  Status Fill(Index& index, std::span<const formats::Rows* const> coming) const;
  // Whether a column of the check holds only a stand-in for the table's value.
  bool KeepsValue(const formats::Rows& rows, int64_t row, const contracts::BoundCheck& bound) const;
  Status CheckValues(const contracts::BoundCheck& bound, formats::Rows& rows) const;
  Result<std::vector<table::Keys>> KeysOf(const formats::Rows& rows) const;

  catalog::Catalog* catalog_;
  const iceberg::Schema* schema_;
  Resources resources_;
  std::string branch_;
  formats::Notices* notices_;
  std::vector<contracts::BoundCheck> on_one_row_;
  std::vector<Index> indexes_;
  int64_t most_bytes_ = 0;  // Of each.
};

}  // namespace firn::load
