#include "table/pages/large_pages.h"

#include <fcntl.h>
#include <sys/mman.h>

#include <deque>

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/compression.h>
#include <parquet/column_page.h>
#include <parquet/column_reader.h>
#include <parquet/exception.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>
#include <snappy-sinksource.h>
#include <snappy.h>
#include <zlib.h>

#include "iceberg/avro.h"
#include "storage/scratch.h"
#include "table/pages/page_encoding.h"
#include "table/pages/thrift.h"

namespace firn::table {
namespace {

using parquet::Encoding;
using parquet::PageType;
using PagePtr = std::shared_ptr<parquet::Page>;

constexpr int64_t kLeastLargePage = 2 * kMiB;
constexpr int64_t kSmallPageBytes = 256 * kKiB;
constexpr size_t kSmallPageValues = 16'384;

// A scratch file as memory.
class MappedPage final : public arrow::MutableBuffer {
 public:
  static Result<std::shared_ptr<MappedPage>> Make(const Path& folder, int64_t size) {
    const auto scratch = FIRN_TRY(storage::ScratchFile::Create(folder));
    const File& file = scratch->file();
    // A full disk would otherwise show as a signal.
    errno = posix_fallocate(file.fd(), 0, size);
    void* start = errno != 0
                      ? MAP_FAILED
                      : mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file.fd(), 0);
    if (start == MAP_FAILED) return FileError("write", file.path());
    return std::make_shared<MappedPage>(static_cast<uint8_t*>(start), size);
  }

  using MutableBuffer::MutableBuffer;
  ~MappedPage() override { munmap(mutable_data(), size()); }

  // Takes what has been touched out of the process's memory. The bytes stay as they are.
  void Evict() { madvise(mutable_data(), size(), MADV_DONTNEED); }
};

// A page's stored bytes, piece by piece. Each new piece evicts what the last was unpacked to.
class PackedPieces final : public snappy::Source {
 public:
  PackedPieces(arrow::io::InputStream& stream, int64_t size, MappedPage& out)
      : stream_(stream), left_(size), out_(out) {}

  size_t Available() const override { return left_; }
  const char* Peek(size_t* size) override {
    if (rest_.empty() && left_ > 0) {
      out_.Evict();
      PARQUET_ASSIGN_OR_THROW(piece_, stream_.Read(std::min(left_, 64 * kKiB)));
      if (piece_->size() == 0) throw parquet::ParquetException("a page is cut short");
      crc_ = crc32_z(crc_, piece_->data(), piece_->size());
      rest_ = std::string_view(*piece_);
    }
    *size = rest_.size();
    return rest_.data();
  }
  void Skip(size_t count) override {
    rest_.remove_prefix(count);
    left_ -= static_cast<int64_t>(count);
  }

  void CopyTo(uint8_t* to, size_t count) {
    for (size_t size = 0; count > 0; count -= size) {
      const char* from = Peek(&size);
      size = std::min(size, count);
      to = std::copy_n(from, size, to);
      Skip(size);
    }
  }

  // Unpacks all that is left. False unless that fills `to`.
  bool UnpackTo(std::span<uint8_t> to, arrow::Compression::type kind) {
    size_t size = 0;
    if (kind == arrow::Compression::UNCOMPRESSED) {
      if (Available() != to.size()) return false;
      CopyTo(to.data(), to.size());
      return true;
    }
    if (kind == arrow::Compression::SNAPPY) {
      const char* start = Peek(&size);
      return snappy::GetUncompressedLength(start, size, &size) && size == to.size() &&
             snappy::RawUncompress(this, reinterpret_cast<char*>(to.data()));
    }
    PARQUET_ASSIGN_OR_THROW(const auto codec, arrow::util::Codec::Create(kind));
    const auto unpacker = codec->MakeDecompressor();
    if (!unpacker.ok()) {  // LZ4's blocks can only be unpacked whole.
      std::vector<uint8_t> packed(Available());
      CopyTo(packed.data(), packed.size());
      return codec->Decompress(std::ssize(packed), packed.data(), std::ssize(to), to.data())
                 .ValueOr(-1) == std::ssize(to);
    }
    while (!to.empty() || left_ > 0) {
      if ((*unpacker)->IsFinished()) PARQUET_THROW_NOT_OK((*unpacker)->Reset());
      const auto* from = reinterpret_cast<const uint8_t*>(Peek(&size));
      PARQUET_ASSIGN_OR_THROW(const auto step,
                              (*unpacker)->Decompress(static_cast<int64_t>(size), from,
                                                      std::min(std::ssize(to), kMiB), to.data()));
      if (step.bytes_read == 0 && step.bytes_written == 0) return false;
      Skip(step.bytes_read);
      to = to.subspan(step.bytes_written);
      out_.Evict();
    }
    return true;
  }

  uint32_t crc() const { return static_cast<uint32_t>(crc_); }

 private:
  arrow::io::InputStream& stream_;
  int64_t left_;
  MappedPage& out_;
  std::shared_ptr<arrow::Buffer> piece_;
  std::string_view rest_;
  uLong crc_ = 0;
};

class GivenPages final : public parquet::PageReader {
 public:
  PagePtr NextPage() override {
    if (pages.empty()) return nullptr;
    PagePtr page = std::move(pages.front());
    pages.pop_front();
    return page;
  }
  void set_max_page_header_size(uint32_t /*size*/) override {}

  std::deque<PagePtr> pages;
};

void PutPlainText(std::string_view text, std::string& out) {
  out += LittleEndian(static_cast<uint32_t>(text.size()));
  out += text;
}

// What the column chunks of one file are read with.
struct PageSource {
  std::shared_ptr<arrow::io::RandomAccessFile> input;
  parquet::ReaderProperties properties;
  Resources resources;
  Status* fault;
  std::unique_ptr<parquet::ParquetFileReader> file;
};

// The pages of a chunk of strings. A large page, and each page that uses a large dictionary, is
// decoded value by value and given as small plain pages. The others pass through.
class SmallPages final : public parquet::PageReader {
 public:
  SmallPages(PageSource& source, int group, int column, int64_t largest)
      : source_(source),
        column_(*source.file->metadata()->schema()->Column(column)),
        largest_(largest) {
    const parquet::FileMetaData& footer = *source.file->metadata();
    const auto about = footer.RowGroup(group);
    const auto chunk = about->ColumnChunk(column);
    stream_ = OpenChunk(source.input, *chunk, source.properties);
    codec_ = chunk->compression();
    values_left_ = chunk->num_values();
    is_always_packed_ = footer.writer_version().VersionLt(
        parquet::ApplicationVersion::PARQUET_CPP_10353_FIXED_VERSION());
    usual_ = Open(stream_, values_left_, codec_, source.properties, column_, is_always_packed_);
  }

  PagePtr NextPage() override {
    while (!values_ || !values_->HasNext()) {
      values_.reset();
      mapped_.reset();
      if (values_left_ <= 0) return nullptr;
      PagePtr page = UnpackedSize(*stream_) > largest_ ? MapPage() : nullptr;
      if (!page) page = usual_->NextPage();
      const auto* data = dynamic_cast<const parquet::DataPage*>(page.get());
      if (data == nullptr && !mapped_) return page;
      if (data == nullptr) {
        KeepDictionary(static_cast<const parquet::DictionaryPage&>(*page).num_values());
        continue;
      }
      values_left_ -= data->num_values();
      gives_indices_ = dictionary_ && UsesDictionary(data->encoding());
      if (!mapped_ && !gives_indices_) return page;
      auto given = std::make_unique<GivenPages>();
      given->pages = {page};
      if (gives_indices_) given->pages.push_front(indices_page_);
      values_ = std::static_pointer_cast<parquet::ByteArrayReader>(
          parquet::ColumnReader::Make(&column_, std::move(given)));
    }
    return EncodeSome();
  }

  void set_max_page_header_size(uint32_t size) override { usual_->set_max_page_header_size(size); }

 private:
  // Null, with the stream where it was, for a page that is left to Parquet's reader.
  PagePtr MapPage() {
    PARQUET_ASSIGN_OR_THROW(const std::string_view start, stream_->Peek(4 * kMiB));
    std::string_view rest = start;
    const std::optional<PageHeader> header = PageHeader::Take(rest);
    if (!header) return nullptr;
    const auto encoding = [](int32_t number) {
      return static_cast<Encoding::type>(std::min<int32_t>(number, Encoding::UNKNOWN));
    };
    const int64_t size = header->unpacked;
    const int64_t levels = int64_t{header->definition_bytes} + header->repetition_bytes;
    if (header->type == PageType::INDEX_PAGE || header->HasIndices() ||
        levels >= std::min(header->unpacked, header->packed))
      return nullptr;

    PARQUET_THROW_NOT_OK(stream_->Advance(std::ssize(start) - std::ssize(rest)));
    const auto made = MappedPage::Make(source_.resources.scratch, size);
    if (!made) {
      // No fault of that folder may count as one of the file.
      *source_.fault = Unavailable("{}", made.error().message);
      throw parquet::ParquetException(made.error().message);
    }
    mapped_ = *made;
    const std::span<uint8_t> out(mapped_->mutable_data(), size);
    const bool is_packed = is_always_packed_ || header->is_packed;
    PackedPieces packed(*stream_, header->packed, *mapped_);
    packed.CopyTo(out.data(), levels);
    if (!packed.UnpackTo(out.subspan(levels),
                         is_packed ? codec_ : arrow::Compression::UNCOMPRESSED) ||
        (header->crc && *header->crc != packed.crc()))
      throw parquet::ParquetException("a page is damaged");

    if (header->type == PageType::DICTIONARY_PAGE)
      return std::make_shared<parquet::DictionaryPage>(mapped_, header->entries, Encoding::PLAIN);
    if (header->type == PageType::DATA_PAGE) {
      return std::make_shared<parquet::DataPageV1>(
          mapped_, header->entries, encoding(header->encoding),
          encoding(header->definition_encoding), encoding(header->repetition_encoding), size);
    }
    return std::make_shared<parquet::DataPageV2>(
        mapped_, header->entries, header->nulls, header->rows, encoding(header->encoding),
        header->definition_bytes, header->repetition_bytes, size);
  }

  // Parquet's decoder would copy the dictionary. It gets one whose entries are their own indices.
  void KeepDictionary(int32_t count) {
    if (dictionary_) throw parquet::ParquetException("a column has two dictionaries");
    dictionary_ = std::move(mapped_);
    std::string indices;
    std::string_view rest(*dictionary_);
    for (size_t evicted_at = rest.size(); std::ssize(entries_) < count;) {
      if (rest.size() < 4 || FromLittleEndian<uint32_t>(rest) > rest.size() - 4)
        throw parquet::ParquetException("a dictionary is cut short");
      PutPlainText(LittleEndian(static_cast<uint32_t>(entries_.size())), indices);
      entries_.push_back(rest.substr(4, FromLittleEndian<uint32_t>(rest)));
      rest.remove_prefix(4 + entries_.back().size());
      if (std::cmp_less(evicted_at - rest.size(), kMiB)) continue;
      dictionary_->Evict();
      evicted_at = rest.size();
    }
    indices_page_ = std::make_shared<parquet::DictionaryPage>(
        arrow::Buffer::FromString(std::move(indices)), count, Encoding::PLAIN);
  }

  PagePtr EncodeSome() {
    std::vector<uint32_t> repetitions;
    std::vector<uint32_t> definitions;
    std::string texts;
    while (std::ssize(texts) < kSmallPageBytes && definitions.size() < kSmallPageValues &&
           values_->HasNext()) {
      int16_t definition = 0;
      int16_t repetition = 0;
      parquet::ByteArray value;
      int64_t present = 0;
      if (values_->ReadBatch(1, &definition, &repetition, &value, &present) != 1)
        throw parquet::ParquetException("a page is cut short");
      definitions.push_back(definition);
      repetitions.push_back(repetition);
      if (present == 0) continue;
      const std::string_view text(value);
      PutPlainText(gives_indices_ ? entries_[FromLittleEndian<uint32_t>(text)] : text, texts);
    }
    (gives_indices_ ? dictionary_ : mapped_)->Evict();
    std::string bytes;
    for (const auto& [levels, most] : {std::pair(&repetitions, column_.max_repetition_level()),
                                       std::pair(&definitions, column_.max_definition_level())}) {
      if (most == 0) continue;
      RawVector<char> runs;
      PutRunsAndBits(*levels, std::bit_width(static_cast<uint16_t>(most)), runs);
      PutPlainText({runs.data(), runs.size()}, bytes);
    }
    bytes += texts;
    const auto buffer = arrow::Buffer::FromString(std::move(bytes));
    return std::make_shared<parquet::DataPageV1>(buffer, static_cast<int32_t>(definitions.size()),
                                                 Encoding::PLAIN, Encoding::RLE, Encoding::RLE,
                                                 buffer->size());
  }

  PageSource& source_;
  const parquet::ColumnDescriptor& column_;
  const int64_t largest_;
  std::shared_ptr<arrow::io::InputStream> stream_;
  arrow::Compression::type codec_;
  bool is_always_packed_;
  int64_t values_left_;
  std::unique_ptr<parquet::PageReader> usual_;  // It reads the same stream.

  std::shared_ptr<MappedPage> dictionary_;
  std::vector<std::string_view> entries_;
  PagePtr indices_page_;

  // The page that is being given out in parts.
  std::shared_ptr<MappedPage> mapped_;
  std::shared_ptr<parquet::ByteArrayReader> values_;
  bool gives_indices_ = false;
};

// 0 for a chunk that has no strings.
int64_t TextBytesOf(const parquet::RowGroupMetaData& group, int column) {
  if (group.schema()->Column(column)->physical_type() != parquet::Type::BYTE_ARRAY) return 0;
  const auto chunk = group.ColumnChunk(column);
  return chunk->crypto_metadata() ? 0 : chunk->total_uncompressed_size();
}

class GroupOfSmallPages final : public parquet::RowGroupReader::Contents {
 public:
  GroupOfSmallPages(PageSource& source, int group)
      : source_(source), group_(group), inner_(source.file->RowGroup(group)) {}

  std::unique_ptr<parquet::PageReader> GetColumnPageReader(int column) override {
    if (const int64_t bytes = TextBytesOf(*metadata(), column); bytes > kLeastLargePage) {
      const int64_t largest = LargestPage(*metadata(), source_.resources.memory);
      if (bytes > largest) return std::make_unique<SmallPages>(source_, group_, column, largest);
    }
    return inner_->GetColumnPageReader(column);
  }
  const parquet::RowGroupMetaData* metadata() const override { return inner_->metadata(); }
  const parquet::ReaderProperties* properties() const override { return &source_.properties; }

 private:
  PageSource& source_;
  const int group_;
  const std::shared_ptr<parquet::RowGroupReader> inner_;
};

class FileOfSmallPages final : public parquet::ParquetFileReader::Contents {
 public:
  explicit FileOfSmallPages(PageSource source) : source_(std::move(source)) {}

  std::shared_ptr<parquet::RowGroupReader> GetRowGroup(int group) override {
    return std::make_shared<parquet::RowGroupReader>(
        std::make_unique<GroupOfSmallPages>(source_, group));
  }
  void Close() override { source_.file->Close(); }
  std::shared_ptr<parquet::FileMetaData> metadata() const override {
    return source_.file->metadata();
  }
  std::shared_ptr<parquet::PageIndexReader> GetPageIndexReader() override {
    return source_.file->GetPageIndexReader();
  }
  parquet::BloomFilterReader& GetBloomFilterReader() override {
    return source_.file->GetBloomFilterReader();
  }

 private:
  PageSource source_;
};

}  // namespace

int64_t LargestPage(const parquet::RowGroupMetaData& group, int64_t memory) {
  int64_t large_chunks = 0;
  int64_t largest = 0;
  for (int column = 0; column < group.num_columns(); ++column) {
    const int64_t bytes = TextBytesOf(group, column);
    large_chunks += bytes > kLeastLargePage ? 1 : 0;
    largest = std::max(largest, bytes);
  }
  return std::min(largest, std::max(memory / std::max<int64_t>(large_chunks, 2), kLeastLargePage));
}

std::shared_ptr<arrow::io::InputStream> OpenChunk(
    const std::shared_ptr<arrow::io::RandomAccessFile>& file,
    const parquet::ColumnChunkMetaData& chunk, parquet::ReaderProperties properties) {
  int64_t start = chunk.data_page_offset();
  if (chunk.has_dictionary_page() && chunk.dictionary_page_offset() > 0)
    start = std::min(start, chunk.dictionary_page_offset());
  const int64_t length = chunk.total_compressed_size();
  PARQUET_ASSIGN_OR_THROW(const int64_t size, file->GetSize());
  if (start < 0 || length <= 0 || length > size - start)
    throw parquet::ParquetException("a column lies outside the file");
  return properties.GetStream(file, start, length);
}

int64_t UnpackedSize(arrow::io::InputStream& stream) {
  PARQUET_ASSIGN_OR_THROW(const std::string_view header, stream.Peek(16));
  if (header.size() < 4 || header[0] != '\x15' || header[2] != '\x15') return 0;
  return iceberg::avro::Decoder(header.substr(3)).Long();
}

std::unique_ptr<parquet::ParquetFileReader> OpenWithSmallPages(
    const std::shared_ptr<arrow::io::RandomAccessFile>& input,
    const parquet::ReaderProperties& properties, const Resources& resources, Status& fault,
    std::shared_ptr<parquet::FileMetaData> footer) {
  auto file = parquet::ParquetFileReader::Open(input, properties, std::move(footer));
  if (resources.scratch.empty()) return file;
  auto reader = std::make_unique<parquet::ParquetFileReader>();
  reader->Open(std::make_unique<FileOfSmallPages>(
      PageSource{input, properties, resources, &fault, std::move(file)}));
  return reader;
}

}  // namespace firn::table
