#pragma once

#include "formats/debezium/source_position.h"
#include "load/cdc/row_patches.h"

namespace firn::load {

// Finds the values that change events leave out as unchanged. Each is that of the newest earlier
// event that has one, or the live row's. After a change of key it is looked for under the old key.
// Events are named by their numbers in the load, and keys by their bytes.
class KeptValues {
 public:
  struct Partial {
    std::vector<int32_t> columns;  // The field ids of those that it leaves out.
    std::string digest;            // Of its text.
    std::optional<std::string> former_key;
  };
  struct Version {
    int64_t event = 0;
    std::string position;
  };

  // `order` must outlive it.
  explicit KeptValues(const formats::PositionOrder& order) : order_(order) {}

  // Partial events and creates are added first, then deletes, and then for each key its live row
  // and its versions. Only a key that it has takes versions.
  void AddPartial(int64_t event, const std::string& key, Partial partial);
  // Debezium sends a change of the primary key as a delete and a create at one place.
  void AddCreate(int64_t event, std::string_view position);
  void AddDelete(const std::string& key, std::string_view position);
  void AddLive(const std::string& key, const std::string& position);
  void AddVersion(const std::string& key, Version version);
  bool empty() const { return histories_.empty(); }
  bool Has(const std::string& key) const { return histories_.contains(key); }
  bool IsPartial(int64_t event) const { return partials_.contains(event); }

  // The row that a key gets from `newest`, its winning event. Nothing if it lacks a value.
  std::optional<RowPatches::Patch> Complete(const std::string& key, const Version& newest) const;
  // For a live row that stays. Nothing unless a late event has a newer value than one it kept.
  std::optional<RowPatches::Patch> Amend(const std::string& key) const;
  // The digests of a key's events that supersede `known` but lack a value, each with that column.
  std::vector<std::pair<std::string, int32_t>> Incomplete(const std::string& key,
                                                          std::string_view known) const;

 private:
  struct History {
    std::optional<std::string> live;
    std::vector<Version> versions;  // In the order of arrival.
  };
  struct Found {
    RowPatches::Donor donor;
    std::string position;  // From which the key has had that value.
  };
  struct Creates {
    std::vector<int64_t> events;
    std::optional<std::string> deleted_key;
  };

  std::optional<Found> Find(const std::string& key, int32_t column, std::string_view until,
                            bool is_former_key = false, int depth = 0) const;

  const formats::PositionOrder& order_;
  std::unordered_map<int64_t, Partial> partials_;
  std::map<std::string, Creates, std::less<>> creates_;  // By place.
  std::unordered_map<std::string, History> histories_;
};

}  // namespace firn::load
