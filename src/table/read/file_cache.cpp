#include "table/read/file_cache.h"

#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include "table/read/watched_object.h"

namespace firn::table {
namespace {

constexpr int64_t kCachedBlockBytes = kMiB;
// Up to this size, one request for the whole file is quicker than one for each column.
constexpr int64_t kWholeFileBytes = 8 * kMiB;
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
                                                        int64_t rows, int64_t id) {
  const auto file = FIRN_TRY(ParquetFile::Open(AsArrowFile(object), {}, 1));
  auto layout = std::make_shared<ParquetLayout>();
  layout->id = id;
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

}  // namespace

// Reads through the cache's blocks. Its version is unique in the cache, and names those.
class FileCache::RemoteObject final : public storage::ObjectReader {
 public:
  using Fetch = std::function<Result<std::string>(int64_t offset, int64_t size)>;

  RemoteObject(FileCache& cache, int64_t size, int64_t block_bytes, Fetch fetch)
      : cache_(cache),
        info_{.size = size, .version = std::to_string(++cache.opened_)},
        block_bytes_(block_bytes),
        fetch_(std::move(fetch)) {}

  const storage::ObjectInfo& info() const override { return info_; }

  Status ReadAt(int64_t offset, std::span<char> out) const override {
    const int64_t end = offset + std::ssize(out);
    for (int64_t start = offset - (offset % block_bytes_); start < end;) {
      const std::shared_ptr<const Content> known = cache_.Find(KeyAt(start));
      const std::string fetched = known ? "" : FIRN_TRY(FetchMissing(start, end));
      const std::string& bytes = known ? known->block : fetched;
      const int64_t from = std::max(start, offset);
      bytes.copy(out.data() + (from - offset), end - from, from - start);
      start += std::ssize(bytes);
    }
    return {};
  }

 private:
  std::string KeyAt(int64_t start) const { return fmt::format("{} {}", info_.version, start); }

  // Takes the run of missing blocks that begins at `start` in one request.
  Result<std::string> FetchMissing(int64_t start, int64_t end) const {
    int64_t stop = start + block_bytes_;
    while (stop < end && !cache_.Find(KeyAt(stop))) stop += block_bytes_;
    std::string bytes = FIRN_TRY(fetch_(start, std::min(stop, info_.size) - start));
    for (int64_t at = 0; at < std::ssize(bytes); at += block_bytes_) {
      const auto content = std::make_shared<const Content>(bytes.substr(at, block_bytes_), nullptr,
                                                           cache_.query_.load());
      cache_.contents_.Put(KeyAt(start + at), content, std::ssize(content->block) + kKiB);
    }
    cache_.CountUse(std::ssize(bytes));
    return bytes;
  }

  FileCache& cache_;
  const storage::ObjectInfo info_;
  const int64_t block_bytes_;
  const Fetch fetch_;
};

Result<std::shared_ptr<storage::ObjectReader>> FileCache::OpenRemote(
    const TableFiles& files, const iceberg::ManifestEntry& data) {
  const std::string key = EntryKey(files, data);
  if (const auto known = remote_.Get(key)) return *known;
  const iceberg::DataFile& file = data.file;
  std::shared_ptr<storage::ObjectReader> object;
  if (file.size > 0 && file.size <= std::min(kWholeFileBytes, contents_.capacity() / 16)) {
    const auto fetch = [files, path = file.path](int64_t, int64_t size) -> Result<std::string> {
      std::string bytes = FIRN_TRY(files.Read(path, size));
      FIRN_TRY(CompareSizes(std::ssize(bytes), size));
      return bytes;
    };
    object = std::make_shared<RemoteObject>(*this, file.size, file.size, fetch);
  } else {
    const std::shared_ptr<storage::ObjectReader> stored = FIRN_TRY(files.Open(file.path));
    const auto fetch = [stored](int64_t offset, int64_t size) -> Result<std::string> {
      std::string bytes(size, '\0');
      FIRN_TRY(stored->ReadAt(offset, bytes));
      return bytes;
    };
    object = std::make_shared<RemoteObject>(*this, stored->info().size, kCachedBlockBytes, fetch);
  }
  remote_.Put(key, std::make_shared<const std::shared_ptr<storage::ObjectReader>>(object),
              kOpenObjectBytes);
  return object;
}

Result<FileCache::File> FileCache::Open(const TableFiles& files,
                                        const iceberg::ManifestEntry& data) {
  // A file that was imported in place is another system's, which may replace it at any time.
  const bool is_kept = files.store().IsRemote() && !files.IsForeign(data.file.path);
  WatchedObject object;
  object.inner = FIRN_TRY(is_kept ? OpenRemote(files, data) : files.Open(data.file.path));
  const std::string key = fmt::format("{} {}", object.info().version, EntryKey(files, data));
  if (auto known = layouts_.Get(key)) return File{object.inner, std::move(known)};
  const auto layout = Catching(
      ErrorKind::kInvalid, [&] { return ReadLayout(object, data.file.record_count, ++opened_); });
  FIRN_TRY(object.fault);
  const int64_t bytes = FIRN_TRY(layout)->footer.metadata->size();
  layouts_.Put(key, *layout, (bytes + kKiB) * kParsedBytesPerByte);
  return File{object.inner, *layout};
}

void FileCache::BeginQuery() {
  ++query_;
  used_by_query_ = 0;
}

std::shared_ptr<const FileCache::Content> FileCache::Find(const std::string& key) {
  std::shared_ptr<const Content> known = contents_.Get(key);
  if (known && known->last_query.exchange(query_) != query_)
    CountUse(known->column ? known->column->bytes() : std::ssize(known->block));
  return known;
}

std::shared_ptr<const PackedColumn> FileCache::FindColumn(const std::string& key) {
  const std::shared_ptr<const Content> known = Find(key);
  return known ? known->column : nullptr;
}

void FileCache::AddColumn(const std::string& key, std::shared_ptr<const PackedColumn> column) {
  const int64_t bytes = column->bytes() + kKiB;
  contents_.Put(key, std::make_shared<const Content>("", std::move(column), query_.load()), bytes);
}

void FileCache::Forget(const TableFiles& files, const iceberg::ManifestEntry& data) {
  remote_.Erase(EntryKey(files, data));
}

}  // namespace firn::table
