#include "sql/row_writer.h"

#include <arrow/record_batch.h>

#include "formats/conform.h"
#include "table/batches/batch_size.h"

namespace firn::sql {
namespace {

constexpr int64_t kMostHeldBytes = 8 * kMiB;
// A batch of one row takes some hundred bytes for each column, so these many are joined.
constexpr size_t kMostHeldBatches = 256;

}  // namespace

Status CommandRows::Add(const table::Batch& batch) {
  count += batch->num_rows();
  bytes += table::HeldBytes(*batch);
  return batches.Add(batch);
}

Failure RefuseRow(const formats::Fault& fault) {
  const std::string& why = fault.reason.text;
  std::string_view code = "InvalidText";
  if (why.contains("breaks the contract")) code = "CheckViolation";
  if (why.contains("it is null") || why.contains("requires a value")) code = "NotNullViolation";
  return Coded(code, Invalid("a row cannot be written, for its column '{}': {}", fault.column,
                             fault.reason));
}

Result<table::Batch> ConformRows(const arrow::RecordBatch& batch, const iceberg::Schema& schema,
                                 const std::chrono::time_zone* zone) {
  formats::Options options;
  options.spelling = {'.', formats::DateOrder::kYearFirst, std::vector<std::string>(), zone};
  formats::Rows rows;
  arrow::ArrayVector columns = FIRN_TRY(formats::Conform(batch, schema, options, rows));
  if (!rows.faults.empty()) return RefuseRow(rows.faults.begin()->second);
  return arrow::RecordBatch::Make(table::ToArrow(schema), batch.num_rows(), std::move(columns));
}

Result<Budget::Share> ShareFor(const Parts& parts, const Caller& caller, int64_t bytes) {
  Budget& budget = parts.loader.budget();
  return budget.Take(
      budget.ForLoad(bytes <= kMostHeldBytes ? Budget::Use::kShort : Budget::Use::kRequested),
      caller.wanted);
}

RowWriter::RowWriter(Transaction& transaction, query::OpenTable& open, const std::string& branch,
                     const Caller& caller, Resources resources)
    : transaction_(transaction),
      open_(open),
      changes_(open.branches[branch]),
      edit_(transaction.state().edits.at(open.record.id).branches[branch]),
      caller_(caller),
      resources_(std::move(resources)) {}

RowWriter::~RowWriter() {
  if (!writer_) return;
  for (const iceberg::DataFile& file : writer_->Written())
    transaction_.Own(open_.record.id, file.path);
}

Status RowWriter::Start() {
  stored_ = FIRN_TRY(table::ReadSchema::OfStored(open_.table->metadata));
  return {};
}

Status RowWriter::Add(const table::Batch& batch) {
  if (batch->num_rows() == 0) return {};
  if (writer_) return writer_->Write(batch);
  edit_.held.push_back(batch);
  edit_.held_bytes += table::HeldBytes(*batch);
  if (edit_.held_bytes > kMostHeldBytes) return WriteHeld();
  if (edit_.held.size() < kMostHeldBatches) return {};
  edit_.held = {FIRN_TRY(table::FromArrow(arrow::ConcatenateRecordBatches(edit_.held)))};
  edit_.held_bytes = table::HeldBytes(*edit_.held[0]);
  return {};
}

Status RowWriter::WriteHeld() {
  FIRN_TRY(transaction_.ExpectFiles(open_));
  settings_ = FIRN_TRY(transaction_.SettingsOf(open_));
  writer_.emplace(table::TableWriter::Options{open_.table->files, open_.table->metadata,
                                              stored_.schema, settings_,
                                              transaction_.parts().catalog.context.ids, resources_,
                                              [this](int64_t) { return caller_.wanted(); }});
  edit_.held_bytes = 0;
  for (const table::Batch& batch : std::exchange(edit_.held, {})) FIRN_TRY(writer_->Write(batch));
  return {};
}

Status RowWriter::Finish(bool all) {
  if (all && !edit_.held.empty()) FIRN_TRY(WriteHeld());
  changes_.has_held_rows = !edit_.held.empty();
  if (!writer_) return {};
  FIRN_TRY(writer_->Finish());
  changes_.added.append_range(writer_->Written());
  return {};
}

Status WriteHeldRows(Transaction& transaction, query::OpenTable& open, const Caller& caller) {
  for (const auto& [branch, changes] : open.branches) {
    if (!changes.has_held_rows) continue;
    const Budget::Share share = FIRN_TRY(ShareFor(transaction.parts(), caller, 0));
    RowWriter writer(transaction, open, branch, caller, *share);
    FIRN_TRY(writer.Start());
    FIRN_TRY(writer.Finish(true));
  }
  return {};
}

}  // namespace firn::sql
