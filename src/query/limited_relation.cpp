#include "query/limited_relation.h"

#include <arrow/array/builder_binary.h>
#include <arrow/array/util.h>
#include <arrow/record_batch.h>

#include "base/digest.h"
#include "base/log.h"
#include "base/text.h"
#include "table/batches/column_view.h"
#include "table/pages/stored_column.h"
#include "table/read/row_reader.h"

namespace firn::query {
namespace {

using access::Mask;
using iceberg::Expression;
using iceberg::Field;
using table::Batch;
using table::FromArrow;

// EXPLAIN shows the estimate, and DuckDB relies on it as a bound.
constexpr int64_t kUntoldRows = int64_t{1} << 40;

std::string LastFour(std::string_view text) {
  size_t start = text.size();
  for (int left = 4; start > 0 && left > 0;) {
    if ((text[--start] & 0xc0) != 0x80) --left;
  }
  // Of four or fewer, that would be all.
  return "****" + RepairUtf8(start == 0 ? "" : text.substr(start));
}

// It gives no answer from metadata and no facts of columns, since those cover what is hidden.
class LimitedRelation final : public engine::Relation {
 public:
  LimitedRelation(engine::RelationPtr table, std::string name, authz::RowAccess access,
                  std::string hash_key)
      : table_(std::move(table)),
        name_(std::move(name)),
        access_(std::move(access)),
        hash_key_(std::move(hash_key)),
        shown_(access_.Shown(table_->schema())) {}

  const iceberg::Schema& schema() const override { return shown_; }
  bool withholds_columns() const override {
    return shown_.fields.size() < table_->schema().fields.size();
  }
  std::map<int32_t, Properties> ColumnTags() const override { return table_->ColumnTags(); }
  Result<std::unique_ptr<engine::Reading>> Plan(Expression filter) const override;

 private:
  friend class LimitedReading;

  int32_t TopOf(int32_t field_id) const { return table_->schema().PathTo(field_id).front()->id; }

  // A file's statistics are of the true values, so a test of a masked column must not prune.
  Expression WithoutMasked(Expression filter) const {
    return WithoutTests(std::move(filter),
                        [&](int32_t id) { return access_.MaskOf(TopOf(id)) != Mask::kNone; });
  }

  // An error names a file, whose path may hold a hidden value.
  template <class T>
  Result<T> Discreet(Result<T> result) const {
    if (result) return result;
    Log(LogLevel::kWarning, "reading {}: {}", name_, result.error().message);
    return Unavailable("a file of {} cannot be read; the server's log says why", name_);
  }

  const engine::RelationPtr table_;
  const std::string name_;
  const authz::RowAccess access_;
  const std::string hash_key_;
  const iceberg::Schema shown_;
};

class LimitedReading final : public engine::Reading {
 public:
  LimitedReading(const LimitedRelation& limited, std::unique_ptr<engine::Reading> table)
      : limited_(limited), access_(limited.access_), table_(std::move(table)) {}

  size_t parts() const override { return table_->parts(); }
  int64_t MostRows() const override {
    return access_.rows.op == Expression::Op::kTrue ? table_->MostRows() : kUntoldRows;
  }
  Result<engine::Facts> Describe() const override {
    return engine::Facts{{"Table", limited_.name_}, {"Limited", "by a grant"}};
  }

  Result<ReadPart> Open(const std::vector<size_t>& columns, const engine::Hints& hints) override {
    std::vector<Field> wanted;
    std::set<int32_t> needed;
    for (const size_t column : columns) {
      const Field& field = wanted.emplace_back(limited_.shown_.fields[column]);
      if (access_.MaskOf(field.id) != Mask::kNull) needed.insert(field.id);
    }
    for (const int32_t id : access_.rows.FieldIds()) needed.insert(limited_.TopOf(id));
    iceberg::Schema read;
    std::vector<size_t> positions;
    for (size_t at = 0; const Field& field : limited_.table_->schema().fields) {
      if (needed.contains(field.id)) {
        read.fields.push_back(field);
        positions.push_back(at);
      }
      ++at;
    }
    // No order is passed on, since it would follow the bounds of hidden rows and true values.
    engine::Hints allowed{.hides_rows = access_.rows.op != Expression::Op::kTrue};
    if (hints.filter)
      allowed.filter = [this, filter = hints.filter] { return limited_.WithoutMasked(filter()); };
    const ReadPart whole = FIRN_TRY(limited_.Discreet(table_->Open(positions, allowed)));
    return [this, whole, read, wanted](size_t part, const table::BatchSink& sink) {
      Status taken;
      const Status outcome = whole(part, [&](const Batch& batch) -> Status {
        return taken = sink(FIRN_TRY(Limit(*batch, read, wanted)));
      });
      return taken ? limited_.Discreet(outcome) : taken;
    };
  }

 private:
  Result<Batch> Limit(const arrow::RecordBatch& stored, const iceberg::Schema& read,
                      std::span<const Field> wanted) const {
    // A dictionary would bring the values of hidden rows along.
    arrow::ArrayVector columns = stored.columns();
    for (table::Column& column : columns) {
      if (column->data()->dictionary) column = FIRN_TRY(table::Decoded(column));
    }
    Batch batch = arrow::RecordBatch::Make(table::ToArrow(read), stored.num_rows(), columns);
    std::vector<int64_t> hidden;
    for (int64_t row = 0;
         const bool holds : FIRN_TRY(table::Evaluate(access_.rows, read, *batch))) {
      if (!holds) hidden.push_back(row);
      ++row;
    }
    const int64_t rows = batch->num_rows() - std::ssize(hidden);
    if (!wanted.empty() && !columns.empty()) batch = FIRN_TRY(table::Without(batch, hidden));

    columns.clear();
    arrow::FieldVector fields;
    for (const Field& field : wanted) {
      const Mask mask = access_.MaskOf(field.id);
      const auto at = std::ranges::find(read.fields, field.id, &Field::id) - read.fields.begin();
      if (mask == Mask::kNone) {
        columns.push_back(batch->column(static_cast<int>(at)));
      } else if (mask == Mask::kNull) {
        columns.push_back(FIRN_TRY(table::Repeat(field.type, {}, rows)));
      } else {
        columns.push_back(
            FIRN_TRY(Masked(FIRN_TRY(table::ColumnView::Of(*batch, read, field.id)), mask)));
      }
      fields.push_back(arrow::field("", columns.back()->type()));
    }
    return arrow::RecordBatch::Make(arrow::schema(fields), rows, std::move(columns));
  }

  Result<table::Column> Masked(const table::ColumnView& column, Mask mask) const {
    arrow::StringBuilder masked;
    for (int64_t row = 0; row < column.array().length(); ++row) {
      const iceberg::Value value = column.At(row);
      if (iceberg::IsNull(value)) {
        FIRN_TRY(FromArrow(masked.AppendNull()));
        continue;
      }
      const std::string text = iceberg::ToText(column.type(), value);
      FIRN_TRY(FromArrow(masked.Append(
          mask == Mask::kHash ? Hex(HmacSha256(limited_.hash_key_, text)) : LastFour(text))));
    }
    return FromArrow(masked.Finish());
  }

  const LimitedRelation& limited_;
  const authz::RowAccess& access_;
  const std::unique_ptr<engine::Reading> table_;
};

Result<std::unique_ptr<engine::Reading>> LimitedRelation::Plan(Expression filter) const {
  std::vector<Expression> both{access_.rows};
  both.push_back(WithoutMasked(std::move(filter)));
  auto table =
      FIRN_TRY(Discreet(table_->Plan(iceberg::Join(Expression::Op::kAnd, std::move(both)))));
  return std::make_unique<LimitedReading>(*this, std::move(table));
}

}  // namespace

engine::RelationPtr Limited(engine::RelationPtr table, std::string name, authz::RowAccess access,
                            std::string hash_key) {
  if (!access.is_limited) return table;
  return std::make_shared<LimitedRelation>(std::move(table), std::move(name), std::move(access),
                                           std::move(hash_key));
}

Expression WithoutTests(Expression filter, const std::function<bool(int32_t)>& drops) {
  if (filter.IsTest()) return drops(filter.field_id) ? Expression() : filter;
  for (Expression& child : filter.children) child = WithoutTests(std::move(child), drops);
  return filter.children.empty() ? filter : iceberg::Join(filter.op, std::move(filter.children));
}

}  // namespace firn::query
