#include "streams/stream_runner.h"

#include <deque>

#include "base/message_parts.h"
#include "base/text.h"
#include "load/row_buffer.h"
#include "streams/quarantined_records.h"
#include "streams/stream_pauses.h"
#include "table/marks.h"

namespace firn::streams {
namespace {

constexpr const char* kStreamTask = "stream";
constexpr int kPollMs = 100;
constexpr int64_t kReportMs = 500;
// How often it looks for new partitions, for a rollback, and at whether the brokers are there.
constexpr int64_t kLookMs = 5 * kSecondMs;
constexpr int64_t kBytesPerRecord = 64;    // Besides its text.
constexpr int64_t kLeastFullBytes = kMiB;  // No batch ends smaller for lack of memory.
// A schema registry's JSON starts with a zero and the schema's id.
constexpr size_t kRegistryBytes = 5;

// The records of one commit.
struct Gathered {
  void Add(const KafkaRecord& record, bool takes_tombstones) {
    first.try_emplace(record.partition, record.offset);
    next[record.partition] = record.offset + 1;
    load::RowBatch& row_batch = row_batches[record.partition];
    std::string_view text = record.text;
    if (!record.has_value && (!takes_tombstones || text.empty())) return;
    if (text.size() > kRegistryBytes && text[0] == '\0' && text[kRegistryBytes] == '{')
      text.remove_prefix(kRegistryBytes);
    row_batch.records.push_back({texts.emplace_back(text), record.offset, !record.has_value});
    row_batch.bytes += std::ssize(text);
    bytes += std::ssize(text) + kBytesPerRecord;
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

  std::shared_ptr<void> charge;  // For `bytes`, in the budget.
  std::deque<std::string> texts;
  std::map<int32_t, load::RowBatch> row_batches;
  Offsets first;   // Of its records,
  Offsets next;    // and after them.
  Offsets passed;  // After all that was read.
  int64_t bytes = 0;
};

// firn cannot add the streams' offsets to a metadata file that someone else wrote, so the file must
// have them. A file that rolls the table back may take the offsets back too.
Status CheckKeepsOffsets(const iceberg::TableMetadata& before, const iceberg::TableMetadata& next) {
  if (next.Head() == nullptr || next.last_updated_ms < before.last_updated_ms) return {};
  if (before.FindSnapshot(next.Head()->id) != nullptr && before.Head() != nullptr &&
      before.Head()->id != next.Head()->id)
    return {};
  const Properties kept = table::OffsetsOnMain(next);
  for (const auto& [key, offsets] : table::OffsetsOnMain(before)) {
    if (!kept.contains(key))
      return Invalid("it would lose {}; leave the expiry of this table's snapshots to firn", key);
  }
  return {};
}

}  // namespace

class StreamRunner::Run {
 public:
  Run(const StreamRunner& runner, Stream stream, tasks::JobControl& control, bool is_failing)
      : catalog_(runner.catalog_),
        loader_(runner.loader_),
        streams_(runner.streams_),
        stream_(std::move(stream)),
        control_(control),
        is_failing_(is_failing) {}

  Result<tasks::Next> UntilStopped() {
    state_ = FIRN_TRY(streams_.StateOf(stream_));
    const Status ended = Catching(ErrorKind::kInternal, [&] { return Consume(); });
    // The stream has changed, its table was rolled back, or another server has taken over.
    if (ended || Is(ended, ErrorKind::kCancelled))
      return tasks::Next{catalog_.context.clock.NowMs() + kPollMs};
    FIRN_TRY(Report(std::nullopt, Compose("{}", ended.error())));
    // The cause may quote a record, and so stays out of the log.
    return Unavailable("`firn stream list` shows why the stream {} is failing", stream_.name);
  }

 private:
  int64_t ElapsedMs() const { return catalog_.context.clock.ElapsedMs(); }

  Status CheckCurrent() const {
    const bool is_current = FIRN_TRY(catalog_.context.database.Fetch(
        [this](db::Session& session) { return Streams::IsCurrent(session, stream_); }));
    return is_current ? Status() : Cancelled("it has been paused or removed");
  }

  Status Report(std::optional<int64_t> lag, Message error) {
    if (state_ && state_->lag == lag && state_->error == error) return {};
    const bool goes_on = state_ && state_->error.text.empty() == error.text.empty();
    const StreamState state{lag, std::move(error),
                            goes_on ? state_->since_ms : catalog_.context.clock.NowMs()};
    FIRN_TRY(streams_.SaveState(stream_, state));
    state_ = state;
    return {};
  }

  Result<Position> Committed() const {
    return stream_.PositionIn(FIRN_TRY(catalog_.tables.LoadById(stream_.table_id))->metadata);
  }

  Status Look(KafkaConsumer& consumer) const {
    FIRN_TRY(catalog_.context.database.Read(
        [&](db::Session& session) { return control_.lease.CheckHeld(session); }));
    if (FIRN_TRY(Committed()) != position_) return Cancelled("the table has other offsets");
    const KafkaConsumer::Topic topic = FIRN_TRY(consumer.Describe());
    if (topic.cluster != position_.cluster)
      return OffsetsMeanNothing("the brokers are of another cluster");
    FIRN_TRY(CheckTopic(consumer));
    return consumer.Follow(topic.partitions, position_.offsets);
  }

  Failure OffsetsMeanNothing(std::string_view why) const {
    return Invalid(
        "{}, so the stream's offsets mean nothing; to read the new topic, run `firn stream resume "
        "{} --from earliest`",
        why, stream_.name);
  }

  Status CheckTopic(KafkaConsumer& consumer) const {
    const std::string id = FIRN_TRY(consumer.TopicId());
    if (id.empty() || id == position_.topic_id) return {};
    if (!position_.topic_id.empty())
      return OffsetsMeanNothing(
          fmt::format("the topic {} was deleted and made again", position_.topic));
    FIRN_TRY(streams_.NoteTopicId(stream_, id));
    return Cancelled("it starts again with its topic's id");
  }

  Result<QuarantinedRecords> FindQuarantined(KafkaConsumer& consumer) const {
    Offsets from = position_.offsets;
    for (const int32_t partition : FIRN_TRY(consumer.Describe()).partitions)
      from.try_emplace(partition, 0);
    return QuarantinedRecords::Find(catalog_, stream_.table_id, position_.topic, from,
                                    loader_.scratch());
  }

  Status Consume() {
    const formats::Options options = FIRN_TRY(formats::ParseOptions(stream_.options));
    position_ = FIRN_TRY(Committed());
    const std::unique_ptr<KafkaConsumer> consumer = FIRN_TRY(streams_.Connect(stream_));
    const QuarantinedRecords quarantined = FIRN_TRY(FindQuarantined(*consumer));
    Gathered batch;
    const std::function<void(const KafkaRecord&)> take = [&](const KafkaRecord& record) {
      batch.Add(record, options.mode == formats::Mode::kCdc);
    };
    int64_t look_ms = 0;
    int64_t report_ms = 0;
    int64_t due_ms = kNever;
    while (control_.Advance()) {
      if (ElapsedMs() >= look_ms) {
        FIRN_TRY(Look(*consumer));
        look_ms = ElapsedMs() + kLookMs;
      }
      const Result<bool> polled = consumer->Poll(kPollMs, take);
      // A topic that is made again also lacks the next record, but needs another remedy.
      if (Is(polled, ErrorKind::kInvalid)) FIRN_TRY(CheckTopic(*consumer));
      if (!FIRN_TRY(polled)) batch.Pass(consumer->Reached(), position_.offsets);
      if (!batch.row_batches.empty() && due_ms == kNever)
        due_ms = After(ElapsedMs(), stream_.interval_ms);
      Budget& budget = loader_.budget();
      batch.charge = budget.Charge(batch.bytes);
      // Many streams together hold no more than the budget has for rows, or than one batch.
      const bool is_full =
          batch.bytes >= kLeastFullBytes &&
          budget.charged_bytes() >= std::max(budget.cache_bytes(), load::kBatchBytes);
      const bool commits = is_full || batch.bytes >= load::kBatchBytes || ElapsedMs() >= due_ms;
      if (commits) {
        batch.Pass(consumer->Reached(), position_.offsets);
        // The consumer goes on by itself in a new topic that has reached its offsets.
        FIRN_TRY(CheckTopic(*consumer));
        FIRN_TRY(Commit(batch, options, quarantined));
        batch = {};
        due_ms = kNever;
      } else if (ElapsedMs() < report_ms) {
        continue;
      }
      report_ms = ElapsedMs() + kReportMs;
      if (!commits) FIRN_TRY(CheckCurrent());
      // What it holds is not in the table yet.
      const auto lag = consumer->Lag(position_.offsets).transform([&](int64_t unread) {
        return unread + std::ssize(batch.texts);
      });
      // It counts as mended once it has committed, or has nothing to commit.
      if (commits || lag == 0) is_failing_ = false;
      if (!is_failing_) FIRN_TRY(Report(lag, {}));
    }
    return {};
  }

  Status Commit(Gathered& batch, const formats::Options& options,
                const QuarantinedRecords& quarantined) {
    Position next = position_;
    JsonObject ranges;
    load::Request request{FIRN_TRY(catalog_.tables.FindById(stream_.table_id)).name, options};
    for (auto& [partition, row_batch] : batch.row_batches) {
      row_batch.source = KafkaSource(next.topic, partition);
      request.row_batches.push_back(&row_batch);
      next.offsets[partition] = std::max(batch.next[partition], batch.passed[partition]);
      if (batch.first.contains(partition))
        ranges[std::to_string(partition)] =
            JsonArray{batch.first[partition], batch.next[partition] - 1};
    }
    FIRN_TRY(quarantined.Release(batch.row_batches, request));
    // After the release, so that skipped records leave the quarantine too.
    for (auto& [partition, row_batch] : batch.row_batches) {
      std::erase_if(row_batch.records, [&](const formats::Record& each) {
        return stream_.Skips(partition, each.place);
      });
    }
    request.table_id = stream_.table_id;
    request.options.quarantine = true;
    request.summary = {stream_.MarkOf(next),
                       {"firn.load.stream",
                        Serialize(JsonObject{
                            {"name", stream_.name}, {"topic", next.topic}, {"offsets", ranges}})}};
    request.author = {.actor = {.principal = "firn:stream", .request = stream_.name},
                      .lease = control_.lease};
    request.progress = [this](const load::Progress&) { return control_.Advance(); };
    request.confirm = [&](const iceberg::TableMetadata& now) -> Status {
      FIRN_TRY(CheckCurrent());
      return FIRN_TRY(stream_.PositionIn(now)) == position_
                 ? Status()
                 : Cancelled("the table has other offsets");
    };
    request.also = [&](db::Session& session, const load::Outcome&) {
      return Streams::IsCurrent(session, stream_).and_then([](bool is) {
        return is ? Status() : catalog::LostSwap();
      });
    };
    Result<load::Outcome> outcome = loader_.Load(request);
    // Rows that need columns which the table cannot get go to the quarantine.
    if (options.evolve && (Is(outcome, ErrorKind::kInvalid) || Is(outcome, ErrorKind::kTooLarge))) {
      request.options.evolve = false;
      outcome = loader_.Load(request);
    }
    FIRN_TRY(outcome);
    position_ = std::move(next);
    return {};
  }

  catalog::Catalog& catalog_;
  load::Loader& loader_;
  const Streams& streams_;
  const Stream stream_;
  tasks::JobControl& control_;
  bool is_failing_;
  Position position_;
  std::optional<StreamState> state_;
};

StreamRunner::StreamRunner(catalog::Catalog& catalog, load::Loader& loader, const Streams& streams)
    : catalog_(catalog), loader_(loader), streams_(streams) {
  catalog.runner.Register({.name = kStreamTask,
                           .run = std::bind_front(&StreamRunner::RunTask, this),
                           .concurrency = kMaxStreams,
                           .first_retry_ms = kSecondMs / 2,
                           .most_retry_ms = 30 * kSecondMs});
}

Result<std::vector<tasks::TaskPlan>> StreamRunner::TasksFor(const catalog::TableRecord& table) {
  std::vector<tasks::TaskPlan> plans;
  for (const Stream& stream : FIRN_TRY(streams_.List(table.id)))
    plans.push_back({{kStreamTask, table.id, stream.name}});
  return plans;
}

Result<tasks::Next> StreamRunner::RunTask(const tasks::Task& task,
                                          tasks::JobControl& control) const {
  for (Stream& stream : FIRN_TRY(streams_.List(task.id.subject))) {
    if (stream.name == task.id.key && !stream.is_paused)
      return Run(*this, std::move(stream), control, task.failures > 0).UntilStopped();
  }
  return {};
}

Status StreamRunner::OnCommit(catalog::CheckedCommit& commit) {
  const iceberg::TableMetadata& before = commit.before;
  iceberg::TableMetadata& next = commit.next;
  if (commit.updates == nullptr) {
    if (!commit.request.replace_metadata) FIRN_TRY(CheckKeepsOffsets(before, next));
  } else if (before.Head() == nullptr || next.Head() == nullptr || !next.Head()->parent_id ||
             commit.Has<iceberg::RemoveSnapshots, iceberg::RemoveRef>()) {
    table::KeepOffsets(before, next);
  } else if (commit.Has<iceberg::SetProperties, iceberg::RemoveProperties>()) {
    table::RestoreOffsets(before, next);
  }
  if (std::vector<std::string> names = StreamsRolledBack(before, next); !names.empty()) {
    commit.also.emplace_back(
        [id = commit.table.id, names = std::move(names)](db::Session& session) {
          return PauseAfterRollback(session, id, names);
        });
  }
  return {};
}

Status StreamRunner::ReportHealth(const catalog::ConditionOf& condition_of) const {
  for (const db::Row& row : FIRN_TRY(catalog_.context.database.Query(
           "SELECT table_id, name, lag, error FROM stream_states"))) {
    catalog::TableCondition& table = condition_of(row.Text(0));
    table.stream_lag = table.stream_lag.value_or(0) + row.Int(2);
    if (!row.Text(3).empty())
      table.problems.emplace_back("stream", fmt::format("The stream '{}' fails: {}", row.Text(1),
                                                        DecodeMessage(row.Text(3))));
  }
  for (const auto& [table_id, names] :
       FIRN_TRY(StreamsPausedByRollback(catalog_.context.database))) {
    for (const std::string& name : names)
      condition_of(table_id).problems.emplace_back("paused", PausedByRollback(name));
  }
  return {};
}

}  // namespace firn::streams
