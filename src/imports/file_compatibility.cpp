#include "imports/file_compatibility.h"

#include <algorithm>
#include <ranges>

#include "base/units.h"
#include "table/read/projection.h"
#include "table/settings.h"

namespace firn::imports {
namespace {

using iceberg::NameMapping;
using iceberg::TypeId;

void AddMetrics(const Column& column, const table::FileColumn& stored, iceberg::DataFile& entry) {
  entry.column_sizes.emplace_back(column.id, stored.size);
  entry.value_counts.emplace_back(column.id, stored.values);
  if (stored.nulls) entry.null_counts.emplace_back(column.id, *stored.nulls);
  if (iceberg::IsNull(stored.lower) || !iceberg::Fits(column.type, stored.lower) ||
      !iceberg::Fits(column.type, stored.upper))
    return;
  std::string lower = iceberg::ToBytes(column.type, stored.lower);
  std::optional<std::string> upper = iceberg::ToBytes(column.type, stored.upper);
  if (column.type.id == TypeId::kString || column.type.id == TypeId::kBinary) {
    const size_t length = table::MetricsMode().bound_length;
    lower = iceberg::CutLowerBound(column.type, lower, length);
    upper = iceberg::CutUpperBound(column.type, *upper, length);
  }
  entry.lower_bounds.emplace_back(column.id, std::move(lower));
  if (upper) entry.upper_bounds.emplace_back(column.id, *std::move(upper));
}

// The columns at one depth: of the table, of the shape that the file was written with, and of it.
struct FitLevel {
  std::span<const Column> wanted;
  std::span<const Column> written;
  std::span<const table::FileColumn> stored;
  NameMapping& names;
  NameMapping& meaning;
  std::string path;
  bool has_metrics = true;
};

struct Walk {
  const table::FileColumn* MeantBySource(const FitLevel& level, const Column& written) const {
    if (by_id && has_ids && written.id >= 0) {
      if (const table::FileColumn* found = table::SeenByIceberg(level.stored, written.id, nullptr))
        return found;
    }
    return FindByName(level.stored, written.physical, [&](const std::string& name) {
      return std::ranges::contains(level.written, name, &Column::physical);
    });
  }

  void Misfit(std::string why) {
    if (fit.misfit.empty()) fit.misfit = std::move(why);
  }

  Status Check(const FitLevel& level) {
    for (const Column& column : level.wanted) {
      const std::string name = level.path + column.name;
      const auto written = std::ranges::find(level.written, column.id, &Column::id);
      const table::FileColumn* meant =
          written == level.written.end() ? nullptr : MeantBySource(level, *written);
      NameMapping& names =
          *std::ranges::find(level.names.fields, column.id, &NameMapping::field_id);
      if (meant != nullptr && !has_ids && level.names.Find(meant->name) == nullptr)
        names.names.push_back(meant->name);
      if (meant != table::SeenByIceberg(level.stored, column.id, has_ids ? nullptr : &level.names))
        Misfit(fmt::format("its names or field ids do not lead Iceberg to column '{}'", name));
      if (meant == nullptr) {
        if (column.required) return Invalid("it lacks the column '{}', which is NOT NULL", name);
        continue;
      }
      NameMapping& meaning =
          level.meaning.fields.emplace_back(column.id, std::vector<std::string>{meant->name});
      if (has_rows && !table::CanConvert(meant->type, column.type)) {
        return Invalid(
            "its column '{}' is stored as {}, which cannot be read or converted as the source's "
            "{}; "
            "write the file again, or correct the source's type",
            name, meant->type.ToString(), column.type.ToString());
      }
      if (!meant->oddity.empty() || !table::ReadsAs(meant->type, column.type)) {
        const std::string stored = meant->oddity.empty() ? meant->type.ToString() : meant->oddity;
        Misfit(fmt::format("its column '{}' is stored as {}, which not every engine reads as {}",
                           name, meant->type.id == TypeId::kUnknown ? "null" : stored,
                           column.type.ToString()));
      } else if (level.has_metrics && !column.type.IsNested()) {
        AddMetrics(column, *meant, fit.entry);
      }
      if (meant->is_int96 && converts) Misfit("it has INT96");
      if (meant->type.id != column.type.id) continue;
      FIRN_TRY(Check({column.children, written->children, meant->children, names, meaning,
                      name + '.', level.has_metrics && column.type.id == TypeId::kStruct}));
    }
    return {};
  }

  FileCompatibility& fit;
  bool has_ids;
  bool by_id;
  bool converts;
  bool has_rows;
};

bool HasInt96(std::span<const table::FileColumn> columns) {
  return std::ranges::any_of(
      columns, [](const auto& each) { return each.is_int96 || HasInt96(each.children); });
}

// Some engines take such a column from the file, and others from the partition.
Status CheckPartition(const table::Footer& footer, const SourceFile& file, const Shape& shape,
                      const NameMapping& meaning) {
  for (const auto& [name, value] : std::views::zip(shape.partition_by, file.partition)) {
    const table::FileColumn* stored =
        table::SeenByIceberg(footer.columns, shape.Find(name)->id, &meaning);
    if (stored == nullptr || footer.rows == 0) continue;
    const bool is_bounded = !iceberg::IsNull(stored->lower);
    const bool differs =
        iceberg::IsNull(value)
            ? is_bounded
            : stored->nulls > 0 ||
                  (is_bounded && (stored->lower != value || stored->upper != value));
    if (differs) return Invalid("its column '{}' has other values than its partition says", name);
  }
  return {};
}

}  // namespace

Result<FileCompatibility> FileCompatibility::Of(const table::Footer& footer, const SourceFile& file,
                                                const Shape& shape, NameMapping& names,
                                                bool converts) {
  if (footer.size != file.size || footer.rows != file.rows.value_or(footer.rows)) {
    return Invalid("it has {} in {}, but the source says {} in {}", Count(footer.rows, "row"),
                   Count(footer.size, "byte"), WithCommas(file.rows.value_or(footer.rows)),
                   WithCommas(file.size));
  }
  FileCompatibility fit{{.partition = file.partition,
                         .record_count = footer.rows,
                         .size = footer.size,
                         .split_offsets = footer.split_offsets}};
  fit.odd_hint_at = footer.odd_hint_at;
  Walk walk{fit, footer.HasAnyId(), shape.by_id, converts, footer.rows > 0};
  // Java then reads the others as null.
  if (walk.has_ids && !footer.HasAllIds()) walk.Misfit("only some of its columns have field ids");
  FIRN_TRY(walk.Check({shape.columns, (file.shape ? *file.shape : shape).columns, footer.columns,
                       names, fit.meaning}));
  FIRN_TRY(CheckPartition(footer, file, shape, fit.meaning));
  return fit;
}

Status CheckMoments(const iceberg::Schema& schema, const iceberg::DataFile& found,
                    const std::function<Result<Job::FooterPtr>()>& read_footer, bool is_converted) {
  // As days from 1970: the Gregorian calendar's first, 1900's, and those that nanoseconds reach.
  constexpr int64_t kGregorian = -141'427;
  constexpr int64_t kStandardZones = -25'567;
  constexpr int64_t kMostInNanos = 106'750;
  std::map<int32_t, iceberg::Type> moments;
  iceberg::ForEachField(schema.fields, [&](const iceberg::Field& field) {
    const TypeId id = field.type.id;
    if (id == TypeId::kDate || id == TypeId::kTimestamp || id == TypeId::kTimestampTz)
      moments[field.id] = field.type;
  });
  for (const auto& [id, type] : moments) {
    const std::string* lower = iceberg::FindMetric(found.lower_bounds, id);
    const std::string* upper = iceberg::FindMetric(found.upper_bounds, id);
    if (lower == nullptr || upper == nullptr) continue;
    const bool is_date = type.id == TypeId::kDate;
    const int64_t unit = is_date ? 1 : iceberg::kMicrosPerDay;
    const int64_t first = std::get<int64_t>(FIRN_TRY(iceberg::FromBytes(type, *lower))) / unit;
    const int64_t last = std::get<int64_t>(FIRN_TRY(iceberg::FromBytes(type, *upper))) / unit;
    const bool is_early = first < (is_date ? kGregorian : kStandardZones);
    const bool is_far = !is_date && (first < -kMostInNanos || last > kMostInNanos);
    if (!is_early && !is_far) continue;
    const Job::FooterPtr footer = FIRN_TRY(read_footer());
    const bool is_int96 = type.IsZoned() && HasInt96(footer->columns);
    if (is_early && (is_int96 ? footer->has_old_int96_calendar : footer->has_old_calendar)) {
      return Unsupported(
          "column '{}' has early dates in Spark's legacy calendar, which Iceberg's readers would "
          "shift; write the file again with Spark's rebase modes set to CORRECTED",
          schema.NameOf(id));
    }
    if (is_far && is_int96 && !is_converted) {
      return Unsupported(
          "column '{}' is INT96 with times outside the years 1678 to 2262, which PyIceberg reads "
          "as others; --convert rewrites such files",
          schema.NameOf(id));
    }
  }
  return {};
}

}  // namespace firn::imports
