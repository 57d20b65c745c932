#include "query/audit_relation.h"

#include <ranges>

#include <arrow/record_batch.h>

#include "base/text.h"
#include "iceberg/value_text.h"
#include "table/read/row_builder.h"

namespace firn::query {
namespace {

using iceberg::TypeId;
using table::FromArrow;

iceberg::Schema AuditSchema() {
  iceberg::Schema schema;
  for (const std::string_view name : Split(
           "seq time principal action outcome bucket namespace name snapshot_id count detail door "
           "request address access_key table_id previous hash",
           ' ')) {
    TypeId type = name == "time" ? TypeId::kTimestampTz : TypeId::kString;
    if (name == "seq" || name == "snapshot_id" || name == "count") type = TypeId::kLong;
    schema.fields.push_back(
        {static_cast<int32_t>(schema.fields.size()) + 1, std::string(name), {type}});
  }
  return schema;
}

Result<iceberg::Value> CellOf(const Json& record, const iceberg::Field& column) {
  const Json* cell = Find(record, column.name);
  if (cell == nullptr) return iceberg::Value();
  return iceberg::ParseValue(
      column.type, cell->is_string() ? std::string(cell->get_string()) : Serialize(*cell));
}

Result<table::Batch> Decode(std::string_view lines, const iceberg::Schema& columns) {
  std::vector<std::unique_ptr<arrow::ArrayBuilder>> builders;
  builders.reserve(columns.fields.size());
  for (const iceberg::Field& column : columns.fields)
    builders.push_back(FIRN_TRY(table::BuilderFor(column.type)));
  int64_t rows = 0;
  for (const std::string_view line : Split(lines, '\n')) {
    if (line.empty()) continue;
    const Json record = FIRN_TRY(ParseJson(line));
    for (const auto& [column, builder] : std::views::zip(columns.fields, builders))
      FIRN_TRY(table::AppendValue(*builder, column.type, FIRN_TRY(CellOf(record, column))));
    ++rows;
  }
  arrow::ArrayVector arrays;
  for (const auto& builder : builders) arrays.push_back(FIRN_TRY(FromArrow(builder->Finish())));
  return arrow::RecordBatch::Make(table::ToArrow(columns), rows, std::move(arrays));
}

struct LogFiles {
  const table::Warehouse& warehouse;
  iceberg::Schema schema;
  access::AuditLog::State state;
  std::vector<std::string> keys;
};

// Each file is a part, and the pending records are the last.
class AuditReading final : public engine::Reading {
 public:
  explicit AuditReading(const LogFiles& log) : log_(log) {}

  size_t parts() const override { return log_.keys.size() + 1; }
  int64_t MostRows() const override {
    return log_.state.shipped.seq + std::ranges::count(log_.state.pending, '\n');
  }
  Result<engine::Facts> Describe() const override { return {}; }

  Result<ReadPart> Open(const std::vector<size_t>& columns, const engine::Hints&) override {
    iceberg::Schema wanted;
    for (const size_t column : columns) wanted.fields.push_back(log_.schema.fields[column]);
    return [this, wanted](size_t part, const table::BatchSink& sink) -> Status {
      if (part == log_.keys.size()) return sink(FIRN_TRY(Decode(log_.state.pending, wanted)));
      const std::string& key = log_.keys[part];
      const std::string lines = FIRN_TRY(log_.warehouse.store.Get(key, access::kMaxAuditFileBytes));
      return sink(FIRN_TRY(Within(log_.warehouse.Uri(key) + " is damaged; restore it from a backup",
                                  Decode(lines, wanted))));
    };
  }

 private:
  const LogFiles& log_;
};

class AuditRelation final : public engine::Relation {
 public:
  explicit AuditRelation(LogFiles log) : log_(std::move(log)) {}

  const iceberg::Schema& schema() const override { return log_.schema; }
  Result<std::unique_ptr<engine::Reading>> Plan(iceberg::Expression) const override {
    return std::make_unique<AuditReading>(log_);
  }

 private:
  const LogFiles log_;
};

}  // namespace

Result<engine::RelationPtr> AuditRecords(const access::AuditLog& audit,
                                         const table::Warehouse& warehouse) {
  LogFiles log{warehouse, AuditSchema()};
  log.state = FIRN_TRY(audit.Read());
  log.keys = FIRN_TRY(access::AuditFiles(log.warehouse.store, log.state.shipped.seq));
  return std::make_shared<AuditRelation>(std::move(log));
}

}  // namespace firn::query
