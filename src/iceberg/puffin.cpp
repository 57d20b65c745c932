#include "iceberg/puffin.h"

#include <zstd.h>

#include "base/version.h"

namespace firn::iceberg {
namespace {

constexpr std::string_view kPuffinMagic = "PFA1";
constexpr int32_t kRowPositionId = 2147483645;

}  // namespace

PuffinWriter::PuffinWriter() : bytes_(kPuffinMagic) {}

int64_t PuffinWriter::Add(std::string_view blob, JsonObject description) {
  const int64_t offset = std::ssize(bytes_);
  description["offset"] = offset;
  description["length"] = blob.size();
  blobs_.emplace_back(std::move(description));
  bytes_ += blob;
  return offset;
}

std::string PuffinWriter::Finish() && {
  JsonObject footer;
  footer["blobs"] = std::move(blobs_);
  footer["properties"].emplace_object()["created-by"] = fmt::format("firn {}", Version());
  const std::string text = Serialize(footer);
  bytes_ +=
      fmt::format("{0}{1}{2}{3}{0}", kPuffinMagic, text,
                  LittleEndian(static_cast<uint32_t>(text.size())), LittleEndian(uint32_t{0}));
  return std::move(bytes_);
}

Result<PuffinFooter> ReadPuffinFooter(std::string_view file) {
  constexpr size_t kTailBytes = 12;  // The footer's length, flags and the magic.
  if (file.size() < kTailBytes || !file.ends_with(kPuffinMagic))
    return Invalid("it is no Puffin file");
  const size_t end = file.size() - kTailBytes;
  if ((file[end + 4] & 1) != 0) return PuffinFooter();
  const size_t size = FromLittleEndian<uint32_t>(file.substr(end));
  if (size > end) return Invalid("its footer is cut short");
  Json json = FIRN_TRY(ParseJson(file.substr(end - size, size)));
  if (!FIRN_TRY(Member(json, "blobs"))->is_array()) return Invalid("its footer lists no blobs");
  return PuffinFooter{std::move(json), end - size, size};
}

Result<std::string> ReadPuffinBlob(std::string_view file, const Json& description, size_t limit) {
  const int64_t offset = FIRN_TRY(Get<int64_t>(description, "offset"));
  const int64_t length = FIRN_TRY(Get<int64_t>(description, "length"));
  if (offset < 0 || length < 0 || length > std::ssize(file) - offset)
    return Invalid("a blob reaches past the end of the file");
  const std::string_view stored = file.substr(offset, length);
  const std::string codec = FIRN_TRY(GetOr<std::string>(description, "compression-codec", ""));
  if (codec.empty()) return std::string(stored);
  if (codec != "zstd") return Invalid("firn does not read blobs in the codec '{}'", codec);
  std::string blob(limit, '\0');
  const size_t size = ZSTD_decompress(blob.data(), blob.size(), stored.data(), stored.size());
  if (ZSTD_isError(size) != 0) return Invalid("a blob is damaged or too large");
  blob.resize(size);
  return blob;
}

VectorFile EncodeVectorFile(const DataFile& data, const Positions& deleted) {
  const std::string blob = deleted.ToDeletionVector();
  DataFile entry{.content = Content::kPositionDeletes,
                 .format = "PUFFIN",
                 .spec_id = data.spec_id,
                 .partition = data.partition,
                 .record_count = deleted.CountBelow(INT64_MAX),
                 .referenced_data_file = data.path,
                 .content_size = blob.size()};
  PuffinWriter writer;
  // The snapshot is not known yet, which the spec spells as -1.
  entry.content_offset = writer.Add(
      blob, {{"type", "deletion-vector-v1"},
             {"fields", JsonArray(1, kRowPositionId)},
             {"snapshot-id", -1},
             {"sequence-number", -1},
             {"properties", JsonObject{{"referenced-data-file", data.path},
                                       {"cardinality", std::to_string(entry.record_count)}}}});
  std::string bytes = std::move(writer).Finish();
  entry.size = std::ssize(bytes);
  return {std::move(bytes), std::move(entry)};
}

}  // namespace firn::iceberg
