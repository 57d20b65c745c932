#include "table/read/file_cache.h"

#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "table/read/watched_object.h"

namespace firn::table {
namespace {

constexpr int64_t kCachedBlockBytes = kMiB;
// Up to this size, one request for the whole file is quicker than one for each column.
constexpr int64_t kWholeFileBytes = 8 * kMiB;
constexpr int64_t kEntryBytes = kKiB;
constexpr int64_t kOpenObjectBytes = 2 * kKiB;
constexpr int64_t kParsedBytesPerByte = 10;

// A path can be written again only after its file has left the table, and only another snapshot can
// then add it.
std::string EntryKey(const TableFiles& files, const iceberg::ManifestEntry& data) {
  return fmt::format("{} {} {} {} {} {}", files.table_id(), data.snapshot_id.value_or(0),
                     data.file_sequence_number.value_or(0), data.file.size, data.file.record_count,
                     data.file.path);
}

Result<std::shared_ptr<const ParquetLayout>> ReadLayout(const storage::ObjectReader& object,
                                                        int64_t rows, std::string id) {
  const auto file = FIRN_TRY(ParquetFile::Open(AsArrowFile(object), {}, 1));
  auto layout = std::make_shared<ParquetLayout>();
  layout->id = std::move(id);
  layout->footer = {file->reader->parquet_reader()->metadata(), file->row_bytes};
  const parquet::FileMetaData& footer = *layout->footer.metadata;
  FIRN_TRY(FromArrow(file->reader->GetSchema(&layout->schema)));
  FIRN_TRY(FromArrow(parquet::arrow::SchemaManifest::Make(
      footer.schema(), nullptr, file->reader->properties(), &layout->columns)));
  std::vector<int64_t>& starts = layout->group_starts = {0};
  for (int group = 0; group < footer.num_row_groups(); ++group) {
    const int64_t more = footer.RowGroup(group)->num_rows();
    if (more < 0 || more > rows - starts.back()) break;
    starts.push_back(starts.back() + more);
  }
  if (std::ssize(starts) <= footer.num_row_groups() || starts.back() != rows)
    return Invalid("it does not hold the {} rows that its manifest says", rows);
  return layout;
}

Result<std::string> ReadRange(const storage::ObjectReader& object, int64_t offset, int64_t size) {
  std::string bytes(size, '\0');
  FIRN_TRY(object.ReadAt(offset, bytes));
  return bytes;
}

}  // namespace

template <class T>
std::shared_ptr<const T> FileCache::Find(const std::string& key) {
  const std::shared_ptr<const Entry> known = entries_.Get(key);
  if (!known) return nullptr;
  if (known->last_query.exchange(query_) != query_) CountUse(known->bytes);
  return std::static_pointer_cast<const T>(known->value);
}

void FileCache::Add(const std::string& key, std::shared_ptr<const void> value, int64_t bytes) {
  bytes += kEntryBytes;
  entries_.Put(key, std::make_shared<const Entry>(std::move(value), bytes, query_.load()), bytes);
  CountUse(bytes);
}

// Reads through the cache's blocks, which its version names.
class FileCache::RemoteObject final : public storage::ObjectReader {
 public:
  using Fetch = std::function<Result<std::string>(int64_t offset, int64_t size)>;

  RemoteObject(FileCache& cache, int64_t size, std::string version, Fetch fetch)
      : cache_(cache),
        info_{.size = size, .version = std::move(version)},
        block_bytes_(cache.BlockBytesFor(size)),
        fetch_(std::move(fetch)) {}

  const storage::ObjectInfo& info() const override { return info_; }

  Status ReadAt(int64_t offset, std::span<char> out) const override {
    const int64_t end = offset + std::ssize(out);
    for (int64_t start = offset - (offset % block_bytes_); start < end;) {
      const auto block = cache_.Find<std::string>(KeyAt(start));
      const std::string fetched = block ? "" : FIRN_TRY(FetchMissing(start, end));
      const std::string& bytes = block ? *block : fetched;
      const int64_t from = std::max(start, offset);
      bytes.copy(out.data() + (from - offset), end - from, from - start);
      start += std::ssize(bytes);
    }
    return {};
  }

 private:
  std::string KeyAt(int64_t start) const {
    return fmt::format("block {} {}", start, info_.version);
  }

  // Takes the run of missing blocks that begins at `start` in one request.
  Result<std::string> FetchMissing(int64_t start, int64_t end) const {
    int64_t stop = start + block_bytes_;
    while (stop < end && !cache_.Find<std::string>(KeyAt(stop))) stop += block_bytes_;
    std::string bytes = FIRN_TRY(fetch_(start, std::min(stop, info_.size) - start));
    for (int64_t at = 0; at < std::ssize(bytes); at += block_bytes_) {
      const auto block = std::make_shared<const std::string>(bytes, at, block_bytes_);
      cache_.Add(KeyAt(start + at), block, std::ssize(*block));
    }
    return bytes;
  }

  FileCache& cache_;
  const storage::ObjectInfo info_;
  const int64_t block_bytes_;
  const Fetch fetch_;
};

int64_t FileCache::BlockBytesFor(int64_t file_bytes) const {
  const bool is_small = file_bytes <= std::min(kWholeFileBytes, entries_.capacity() / 16);
  return is_small && file_bytes > 0 ? file_bytes : kCachedBlockBytes;
}

Result<FileCache::ObjectPtr> FileCache::OpenRemote(const TableFiles& files,
                                                   const iceberg::ManifestEntry& data) {
  const std::string key = "object " + EntryKey(files, data);
  if (const auto known = Find<ObjectPtr>(key)) return *known;
  const std::string& path = data.file.path;
  int64_t file_bytes = data.file.size;
  RemoteObject::Fetch fetch = [files, path](int64_t, int64_t size) -> Result<std::string> {
    std::string bytes = FIRN_TRY(files.Read(path, size));
    FIRN_TRY(CompareSizes(std::ssize(bytes), size));
    return bytes;
  };
  if (BlockBytesFor(file_bytes) != file_bytes) {
    ObjectPtr stored = FIRN_TRY(files.Open(path));
    file_bytes = stored->info().size;
    fetch = [files, path, stored](int64_t offset, int64_t size) -> Result<std::string> {
      if (Result<std::string> bytes = ReadRange(*stored, offset, size)) return bytes;
      // A change of its storage class may have given the same bytes another version.
      const ObjectPtr again = FIRN_TRY(files.Open(path));
      FIRN_TRY(CompareSizes(again->info().size, stored->info().size));
      return ReadRange(*again, offset, size);
    };
  }
  ObjectPtr object =
      std::make_shared<RemoteObject>(*this, file_bytes, std::to_string(++opened_), fetch);
  Add(key, std::make_shared<const ObjectPtr>(object), kOpenObjectBytes);
  return object;
}

// A file that was imported in place is another system's, which may replace it at any time. So each
// query asks for its version.
Result<FileCache::ObjectPtr> FileCache::OpenForeign(const TableFiles& files,
                                                    const iceberg::ManifestEntry& data) {
  ObjectPtr stored = FIRN_TRY(files.Open(data.file.path));
  if (!data.file.path.starts_with("s3")) return stored;
  const storage::ObjectInfo& info = stored->info();
  return std::make_shared<RemoteObject>(
      *this, info.size, fmt::format("{} {} {}", info.version, info.size, EntryKey(files, data)),
      [stored](int64_t offset, int64_t size) { return ReadRange(*stored, offset, size); });
}

Result<FileCache::File> FileCache::Open(const TableFiles& files,
                                        const iceberg::ManifestEntry& data) {
  WatchedObject object;
  if (files.IsForeign(data.file.path)) {
    object.inner = FIRN_TRY(OpenForeign(files, data));
  } else {
    object.inner =
        FIRN_TRY(files.store().IsRemote() ? OpenRemote(files, data) : files.Open(data.file.path));
  }
  const std::string key = fmt::format("layout {} {}", object.info().version, EntryKey(files, data));
  if (auto known = Find<ParquetLayout>(key)) return File{object.inner, std::move(known)};
  const auto layout = Catching(ErrorKind::kInvalid,
                               [&] { return ReadLayout(object, data.file.record_count, key); });
  FIRN_TRY(object.fault);
  const int64_t bytes = FIRN_TRY(layout)->footer.metadata->size();
  Add(key, *layout, (bytes + kKiB) * kParsedBytesPerByte);
  return File{object.inner, *layout};
}

void FileCache::Forget(const TableFiles& files, const iceberg::ManifestEntry& data) {
  entries_.Erase("object " + EntryKey(files, data));
}

std::shared_ptr<const PackedColumn> FileCache::FindColumn(const std::string& key) {
  return Find<PackedColumn>("column " + key);
}

void FileCache::AddColumn(const std::string& key, std::shared_ptr<const PackedColumn> column) {
  const int64_t bytes = column->bytes();
  Add("column " + key, std::move(column), bytes);
  CountUse(-bytes);
}

void FileCache::BeginQuery() {
  ++query_;
  used_by_query_ = 0;
}

}  // namespace firn::table
