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

namespace firn::query {
namespace {

using table::FromArrow;

constexpr int64_t kLeastQueryMemory = 64 * kMiB;

Result<engine::ResultColumn> ColumnFromJson(const Json& json) {
  std::string name = FIRN_TRY(Get<std::string>(json, "name"));
  return engine::ResultColumn{std::move(name), FIRN_TRY(Get<std::string>(json, "type"))};
}

const metrics::Counter kScanned("firn_sql_scanned_bytes_total",
                                "The sizes of the data files that firn's own queries have opened.",
                                {metrics::Labels()});

}  // namespace

class Queries::Worker {
 public:
  static Result<std::unique_ptr<Worker>> Start(std::vector<std::string> arguments) {
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
      return Unavailable("cannot start a query: {}", ErrnoText());
    auto worker = std::make_unique<Worker>();
    worker->socket_ = Descriptor(ends[0]);
    const Descriptor theirs(ends[1]);
    worker->process_ = FIRN_TRY(ChildProcess::Start(
        {.program = "/proc/self/exe", .arguments = std::move(arguments), .input = theirs.get()}));
    return worker;
  }

  // Whether it is sure to be there for another query.
  bool IsFresh() const {
    char next = 0;
    return SystemClock().ElapsedMs() < used_ms_ + kWorkerIdleMs / 2 &&
           recv(socket_.get(), &next, 1, MSG_PEEK | MSG_DONTWAIT) < 0;
  }
  bool IsWorthKeeping(int64_t memory) const {
    return finished_ && ResidentBytes(process_->pid()) < memory / 4 + 128 * kMiB;
  }

  Status Run(const JsonObject& request, const engine::Query& query,
             const std::function<Status()>& check, std::vector<SnapshotRead>& read) {
    finished_ = false;
    std::ignore = Send(socket_.get(), Frame::kQuery, Serialize(request));  // A failure shows below.
    std::vector<engine::ResultColumn> columns;
    std::shared_ptr<arrow::Schema> schema;
    arrow::ipc::DictionaryMemo none;
    while (true) {
      FIRN_TRY(check());
      Result<Message> message = Receive(socket_.get(), check);
      if (Is(message, ErrorKind::kUnavailable)) return Died(request.at("memory").as_int64());
      if (!message) return Failure(message.error());
      const auto bytes = arrow::Buffer::FromString(std::move(message->bytes));
      arrow::io::BufferReader in(bytes);
      if (message->frame == Frame::kRows) {
        FIRN_TRY(query.take(FIRN_TRY(FromArrow(arrow::ipc::ReadRecordBatch(
            schema, &none, arrow::ipc::IpcReadOptions::Defaults(), &in)))));
      } else if (message->frame == Frame::kSchema) {
        schema = FIRN_TRY(FromArrow(arrow::ipc::ReadSchema(&in, &none)));
        FIRN_TRY(query.start(columns, schema));
      } else if (const Json json = FIRN_TRY(ParseJson(std::string_view(*bytes)));
                 message->frame == Frame::kColumns) {
        columns = FIRN_TRY(GetList(json, "columns", ColumnFromJson));
        read = FIRN_TRY(GetList(json, "read", SnapshotReadFromJson));
      } else {
        finished_ = true;
        used_ms_ = SystemClock().ElapsedMs();
        kScanned.Add({}, FIRN_TRY(Get<int64_t>(json, "scanned_bytes")));
        if (Find(json, "kind") == nullptr) return {};
        read = FIRN_TRY(GetList(json, "read", SnapshotReadFromJson));
        const auto kind = static_cast<ErrorKind>(FIRN_TRY(Get<int32_t>(json, "kind")));
        return Failure(FIRN_TRY(ErrorFromJson(kind, *FIRN_TRY(Member(json, "error")))));
      }
    }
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
  bool finished_ = false;
  int64_t used_ms_ = 0;
};

Queries::Queries(catalog::SnapshotUses& uses, Budget& budget, Options options)
    : uses_(uses), budget_(budget), options_(std::move(options)) {}
Queries::~Queries() = default;

Result<std::unique_ptr<Queries::Worker>> Queries::TakeWorker() {
  {
    const std::scoped_lock lock(mutex_);
    std::erase_if(idle_, [](const std::unique_ptr<Worker>& each) { return !each->IsFresh(); });
    if (!idle_.empty()) {
      std::unique_ptr<Worker> worker = std::move(idle_.back());
      idle_.pop_back();
      return worker;
    }
  }
  return Worker::Start(options_.worker);
}

Status Queries::Run(const engine::Query& query, const Scope& scope,
                    const std::function<Status()>& wanted, std::vector<SnapshotRead>& read) {
  if (std::ssize(query.sql) > kMaxSqlBytes)
    return TooLarge("the query passes the limit of {}", FormatSize(kMaxSqlBytes));
  const int64_t timeout_ms = std::min(options_.timeout_ms, scope.timeout_ms.value_or(kNever));
  const int64_t deadline_ms = After(SystemClock().ElapsedMs(), timeout_ms);
  const auto check = [&]() -> Status {
    if (SystemClock().ElapsedMs() < deadline_ms) return wanted();
    return TooLarge(
        "the query passed its limit of {}; narrow it, or raise {}", FormatDuration(timeout_ms),
        timeout_ms < options_.timeout_ms ? "its timeout" : "the server's --query-timeout");
  };
  const int64_t least = std::max(budget_.all().memory / 16, kLeastQueryMemory);
  Budget::Demand demand{Budget::Use::kQuery, least, std::max(budget_.all().memory / 2, least)};
  if (options_.memory > 0) demand.least = demand.most = options_.memory;
  demand.hurry = scope.hurry;
  bool has_started = false;
  engine::Query watched = query;
  watched.start = [&](const auto& columns, const auto& schema) {
    has_started = true;
    return query.start(columns, schema);
  };
  for (;; demand.exclusive = true) {
    const Budget::Share share = FIRN_TRY(budget_.Take(demand, check));
    Status outcome = RunWith(*share, watched, scope, check, read);
    // A query leaves room for others at first. If its share was too small, it runs again alone.
    if (!Is(outcome, ErrorKind::kTooLarge) || has_started || demand.exclusive ||
        share->memory == demand.most || !check())
      return outcome;
  }
}

Status Queries::RunWith(const Resources& resources, const engine::Query& query, const Scope& scope,
                        const std::function<Status()>& check, std::vector<SnapshotRead>& read) {
  std::unique_ptr<Worker> worker = FIRN_TRY(TakeWorker());
  const Path scratch = resources.scratch / RandomIds().Uuid();
  JsonObject pinned;
  for (const auto& [id, snapshot_id] : scope.pinned) pinned[id] = std::to_string(snapshot_id);
  const JsonObject request{{"sql", query.sql},
                           {"pinned", pinned},
                           {"cells", static_cast<int>(query.cells)},
                           {"bucket", scope.space.bucket},
                           {"namespace", scope.space.Joined()},
                           {"prunes", scope.prunes},
                           {"principal", ToJson(scope.principal)},
                           {"hash_key", Hex(options_.hash_key)},
                           {"threads", resources.threads},
                           {"memory", resources.memory},
                           {"scratch", Hex(scratch.string())}};
  // Until the query's start, nobody knows which tables it reads.
  std::vector<std::shared_ptr<void>> pins{uses_.Pin("")};
  const int64_t began_ms = SystemClock().ElapsedMs();
  engine::Query pinning = query;
  pinning.start = [&](const auto& columns, const auto& schema) {
    if (SystemClock().ElapsedMs() < began_ms + (catalog::kLeastGraceMs / 2)) {
      for (const SnapshotRead& each : read) pins.push_back(uses_.Pin(each.table_id));
      pins.front().reset();
    }
    return query.start(columns, schema);
  };
  const Status outcome = worker->Run(request, pinning, check, read);
  if (worker->IsWorthKeeping(resources.memory)) {
    const std::scoped_lock lock(mutex_);
    idle_.push_back(std::move(worker));
  } else {
    worker.reset();
  }
  std::error_code ignored;
  std::filesystem::remove_all(scratch, ignored);
  return outcome;
}

}  // namespace firn::query
