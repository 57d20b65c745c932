#include <deque>
#include <future>

#include "base/text.h"
#include "iceberg/alter.h"
#include "load/row_buffer.h"
#include "streams/quarantined_records.h"
#include "streams/stream_run.h"

namespace firn::streams {
namespace {

constexpr int kPollMs = 100;
constexpr int kBusyPollMs = 2;
constexpr int64_t kReportMs = 500;
// How often it looks for new partitions or topics, for a rollback, and at whether the brokers are
// there.
constexpr int64_t kLookMs = 5 * kSecondMs;
constexpr int64_t kBytesPerRecord = 64;    // Besides its text.
constexpr int64_t kLeastFullBytes = kMiB;  // No batch ends smaller for lack of memory.
constexpr int64_t kChargeStepBytes = 64 * kKiB;

// The records of one commit.
struct Gathered {
  // A record that cannot be decoded is kept as it is, for the quarantine.
  Status Add(const KafkaRecord& record, bool takes_tombstones, RecordRows& rows) {
    load::RowBatch& row_batch = row_batches[record.partition];
    if (record.has_value || (takes_tombstones && !record.text.empty())) {
      json.clear();
      const Status decoded = rows.Append(record, json);
      if (!Is(decoded, ErrorKind::kInvalid)) FIRN_TRY(decoded);
      const std::string_view text = texts.emplace_back(decoded ? json : record.text);
      row_batch.records.push_back({text, record.offset, !record.has_value});
      if (!decoded)
        row_batch.records.back().fault = &faults.emplace_back(Compose("{}", decoded.error()));
      row_batch.bytes += std::ssize(text);
      bytes += std::ssize(text) + kBytesPerRecord;
    }
    first.try_emplace(record.partition, record.offset);
    next[record.partition] = record.offset + 1;
    return {};
  }

  // Moves past what was read without being a record, as the marker that commits a transaction.
  // Kafka removes those too, and an offset that points at one would then look like a loss.
  void Pass(const Offsets& reached, const Offsets& committed) {
    for (const auto& [partition, offset] : reached) {
      if (committed.contains(partition) && offset <= committed.at(partition)) continue;
      row_batches.try_emplace(partition);
      passed[partition] = offset;
    }
  }

  std::shared_ptr<void> charge;  // For `charged_bytes`, in the budget.
  int64_t charged_bytes = 0;
  std::vector<formats::Shape> new_columns;  // That its records' schemas declare.
  std::string json;
  std::deque<std::string> texts;
  std::deque<Message> faults;
  std::map<int32_t, load::RowBatch> row_batches;
  Offsets first;   // Of its records,
  Offsets next;    // and after them.
  Offsets passed;  // After all that was read.
  int64_t bytes = 0;
  bool is_full = false;
};

class TopicRun {
 public:
  TopicRun(StreamRun& run, formats::Options options, RecordRows rows, KafkaConsumer& consumer)
      : run_(run), options_(std::move(options)), rows_(std::move(rows)), consumer_(consumer) {
    options_.quarantine = true;
    // A schema leaves no doubt, so text such as NaN is what it says.
    if (rows_.has_registry()) options_.spelling.nulls.emplace();
  }

  Status Consume() {
    const QuarantinedRecords quarantined = FIRN_TRY(FindQuarantined());
    Gathered batch;
    int64_t look_ms = 0;
    int64_t report_ms = 0;
    int64_t due_ms = kNever;
    bool was_full = false;
    while (run_.control.Advance()) {
      if (run_.ElapsedMs() >= look_ms) {
        FIRN_TRY(Look());
        look_ms = run_.ElapsedMs() + kLookMs;
      }
      const bool has_more = FIRN_TRY(Explained(Gather(batch, kPollMs)));
      if (!has_more) batch.Pass(consumer_.Reached(), run_.position.offsets);
      const int64_t now_ms = run_.ElapsedMs();
      if (!batch.row_batches.empty() && due_ms == kNever)
        due_ms = After(now_ms, run_.stream.interval_ms);
      const bool is_full = IsFull(batch);
      // The last records of a backlog have waited long enough.
      const bool commits =
          is_full || now_ms >= due_ms || (was_full && !has_more && due_ms != kNever);
      if (commits) {
        was_full = is_full;
        batch.Pass(consumer_.Reached(), run_.position.offsets);
        // The consumer goes on by itself in a new topic that has reached its offsets.
        FIRN_TRY(CheckTopic());
        Gathered whole = std::exchange(batch, {});
        whole.new_columns = rows_.TakeNewColumns();
        FIRN_TRY(is_full ? CommitWhileGathering(whole, quarantined, batch)
                         : Commit(whole, quarantined));
        due_ms = kNever;
      } else if (now_ms < report_ms) {
        continue;
      }
      report_ms = run_.ElapsedMs() + kReportMs;
      if (!commits) FIRN_TRY(run_.CheckCurrent());
      // What it holds is not in the table yet.
      const auto lag = consumer_.Lag(run_.position.offsets).transform([&](int64_t unread) {
        return unread + std::ssize(batch.texts);
      });
      FIRN_TRY(run_.Report(lag, commits));
    }
    return {};
  }

 private:
  // False if no record came.
  Result<bool> Gather(Gathered& batch, int wait_ms) {
    Status added;
    const auto take = [&](const KafkaRecord& record) {
      added = batch.Add(record, options_.mode == formats::Mode::kCdc, rows_);
    };
    Result<bool> polled = consumer_.Poll(wait_ms, std::cref(take));
    FIRN_TRY(added);
    return polled;
  }

  // A topic that is made again also lacks the next record, but needs another remedy.
  Result<bool> Explained(Result<bool> gathered) const {
    if (Is(gathered, ErrorKind::kInvalid)) FIRN_TRY(CheckTopic());
    return gathered;
  }

  // Behind a backlog, the next records are read and decoded meanwhile.
  Status CommitWhileGathering(Gathered& whole, const QuarantinedRecords& quarantined,
                              Gathered& next) {
    std::atomic<bool> has_ended = false;
    std::future<Result<bool>> gathering = std::async(std::launch::async, [&]() -> Result<bool> {
      while (!has_ended && !IsFull(next)) FIRN_TRY(Gather(next, kBusyPollMs));
      return true;
    });
    const Status committed =
        Catching(ErrorKind::kInternal, [&] { return Commit(whole, quarantined); });
    has_ended = true;
    Result<bool> gathered = gathering.get();
    FIRN_TRY(committed);
    FIRN_TRY(Explained(std::move(gathered)));
    return {};
  }

  bool IsFull(Gathered& batch) const {
    if (batch.is_full) return true;
    if (batch.bytes < batch.charged_bytes + kChargeStepBytes) return false;
    Budget& budget = run_.loader.budget();
    batch.charge = budget.Charge(batch.charged_bytes = batch.bytes);
    // Many streams together hold no more than the budget has for rows, or than one batch.
    batch.is_full = batch.bytes >= load::kBatchBytes ||
                    (batch.bytes >= kLeastFullBytes &&
                     budget.charged_bytes() >= std::max(budget.cache_bytes(), load::kBatchBytes));
    return batch.is_full;
  }

  Status Look() const {
    FIRN_TRY(run_.CheckPosition());
    const KafkaConsumer::Topic topic = FIRN_TRY(consumer_.Describe());
    if (topic.cluster != run_.position.cluster)
      return OffsetsMeanNothing("the brokers are of another cluster");
    FIRN_TRY(CheckTopic());
    return consumer_.Follow(topic.partitions, run_.position.offsets);
  }

  Failure OffsetsMeanNothing(std::string_view why) const {
    return Invalid(
        "{}, so the stream's offsets mean nothing; to read the new topic, run `firn stream resume "
        "{} --from earliest`",
        why, run_.stream.name);
  }

  Status CheckTopic() const {
    const Position& position = run_.position;
    const std::string id = FIRN_TRY(consumer_.TopicId());
    if (id.empty() || id == position.topic_id) return {};
    if (!position.topic_id.empty())
      return OffsetsMeanNothing(
          fmt::format("the topic {} was deleted and made again", position.topic));
    FIRN_TRY(run_.streams.NoteTopicId(run_.stream, id));
    return Cancelled("it starts again with its topic's id");
  }

  Result<QuarantinedRecords> FindQuarantined() const {
    Offsets from = run_.position.offsets;
    for (const int32_t partition : FIRN_TRY(consumer_.Describe()).partitions)
      from.try_emplace(partition, 0);
    return QuarantinedRecords::Find(run_.catalog, run_.stream.table_id, run_.position.topic, from,
                                    run_.loader.scratch());
  }

  // If the table may not have the columns, the records that need them go to the quarantine.
  Status AddNewColumns(std::span<const formats::Shape> columns,
                       const catalog::Author& author) const {
    if (columns.empty()) return {};
    const auto build = [&](const table::Manifests& now) {
      const iceberg::TableMetadata& table = now.metadata();
      return iceberg::UpdatesToSetSchema(
          table,
          Widened({table.CurrentSchema(), table.last_column_id, table.format_version}, columns));
    };
    const auto committed =
        run_.catalog.committer.Commit(run_.stream.table_id, {.build = build, .author = author});
    if (!Is(committed, ErrorKind::kInvalid)) FIRN_TRY(committed);
    return {};
  }

  Status Commit(Gathered& batch, const QuarantinedRecords& quarantined) {
    const Stream& stream = run_.stream;
    Position next = run_.position;
    JsonObject ranges;
    for (auto& [partition, row_batch] : batch.row_batches) {
      row_batch.source = KafkaSource(next.topic, partition);
      next.offsets[partition] = std::max(batch.next[partition], batch.passed[partition]);
      if (batch.first.contains(partition))
        ranges[std::to_string(partition)] =
            JsonArray{batch.first[partition], batch.next[partition] - 1};
    }
    load::Request request = FIRN_TRY(run_.RequestFor(next, options_));
    FIRN_TRY(AddNewColumns(batch.new_columns, request.author));
    FIRN_TRY(quarantined.Release(batch.row_batches, request));
    // After the release, so that skipped records leave the quarantine too.
    for (auto& [partition, row_batch] : batch.row_batches) {
      request.row_batches.push_back(&row_batch);
      std::erase_if(row_batch.records, [&](const formats::Record& each) {
        return stream.Skips(partition, each.place);
      });
    }
    request.summary["firn.load.stream"] =
        Serialize(JsonObject{{"name", stream.name}, {"topic", next.topic}, {"offsets", ranges}});
    Result<load::Outcome> outcome = run_.loader.Load(request);
    // Rows that need columns which the table cannot get go to the quarantine.
    if (options_.evolve &&
        (Is(outcome, ErrorKind::kInvalid) || Is(outcome, ErrorKind::kTooLarge))) {
      request.options.evolve = false;
      outcome = run_.loader.Load(request);
    }
    FIRN_TRY(outcome);
    run_.NoteCommit(std::move(next), std::ssize(batch.texts));
    return {};
  }

  StreamRun& run_;
  formats::Options options_;
  RecordRows rows_;
  KafkaConsumer& consumer_;
};

}  // namespace

Status ReadTopic(StreamRun& run) {
  formats::Options options = FIRN_TRY(formats::ParseOptions(run.stream.options));
  RecordRows rows = FIRN_TRY(run.streams.RowsOf(run.stream, [&] { return run.control.Advance(); }));
  const std::unique_ptr<KafkaConsumer> consumer = FIRN_TRY(run.streams.Connect(run.stream));
  return TopicRun(run, std::move(options), std::move(rows), *consumer).Consume();
}

Status WatchTopics(StreamRun& run) {
  const std::unique_ptr<KafkaConsumer> consumer = FIRN_TRY(run.streams.Connect(run.stream));
  while (true) {
    FIRN_TRY(run.streams.AddTopics(run.stream, *consumer, {}));
    FIRN_TRY(run.Report(0, false));
    FIRN_TRY(run.Sleep(kLookMs));
  }
}

}  // namespace firn::streams
