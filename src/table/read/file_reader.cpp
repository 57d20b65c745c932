#include "table/read/file_reader.h"

#include <algorithm>
#include <ranges>

#include <arrow/record_batch.h>
#include <parquet/metadata.h>

#include "base/units.h"
#include "table/read/parquet_footer.h"
#include "table/read/watched_object.h"

namespace firn::table {
namespace {

Status Read(const TableFiles& files, WatchedObject& object, const FileRead& read) {
  const iceberg::DataFile& file = read.file;
  const std::string& recorded = read.scope.checksum;
  if (file.key_metadata) return Invalid("it is encrypted");
  if (file.format == "PARQUET" && file.size <= std::min(read.resources.memory / 4, 16 * kMiB)) {
    // One request, where reading column by column would make many.
    Result<std::string> bytes = files.Read(file.path, file.size);
    if (Is(bytes, ErrorKind::kTooLarge)) return Invalid("it is larger than its manifest says");
    if (bytes && !recorded.empty()) FIRN_TRY(CompareChecksums(ChecksumOf(*bytes), recorded));
    return ReadParquet(read, FIRN_TRY(std::move(bytes)));
  }
  object.inner = FIRN_TRY(files.Open(file.path));
  if (!recorded.empty()) FIRN_TRY(CompareChecksums(FIRN_TRY(ChecksumOf(object)), recorded));
  if (file.format == "PARQUET") return ReadParquet(read, std::nullopt);
  if (file.format == "ORC") return ReadOrc(read);
  if (file.format == "AVRO") return ReadAvro(read);
  return Invalid("firn reads Parquet, ORC and Avro");
}

// kUnsupported where firn cannot tell.
Result<int64_t> StoredRows(const storage::ObjectReader& object, const iceberg::DataFile& file) {
  if (file.key_metadata || file.IsVector()) return Unsupported("it has no rows that firn can read");
  if (file.format == "PARQUET") {
    const std::string footer = FIRN_TRY(ReadFooterBytes(object));
    auto length = static_cast<uint32_t>(footer.size());
    return CountRows(*parquet::FileMetaData::Make(footer.data(), &length), object.info().size);
  }
  constexpr int64_t kReaderBytes = 16 * kMiB;
  const ReadSchema no_columns{{}, ToArrow(iceberg::Schema()), iceberg::NameMapping()};
  int64_t rows = 0;
  const BatchSink count = [&](const Batch& batch) {
    rows += batch->num_rows();
    return Status();
  };
  const FileRead read{object, file, no_columns, {1, kReaderBytes}, count};
  FIRN_TRY(file.format == "ORC" ? ReadOrc(read) : ReadAvro(read));
  return rows;
}

}  // namespace

Status CompareSizes(int64_t found, int64_t stated) {
  if (found == stated) return {};
  return Invalid("it has {}, but the table's metadata says {}", Count(found, "byte"),
                 WithCommas(stated));
}

Failure BlameFile(std::string_view uri, Error error) {
  if (error.kind != ErrorKind::kInvalid && error.kind != ErrorKind::kNotFound &&
      error.kind != ErrorKind::kTooLarge) {
    return Failure(std::move(error));
  }
  return Coded(kUnreadableFile,
               Invalid("{} cannot be read: {}", Message::Naming(Mention::Kind::kFile, uri), error));
}

Status CompareWithEntry(std::shared_ptr<storage::ObjectReader> object,
                        const iceberg::DataFile& file) {
  FIRN_TRY(CompareSizes(object->info().size, file.size));
  WatchedObject watched;
  watched.inner = std::move(object);
  const Result<int64_t> rows =
      Catching(ErrorKind::kInvalid, [&] { return StoredRows(watched, file); });
  FIRN_TRY(watched.fault);
  if (Is(rows, ErrorKind::kUnsupported) || FIRN_TRY(rows) == file.record_count) return {};
  return Invalid("it has {}, but its manifest says {}", Count(*rows, "row"),
                 WithCommas(file.record_count));
}

Status ConfirmEntry(const TableFiles& files, const iceberg::DataFile& file) {
  const Status same = files.Open(file.path).and_then(
      [&](const auto& object) { return CompareWithEntry(object, file); });
  return same ? same : BlameFile(file.path, same.error());
}

bool HasPlausibleCount(const iceberg::DataFile& file) {
  return file.record_count > 0 &&
         (file.value_counts.empty() ||
          std::ranges::contains(std::views::values(file.value_counts), file.record_count));
}

Status ReadDataFile(const TableFiles& files, const iceberg::DataFile& file,
                    const ReadSchema& target, int64_t memory, const BatchSink& sink,
                    const ReadScope& scope) {
  const Failure miscounted =
      Invalid("it does not hold the {} rows that its manifest says", file.record_count);
  int64_t rows = 0;
  Status sunk;
  const BatchSink count = [&](Batch batch) -> Status {
    rows += batch->num_rows();
    if (rows > file.record_count) return miscounted;
    return sunk = sink(std::move(batch));
  };
  ReadScope counted = scope;
  counted.on_skip = [&](int64_t skipped, bool pruned) {
    rows += skipped;
    if (scope.on_skip) scope.on_skip(skipped, pruned);
  };
  WatchedObject object;
  Status read = Catching(ErrorKind::kInvalid, [&] {
    return Read(files, object,
                {object, file, target, {1, memory, files.scratch()}, count, counted});
  });
  FIRN_TRY(sunk);
  if (!object.fault) read = object.fault;
  if (read && rows != file.record_count) read = miscounted;
  return read ? read : BlameFile(file.path, read.error());
}

}  // namespace firn::table
