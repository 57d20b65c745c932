// A folder of Parquet files, partitioned as Hive does it, or as a Hive catalog declares.

#include <algorithm>
#include <ranges>

#include "base/units.h"
#include "iceberg/value_text.h"
#include "imports/file_shape.h"

namespace firn::imports {
namespace {

using iceberg::TypeId;

constexpr std::string_view kHiveNull = "__HIVE_DEFAULT_PARTITION__";
// People leave these beside their data.
constexpr std::string_view kNotData[] = {".crc", ".html", ".log", ".md",  ".py",
                                         ".sql", ".txt",  ".yml", ".yaml"};

struct Listing {
  std::vector<SourceFile> files;
  std::vector<std::string> names;                // Of the partition columns.
  std::vector<std::vector<std::string>> values;  // For each file.
};

bool IsHidden(std::string_view segment) {
  if (segment == "." || segment == "..") return false;  // In an S3 key.
  return segment.starts_with('.') || segment.ends_with("$folder$") ||
         (segment.starts_with('_') && !segment.contains('='));
}

// Read as plain files, a table would bring back the rows that it has deleted.
Status RefuseTables(const Job& job, std::string_view uri) {
  for (const std::string_view mark : {"/_delta_log/", "/.hoodie/", "/snapshot/snapshot-",
                                      ".metadata.json", "/_spark_metadata/"}) {
    if (!uri.contains(mark) || job.request.format == "parquet") continue;
    // The files of a log that is not hidden would be taken too, and are not Parquet.
    return Invalid(
        "{} belongs to a table's log, which says which files count; import that table's own "
        "folder{}",
        uri,
        IsHidden(mark.substr(1)) && mark.starts_with('/')
            ? ", or give --format parquet to take every file"
            : "");
  }
  return {};
}

Result<std::vector<SourceFile>> DataFilesIn(const Job& job, const std::string& folder) {
  std::vector<SourceFile> files;
  std::vector<std::string> skipped;
  std::vector<std::string> hidden;
  for (const storage::ObjectInfo& object : FIRN_TRY(job.ListData(folder))) {
    const std::string uri = folder + '/' + object.key;
    FIRN_TRY(RefuseTables(job, uri));
    if (std::ranges::any_of(Split(object.key, '/'), IsHidden)) {
      if (uri.ends_with(".parquet")) hidden.push_back(uri);
      continue;
    }
    const auto has_ending = [&](std::string_view end) { return Lower(uri).ends_with(end); };
    if (object.size == 0 || std::ranges::any_of(kNotData, has_ending)) {
      skipped.push_back(uri);
    } else {
      files.push_back({uri, object.size, fmt::format("{}", object.modified_ms)});
    }
  }
  if (!skipped.empty()) {
    job.Note(fmt::format("passed over {} with no rows to give, such as {}",
                         Count(std::ssize(skipped), "file"), skipped[0]));
  }
  if (!hidden.empty()) {
    job.Note(fmt::format("passed over {} under names that start with _ or ., such as {}",
                         Count(std::ssize(hidden), "Parquet file"), hidden[0]));
  }
  return files;
}

std::string Unescaped(std::string_view text) {
  std::string plain = PercentDecode(text, Plus::kLiteral).value_or(std::string(text));
  return IsUtf8(plain) ? plain : std::string(text);
}

Result<Listing> ListByNames(const Job& job) {
  const std::string& root = job.source.uri;
  if (const std::string table = job.access.TableAbove(root);
      !table.empty() && job.request.format != "parquet") {
    return Invalid(
        "it is part of the table in {}, whose log says which files count; import that, or give "
        "--format parquet to take every file",
        table);
  }
  Listing listing{FIRN_TRY(DataFilesIn(job, root))};
  if (listing.files.empty()) {
    if (const auto file = job.access.Open(root))
      return Listing{
          {{root, (*file)->info().size, fmt::format("{}", (*file)->info().modified_ms)}}, {}, {{}}};
    // Rather than take an unmounted disk for a table that was emptied.
    return NotFound("the server finds no Parquet files and no table in {}", root);
  }
  for (const SourceFile& file : listing.files) {
    std::vector<std::string> names;
    std::vector<std::string>& values = listing.values.emplace_back();
    const auto segments = Split(std::string_view(file.uri).substr(root.size() + 1), '/');
    for (const std::string_view segment : std::span(segments).first(segments.size() - 1)) {
      const auto [name, value] = Cut(segment, '=');
      if (name.empty() || name == segment) continue;
      names.push_back(Unescaped(name));
      values.push_back(Unescaped(value));
    }
    if (listing.values.size() == 1) listing.names = names;
    if (names != listing.names) {
      return Invalid("{} and {} lie in folders that name different columns; import them apart",
                     listing.files[0].uri, file.uri);
    }
  }
  return listing;
}

Result<Listing> ListDeclared(const Job& job) {
  Listing listing{.names = job.source.declared->partition_by};
  for (const auto& [folder, values] : job.source.partitions) {
    if (values.size() != listing.names.size())
      return Invalid("the partition in {} has too few or too many values", folder);
    FIRN_TRY(job.access.Trust(folder));
    for (SourceFile& file : FIRN_TRY(DataFilesIn(job, FIRN_TRY(storage::NormalUri(folder))))) {
      listing.files.push_back(std::move(file));
      listing.values.push_back(values);
    }
  }
  std::set<std::string_view> seen;
  for (const SourceFile& file : listing.files) {
    if (!seen.insert(file.uri).second)
      return Unsupported("{} is in the folders of two partitions", file.uri);
  }
  if (!listing.files.empty()) return listing;
  if (!job.live.empty()) return NotFound("its folders have no files any more");
  job.Note("its folders have no files, so the table is empty");
  return listing;
}

// The first type in which each value is spelled just as its folder has it, so 007 stays text.
iceberg::Type InferType(const Listing& listing, size_t column) {
  for (const TypeId id : {TypeId::kLong, TypeId::kDate, TypeId::kBoolean}) {
    bool has_value = false;
    const auto fits = [&](const std::vector<std::string>& values) {
      if (values[column] == kHiveNull) return true;
      const auto value = iceberg::ParseValue({id}, values[column]);
      has_value = true;
      return value && iceberg::ToText({id}, *value) == values[column];
    };
    if (std::ranges::all_of(listing.values, fits) && has_value) return {id};
  }
  return {TypeId::kString};
}

Status AddPartitionColumns(const Job& job, const Listing& listing, Shape& shape) {
  for (const auto& [name, type] : job.request.types) {
    if (!std::ranges::contains(listing.names, name))
      return Invalid("--type is for the columns in folders' names, and '{}' is not one", name);
  }
  shape.partition_by = listing.names;
  for (size_t i = 0; i < listing.names.size(); ++i) {
    const std::string& name = listing.names[i];
    const auto given = job.request.types.find(name);
    if (const Column* known = shape.Find(name)) {
      if (given == job.request.types.end() || FIRN_TRY(ParseSqlType(given->second)) == known->type)
        continue;
      return Invalid("column '{}' is a {} already, in the table or in its files", name,
                     known->type.ToString());
    }
    shape.columns.push_back(NewColumn(name, given == job.request.types.end()
                                                ? InferType(listing, i)
                                                : FIRN_TRY(ParseSqlType(given->second))));
  }
  return {};
}

Result<iceberg::Value> ValueOf(const Job& job, const SourceFile& file, const Column& column,
                               const std::string& text) {
  if (text == kHiveNull) return iceberg::Value();
  Result<iceberg::Value> value = job.PartitionValue(column.type, text);
  if (!job.table || job.Has(file) || job.source.declared ||
      job.request.types.contains(column.name) || column.type.IsZoned())
    return value;
  // The type was inferred from the folders of that time.
  if (value && (column.type.id != TypeId::kLong || iceberg::ToText(column.type, *value) == text))
    return value;
  return Invalid(
      "'{}' is not a value of type {} as the other folders spell them; rename the folder, or "
      "import the table anew",
      text, column.type.ToString());
}

// The catalog says which columns there are. Files know better what kind of timestamp they hold.
void Refine(std::vector<Column>& declared, std::span<const Column> found) {
  for (Column& column : declared) {
    const Column* stored = FindByName(found, column.name, [](auto&) { return false; });
    if (stored == nullptr) continue;
    if (column.type.id == TypeId::kTimestamp && stored->type.IsMoment() &&
        stored->type.id != TypeId::kDate)
      column.type = stored->type;
    column.hint = stored->hint;
    Refine(column.children, stored->children);
  }
}

}  // namespace

Result<History> ReadFolder(const Job& job) {
  Listing listing = FIRN_TRY(job.source.declared ? ListDeclared(job) : ListByNames(job));
  Version version{DigestOfFiles(listing.files), job.context.clock.NowMs()};
  if (job.IsAt(version.position)) return History();
  Shape shape = FIRN_TRY(ShapeOfFiles(job, listing.files));
  if (job.source.declared) {
    const Shape found = std::exchange(shape, *job.source.declared);
    Refine(shape.columns, found.columns);
  }
  FIRN_TRY(AddPartitionColumns(job, listing, shape));
  for (auto&& [file, values] : std::views::zip(listing.files, listing.values)) {
    for (const auto& [name, text] : std::views::zip(listing.names, values)) {
      file.partition.push_back(FIRN_TRY(Within(fmt::format("{}: column '{}'", file.uri, name),
                                               ValueOf(job, file, *shape.Find(name), text))));
    }
  }
  version.shape = std::make_shared<Shape>(std::move(shape));
  version.added = std::move(listing.files);
  return History{"", {std::move(version)}};
}

}  // namespace firn::imports
