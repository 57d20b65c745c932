#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/json.h"
#include "base/result.h"
#include "iceberg/partition.h"
#include "iceberg/snapshot.h"
#include "iceberg/type.h"

namespace firn::iceberg {

inline constexpr int kMaxFormatVersion = 3;
// The properties that tell writers to put files outside a table's location.
inline constexpr std::string_view kPathProperties[] = {"write.data.path", "write.metadata.path",
                                                       "write.object-storage.path",
                                                       "write.folder-storage.path"};

// An immutable part of the metadata with its JSON text. Versions of a table share their parts, so
// a commit neither copies nor encodes the ones that it leaves alone.
template <class T>
class Shared {
 public:
  explicit Shared(T value) {
    std::string json = Serialize(ToJson(value));
    part_ = std::make_shared<const Part>(std::move(value), std::move(json));
  }

  const T& operator*() const { return part_->value; }
  const T* operator->() const { return &part_->value; }
  const std::string& json() const { return part_->json; }

 private:
  struct Part {
    T value;
    std::string json;
  };
  std::shared_ptr<const Part> part_;
};

struct SnapshotLogEntry {
  int64_t timestamp_ms = 0;
  int64_t snapshot_id = 0;
};

struct MetadataLogEntry {
  int64_t timestamp_ms = 0;
  std::string file;
};

// One version of a table. The current schema, default spec and default order always exist.
struct TableMetadata {
  int format_version = 2;
  std::string uuid;
  std::string location;
  int64_t last_sequence_number = 0;
  int64_t last_updated_ms = 0;
  int32_t last_column_id = 0;
  int32_t last_partition_id = kFirstPartitionFieldId - 1;
  int64_t next_row_id = 0;
  std::vector<Shared<Schema>> schemas;
  int32_t current_schema_id = -1;
  std::vector<PartitionSpec> specs;
  int32_t default_spec_id = -1;
  std::vector<SortOrder> sort_orders;
  int32_t default_sort_order_id = -1;
  Properties properties;
  std::vector<Shared<Snapshot>> snapshots;
  std::map<std::string, SnapshotRef, std::less<>> refs;
  std::vector<SnapshotLogEntry> snapshot_log;
  std::vector<MetadataLogEntry> metadata_log;
  std::vector<StatisticsFile> statistics;
  std::vector<StatisticsFile> partition_statistics;
  std::map<std::string, Json> encryption_keys;

  // These give null for what does not exist.
  const Schema* FindSchema(int32_t id) const;
  const PartitionSpec* FindSpec(int32_t id) const;
  const SortOrder* FindSortOrder(int32_t id) const;
  const Snapshot* FindSnapshot(std::optional<int64_t> id) const;
  const Snapshot* Head(std::string_view ref = kMainBranch) const;
  // What a commit to the branch builds on: its head, or for a new branch main's.
  const Snapshot* BaseOf(std::string_view branch) const {
    return refs.contains(branch) ? Head(branch) : Head();
  }

  const Schema& CurrentSchema() const { return *FindSchema(current_schema_id); }
  // A column as the current schema has it, or else as the newest one that had it.
  const Field* FindColumn(int32_t field_id) const;
  const Schema* SchemaWith(int32_t field_id) const;

  // `snapshot`, its parent and so on, as far as they are retained.
  std::vector<const Snapshot*> Ancestry(const Snapshot* snapshot) const;
  // Whether `ancestor` is `snapshot` or is reached from it through retained parents.
  bool IsAncestor(int64_t ancestor, const Snapshot* snapshot) const;
  // A field whose column no schema has any more gets the type unknown.
  Result<BoundSpec> BindSpec(int32_t id) const;
};

Result<TableMetadata> ParseTableMetadata(std::string_view text);
std::string ToJsonText(const TableMetadata& metadata);

}  // namespace firn::iceberg
