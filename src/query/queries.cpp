#include "query/queries.h"

#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>

#include <arrow/buffer.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/dictionary.h>
#include <arrow/ipc/reader.h>

#include "base/child.h"
#include "base/message_parts.h"
#include "base/metrics.h"
#include "base/text.h"
#include "base/units.h"
#include "query/channel.h"
#include "query/messages.h"

namespace firn::query {
namespace {

using table::FromArrow;

constexpr int64_t kLeastQueryMemory = 64 * kMiB;
// So that what another server erases, or a store stops decrypting, leaves a process's cache.
constexpr int64_t kWorkerLifeMs = 5 * kMinuteMs;

const metrics::Counter kScanned("firn_sql_scanned_bytes_total",
                                "The sizes of the data files that firn's own queries have opened.",
                                {metrics::Labels()});

// Hands a message's part of the result to the query's callbacks.
Status Deliver(const Message& message, const engine::Query& query,
               std::vector<SnapshotRead>& read) {
  const Json& head = message.head;
  std::string_view body = message.body;
  if (Find(head, "read") != nullptr) Unpack(head.at("read"), read);
  if (Find(head, "columns") != nullptr) {
    const bool is_command = Find(head, "is_command") != nullptr;
    std::shared_ptr<arrow::Schema> schema;
    if (is_command || (query.encoding.format == engine::Format::kArrow && !query.only_describes)) {
      arrow::io::BufferReader in(std::make_shared<arrow::Buffer>(body));
      arrow::ipc::DictionaryMemo none;
      schema = FIRN_TRY(FromArrow(arrow::ipc::ReadSchema(&in, &none)));
      body.remove_prefix(FIRN_TRY(FromArrow(in.Tell())));
    }
    std::vector<engine::ResultColumn> columns;
    Unpack(head.at("columns"), columns);
    FIRN_TRY(is_command ? query.start_command(schema) : query.start(columns, schema));
  }
  return body.empty() ? Status() : query.take(body, FIRN_TRY(Get<int64_t>(head, "rows")));
}

// An error's code must outlast it. A process sends only this program's own literals.
std::string_view Interned(std::string code) {
  static std::mutex mutex;
  static std::set<std::string> codes;
  const std::scoped_lock lock(mutex);
  return *codes.insert(std::move(code)).first;
}

Result<Ending> EndingIn(const Json& end) {
  if (Find(end, "kind") == nullptr) {
    Ending ending;
    Unpack(end.at("ending"), ending);
    return ending;
  }
  const auto kind = static_cast<ErrorKind>(FIRN_TRY(Get<int32_t>(end, "kind")));
  Error error = FIRN_TRY(ErrorFromJson(kind, *FIRN_TRY(Member(end, "error"))));
  error.code = Interned(FIRN_TRY(Get<std::string>(end, "code")));
  return Failure(std::move(error));
}

}  // namespace

Status CheckSqlSize(std::string_view sql) {
  if (std::ssize(sql) <= kMaxSqlBytes) return {};
  return TooLarge("the query passes the limit of {}", FormatSize(kMaxSqlBytes));
}

engine::Query WithPrelude(engine::Query query, const std::function<Status()>& first) {
  query.start = [first, start = query.start](const auto& columns, const auto& schema) {
    return first().and_then([&] { return start(columns, schema); });
  };
  if (!query.start_command) return query;
  query.start_command = [first, start = query.start_command](const auto& schema) {
    return first().and_then([&] { return start(schema); });
  };
  return query;
}

// A query's process. Destroying it kills the process.
class Queries::Worker {
 public:
  static Result<std::unique_ptr<Worker>> Start(std::vector<std::string> arguments,
                                               const Path& scratch) {
    auto [ours, theirs] = FIRN_TRY(OpenChannel());
    auto worker = std::make_unique<Worker>();
    worker->socket_ = std::move(ours);
    worker->scratch_ = scratch / RandomIds().Uuid();
    worker->process_ = FIRN_TRY(ChildProcess::Start(
        {.program = "/proc/self/exe", .arguments = std::move(arguments), .input = theirs.get()}));
    return worker;
  }

  ~Worker() {
    process_.reset();
    std::error_code ignored;
    std::filesystem::remove_all(scratch_, ignored);
  }

  // Whether it may take another query, and is sure to be there for it.
  bool IsFresh() const {
    char next = 0;
    return SystemClock().ElapsedMs() < std::min(used_ms_ + (kWorkerIdleMs / 2), ends_ms_) &&
           recv(socket_.get(), &next, 1, MSG_PEEK | MSG_DONTWAIT) < 0;
  }
  // After its last query.
  int64_t resident_bytes() const { return resident_bytes_; }

  void Ask(JsonObject request) {
    memory_ = request.at("memory").as_int64();
    request["scratch"] = Hex(scratch_.string());
    std::ignore = Send(socket_.get(), request);  // A failure shows in the answer.
  }

  Result<Message> NextAnswer(const std::function<Status()>& check) {
    FIRN_TRY(check());
    Result<Message> message = Receive(socket_.get(), check);
    if (Is(message, ErrorKind::kUnavailable)) return Died(memory_);
    if (const Json* end = message ? Find(message->head, "end") : nullptr) {
      used_ms_ = SystemClock().ElapsedMs();
      resident_bytes_ = FIRN_TRY(Get<int64_t>(*end, "resident_bytes"));
      kScanned.Add({}, FIRN_TRY(Get<int64_t>(*end, "scanned_bytes")));
    }
    return message;
  }

 private:
  Failure Died(int64_t memory) {
    const int status = process_->Kill();
    if (WIFEXITED(status) && WEXITSTATUS(status) == kOutOfMemory)
      return engine::OutOfMemory(memory);
    if (WIFEXITED(status))
      return Unavailable("the query's process could not start; the server's log says why");
    if (WTERMSIG(status) == SIGKILL)
      return Unavailable("the query's process was killed, as when the machine runs out of memory");
    return Invalid(
        "the query crashed DuckDB (signal {}), and nothing else was harmed; write it another way, "
        "as with less nesting",
        WTERMSIG(status));
  }

  Descriptor socket_;
  std::unique_ptr<ChildProcess> process_;
  Path scratch_;
  int64_t memory_ = 0;
  int64_t resident_bytes_ = 0;
  int64_t used_ms_ = 0;
  const int64_t ends_ms_ = SystemClock().ElapsedMs() + kWorkerLifeMs;
};

Queries::Queries(catalog::Catalog& catalog, Budget& budget, Options options)
    : uses_(catalog.snapshot_uses), budget_(budget), options_(std::move(options)) {}
Queries::~Queries() = default;

Status Queries::AfterErasure(const catalog::TableRecord& /*table*/,
                             tasks::JobControl& /*control*/) {
  const std::scoped_lock lock(mutex_);
  ++erasures_;
  idle_.clear();
  return {};
}

Result<std::unique_ptr<Queries::Worker>> Queries::TakeWorker(int64_t memory) {
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(idle_, [](const std::unique_ptr<Worker>& each) { return !each->IsFresh(); });
    if (!idle_.empty()) {
      std::unique_ptr<Worker> worker = std::move(idle_.back());
      idle_.pop_back();
      // What it has kept from a query with more memory would count against this one.
      if (worker->resident_bytes() <= MostIdleBytes(memory) + memory) return worker;
    }
  }
  return Worker::Start(options_.worker, budget_.all().scratch);
}

Result<Ending> Queries::Run(const engine::Query& query, const Scope& scope,
                            const std::function<Status()>& wanted,
                            std::vector<SnapshotRead>& read) {
  FIRN_TRY(CheckSqlSize(query.sql));
  const int64_t timeout_ms = std::min(options_.timeout_ms, scope.timeout_ms.value_or(kNever));
  const int64_t deadline_ms = After(SystemClock().ElapsedMs(), timeout_ms);
  const auto check = [&]() -> Status {
    if (SystemClock().ElapsedMs() < deadline_ms) return wanted();
    return Coded(
        "Timeout",
        TooLarge(
            "the query passed its limit of {}; narrow it, or raise {}", FormatDuration(timeout_ms),
            timeout_ms < options_.timeout_ms ? "its timeout" : "the server's --query-timeout"));
  };
  const int64_t least = std::max(budget_.all().memory / 16, kLeastQueryMemory);
  Budget::Demand demand{Budget::Use::kQuery, least, std::max(budget_.all().memory / 2, least)};
  if (options_.memory > 0) demand.least = demand.most = options_.memory;
  demand.hurry = scope.hurry;
  bool has_started = false;
  const engine::Query watched = WithPrelude(query, [&] {
    has_started = true;
    return Status();
  });
  for (;; demand.exclusive = true) {
    Budget::Share share = FIRN_TRY(budget_.Take(demand, check));
    const int64_t memory = share->memory;
    Result<Ending> outcome = RunWith(std::move(share), watched, scope, check, read);
    // A query leaves room for others at first. If its share was too small, it runs again alone.
    if (!Is(outcome, ErrorKind::kTooLarge) || has_started || demand.exclusive ||
        memory == demand.most || !check())
      return outcome;
  }
}

Result<Ending> Queries::RunWith(Budget::Share share, const engine::Query& query, const Scope& scope,
                                const std::function<Status()>& check,
                                std::vector<SnapshotRead>& read) {
  std::vector<catalog::NamespaceName> spaces = scope.later_spaces;
  if (!scope.space.levels.empty()) spaces.insert(spaces.begin(), scope.space);
  JsonObject request{{"query", Pack(query)},
                     {"may_write", query.start_command != nullptr},
                     {"pinned", Pack(scope.pinned)},
                     {"bucket", scope.space.bucket},
                     {"spaces", Pack(spaces)},
                     {"prunes", scope.prunes},
                     {"principal", ToJson(scope.principal)},
                     {"hash_key", Hex(options_.hash_key)},
                     {"threads", share->threads},
                     {"memory", share->memory}};
  if (scope.work != nullptr) request["work"] = FIRN_TRY(ToJson(*scope.work));
  // Until the query's start, nobody knows which tables it reads.
  std::vector<std::shared_ptr<void>> pins{uses_.Pin("")};
  const int64_t began_ms = SystemClock().ElapsedMs();
  const engine::Query pinning = WithPrelude(query, [&] {
    if (SystemClock().ElapsedMs() >= began_ms + (catalog::kLeastGraceMs / 2)) return Status();
    for (const SnapshotRead& each : read) pins.push_back(uses_.Pin(each.table_id));
    pins.front().reset();
    return Status();
  });
  const int64_t erasures = erasures_;
  std::unique_ptr<Worker> worker = FIRN_TRY(TakeWorker(share->memory));
  worker->Ask(std::move(request));
  Message message = FIRN_TRY(worker->NextAnswer(check));
  while (Find(message.head, "end") == nullptr) {
    FIRN_TRY(Deliver(message, pinning, read));
    message = FIRN_TRY(worker->NextAnswer(check));
  }
  // The next query starts before the last message is delivered, which may wait for the audit log.
  if (worker->resident_bytes() <= MostIdleBytes(share->memory)) {
    const std::scoped_lock lock(mutex_);
    if (erasures == erasures_) idle_.push_back(std::move(worker));
  }
  worker.reset();
  share.reset();
  FIRN_TRY(Deliver(message, pinning, read));
  return EndingIn(message.head.at("end"));
}

}  // namespace firn::query
