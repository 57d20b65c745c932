#pragma once

#include <unordered_map>

#include "load/cdc/source_log.h"
#include "table/index/key_search.h"

namespace firn::load {

// Finds what a table and its table of deleted keys have for the keys of change events. It asks the
// key indexes, which carry the rows' source positions.
class StoredKeys {
 public:
  struct Row {
    const iceberg::ManifestEntry* data = nullptr;
    int64_t number = 0;
  };
  // Of one key.
  struct State {
    // A live row's own position counts, even if a delete's is higher.
    std::string_view Known() const;

    std::vector<Row> rows;  // The live ones. Other writers may have added several.
    // The highest source position among those, and among the key's deletes.
    std::optional<std::string> live;
    std::optional<std::string> deleted;
    bool had_delete = false;  // Not only a tombstone.
  };
  // Some rows of the table's data files.
  using Rows = std::unordered_map<const iceberg::ManifestEntry*, iceberg::Positions>;

  // `order` and `log` must outlive it.
  StoredKeys(const formats::PositionOrder& order, const SourceLog& log, Resources resources)
      : order_(order), log_(log), resources_(std::move(resources)) {}

  // `filter` has all keys that will be looked up. The tables' metadata must outlive this.
  Status OpenTable(const table::Manifests& table, std::span<const int32_t> key,
                   const table::KeyFilter& filter);
  Status OpenDeletedKeys(const table::Manifests& side, const table::KeyFilter& filter);

  // `keys` are as a KeySearch takes them. The deletes of a live key matter only if an event removes
  // it, so they are looked up only where `is_removed` says so.
  Result<std::vector<State>> LookUp(std::span<const std::string_view> keys,
                                    const std::vector<bool>& is_removed) const;

  // The table's data files that may have the keys.
  std::span<const table::ScanTask> files() const { return live_.tasks; }

 private:
  struct Searched {
    Status Open(const table::Manifests& manifests, table::KeyColumns wanted,
                const table::KeyFilter& keys);
    Status Search(std::span<const std::string_view> keys, const Resources& resources,
                  const table::KeySearch::Visit& visit) const;

    std::optional<table::Manifests> table;
    table::KeyColumns columns;
    iceberg::Expression filter;
    std::vector<table::ScanTask> tasks;
  };
  // A row of the table of deleted keys.
  struct Delete {
    State* state = nullptr;
    std::string position;
  };

  void Raise(std::optional<std::string>& highest, std::string_view position) const;
  Status LookUpDeletes(std::span<const std::string_view> keys,
                       std::span<State* const> states) const;
  bool HasOnlyPlainDeletes(const iceberg::DataFile& file) const;
  Status ReadDeletes(const iceberg::DataFile& file, const std::map<int64_t, Delete>& deletes) const;

  const formats::PositionOrder& order_;
  const SourceLog& log_;
  const Resources resources_;
  Searched live_;
  Searched deleted_;
  // Of the table of deleted keys.
  const iceberg::Field* by_tombstone_ = nullptr;
  const iceberg::Field* deleted_at_ = nullptr;
};

// Null if the schema has none.
const iceberg::Field* PositionField(const iceberg::Schema& schema);
// The key's columns, the source position, whether only a tombstone told of the delete, and when the
// delete was recorded.
iceberg::Schema DeletedKeysSchema(const iceberg::Schema& table, std::span<const int32_t> key);

}  // namespace firn::load
