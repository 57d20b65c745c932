#include "table/file_reader.h"

#include <arrow/record_batch.h>

namespace firn::table {
namespace {

// Keeps a fault of the store, which a library would report as text that cannot be told from a
// damaged file.
class WatchedObject final : public storage::ObjectReader {
 public:
  const storage::ObjectInfo& info() const override { return inner->info(); }

  Status ReadAt(int64_t offset, std::span<char> out) const override {
    if (offset < 0 || offset > info().size - std::ssize(out)) {
      return Invalid("an offset is past its end");
    }
    Status read = inner->ReadAt(offset, out);
    if (!read) fault = read;
    return read;
  }

  std::shared_ptr<storage::ObjectReader> inner;
  mutable Status fault;
};

Status Read(const TableFiles& files, WatchedObject& object, const FileRead& read) {
  const iceberg::DataFile& file = read.file;
  const std::string& recorded = read.scope.checksum;
  if (file.key_metadata) return Invalid("it is encrypted");
  if (file.format == "PARQUET" && file.size <= std::min(read.memory / 4, 16 * kMiB)) {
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

}  // namespace

Failure BlameFile(std::string_view uri, Error error) {
  if (error.kind != ErrorKind::kInvalid && error.kind != ErrorKind::kNotFound &&
      error.kind != ErrorKind::kTooLarge) {
    return Failure(std::move(error));
  }
  return Coded(kUnreadableFile, Invalid("{} cannot be read: {}", uri, error.message));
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
    return Read(files, object, {object, file, target, memory, count, counted});
  });
  FIRN_TRY(sunk);
  if (!object.fault) read = object.fault;
  if (read && rows != file.record_count) read = miscounted;
  return read ? read : BlameFile(file.path, read.error());
}

}  // namespace firn::table
