#include <algorithm>

#include "base/digest.h"
#include "base/text.h"
#include "iceberg/avro_fields.h"
#include "iceberg/manifest.h"

namespace firn::iceberg {
namespace {

using avro::Child;
using avro::Decoder;
using avro::Node;

// No real file comes near this, and sums of such counts cannot overflow.
constexpr int64_t kMaxCount = int64_t{1} << 44;
constexpr int64_t kMostMetricsReserved = 10'000;

// The columns whose metrics are kept.
class WantedColumns {
 public:
  explicit WantedColumns(const EntryScope& scope)
      : ids_(scope.metrics_of ? &*scope.metrics_of : nullptr) {
    if (ids_ == nullptr) return;
    for (const int32_t id : *ids_) bits_ |= BitOf(id);
  }

  bool AreAll() const { return ids_ == nullptr; }
  bool Has(int32_t id) const {
    return AreAll() || ((bits_ & BitOf(id)) != 0 && ids_->contains(id));
  }

 private:
  static uint64_t BitOf(int32_t id) { return uint64_t{1} << (id & 63); }

  const std::set<int32_t>* ids_;
  uint64_t bits_ = 0;  // Rules out most other columns without a search.
};

// Nearly all of a manifest is these pairs, so their loop looks at no schema.
template <class T>
void ReadPlainMetrics(Decoder& shared, const WantedColumns wanted, ByField<T>& metrics) {
  Decoder in = shared;
  for (int64_t count = in.BlockCount(); count > 0; count = in.BlockCount()) {
    if (wanted.AreAll() && metrics.empty()) metrics.reserve(std::min(count, kMostMetricsReserved));
    for (; count > 0 && in.ok(); --count) {
      const auto id = static_cast<int32_t>(in.Long());
      if constexpr (std::is_same_v<T, int64_t>) {
        if (const int64_t value = in.Long(); wanted.Has(id)) metrics.push_back({id, value});
      } else {
        if (const std::string_view value = in.Bytes(); wanted.Has(id))
          metrics.push_back({id, T(value)});
      }
    }
  }
  shared = in;
}

// A map with integer keys is an array of pairs in Avro.
template <class T>
void ReadMetrics(Decoder& in, const Node& node, const WantedColumns& wanted,
                 T (*read_value)(Decoder&, const Node&), ByField<T>& metrics) {
  metrics.clear();
  const auto is_pair = [](const Node& item) {
    return item.kind == avro::Kind::kRecord && item.children.size() == 2;
  };
  const Node& written = in.Resolve(node);
  if (written.kind == avro::Kind::kArray) {
    const Node& pair = *written.children[0].node;
    const auto is_plain = std::is_same_v<T, int64_t> ? avro::IsInteger : avro::IsPlainBytes;
    if (is_pair(pair) && avro::IsInteger(*pair.children[0].node) &&
        is_plain(*pair.children[1].node))
      return ReadPlainMetrics(in, wanted, metrics);
  }
  avro::ReadArray(in, written, [&](const Node& pair) {
    if (!is_pair(pair)) {
      in.Fail("a metric is not a key and a value");
      return;
    }
    const auto id = static_cast<int32_t>(avro::ReadLong(in, *pair.children[0].node));
    if (wanted.Has(id)) {
      metrics.emplace_back(id, read_value(in, *pair.children[1].node));
    } else {
      in.Skip(*pair.children[1].node);
    }
  });
}

void ReadLongs(Decoder& in, const Node& node, std::vector<int64_t>& numbers) {
  numbers.clear();
  avro::ReadArray(in, node, [&](const Node& item) { numbers.push_back(avro::ReadLong(in, item)); });
}

void ReadText(Decoder& in, const Node& node, std::string& text) {
  if (avro::IsPlainBytes(node)) {
    text = in.Bytes();
  } else {
    text = avro::ReadBytes(in, node);
  }
}

void ReadPartition(Decoder& in, const Node& node, const PartitionSpec& spec, Partition& partition) {
  partition.assign(spec.fields.size(), Value());
  size_t position = 0;
  avro::ReadRecord(in, node, [&](const Child& field) {
    const auto by_id = std::ranges::find(spec.fields, field.id, &PartitionField::field_id);
    const size_t at = by_id != spec.fields.end() ? by_id - spec.fields.begin() : position;
    ++position;
    // The oldest writers gave no ids. A field with an id that the spec lacks is not the spec's.
    if (at >= partition.size() || (field.id >= 0 && by_id == spec.fields.end())) return false;
    partition[at] = avro::ReadValue(in, *field.node);
    return true;
  });
}

bool ReadFileField(Decoder& in, const Child& field, const PartitionSpec& spec,
                   const WantedColumns& wanted, DataFile& file) {
  const Node& node = *field.node;
  switch (field.id) {
      // clang-format off
    case 100: ReadText(in, node, file.path); break;
    case 101: file.format = Upper(avro::ReadBytes(in, node)); break;
    case 102: ReadPartition(in, node, spec, file.partition); break;
    case 103: file.record_count = avro::ReadLong(in, node); break;
    case 104: file.size = avro::ReadLong(in, node); break;
    case 108: ReadMetrics(in, node, wanted, avro::ReadLong, file.column_sizes); break;
    case 109: ReadMetrics(in, node, wanted, avro::ReadLong, file.value_counts); break;
    case 110: ReadMetrics(in, node, wanted, avro::ReadLong, file.null_counts); break;
    case 125: ReadMetrics(in, node, wanted, avro::ReadBytes, file.lower_bounds); break;
    case 128: ReadMetrics(in, node, wanted, avro::ReadBytes, file.upper_bounds); break;
    case 131: file.key_metadata = avro::ReadOptionalBytes(in, node); break;
    case 132: ReadLongs(in, node, file.split_offsets); break;
    case 135: ReadLongs(in, node, file.equality_ids); break;
    case 137: ReadMetrics(in, node, wanted, avro::ReadLong, file.nan_counts); break;
    case 140: file.sort_order_id = avro::ReadOptionalLong(in, node); break;
    case 142: file.first_row_id = avro::ReadOptionalLong(in, node); break;
    case 143: file.referenced_data_file = avro::ReadOptionalBytes(in, node); break;
    case 144: file.content_offset = avro::ReadOptionalLong(in, node); break;
    case 145: file.content_size = avro::ReadOptionalLong(in, node); break;
    // clang-format on
    case 134: {
      const int64_t content = avro::ReadOptionalLong(in, node).value_or(0);
      if (content < 0 || content > 2) in.Fail("a file's content is not 0, 1 or 2");
      if (in.ok()) file.content = static_cast<Content>(content);
      break;
    }
    default:
      return false;
  }
  return true;
}

bool ReadEntryField(Decoder& in, const Child& field, const PartitionSpec& spec,
                    const WantedColumns& wanted, ManifestEntry& entry) {
  switch (field.id) {
    case 0: {
      const int64_t status = avro::ReadLong(in, *field.node);
      if (status < 0 || status > 2) in.Fail("an entry's status is not 0, 1 or 2");
      if (in.ok()) entry.status = static_cast<EntryStatus>(status);
      break;
    }
    case 2:
      avro::ReadRecord(in, *field.node, [&](const Child& part) {
        return ReadFileField(in, part, spec, wanted, entry.file);
      });
      break;
      // clang-format off
    case 1: entry.snapshot_id = avro::ReadOptionalLong(in, *field.node); break;
    case 3: entry.sequence_number = avro::ReadOptionalLong(in, *field.node); break;
    case 4: entry.file_sequence_number = avro::ReadOptionalLong(in, *field.node); break;
    default: return false;
      // clang-format on
  }
  return true;
}

Status CheckFile(const DataFile& file, const ManifestFile& manifest) {
  if (file.path.empty() || !IsUtf8(file.path) || file.path.contains('\0')) {
    return Invalid("an entry's path is empty or is not text");
  }
  if (file.record_count < 0 || file.record_count > kMaxCount || file.size < 0 ||
      file.size > kMaxCount) {
    return Invalid("the entry for {} has an impossible size or record count", file.path);
  }
  if (manifest.has_deletes == (file.content == Content::kData)) {
    return Invalid("{} is listed in a manifest for {} files, but is not one", file.path,
                   manifest.has_deletes ? "delete" : "data");
  }
  return {};
}

Status Inherit(const ManifestFile& manifest, std::optional<int64_t>& next_row_id,
               ManifestEntry& entry) {
  entry.file.spec_id = manifest.spec_id;
  if (!entry.snapshot_id) entry.snapshot_id = manifest.added_snapshot_id;
  if (!entry.sequence_number) {
    if (entry.status == EntryStatus::kExisting && manifest.sequence_number != 0) {
      return Invalid("the existing entry for {} has no sequence number", entry.file.path);
    }
    entry.sequence_number = manifest.sequence_number;
  }
  if (!entry.file_sequence_number) {
    // Older writers left it out of carried entries, where the data's number is the nearest known.
    entry.file_sequence_number =
        entry.status == EntryStatus::kAdded ? manifest.sequence_number : *entry.sequence_number;
  }
  if (next_row_id && !entry.file.first_row_id && entry.IsLive() && !manifest.has_deletes) {
    entry.file.first_row_id = next_row_id;
    if (__builtin_add_overflow(*next_row_id, entry.file.record_count, &*next_row_id)) {
      return Invalid("the row ids of {} are out of range", entry.file.path);
    }
  }
  return {};
}

}  // namespace

std::string DataFile::Identity() const {
  return content_offset ? fmt::format("{}#{}", path, *content_offset) : path;
}

std::string DataFile::PartitionId() const {
  // The id is a key in the database, and PostgreSQL limits the size of keys.
  const std::string key = PartitionKey(partition);
  return fmt::format("{}:{}", spec_id, key.size() > 512 ? Sha256Hex(key) : key);
}

Result<std::vector<ManifestEntry>> DecodeManifest(std::string_view bytes,
                                                  const ManifestFile& manifest,
                                                  const PartitionSpec& spec) {
  std::vector<ManifestEntry> entries;
  FIRN_TRY(ForEachEntry(bytes, manifest, spec, {},
                        [&](ManifestEntry& entry) { entries.push_back(std::move(entry)); }));
  return entries;
}

Status ForEachEntry(std::string_view bytes, const ManifestFile& manifest, const PartitionSpec& spec,
                    const EntryScope& scope, const std::function<void(ManifestEntry&)>& visit) {
  const avro::Reader reader = FIRN_TRY(avro::Reader::Open(bytes));
  FIRN_TRY(avro::RequireField(reader.schema(), 0, "a manifest"));
  const Node* file = FIRN_TRY(avro::RequireField(reader.schema(), 2, "a manifest"));
  for (const int32_t id : {100, 101, 103, 104})
    FIRN_TRY(avro::RequireField(*file, id, "a manifest"));
  if (!spec.fields.empty()) FIRN_TRY(avro::RequireField(*file, 102, "a manifest"));

  std::optional<int64_t> next_row_id = scope.positions ? std::nullopt : manifest.first_row_id;
  const WantedColumns wanted(scope);
  // Each record sets the same fields, so one entry serves for all and keeps its memory.
  ManifestEntry entry;
  const auto read = [&](Decoder& in) -> Status {
    entry.snapshot_id = entry.sequence_number = entry.file_sequence_number = std::nullopt;
    entry.file.first_row_id.reset();
    avro::ReadRecord(in, reader.schema(), [&](const Child& field) {
      return ReadEntryField(in, field, spec, wanted, entry);
    });
    if (!in.ok()) return {};  // The reader says why.
    FIRN_TRY(CheckFile(entry.file, manifest));
    FIRN_TRY(Inherit(manifest, next_row_id, entry));
    visit(entry);
    return {};
  };
  return scope.positions ? reader.ForSome(*scope.positions, read) : reader.ForEach(read);
}

}  // namespace firn::iceberg
