#include <set>

#include <arrow/array.h>
#include <arrow/c/bridge.h>
#include <arrow/record_batch.h>
#include <duckdb/catalog/catalog.hpp>
#include <duckdb/common/serializer/deserializer.hpp>
#include <duckdb/common/serializer/serializer.hpp>
#include <duckdb/execution/partition_info.hpp>
#include <duckdb/function/table/arrow.hpp>
#include <duckdb/parser/expression/constant_expression.hpp>
#include <duckdb/parser/expression/function_expression.hpp>
#include <duckdb/parser/parsed_data/create_table_function_info.hpp>
#include <duckdb/parser/tableref/table_function_ref.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/filter/constant_filter.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <duckdb/planner/table_filter_state.hpp>
#include <duckdb/storage/table/column_segment.hpp>

#include "base/text.h"
#include "engine/scan_plans.h"
#include "engine/vectors.h"
#include "table/batches/batch_stream.h"

namespace firn::engine {
namespace {

using duckdb::ClientContext;
using duckdb::column_t;
using duckdb::FunctionData;
using duckdb::idx_t;
using table::FromArrow;
using Op = iceberg::Expression::Op;

// DuckDB numbers the columns that `*` leaves out from the top of the range.
constexpr column_t kFirstHidden = (column_t{1} << 63) + 1000;

// DuckDB has no zoned time with nanoseconds, and would cut them off.
void Unzone(iceberg::Type& type) {
  if (type.id == iceberg::TypeId::kTimestampTzNs) type.id = iceberg::TypeId::kTimestampNs;
  for (iceberg::Field& field : type.fields) Unzone(field.type);
}

// SQL would take the one for the other.
Status CheckCases(std::span<const iceberg::Field> fields) {
  std::set<std::string> seen;
  for (const iceberg::Field& field : fields) {
    if (!seen.insert(Lower(field.name)).second)
      return Unsupported(
          "two columns are called '{}' but for their case, which SQL cannot tell apart; rename one "
          "with `firn table alter`",
          field.name);
    FIRN_TRY(CheckCases(field.type.fields));
  }
  return {};
}

struct Shared : duckdb::GlobalTableFunctionState {
  idx_t MaxThreads() const override { return std::max<size_t>(parts, 1); }

  Reading::ReadPart read;
  size_t parts = 0;
  std::atomic<size_t> next_part = 0;
};

// What one thread of a scan has.
struct Lane : duckdb::LocalTableFunctionState {
  // Rows that a join above would drop.
  struct JoinFilter {
    idx_t column;
    const duckdb::TableFilter* filter;
    Owned<duckdb::TableFilterState> state;
  };

  // Nothing for the column that DuckDB asks for when it wants none.
  std::vector<std::optional<ColumnVectors>> columns;
  std::vector<JoinFilter> filters;
  size_t part = 0;
  idx_t batch_rows = 0;
  idx_t rows_done = 0;  // Of the batch.
  std::optional<table::BatchStream> stream;
};

Scans::Entry& EntryAt(uintptr_t address) { return *std::bit_cast<Scans::Entry*>(address); }

// SQL has no way to write a pointer, so only Scans::Refer can make this call.
Owned<FunctionData> Bind(ClientContext& context, duckdb::TableFunctionBindInput& input,
                         duckdb::vector<duckdb::LogicalType>& types,
                         duckdb::vector<std::string>& names) {
  if (input.inputs[0].IsNull())
    throw duckdb::PermissionException("name a table, as in sales.orders");
  auto bound = duckdb::make_uniq<BoundScan>(context, EntryAt(input.inputs[0].GetPointer()));
  types = bound->columns->GetTypes();
  names = bound->columns->GetNames();
  types.resize(bound->shown());
  names.resize(bound->shown());
  return bound;
}

duckdb::virtual_column_map_t HiddenColumns(ClientContext&,
                                           duckdb::optional_ptr<FunctionData> data) {
  const BoundScan& bound = data->Cast<BoundScan>();
  duckdb::virtual_column_map_t columns;
  columns.emplace(duckdb::COLUMN_IDENTIFIER_EMPTY,
                  duckdb::TableColumn("", duckdb::LogicalType::BOOLEAN));
  for (size_t i = bound.shown(); i < bound.width(); ++i) {
    columns.emplace(
        kFirstHidden + i - bound.shown(),
        duckdb::TableColumn(bound.columns->GetNames()[i], bound.columns->GetTypes()[i]));
  }
  return columns;
}

// The conditions stay in the plan. A narrowed scan is a new entry, since DuckDB takes scans that
// serialise alike for the same, and may run one for both.
void Narrow(ClientContext&, duckdb::LogicalGet& get, FunctionData* data,
            duckdb::vector<Owned<duckdb::Expression>>& conditions) {
  if (conditions.empty()) return;
  auto& bound = data->Cast<BoundScan>();
  const iceberg::Schema& schema = bound.scan->relation->schema();
  const std::vector<const iceberg::Field*> columns = bound.FieldsOf(get.GetColumnIds());
  std::vector<iceberg::Expression> filters{bound.scan->filter};
  for (const auto& condition : conditions)
    filters.push_back(ToFilter(*condition, schema, columns, bound.scan->owner->is_in_utc()));
  bound.scan =
      &bound.scan->owner->Add(bound.scan->relation, iceberg::Join(Op::kAnd, std::move(filters)));
}

Owned<duckdb::BaseStatistics> StatisticsOf(ClientContext&, const FunctionData* data, column_t id) {
  const auto& bound = data->Cast<BoundScan>();
  if (id >= bound.shown()) return nullptr;
  const ColumnFacts facts = bound.reading().FactsOf(id);
  const duckdb::LogicalType& type = bound.columns->GetTypes()[id];
  if (type.IsNested()) return nullptr;
  duckdb::BaseStatistics statistics = duckdb::BaseStatistics::CreateUnknown(type);
  if (!facts.may_have_null) statistics.Set(duckdb::StatsInfo::CANNOT_HAVE_NULL_VALUES);
  if (!iceberg::IsNull(facts.lower) && !iceberg::IsNull(facts.upper)) {
    duckdb::NumericStats::SetMin(statistics, FromValue(facts.lower, type).value());
    duckdb::NumericStats::SetMax(statistics, FromValue(facts.upper, type).value());
  }
  statistics.SetDistinctCount(facts.distinct_values);
  return statistics.ToUnique();
}

Hints HintsFor(const BoundScan& bound, const duckdb::TableFunctionInitInput& input) {
  if (!input.filters && !bound.top) return {};
  const iceberg::Schema& schema = bound.scan->relation->schema();
  const auto translate = [&schema, is_in_utc = bound.scan->owner->is_in_utc(),
                          fields = bound.FieldsOf(input.column_indexes)](
                             size_t column, const duckdb::TableFilter& filter) {
    const duckdb::BoundColumnRefExpression reference(duckdb::LogicalType::ANY, {0, column});
    return ToFilter(*filter.ToExpression(reference), schema, fields, is_in_utc);
  };
  std::vector<iceberg::Expression> of_joins;
  if (input.filters) {
    for (const auto& [column, filter] : input.filters->filters)
      of_joins.push_back(translate(column, *filter));
  }
  iceberg::Expression joined = iceberg::Join(Op::kAnd, std::move(of_joins));
  const size_t at = bound.top ? bound.PositionOf(input.column_ids[bound.top->column]) : SIZE_MAX;
  if (at >= bound.shown()) return {.filter = [joined] { return joined; }};

  const iceberg::Expression is_null{
      .op = Op::kIsNull, .field_id = schema.fields[at].id, .type = schema.fields[at].type};
  const auto filter = [joined, translate, is_null, top = *bound.top] {
    iceberg::Expression better = translate(top.column, duckdb::DynamicFilter(top.threshold));
    if (top.nulls_first) better = iceberg::Join(Op::kOr, {std::move(better), is_null});
    return iceberg::Join(Op::kAnd, {joined, std::move(better)});
  };
  return {filter, Hints::Order{is_null.field_id, bound.top->descending}};
}

Owned<duckdb::GlobalTableFunctionState> Start(ClientContext&,
                                              duckdb::TableFunctionInitInput& input) {
  const auto& bound = input.bind_data->Cast<BoundScan>();
  auto shared = duckdb::make_uniq<Shared>();
  std::vector<size_t> wanted;
  for (const column_t id : input.column_ids) {
    if (bound.PositionOf(id) < bound.width()) wanted.push_back(bound.PositionOf(id));
  }
  shared->parts = bound.reading().parts();
  shared->read = bound.scan->owner->Must(bound.reading().Open(wanted, HintsFor(bound, input)));
  return shared;
}

Owned<duckdb::LocalTableFunctionState> StartLane(duckdb::ExecutionContext& context,
                                                 duckdb::TableFunctionInitInput& input,
                                                 duckdb::GlobalTableFunctionState* state) {
  const auto& bound = input.bind_data->Cast<BoundScan>();
  ClientContext& client = context.client;
  auto lane = duckdb::make_uniq<Lane>();
  for (const column_t id : input.column_ids) {
    std::optional<ColumnVectors>& column = lane->columns.emplace_back();
    if (bound.PositionOf(id) < bound.width())
      column.emplace(client, *bound.columns->GetColumns().at(bound.PositionOf(id)));
  }
  if (input.filters) {
    for (const auto& [column, filter] : input.filters->filters) {
      lane->filters.push_back(
          {column, filter.get(), duckdb::TableFilterState::Initialize(client, *filter)});
    }
  }
  auto& shared = state->Cast<Shared>();
  lane->stream.emplace([&shared, read = shared.read, &part = lane->part,
                        &client](const table::BatchSink& sink) -> Status {
    for (size_t next = 0; !client.interrupted && (next = shared.next_part++) < shared.parts;) {
      part = next;
      FIRN_TRY(read(part, sink));
    }
    return {};
  });
  return lane;
}

// False when there are no more.
Result<bool> NextBatch(Lane& lane) {
  const table::Batch batch = FIRN_TRY(lane.stream->Next());
  if (!batch) return false;
  for (int i = 0; std::optional<ColumnVectors>& column : lane.columns) {
    if (column) FIRN_TRY(column->SetArray(batch->column(i++)));
  }
  lane.batch_rows = batch->num_rows();
  lane.rows_done = 0;
  return true;
}

// Gives those of the batch's rows from `offset` on that pass the joins' filters.
void FillChunk(Lane& lane, idx_t offset, idx_t count, duckdb::DataChunk& output) {
  const auto fill = [&](idx_t column) {
    if (lane.columns[column]) {
      lane.columns[column]->Fill(offset, count, output.data[column]);
    } else {
      output.data[column].Reference(duckdb::Value(duckdb::LogicalType::BOOLEAN));
    }
  };
  duckdb::SelectionVector passed;
  idx_t passing = count;
  for (const auto& [column, filter, state] : lane.filters) {
    fill(column);
    duckdb::UnifiedVectorFormat values;
    output.data[column].ToUnifiedFormat(count, values);
    duckdb::ColumnSegment::FilterSelection(passed, output.data[column], values, *filter, *state,
                                           count, passing);
    if (passing == 0) return;
  }
  for (idx_t column = 0; column < lane.columns.size(); ++column) {
    if (!std::ranges::contains(lane.filters, column, &Lane::JoinFilter::column)) fill(column);
  }
  output.SetCardinality(count);
  if (passing < count) output.Slice(passed, passing);
}

void Produce(ClientContext& context, duckdb::TableFunctionInput& input, duckdb::DataChunk& output) {
  const auto& bound = input.bind_data->Cast<BoundScan>();
  auto& lane = input.local_state->Cast<Lane>();
  for (bool more = true;; output.Reset()) {
    if (lane.rows_done == lane.batch_rows) more = bound.scan->owner->Must(NextBatch(lane));
    if (context.interrupted) throw duckdb::InterruptException();
    if (!more) return;
    const idx_t left = lane.batch_rows - lane.rows_done;
    const idx_t count = std::min<idx_t>(STANDARD_VECTOR_SIZE, left);
    // Rows are most often stored in rising order, in which each would enter a descending top-N.
    const idx_t offset = bound.top && bound.top->descending ? left - count : lane.rows_done;
    lane.rows_done += count;
    if (count > 0) FillChunk(lane, offset, count, output);
    if (output.size() > 0) return;
  }
}

duckdb::InsertionOrderPreservingMap<std::string> Describe(const FunctionData& data) {
  const auto& bound = data.Cast<BoundScan>();
  duckdb::InsertionOrderPreservingMap<std::string> described;
  for (const auto& [label, text] : bound.scan->owner->Must(bound.reading().Describe()))
    described[label] = text;
  return described;
}

}  // namespace

BoundScan::BoundScan(ClientContext& context, Scans::Entry& of) : scan(&of) {
  iceberg::Schema schema = of.relation->schema();
  for (iceberg::Field& field : schema.fields) Unzone(field.type);
  duckdb::ArrowSchemaWrapper exported;
  of.owner->Must(FromArrow(arrow::ExportSchema(*table::ToArrow(schema), &exported.arrow_schema)));
  duckdb::ArrowTableFunction::PopulateArrowTableSchema(context, *columns, exported.arrow_schema);
}

size_t BoundScan::PositionOf(column_t id) const {
  return id < shown() ? id : std::min<column_t>(id - kFirstHidden, width() - shown()) + shown();
}

std::vector<const iceberg::Field*> BoundScan::FieldsOf(
    std::span<const duckdb::ColumnIndex> ids) const {
  std::vector<const iceberg::Field*> fields;
  for (const duckdb::ColumnIndex& id : ids) {
    const size_t at = PositionOf(id.GetPrimaryIndex());
    fields.push_back(at < shown() ? &scan->relation->schema().fields[at] : nullptr);
  }
  return fields;
}

Reading& BoundScan::reading() const {
  std::call_once(scan->planned,
                 [&] { scan->reading = scan->owner->Must(scan->relation->Plan(scan->filter)); });
  return *scan->reading;
}

void Scans::Register(ClientContext& context) {
  RegisterPlanRules(context);
  duckdb::TableFunction function(kScanFunction, {duckdb::LogicalType::POINTER}, Produce, Bind,
                                 Start, StartLane);
  function.projection_pushdown = true;
  function.pushdown_complex_filter = Narrow;
  function.get_virtual_columns = HiddenColumns;
  function.statistics = StatisticsOf;
  function.cardinality = [](ClientContext&, const FunctionData* data) {
    const idx_t rows = data->Cast<BoundScan>().reading().MostRows();
    return duckdb::make_uniq<duckdb::NodeStatistics>(rows, rows);
  };
  function.get_partition_data = [](ClientContext&, duckdb::TableFunctionGetPartitionInput& input) {
    return duckdb::OperatorPartitionData(input.local_state->Cast<Lane>().part);
  };
  function.to_string = [](duckdb::TableFunctionToStringInput& input) {
    return Describe(*input.bind_data);
  };
  function.dynamic_to_string = [](duckdb::TableFunctionDynamicToStringInput& input) {
    return Describe(*input.bind_data);
  };
  function.serialize = [](duckdb::Serializer& out, const duckdb::optional_ptr<FunctionData> data,
                          const duckdb::TableFunction&) {
    out.WriteProperty(100, "scan", std::bit_cast<uint64_t>(data->Cast<BoundScan>().scan));
  };
  function.deserialize = [](duckdb::Deserializer& in,
                            duckdb::TableFunction&) -> Owned<FunctionData> {
    return duckdb::make_uniq<BoundScan>(in.Get<ClientContext&>(),
                                        EntryAt(in.ReadProperty<uint64_t>(100, "scan")));
  };
  duckdb::CreateTableFunctionInfo info(std::move(function));
  duckdb::Catalog::GetSystemCatalog(context).CreateTableFunction(context, info);
}

Scans::Entry& Scans::Add(RelationPtr relation, iceberg::Expression filter) {
  const std::scoped_lock lock(mutex_);
  return entries_.emplace_back(this, std::move(relation), std::move(filter));
}

Owned<duckdb::TableRef> Scans::Refer(RelationPtr relation) {
  Must(CheckCases(relation->schema().fields));
  duckdb::vector<Owned<duckdb::ParsedExpression>> arguments;
  arguments.push_back(duckdb::make_uniq<duckdb::ConstantExpression>(
      duckdb::Value::POINTER(std::bit_cast<uintptr_t>(&Add(std::move(relation))))));
  auto call = duckdb::make_uniq<duckdb::TableFunctionRef>();
  call->function =
      duckdb::make_uniq<duckdb::FunctionExpression>(kScanFunction, std::move(arguments));
  return call;
}

void Scans::Raise(Error error) {
  const std::scoped_lock lock(mutex_);
  if (!fault_) fault_ = std::move(error);
  throw duckdb::InvalidInputException(fault_->message);
}

}  // namespace firn::engine
