#pragma once

#include "formats/debezium/source_position.h"
#include "load/table_load.h"

namespace firn::load {

// Knows the change events that `firn erase` has removed from a table, when they come again.
class ErasedEvents {
 public:
  // Also notes the load's key, by which a later erasure finds a row's events. `catalog` and
  // `load` must outlive the result.
  static Result<ErasedEvents> Open(catalog::Catalog& catalog, const Destination& table,
                                   const TableLoad& load);

  // Gives each such event of `rows` the op kNone, so that it is neither applied nor logged.
  Status PassOver(formats::Rows& rows, const formats::PositionOrder& order) const;

 private:
  ErasedEvents(db::Database& database, const TableLoad& load, std::string table_id,
               std::optional<Properties> all)
      : database_(&database), load_(&load), table_id_(std::move(table_id)), all_(std::move(all)) {}

  db::Database* database_;
  const TableLoad* load_;
  std::string table_id_;
  // The positions of all erased keys by their hashes, if they are few. Else events are looked up.
  std::optional<Properties> all_;
};

}  // namespace firn::load
