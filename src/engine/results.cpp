#include "engine/results.h"

#include <map>

#include <arrow/buffer.h>
#include <duckdb/common/type_visitor.hpp>
#include <duckdb/execution/operator/helper/physical_result_collector.hpp>
#include <duckdb/execution/physical_plan_generator.hpp>
#include <duckdb/main/prepared_statement_data.hpp>

namespace firn::engine {
namespace {

using duckdb::idx_t;

// For the pieces that wait for their turn, or for a slow client.
constexpr int64_t kMostWaitingBytes = 256 * kMiB;

// Sends pieces in the order of their batches, which are DuckDB's numbers for the parts of a scan.
class PieceQueue : public duckdb::GlobalSinkState {
 public:
  explicit PieceQueue(const ResultTarget& target) : target_(target) {}

  void Push(idx_t batch, ResultPiece piece) {
    auto lock = Lock();
    waiting_bytes_ += piece.bytes->size();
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
    return waiting_bytes_ > std::min(target_.memory / 4, kMostWaitingBytes) &&
           (batch > due_batch_ || is_sending_) && BlockTask(lock, task);
  }

 private:
  // One thread sends, without the lock, while the others go on encoding.
  void SendDue(std::unique_lock<std::mutex>& lock) {
    if (is_sending_) return;
    while (!waiting_.empty() && waiting_.begin()->first <= due_batch_) {
      const ResultPiece piece = std::move(waiting_.extract(waiting_.begin()).mapped());
      is_sending_ = true;
      lock.unlock();
      target_.scans.Must(target_.query.take(std::string_view(*piece.bytes), piece.rows));
      lock.lock();
      is_sending_ = false;
      waiting_bytes_ -= piece.bytes->size();
      UnblockTasks(lock);
    }
  }

  const ResultTarget target_;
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
Result<NewEncoder> StartResult(const ResultTarget& target, duckdb::ClientContext& context,
                               const duckdb::PreparedStatementData& statement) {
  const Query& query = target.query;
  const std::vector<ResultColumn> columns = ColumnsOf(statement.names, statement.types);
  if (query.encoding.format == Format::kArrow) {
    const auto schema = FIRN_TRY(ArrowSchemaOf(context, columns, statement.types));
    FIRN_TRY(query.start(columns, schema));
    return [&context, schema, types = statement.types] {
      return NewArrowEncoder(context, schema, types);
    };
  }
  FIRN_TRY(query.start(columns, nullptr));
  if (query.encoding.format == Format::kCsv)
    FIRN_TRY(query.take(CsvHeader(query.encoding, columns), 0));
  return [&query, columns] { return NewTextEncoder(query.encoding, columns); };
}

// The end of a plan. Rows are encoded on the threads that computed them, since encoding is most of
// the work for a large result.
class EncodingCollector final : public duckdb::PhysicalResultCollector {
 public:
  EncodingCollector(duckdb::PhysicalPlan& whole, duckdb::PreparedStatementData& statement,
                    const ResultTarget& target, NewEncoder new_encoder)
      : PhysicalResultCollector(whole, statement),
        target_(target),
        new_encoder_(std::move(new_encoder)),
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
    return duckdb::make_uniq<PieceQueue>(target_);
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
  const bool is_ordered_;
  const bool has_batches_;
};

}  // namespace

std::vector<ResultColumn> ColumnsOf(duckdb::vector<std::string> names, const Types& types) {
  duckdb::QueryResult::DeduplicateColumns(names);
  std::vector<ResultColumn> columns;
  columns.reserve(names.size());
  for (size_t i = 0; i < names.size(); ++i) columns.push_back({names[i], types[i].ToString()});
  return columns;
}

duckdb::LogicalType Portable(const duckdb::LogicalType& type) {
  using Id = duckdb::LogicalTypeId;
  return duckdb::TypeVisitor::VisitReplace(type, [](const duckdb::LogicalType& part) {
    if (part.id() == Id::HUGEINT || part.id() == Id::UHUGEINT)
      return duckdb::LogicalType::DECIMAL(38, 0);
    constexpr Id kAsText[] = {Id::ENUM, Id::TIME_TZ, Id::BIT, Id::BIGNUM, Id::VARIANT};
    return std::ranges::contains(kAsText, part.id()) ? duckdb::LogicalType(Id::VARCHAR) : part;
  });
}

Status SendRows(const ResultTarget& target, Owned<duckdb::SQLStatement> statement) {
  target.connection.context->config.get_result_collector =
      [&](duckdb::ClientContext& context, duckdb::PreparedStatementData& data) -> auto& {
    return data.physical_plan->Make<EncodingCollector>(
        data, target, target.scans.Must(StartResult(target, context, data)));
  };
  target.sandbox.Execute(target.connection, std::move(statement));
  return {};
}

}  // namespace firn::engine
