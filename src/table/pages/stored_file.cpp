#include "table/pages/stored_file.h"

#include <algorithm>

#include <arrow/record_batch.h>
#include <parquet/metadata.h>
#include <parquet/schema.h>

#include "table/batches/batch_size.h"
#include "table/pages/file_layout.h"
#include "table/pages/thrift.h"
#include "table/read/parquet_footer.h"

namespace firn::table {
namespace {

using arrow::Compression;

constexpr size_t kMostLayouts = 64;
constexpr int64_t kMostWholeFileBytes = 16 * kMiB;
constexpr int64_t kLeastUnpackedAhead = 64 * kKiB;
// By Parquet's number for each.
constexpr Compression::type kStoredCodecs[] = {
    Compression::UNCOMPRESSED, Compression::SNAPPY,     Compression::GZIP, Compression::LZO,
    Compression::BROTLI,       Compression::LZ4_HADOOP, Compression::ZSTD, Compression::LZ4};

struct ChunkPlace {
  int64_t start = -1;
  int64_t size = -1;
  int64_t entries = -1;
  int64_t codec = -1;
  int64_t nulls = -1;  // If the footer says.
};

struct GroupPlace {
  int64_t rows = -1;
  std::vector<ChunkPlace> chunks;
};

// The numbers are the ids of the fields in Parquet's Thrift definition.
ChunkPlace ReadChunkPlace(ThriftReader& in) {
  ChunkPlace chunk;
  int64_t dictionary = 0;
  bool is_elsewhere = false;
  const auto read_statistics = [&](int64_t id) {
    if (id == 3) chunk.nulls = in.Number();
  };
  const auto read_metadata = [&](int64_t id) {
    switch (id) {
        // clang-format off
      case 4: chunk.codec = in.Number(); break;
      case 5: chunk.entries = in.Number(); break;
      case 7: chunk.size = in.Number(); break;
      case 9: chunk.start = in.Number(); break;
      case 11: dictionary = in.Number(); break;
      case 12: in.Struct(read_statistics); break;
      default: break;
        // clang-format on
    }
  };
  in.Struct([&](int64_t id) {
    if (id == 3) in.Struct(read_metadata);
    is_elsewhere = is_elsewhere || id == 1 || id == 8;  // In another file, or encrypted.
  });
  if (dictionary > 0) chunk.start = std::min(chunk.start, dictionary);
  return is_elsewhere ? ChunkPlace() : chunk;
}

}  // namespace

// A file's bytes: all at once if it is small, which takes one request, or else piece by piece.
class FileBytes {
 public:
  Status Open(const TableFiles& files, const iceberg::DataFile& file, std::string_view checksum,
              int64_t memory) {
    if (file.size <= std::min(memory / 2, kMostWholeFileBytes)) {
      whole_ = std::make_shared<const std::string>(FIRN_TRY(files.Read(file.path, file.size)));
      size_ = std::ssize(*whole_);
      return checksum.empty() ? Status() : CompareChecksums(ChecksumOf(*whole_), checksum);
    }
    Open(FIRN_TRY(files.Open(file.path)));
    return checksum.empty() ? Status() : CompareChecksums(FIRN_TRY(ChecksumOf(*object_)), checksum);
  }

  void Open(std::shared_ptr<const storage::ObjectReader> object) {
    object_ = std::move(object);
    size_ = object_->info().size;
  }

  int64_t size() const { return size_; }

  Result<std::string_view> Footer() {
    if (object_) return footer_ = FIRN_TRY(ReadFooterBytes(*object_));
    const std::string_view all = *whole_;
    if (all.size() < 12 || !all.ends_with("PAR1")) return NeedsArrow();
    const size_t length = FromLittleEndian<uint32_t>(all.substr(all.size() - 8));
    if (length > all.size() - 12) return NeedsArrow();
    return all.substr(all.size() - 8 - length, length);
  }

  // The bytes last as long as `owner`.
  Result<std::string_view> Range(int64_t start, int64_t end, std::shared_ptr<const void>& owner) {
    owner = whole_;
    if (whole_) return std::string_view(*whole_).substr(start, end - start);
    const auto room = std::make_shared<RawVector<char>>();
    const std::span out = Refill(*room, end - start);
    FIRN_TRY(object_->ReadAt(start, out));
    owner = room;
    return std::string_view(out);
  }

 private:
  std::shared_ptr<const std::string> whole_;
  std::shared_ptr<const storage::ObjectReader> object_;
  std::string footer_;
  int64_t size_ = 0;
};

namespace {

// The group must have a chunk for each source.
Status OpenChunks(FileBytes& file, const GroupPlace& place, std::span<const LeafSource> sources,
                  int64_t memory, StoredGroup& group) {
  int64_t start = file.size();
  int64_t end = 0;
  for (const LeafSource& source : sources) {
    if (source.column < 0) continue;
    const ChunkPlace& chunk = place.chunks[source.column];
    if (chunk.start < 0 || chunk.size < 0 || chunk.size > file.size() - chunk.start ||
        chunk.codec < 0 || chunk.codec >= std::ssize(kStoredCodecs))
      return NeedsArrow();
    start = std::min(start, chunk.start);
    end = std::max(end, chunk.start + chunk.size);
  }
  if (start > end || end - start > memory / 2) return NeedsArrow();
  const std::string_view bytes = FIRN_TRY(file.Range(start, end, group.bytes));
  int64_t decoding = 0;
  int64_t unpacked = 0;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (sources[i].column < 0) continue;
    const ChunkPlace& chunk = place.chunks[sources[i].column];
    decoding += FIRN_TRY(group.chunks[i].Open(bytes.substr(chunk.start - start, chunk.size),
                                              kStoredCodecs[chunk.codec], chunk.entries));
    unpacked += group.chunks[i].unpacked_bytes();
  }
  if (decoding > memory) return NeedsArrow();
  group.stored_bytes = end - start;
  group.memory_bytes = end - start + static_cast<int64_t>(sources.size() * sizeof(StoredChunk));

  // The writer has one thread for a column, which a column that is most of the work would hold up.
  StoredChunk& largest = *std::ranges::max_element(group.chunks, {}, &StoredChunk::unpacked_bytes);
  const int64_t most = largest.unpacked_bytes();
  if (most < kLeastUnpackedAhead || most * 2 < unpacked || most > memory / 2) return {};
  group.memory_bytes += most;
  return largest.UnpackAll();
}

}  // namespace

RowSlice RowSlice::Of(Batch batch) {
  const int64_t rows = batch->num_rows();
  return {std::move(batch), nullptr, rows};
}

int64_t RowSlice::HeldBytes() const {
  return batch ? table::HeldBytes(*batch) : group->memory_bytes;
}

RowSlice RowSlice::TakeFirst(int64_t count) {
  if (count >= rows) return std::exchange(*this, {});
  rows -= count;
  return {batch ? std::exchange(batch, batch->Slice(count))->Slice(0, count) : nullptr, group,
          count};
}

StoredFiles::StoredFiles(const ReadSchema& target, Origin origin, int64_t memory)
    : target_(target), origin_(origin), memory_(memory) {}

// A group's chunks refer to it, and may wait in a writer until after the readers are gone.
struct StoredFiles::Layout {
  std::vector<Leaf> leaves;
  std::vector<LeafSource> sources;
  size_t columns = 0;
};

std::shared_ptr<const StoredFiles::Layout> StoredFiles::LayoutOf(std::string_view schema,
                                                                 std::string_view footer) {
  const std::scoped_lock lock(mutex_);
  if (const auto known = layouts_.find(schema); known != layouts_.end()) return known->second;
  auto length = static_cast<uint32_t>(footer.size());
  const auto parsed = parquet::FileMetaData::Make(footer.data(), &length);
  std::shared_ptr<const Layout> layout;
  const auto match = origin_ == Origin::kTable ? MatchLeaves : MatchLeavesByName;
  if (auto sources = match(target_, *parsed))
    layout = std::make_shared<Layout>(LeavesOf(target_.schema), *std::move(sources),
                                      parsed->num_columns());
  if (layouts_.size() == kMostLayouts) layouts_.clear();
  return layouts_[std::string(schema)] = layout;
}

Status StoredFiles::ReadGroups(FileBytes& file, const iceberg::ManifestEntry* data,
                               const iceberg::Positions& deleted, const GroupSink& take) {
  const std::string_view footer = FIRN_TRY(file.Footer());

  std::string_view schema;
  int64_t stated_rows = -1;
  std::vector<GroupPlace> places;
  ThriftReader in(footer);
  const auto read_group = [&](int64_t id) {
    if (id == 1) in.List([&] { places.back().chunks.push_back(ReadChunkPlace(in)); });
    if (id == 3) places.back().rows = in.Number();
  };
  in.Struct([&](int64_t id) {
    if (id == 2) schema = in.Raw();
    if (id == 3) stated_rows = in.Number();
    if (id != 4) return;
    in.List([&] {
      places.emplace_back();
      in.Struct(read_group);
    });
  });
  const std::shared_ptr<const Layout> layout = in.ok() ? LayoutOf(schema, footer) : nullptr;
  if (!layout) return NeedsArrow();
  Int128 rows = 0;
  for (const GroupPlace& place : places) {
    if (place.rows < 0 || place.chunks.size() != layout->columns) return NeedsArrow();
    rows += place.rows;
  }
  if (rows != stated_rows || (data != nullptr && rows != data->file.record_count))
    return NeedsArrow();

  const std::vector<Leaf>& leaves = layout->leaves;
  for (int64_t end = 0; const GroupPlace& place : places) {
    const int64_t first = std::exchange(end, end + place.rows);
    if (place.rows == 0) continue;
    const auto group = std::make_shared<StoredGroup>(nullptr, layout, deleted.Within(first, end));
    for (int64_t& row : group->deleted) row -= first;
    group->rows = place.rows;
    group->chunks.reserve(leaves.size());
    for (size_t i = 0; i < leaves.size(); ++i) {
      const LeafSource& source = layout->sources[i];
      StoredChunk& chunk =
          group->chunks.emplace_back(leaves[i], source, place.rows, group->deleted);
      const int32_t id = leaves[i].field->id;
      if (data == nullptr || (id != kRowIdId && id != kLastUpdatedId)) continue;
      if (source.column >= 0 && place.chunks[source.column].nulls != 0) return NeedsArrow();
      if (source.column >= 0 || !data->file.first_row_id) continue;
      chunk.Count(id == kRowIdId ? StoredChunk::Sequence{*data->file.first_row_id + first, 1}
                                 : StoredChunk::Sequence{*data->sequence_number, 0});
    }
    FIRN_TRY(OpenChunks(file, place, layout->sources, memory_, *group));
    group->memory_bytes += std::ssize(group->deleted) * 8;
    FIRN_TRY(take(group));
  }
  return {};
}

Result<int64_t> StoredFiles::Read(const TableFiles& files, const iceberg::ManifestEntry& data,
                                  const iceberg::Positions& deleted, std::string_view checksum,
                                  const RowSink& sink) {
  int64_t done = 0;
  Status sunk;
  const Status read = Catching(ErrorKind::kInvalid, [&]() -> Status {
    if (data.file.format != "PARQUET" || data.file.key_metadata) return NeedsArrow();
    FileBytes file;
    FIRN_TRY(file.Open(files, data.file, checksum, memory_));
    return ReadGroups(file, &data, deleted, [&](std::shared_ptr<StoredGroup> group) {
      done += group->rows;
      const int64_t kept = group->rows - std::ssize(group->deleted);
      return kept == 0 ? Status() : sunk = sink({nullptr, std::move(group), kept});
    });
  });
  FIRN_TRY(sunk);
  // Arrow's reader says what is wrong with a file. A fault of the store is reported at once.
  if (read || read.error().code == kNeedsArrow || Is(read, ErrorKind::kUnsupported) ||
      BlameFile(data.file.path, read.error()).error().code == kUnreadableFile)
    return done;
  return Failure(read.error());
}

Result<bool> StoredFiles::Read(std::shared_ptr<const storage::ObjectReader> file,
                               const RowSink& sink) {
  FileBytes bytes;
  bytes.Open(std::move(file));
  Status sunk;
  const Status read = Catching(ErrorKind::kInvalid, [&] {
    return ReadGroups(bytes, nullptr, {}, [&](std::shared_ptr<StoredGroup> group) {
      const int64_t rows = group->rows;
      return sunk = sink({nullptr, std::move(group), rows});
    });
  });
  FIRN_TRY(sunk);
  return read.has_value();
}

}  // namespace firn::table
