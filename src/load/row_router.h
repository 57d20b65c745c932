#pragma once

#include "load/batch_result.h"
#include "load/cdc/change_merge.h"
#include "load/cdc/erased_events.h"
#include "load/row_validator.h"

namespace firn::load {

// Rows that are taken or refused together.
struct Delivery {
  std::string_view source;
  std::string_view unit;  // As in Source.
  std::span<formats::Rows> parts;
  BatchResult& result;
};

// Sends each row of a load where it belongs: to the table, the quarantine or the change log.
class RowRouter {
 public:
  struct Setting {
    catalog::Catalog& catalog;
    Destination& table;  // Prepared.
    TableLoad& load;
    const formats::Options& options;
    const std::optional<contracts::StoredContract>& contract;
    Resources resources;
    formats::Notices& notices;
    RejectedEvents& rejected;
    // Bad rows are only counted, as they come from the quarantine.
    bool is_replay = false;
  };

  // What `setting` refers to must outlive the result.
  static Result<std::unique_ptr<RowRouter>> Start(const Setting& setting);

  Status Take(std::span<const Delivery> deliveries);
  // As TableLoad::WritePages. False too if each row has to be looked at.
  Result<bool> TakePages(const formats::Object& parquet, const TableLoad::Took& took);
  // Ends the load. `now` is its table, in which no other change events may land before its commit.
  // Returns how many events were left out.
  Result<int64_t> Finish(const table::Manifests& now);

  int64_t rows_taken() const { return rows_taken_; }
  int64_t rows_quarantined() const { return quarantine_.rows(); }
  // Where the first of those stands, and why it is bad.
  const Message& first_fault() const { return first_fault_; }
  // Those that have got rows.
  std::vector<SideTable*> SideTables();

 private:
  explicit RowRouter(const Setting& setting);

  Status ValidateAll(const Delivery& delivery);
  Status SetAside(const Delivery& delivery, const formats::Rows& rows);
  Status Write(const Delivery& delivery, const formats::Rows& rows);
  Status Log(const Delivery& delivery, const formats::Rows& rows, std::span<const int64_t> kept);

  const Setting setting_;
  const int64_t started_us_;
  std::optional<RowValidator> validator_;
  std::unique_ptr<ChangeMerge> changes_;
  std::optional<ErasedEvents> erased_;
  SideTable quarantine_;
  SideTable log_;
  int64_t rows_taken_ = 0;
  Message first_fault_;
};

}  // namespace firn::load
