#include "formats/source.h"

#include "base/text.h"
#include "formats/spool.h"
#include "formats/text_blocks.h"

namespace firn::formats {
namespace {

using namespace std::string_view_literals;

constexpr std::pair<std::string_view, std::string_view> kOtherFormats[] = {
    {"PK\x03\x04", "an Excel workbook or a ZIP archive; save it as CSV, or unpack it"},
    {"\xd0\xcf\x11\xe0", "an Excel workbook; save it as CSV"},
    {"BZh91AY", "packed with bzip2; unpack it, or use gzip or zstd"},
    {"\xfd"
     "7zXZ",
     "packed with xz; unpack it, or use gzip or zstd"},
    {"Obj\x01", "an Avro file; firn loads CSV, TSV, JSON, Parquet and ORC"},
    {"ARROW1\0"sv, "an Arrow file; firn loads CSV, TSV, JSON, Parquet and ORC"},
    {"PARE\x15", "an encrypted Parquet file, which firn cannot read"},
    {"%PDF-", "a PDF document, not a table"},
    {"<?xml", "XML; firn loads CSV, TSV, JSON, Parquet and ORC"},
    {"<!DOCTYPE", "a web page, not a table; see whether its download failed"},
};

// Formats with a footer need the whole file.
Result<Object> Unpacked(const Object& file, const SourceContext& context) {
  ByteStream bytes = FIRN_TRY(ByteStream::Open(file));
  if (!bytes.is_packed()) return file;
  Spool spool(context.resources.scratch);
  FIRN_TRY(spool.Start(""));
  for (std::string piece = FIRN_TRY(bytes.Next(kMiB)); !piece.empty();
       piece = FIRN_TRY(bytes.Next(kMiB))) {
    FIRN_TRY(spool.Append(piece));
    FIRN_TRY(context.progress(0));
  }
  return std::move(spool).Finish()[0].bytes;
}

Result<std::string> FormatOf(const Object& file, std::string_view extension,
                             const SourceContext& context) {
  const std::string start = FIRN_TRY(FIRN_TRY(ByteStream::Open(file)).Next(kKiB));
  for (const auto& [magic, what] : kOtherFormats) {
    if (start.starts_with(magic)) return Unsupported("it is {}", what);
  }
  // A heading may start with those letters too.
  const bool binary = start.contains('\0');
  if (binary && start.starts_with("PAR1")) return "parquet";
  if (binary && start.starts_with("ORC")) return "orc";
  for (const std::string_view named : {"csv", "tsv", "parquet", "orc"}) {
    if (extension == named && !start.empty()) return std::string(named);
  }
  TextBlocks text = FIRN_TRY(TextBlocks::Open(file, context));
  const std::string_view first = Trim(FIRN_TRY(text.Peek(kKiB)));
  const bool json = first.starts_with('{') || first.starts_with('[') || first.starts_with("/*") ||
                    first.starts_with("//") || extension.contains("json");
  return json ? "json" : "csv";
}

}  // namespace

Unchanged UnchangedWithout(const Unchanged& cells, std::span<const int64_t> left_out,
                           int64_t first) {
  Unchanged kept;
  for (const auto& [id, flags] : cells) {
    std::vector<bool>& own = kept[id];
    for (int64_t row = 0; row < std::ssize(flags); ++row) {
      if (!std::ranges::binary_search(left_out, first + row)) own.push_back(flags[row]);
    }
  }
  return kept;
}

Result<std::unique_ptr<Source>> OpenSource(const Object& file, std::string_view name,
                                           SourceContext context) {
  std::string extension = Lower(name);
  for (const std::string_view packing : {".gz", ".gzip", ".zst", ".zstd"}) {
    if (extension.ends_with(packing)) extension.resize(extension.size() - packing.size());
  }
  extension.erase(0, std::min(extension.rfind('.'), extension.size() - 1) + 1);
  std::string format = context.options.format;
  if (format.empty()) format = FIRN_TRY(FormatOf(file, extension, context));
  if (context.options.mode == Mode::kCdc) {
    // A log may start with a tombstone, which is the word null.
    if (format == "csv" && extension != "csv") format = "json";
    if (!format.starts_with("json"))
      return Invalid("--mode=cdc takes Debezium's events in JSON, and not {}", format);
  }
  if (format == "csv" || format == "tsv")
    return CsvSource(file, format == "tsv", std::move(context));
  if (format.starts_with("json")) return JsonSource(file, std::move(context));

  const Object whole = FIRN_TRY(Unpacked(file, context));
  const Resources reading{1, context.resources.memory / 4, context.resources.scratch};
  const auto rows = [whole, orc = format == "orc",
                     reading](const table::BatchSink& sink) -> Status {
    Status sunk;
    const table::BatchSink watched = [&](table::Batch batch) {
      return sunk = sink(std::move(batch));
    };
    const Status read = Catching(ErrorKind::kInvalid, [&] {
      return orc ? table::ReadOrcAsWritten(*whole, reading, watched)
                 : table::ReadParquetAsWritten(*whole, reading, watched);
    });
    FIRN_TRY(sunk);
    return Within(orc ? "it cannot be read as ORC" : "it cannot be read as Parquet", read);
  };
  return TypedSource(rows, std::move(context), format == "orc" ? nullptr : whole);
}

}  // namespace firn::formats
