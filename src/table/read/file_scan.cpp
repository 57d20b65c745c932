#include "table/read/file_scan.h"

#include <numeric>

#include <arrow/record_batch.h>

#include "iceberg/pruning.h"
#include "table/read/caching_reader.h"
#include "table/read/row_groups.h"
#include "table/read/row_probe.h"
#include "table/read/row_reader.h"
#include "table/read/watched_object.h"

namespace firn::table {
namespace {

// Rows that are nearer to each other than this are read as one range.
constexpr int64_t kLeastGapRows = 512;
// Past this many in a row group, few of its pages would be left out.
constexpr int64_t kMostListedRows = 4096;
constexpr size_t kFreeProbeRanges = 8;
// A probe stops if it finds more than one range in so many rows, which is about two pages.
constexpr int64_t kRowsPerProbeRange = 32'768;
constexpr size_t kPagesGrowth = 8;

void AppendRow(RowRanges& ranges, int64_t row) {
  const bool is_near = !ranges.empty() && row < ranges.back().end + kLeastGapRows;
  AppendRange(ranges, {is_near ? ranges.back().end : row, row + 1});
}

// Ranges, counted from `group.start`, that hold those of `rows` which are in the group.
RowRanges RangesAround(const iceberg::Positions* rows, RowRange group) {
  RowRanges ranges;
  if (rows == nullptr ||
      rows->CountBelow(group.end) - rows->CountBelow(group.start) > kMostListedRows) {
    AppendRange(ranges, {0, group.size()});
  } else {
    for (const int64_t row : rows->Within(group.start, group.end))
      AppendRow(ranges, row - group.start);
  }
  return ranges;
}

// Without a page index, the first share has all rows.
RowRange RowsOfShare(GroupIndex& index, Share share) {
  const int64_t rows = index.group().num_rows();
  const auto start_of = [&](int number) -> int64_t {
    if (number == 0) return 0;
    if (number == share.count || index.group().num_columns() == 0) return rows;
    const std::vector<GroupIndex::Page>& pages = index.PagesOf(0);
    return pages.empty() ? rows : pages[pages.size() * number / share.count].rows.start;
  };
  return {start_of(share.index), start_of(share.index + 1)};
}

}  // namespace

// Reads one part of a Parquet file. Calls may throw, as Parquet's do.
class FileScan::Reader {
 public:
  Reader(FileScan& scan, const Part& part, const storage::ObjectReader& object,
         const ParquetLayout& layout, const BatchSink& sink)
      : options_(scan.options_),
        probe_credit_(scan.probe_credit_),
        part_(part),
        object_(object),
        layout_(layout),
        sink_(sink) {}

  Status Read() {
    const parquet::FileMetaData& footer = *layout_.footer.metadata;
    std::vector<size_t> groups(footer.num_row_groups());
    std::ranges::iota(groups, 0);
    const auto [index, count] = part_.groups;
    if (const std::optional<ValueOrder>& order = options_.order) {
      iceberg::DataFile metrics;
      groups = order->Rank(groups.size(), [&](size_t i) -> const auto& {
        return metrics = MetricsOf(*footer.RowGroup(static_cast<int>(i)), layout_.columns,
                                   {{order->field_id, order->type}});
      });
    }
    for (size_t i = groups.size() * index / count; i < groups.size() * (index + 1) / count; ++i)
      FIRN_TRY(ReadGroup(static_cast<int>(groups[i])));
    return {};
  }

 private:
  Status ReadGroup(int group) {
    const RowRange in_file{layout_.group_starts[group], layout_.group_starts[group + 1]};
    GroupIndex index(object_, layout_, group);
    iceberg::Expression filter = options_.filter();
    RowRanges left = RangesAround(part_.rows, in_file);
    if (!MayMatch(index.group(), layout_.columns, filter)) left.clear();
    if (options_.whole_groups) filter = {};
    left = index.Narrow(filter, left);
    if (left.empty()) {
      if (part_.pages.index == 0) options_.on_pruned_group();
      return {};
    }
    const RowRange share = RowsOfShare(index, part_.pages);
    left = Intersection(left, {share});

    const TableFiles& files = options_.files;
    const RangeReader stored{object_,
                             layout_,
                             part_.data.file,
                             group,
                             index,
                             {1, options_.memory, files.scratch()},
                             files.store().IsRemote() || files.IsForeign(part_.data.file.path)};
    const CachingReader reader{stored, options_.cache, share};
    const RangeSink pass_on = [&](const Batch& batch, int64_t first) -> Status {
      return sink_(FIRN_TRY(
          LiveRowsOf(batch, options_.target, part_.data, part_.deleted, in_file.start + first)));
    };
    for (size_t pages = 1; !left.empty(); pages *= kPagesGrowth) {
      const RowRanges next = options_.order ? index.FirstPages(*options_.order, left, pages) : left;
      FIRN_TRY(reader.Read(FIRN_TRY(Probe(reader, filter, next)), options_.target, pass_on));
      filter = options_.filter();
      left = index.Narrow(filter, Difference(left, next));
    }
    return {};
  }

  // Narrows `rows` by decoding the filter's columns, for as long as few rows pass.
  Result<RowRanges> Probe(const CachingReader& reader, const iceberg::Expression& filter,
                          const RowRanges& rows) {
    // A filter that narrows may come to pay off.
    if (probe_credit_ <= 0 && !options_.order) return rows;
    RowProbe probe(filter, options_.target.schema);
    const size_t width = probe.columns().fields.size();
    if (width == 0 || width == options_.target.schema.fields.size()) return rows;
    RowRanges passing;
    int64_t probed = 0;
    std::optional<int64_t> stopped_at;
    const auto test = [&](const Batch& batch, int64_t first) -> Status {
      for (const int32_t row : probe.Passing(*batch)) AppendRow(passing, first + row);
      probed += batch->num_rows();
      if (passing.size() <= kFreeProbeRanges + (probed / kRowsPerProbeRange) &&
          RowsIn(passing) <= kMostListedRows + (probed / 4))
        return {};
      stopped_at = first + batch->num_rows();
      return Cancelled("too many rows pass");
    };
    const Status read = reader.Read(rows, WithColumns(options_.target, probe.columns()), test);
    probe_credit_ += stopped_at ? -1 : 1;
    if (stopped_at) {
      // Many small batches would cost more than the rows between them.
      passing = {{passing[0].start, INT64_MAX}};
    } else {
      FIRN_TRY(read);
    }
    return Intersection(rows, passing);
  }

  const Options& options_;
  std::atomic<int>& probe_credit_;
  const Part& part_;
  const storage::ObjectReader& object_;
  const ParquetLayout& layout_;
  const BatchSink& sink_;
};

Status FileScan::Read(const Part& part, const BatchSink& sink) {
  const iceberg::DataFile& file = part.data.file;
  if (file.format != "PARQUET" || file.key_metadata) {
    if (part.groups.index > 0 || part.pages.index > 0) return {};
    return ReadRows(options_.files, part.data, part.deleted, options_.target, options_.memory,
                    sink);
  }
  Status sunk;
  const BatchSink watched = [&](Batch batch) { return sunk = sink(std::move(batch)); };
  WatchedObject object;
  Status read = Catching(ErrorKind::kInvalid, [&]() -> Status {
    const FileCache::File opened = FIRN_TRY(options_.cache.Open(options_.files, part.data));
    object.inner = opened.object;
    return Reader(*this, part, object, *opened.layout, watched).Read();
  });
  FIRN_TRY(sunk);
  if (!object.fault) read = object.fault;
  if (read) return {};
  options_.cache.Forget(options_.files, part.data);
  return BlameFile(file.path, read.error());
}

}  // namespace firn::table
