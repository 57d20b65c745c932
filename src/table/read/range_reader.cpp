#include "table/read/range_reader.h"

#include <deque>

#include <arrow/record_batch.h>

#include "table/batches/batch_stream.h"
#include "table/pages/row_group_reader.h"

namespace firn::table {
namespace {

// It stays in the processor's cache, and reads little past the last page that is needed.
constexpr int64_t kSmallBufferBytes = 64 * kKiB;

// Parquet's readers cannot seek to a page. So they get a view of the file in which each column
// chunk has the wanted pages first, and they are stopped after those.
class ReorderedPages final : public storage::ObjectReader {
 public:
  explicit ReorderedPages(const storage::ObjectReader& file) : file_(file) {}

  // `rows` must start and end where pages do.
  void MoveToFront(std::span<const GroupIndex::Page> pages, const RowRanges& rows) {
    if (pages.empty()) return;
    int64_t at = pages[0].offset;
    for (const bool wanted : {true, false}) {
      std::optional<int64_t> shift;
      for (const GroupIndex::Page& page : pages) {
        const auto range = std::ranges::upper_bound(rows, page.rows.start, {}, &RowRange::end);
        if ((range != rows.end() && range->start <= page.rows.start) != wanted) continue;
        if (std::exchange(shift, page.offset - at) != page.offset - at) shifts_[at] = *shift;
        at += page.bytes;
      }
    }
    shifts_.try_emplace(at, 0);
  }

  const storage::ObjectInfo& info() const override { return file_.info(); }

  Status ReadAt(int64_t offset, std::span<char> out) const override {
    if (offset < 0) return file_.ReadAt(offset, out);
    for (auto next = shifts_.upper_bound(offset); next != shifts_.end(); ++next) {
      const int64_t size = std::min(std::ssize(out), next->first - offset);
      FIRN_TRY(file_.ReadAt(offset + std::prev(next)->second, out.first(size)));
      offset += size;
      out = out.subspan(size);
      if (out.empty()) return {};
    }
    return file_.ReadAt(offset, out);
  }

 private:
  const storage::ObjectReader& file_;
  // From each offset of the view on, how much further on the bytes are in the file.
  std::map<int64_t, int64_t> shifts_{{0, 0}};
};

void AddLeavesOf(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) AddLeavesOf(child, leaves);
}

// The leaves of each top-level column of the file, by its field id.
std::map<int32_t, std::vector<int>> LeavesById(const ParquetLayout& layout,
                                               const ReadSchema& target) {
  std::map<int32_t, std::vector<int>> leaves;
  for (const parquet::arrow::SchemaField& column : layout.columns.schema_fields) {
    int32_t id = FieldIdOf(*column.field);
    if (id < 0 && target.name_mapping) {
      if (const auto* mapped = target.name_mapping->Find(column.field->name()))
        id = mapped->field_id;
    }
    AddLeavesOf(column, leaves[id]);
  }
  return leaves;
}

// The least ranges around `rows` that start and end where pages of all these leaves do.
RowRanges WholePagesAround(const RowRanges& rows, std::span<const int> leaves, GroupIndex& index) {
  std::vector<int64_t> cuts;
  for (const int leaf : leaves) {
    std::vector<int64_t> own;
    for (const GroupIndex::Page& page : index.PagesOf(leaf)) {
      if (leaf == leaves[0] || std::ranges::binary_search(cuts, page.rows.start))
        own.push_back(page.rows.start);
    }
    cuts = std::move(own);
  }
  if (cuts.empty()) cuts.push_back(0);
  cuts.push_back(index.group().num_rows());
  RowRanges around;
  for (const RowRange& range : rows) {
    AppendRange(around, {*std::prev(std::ranges::upper_bound(cuts, range.start)),
                         *std::ranges::lower_bound(cuts, range.end)});
  }
  return around;
}

// Columns that have the same rows in the pages that are read, and so are read together.
struct ColumnSet {
  RowRanges decoded;
  std::vector<size_t> columns;  // In the target.
  std::optional<BatchStream> stream;
  Batch rest;
};

// Gives `rows` out of the decoded ones, in batches that each lie within one range.
Status ReadSet(ParquetFile& file, const Projection& projection, int group, const RowRanges& decoded,
               const RowRanges& rows, const BatchSink& sink) {
  // Where they are among the decoded rows.
  std::deque<RowRange> picks;
  int64_t before = 0;
  for (auto around = decoded.begin(); const RowRange& range : rows) {
    for (; around->end < range.end; ++around) before += around->size();
    picks.push_back({before + range.start - around->start, before + range.end - around->start});
  }
  int64_t end = 0;
  const Status read =
      ReadRowGroup(file, projection, group, true, [&](const Batch& batch) -> Status {
        const int64_t start = std::exchange(end, end + batch->num_rows());
        for (; !picks.empty() && picks[0].start < end; picks.pop_front()) {
          const int64_t from = std::max(start, picks[0].start);
          const int64_t count = std::min(end, picks[0].end) - from;
          FIRN_TRY(sink(count == batch->num_rows() ? batch : batch->Slice(from - start, count)));
          if (picks[0].end > end) break;
        }
        return picks.empty() ? Cancelled("no more rows are wanted") : Status();
      });
  if (picks.empty()) return {};
  FIRN_TRY(read);
  return Invalid("a column ends before its row group");
}

// Puts the sets' columns side by side.
Status ZipSets(std::deque<ColumnSet>& sets, size_t width, const BatchSink& sink) {
  while (true) {
    int64_t rows = INT64_MAX;
    for (ColumnSet& set : sets) {
      while (!set.rest || set.rest->num_rows() == 0) {
        set.rest = FIRN_TRY(set.stream->Next());
        if (!set.rest) return {};
      }
      rows = std::min(rows, set.rest->num_rows());
    }
    arrow::FieldVector fields(width);
    arrow::ArrayVector columns(width);
    for (ColumnSet& set : sets) {
      for (int i = 0; const size_t column : set.columns) {
        fields[column] = set.rest->schema()->field(i);
        columns[column] = set.rest->column(i++)->Slice(0, rows);
      }
      set.rest = set.rest->Slice(rows);
    }
    FIRN_TRY(
        sink(arrow::RecordBatch::Make(arrow::schema(std::move(fields)), rows, std::move(columns))));
  }
}

}  // namespace

ReadSchema WithColumns(const ReadSchema& target, iceberg::Schema columns) {
  std::shared_ptr<arrow::Schema> arrow = ToArrow(columns);
  return {std::move(columns), std::move(arrow),     target.name_mapping,
          target.specs,       target.widened_dates, target.converts};
}

Status RangeReader::Read(const RowRanges& rows, const ReadSchema& target,
                         const RangeSink& sink) const {
  if (rows.empty()) return {};
  const int64_t group_rows = index.group().num_rows();
  const bool is_whole = rows[0].size() == group_rows;
  ReorderedPages view(object);
  std::unique_ptr<ParquetFile> opened;
  std::deque<ColumnSet> sets;
  std::map<int32_t, std::vector<int>> leaves;
  if (!is_whole) leaves = LeavesById(layout, target);
  int64_t most_decoded = 1;
  for (size_t column = 0; column < target.schema.fields.size(); ++column) {
    const std::vector<int>& own = leaves[target.schema.fields[column].id];
    const RowRanges decoded = own.empty() ? rows : WholePagesAround(rows, own, index);
    for (const int leaf : own) view.MoveToFront(index.PagesOf(leaf), decoded);
    const auto set = std::ranges::find(sets, decoded, &ColumnSet::decoded);
    (set == sets.end() ? sets.emplace_back(decoded) : *set).columns.push_back(column);
    most_decoded = std::max(most_decoded, RowsIn(decoded));
  }
  ParsedFooter known = layout.footer;
  if (!is_remote || most_decoded < group_rows / 4) known.buffer_bytes = kSmallBufferBytes;
  opened = FIRN_TRY(
      ParquetFile::Open(AsArrowFile(view), resources, target.schema.fields.size(), {}, known));
  opened->batch_rows = std::min(opened->batch_rows, most_decoded);

  const auto read = [&](const ReadSchema& shape, const ColumnSet& set,
                        const BatchSink& take) -> Status {
    return ReadSet(*opened, FIRN_TRY(Projection::Make(shape, file, *layout.schema)), group,
                   set.decoded, rows, take);
  };
  auto range = rows.begin();
  int64_t next = range->start;
  const BatchSink number = [&](Batch batch) {
    if (next == range->end) next = (++range)->start;
    const int64_t first = std::exchange(next, next + batch->num_rows());
    return sink(std::move(batch), first);
  };
  if (sets.size() == 1) return read(target, sets[0], number);
  for (ColumnSet& set : sets) {
    set.stream.emplace([&](const BatchSink& take) {
      iceberg::Schema own;
      for (const size_t column : set.columns) own.fields.push_back(target.schema.fields[column]);
      return read(WithColumns(target, std::move(own)), set, take);
    });
  }
  const Status zipped = ZipSets(sets, target.schema.fields.size(), number);
  sets.clear();  // Their streams end while `read` is still there.
  return zipped;
}

}  // namespace firn::table
