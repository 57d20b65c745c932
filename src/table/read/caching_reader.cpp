#include "table/read/caching_reader.h"

#include <arrow/array.h>
#include <arrow/record_batch.h>

#include "table/batches/batch_size.h"
#include "table/read/row_groups.h"

namespace firn::table {
namespace {

// One column of the target.
struct ColumnSource {
  std::string key;  // Empty for a column that is never cached.
  std::shared_ptr<const PackedColumn> cached;
  std::shared_ptr<PackedColumn> filling;
};

// Gives `rows`, with the columns that are not cached from `decoded`, whose first row is `first`.
Status GiveRows(RowRange rows, std::span<const ColumnSource> sources, const Batch& decoded,
                int64_t first, int64_t memory, const RangeSink& sink) {
  int64_t row_bytes = 1;
  for (const ColumnSource& each : sources) row_bytes += each.cached ? each.cached->row_bytes() : 0;
  const int64_t most_rows = std::max<int64_t>(BatchBytes(memory) / row_bytes, 1);
  for (RowRange next{rows.start, 0}; next.start < rows.end; next.start = next.end) {
    next.end = std::min(rows.end, next.start + most_rows);
    for (const ColumnSource& each : sources) {
      if (each.cached) next.end = std::min(next.end, each.cached->EndOfPiece(next.start));
    }
    arrow::FieldVector fields;
    arrow::ArrayVector columns;
    for (int i = 0; const ColumnSource& each : sources) {
      columns.push_back(each.cached ? FIRN_TRY(each.cached->Unpack(next))
                                    : decoded->column(i++)->Slice(next.start - first, next.size()));
      fields.push_back(arrow::field("", columns.back()->type()));
    }
    FIRN_TRY(sink(
        arrow::RecordBatch::Make(arrow::schema(std::move(fields)), next.size(), std::move(columns)),
        next.start));
  }
  return {};
}

// Gives up a column for which the cache has no room, or that would take all past `memory`.
Status FillColumns(std::span<ColumnSource> sources, const arrow::RecordBatch& decoded,
                   FileCache& cache, int64_t memory) {
  int i = 0;
  for (ColumnSource& each : sources) {
    if (each.cached) continue;
    const Column column = decoded.column(i++);
    if (!each.filling) continue;
    const int64_t before = each.filling->bytes();
    FIRN_TRY(each.filling->Append(*column));
    memory -= each.filling->bytes();
    cache.CountUse(each.filling->bytes() - before);
    if (memory >= 0 && cache.HasRoom()) continue;
    memory += each.filling->bytes();
    each.filling.reset();
  }
  return {};
}

}  // namespace

Status CachingReader::Read(const RowRanges& rows, const ReadSchema& target,
                           const RangeSink& sink) const {
  if (rows.empty()) return {};
  const bool may_fill = RowsIn(rows) > share.size() / 4 * 3 && cache.HasRoom();
  bool fills = false;
  std::vector<ColumnSource> sources;
  iceberg::Schema missing;
  for (const iceberg::Field& field : target.schema.fields) {
    ColumnSource& source = sources.emplace_back();
    if (LeafStoring(reader.layout.columns, field.id, field.type)) {
      source.key = fmt::format("{} {} {} {} {} {}", reader.layout.id, reader.group, share.start,
                               share.end, field.id, field.type.ToString());
      source.cached = cache.FindColumn(source.key);
    }
    if (source.cached) continue;
    missing.fields.push_back(field);
    if (may_fill && !source.key.empty())
      source.filling = std::make_shared<PackedColumn>(share.start);
    fills = fills || source.filling != nullptr;
  }
  if (!fills && missing.fields.size() == sources.size()) return reader.Read(rows, target, sink);

  const int64_t memory = reader.resources.memory;
  if (missing.fields.empty()) {
    for (const RowRange& range : rows) FIRN_TRY(GiveRows(range, sources, nullptr, 0, memory, sink));
    return {};
  }
  const auto take = [&](const Batch& decoded, int64_t first) -> Status {
    for (const RowRange& range : Intersection(rows, {{first, first + decoded->num_rows()}}))
      FIRN_TRY(GiveRows(range, sources, decoded, first, memory, sink));
    return FillColumns(sources, *decoded, cache, memory / 4);
  };
  FIRN_TRY(
      reader.Read(fills ? RowRanges{share} : rows, WithColumns(target, std::move(missing)), take));
  for (ColumnSource& each : sources) {
    if (each.filling) cache.AddColumn(each.key, std::move(each.filling));
  }
  return {};
}

}  // namespace firn::table
