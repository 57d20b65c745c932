#include "engine/results.h"

#include <map>

#include <arrow/buffer.h>
#include <duckdb/execution/operator/helper/physical_result_collector.hpp>
#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/main/prepared_statement_data.hpp>

#include "engine/parquet_result.h"
#include "engine/postgres_types.h"
#include "table/batches/batch_size.h"

namespace firn::engine {
namespace {

using duckdb::idx_t;

// For the pieces that wait for their turn, or for a slow client.
constexpr int64_t kMostWaitingBytes = 256 * kMiB;
// Rows whose turn has come gain nothing from being further ahead of the thread that sends.
constexpr int64_t kMostDueBytes = 16 * kMiB;

int64_t SizeOf(const ResultPiece& piece) {
  return piece.batch ? table::HeldBytes(*piece.batch) : piece.bytes->size();
}

// Sends pieces in the order of their batches, which are DuckDB's numbers for the parts of a scan.
class PieceQueue : public duckdb::GlobalSinkState {
 public:
  PieceQueue(const ResultTarget& target, const PieceSink& send) : target_(target), send_(send) {}

  void Push(idx_t batch, ResultPiece piece) {
    auto lock = Lock();
    waiting_bytes_ += SizeOf(piece);
    waiting_.emplace(batch, std::move(piece));
    SendDue(lock);
  }

  // Notes that no more pieces will come for the batches before this one.
  void Advance(idx_t batch) {
    auto lock = Lock();
    if (batch <= due_batch_) return;
    due_batch_ = batch;
    UnblockTasks(lock);
    SendDue(lock);
  }

  // If too much waits, it suspends the task until there may be room, and returns true.
  bool HoldsBack(idx_t batch, const duckdb::InterruptState& task) {
    const auto lock = Lock();
    const int64_t most_bytes = std::min(target_.resources.memory / 4,
                                        batch > due_batch_ ? kMostWaitingBytes : kMostDueBytes);
    return waiting_bytes_ > most_bytes && (batch > due_batch_ || is_sending_) &&
           BlockTask(lock, task);
  }

 private:
  // One thread sends, without the lock, while the others go on encoding.
  void SendDue(std::unique_lock<std::mutex>& lock) {
    if (is_sending_) return;
    while (!waiting_.empty() && waiting_.begin()->first <= due_batch_) {
      const ResultPiece piece = std::move(waiting_.extract(waiting_.begin()).mapped());
      is_sending_ = true;
      lock.unlock();
      target_.scans.Must(send_(piece));
      lock.lock();
      is_sending_ = false;
      waiting_bytes_ -= SizeOf(piece);
      UnblockTasks(lock);
    }
  }

  const ResultTarget target_;
  const PieceSink& send_;
  std::multimap<idx_t, ResultPiece> waiting_;  // By batch, and then as they came.
  int64_t waiting_bytes_ = 0;
  idx_t due_batch_ = 0;
  bool is_sending_ = false;
};

struct EncodingThread : duckdb::LocalSinkState {
  PieceSink Into(PieceQueue& queue) const {
    return [this, &queue](ResultPiece piece) {
      queue.Push(batch, std::move(piece));
      return Status();
    };
  }

  std::unique_ptr<RowEncoder> encoder;
  idx_t batch = 0;  // Of the rows in the encoder. Always 0 if the plan has no batches.
};

using NewEncoder = std::function<std::unique_ptr<RowEncoder>()>;

// Tells the caller what comes before the rows.
Result<NewEncoder> StartResult(const Query& query, duckdb::ClientContext& context,
                               const duckdb::PreparedStatementData& statement,
                               std::optional<ParquetResult>& parquet) {
  const Format format = query.encoding.format;
  const std::vector<ResultColumn> columns = ColumnsOf(query, statement.names, statement.types);
  if (format == Format::kArrow || parquet) {
    const auto schema = FIRN_TRY(ArrowSchemaOf(context, columns, statement.types));
    FIRN_TRY(query.start(columns, parquet ? nullptr : schema));
    if (parquet) FIRN_TRY(parquet->Start(*schema));
    return [&context, schema, types = statement.types, format] {
      return NewArrowEncoder(context, schema, types, format);
    };
  }
  FIRN_TRY(query.start(columns, nullptr));
  if (format >= Format::kDataRows)
    return [&context, &query] { return NewPostgresEncoder(context, query.encoding); };
  if (format == Format::kCsv) FIRN_TRY(query.take(CsvHeader(query.encoding, columns), 0));
  return [&query, columns] { return NewTextEncoder(query.encoding, columns); };
}

// The end of a plan. Rows are encoded on the threads that computed them, since encoding is most of
// the work for a large result.
class EncodingCollector final : public duckdb::PhysicalResultCollector {
 public:
  EncodingCollector(duckdb::PhysicalPlan& whole, duckdb::PreparedStatementData& statement,
                    const ResultTarget& target, NewEncoder new_encoder, PieceSink send)
      : PhysicalResultCollector(whole, statement),
        target_(target),
        new_encoder_(std::move(new_encoder)),
        send_(std::move(send)),
        is_ordered_(duckdb::PhysicalPlanGenerator::PreserveInsertionOrder(
            *target.connection.context, plan)),
        has_batches_(is_ordered_ && duckdb::PhysicalPlanGenerator::UseBatchIndex(
                                        *target.connection.context, plan)) {}

  bool ParallelSink() const override { return !is_ordered_ || has_batches_; }
  bool SinkOrderDependent() const override { return true; }
  duckdb::OperatorPartitionInfo RequiredPartitionInfo() const override {
    return has_batches_ ? duckdb::OperatorPartitionInfo::BatchIndex()
                        : duckdb::OperatorPartitionInfo::NoPartitionInfo();
  }

  Owned<duckdb::GlobalSinkState> GetGlobalSinkState(duckdb::ClientContext&) const override {
    return duckdb::make_uniq<PieceQueue>(target_, send_);
  }
  Owned<duckdb::LocalSinkState> GetLocalSinkState(duckdb::ExecutionContext&) const override {
    auto thread = duckdb::make_uniq<EncodingThread>();
    thread->encoder = new_encoder_();
    return thread;
  }

  duckdb::SinkResultType Sink(duckdb::ExecutionContext&, duckdb::DataChunk& chunk,
                              duckdb::OperatorSinkInput& input) const override {
    auto& queue = input.global_state.Cast<PieceQueue>();
    auto& thread = input.local_state.Cast<EncodingThread>();
    if (has_batches_) {
      thread.batch = thread.partition_info.batch_index.GetIndex();
      queue.Advance(thread.partition_info.min_batch_index.GetIndex());
    }
    if (queue.HoldsBack(thread.batch, input.interrupt_state))
      return duckdb::SinkResultType::BLOCKED;
    target_.scans.Must(thread.encoder->Add(chunk, thread.Into(queue)));
    return duckdb::SinkResultType::NEED_MORE_INPUT;
  }

  duckdb::SinkNextBatchType NextBatch(duckdb::ExecutionContext&,
                                      duckdb::OperatorSinkNextBatchInput& input) const override {
    Flush(input.local_state.Cast<EncodingThread>(), input.global_state.Cast<PieceQueue>());
    return duckdb::SinkNextBatchType::READY;
  }

  duckdb::SinkCombineResultType Combine(duckdb::ExecutionContext&,
                                        duckdb::OperatorSinkCombineInput& input) const override {
    Flush(input.local_state.Cast<EncodingThread>(), input.global_state.Cast<PieceQueue>());
    return duckdb::SinkCombineResultType::FINISHED;
  }

  Owned<duckdb::QueryResult> GetResult(duckdb::GlobalSinkState& state) const override {
    state.Cast<PieceQueue>().Advance(std::numeric_limits<idx_t>::max());
    duckdb::ClientContext& context = *target_.connection.context;
    return duckdb::make_uniq<duckdb::MaterializedQueryResult>(statement_type, properties, names,
                                                              CreateCollection(context),
                                                              context.GetClientProperties());
  }

 private:
  void Flush(EncodingThread& thread, PieceQueue& queue) const {
    target_.scans.Must(thread.encoder->Flush(thread.Into(queue)));
    if (has_batches_) queue.Advance(thread.partition_info.min_batch_index.GetIndex());
  }

  const ResultTarget target_;
  const NewEncoder new_encoder_;
  const PieceSink send_;
  const bool is_ordered_;
  const bool has_batches_;
};

}  // namespace

std::vector<ResultColumn> ColumnsOf(const Query& query, duckdb::vector<std::string> names,
                                    const Types& types) {
  if (query.encoding.format < Format::kDataRows) duckdb::QueryResult::DeduplicateColumns(names);
  std::vector<ResultColumn> columns;
  columns.reserve(names.size());
  for (const auto& [name, type] : std::views::zip(names, types)) {
    ResultColumn& column = columns.emplace_back(name, type.ToString(), OidOf(type));
    if (type.id() != duckdb::LogicalTypeId::DECIMAL) continue;
    column.modifier =
        NumericModifier(duckdb::DecimalType::GetWidth(type), duckdb::DecimalType::GetScale(type));
  }
  return columns;
}

Status SendResult(const ResultTarget& target, Owned<duckdb::SQLStatement> statement) {
  const Query& query = target.query;
  std::optional<ParquetResult> parquet;
  if (query.encoding.format == Format::kParquet) parquet.emplace(query, target.resources);
  const auto send = [&](const ResultPiece& piece) {
    return parquet ? parquet->Add(piece.batch)
                   : query.take(std::string_view(*piece.bytes), piece.rows);
  };
  target.connection.context->config.get_result_collector =
      [&](duckdb::ClientContext& context, duckdb::PreparedStatementData& data) -> auto& {
    return data.physical_plan->Make<EncodingCollector>(
        data, target, target.scans.Must(StartResult(query, context, data, parquet)), send);
  };
  target.sandbox.Execute(target.connection, std::move(statement));
  return parquet ? parquet->Finish() : Status();
}

}  // namespace firn::engine
