#include <malloc.h>
#include <poll.h>
#include <sys/resource.h>
#include <unistd.h>

#include <fstream>
#include <future>

#include <arrow/buffer.h>
#include <arrow/ipc/writer.h>

#include "base/memory.h"
#include "base/message_parts.h"
#include "base/text.h"
#include "query/catalog_names.h"
#include "query/channel.h"
#include "query/messages.h"
#include "query/table_reading.h"

namespace firn::query {
namespace {

// The server comes first for the processors, then short queries, and then long ones.
constexpr int kNiceness = 3;
constexpr int kLongQueryNiceness = 10;
constexpr int64_t kLongQueryMs = 500;
constexpr std::chrono::milliseconds kWatchInterval(10);
// Shorter pieces of a result wait for the next, or for its end.
constexpr size_t kLeastBodyBytes = 128 * kKiB;
// For the program itself, and its caches.
constexpr int64_t kBaseBytes = 192 * kMiB;

// Linux keeps a niceness for each thread, and a thread cannot lower its own again.
void RaiseNiceness(int64_t thread, int niceness) {
  const auto id = static_cast<id_t>(thread);
  setpriority(PRIO_PROCESS, id, std::max(niceness, getpriority(PRIO_PROCESS, id)));
}

// Gathers the answer to one query into messages.
class AnswerWriter {
 public:
  explicit AnswerWriter(int socket) : socket_(socket) {}

  Status Start(const std::vector<engine::ResultColumn>& columns, const arrow::Schema* schema) {
    head_["columns"] = Pack(columns);
    head_["read"] = Pack(read);
    if (schema != nullptr)
      body_ = FIRN_TRY(table::FromArrow(arrow::ipc::SerializeSchema(*schema)))->ToString();
    return {};
  }

  Status StartCommand(const std::shared_ptr<arrow::Schema>& schema) {
    head_["is_command"] = true;
    return Start({}, schema.get());
  }

  Status Add(std::string_view bytes, int64_t rows) {
    rows_ += rows;
    if (body_.size() + bytes.size() >= kLeastBodyBytes) return Flush(bytes);
    body_ += bytes;
    return {};
  }

  Status End(const Result<Ending>& outcome, int64_t resident_bytes) {
    JsonObject end{{"scanned_bytes", scanned_bytes.load()}, {"resident_bytes", resident_bytes}};
    head_["read"] = Pack(read);
    if (outcome) {
      end["ending"] = Pack(*outcome);
    } else {
      // Without its start, the server may run the query again with more memory.
      head_.erase("columns");
      body_.clear();
      rows_ = 0;
      end["kind"] = static_cast<int>(outcome.error().kind);
      end["code"] = outcome.error().code;
      end["error"] = ErrorJson(outcome.error());
    }
    head_["end"] = std::move(end);
    return Flush({});
  }

  std::vector<SnapshotRead> read;
  std::atomic<int64_t> scanned_bytes = 0;

 private:
  Status Flush(std::string_view more) {
    head_["rows"] = std::exchange(rows_, 0);
    Status sent = Send(socket_, head_, body_, more);
    head_.clear();
    body_.clear();
    return sent;
  }

  const int socket_;
  JsonObject head_;
  std::string body_;
  int64_t rows_ = 0;
};

// All that knows the caller is made here, and ends with the query.
Result<Ending> Answer(catalog::Catalog& catalog, engine::Engine& engine, const Json& request,
                      const Resources& resources, AnswerWriter& answer) {
  engine::Query query;
  Unpack(request.at("query"), query);
  if (request.at("may_write").as_bool())
    query.start_command = std::bind_front(&AnswerWriter::StartCommand, &answer);
  query.start = [&](const auto& columns, const std::shared_ptr<arrow::Schema>& schema) {
    return answer.Start(columns, schema.get());
  };
  query.take = std::bind_front(&AnswerWriter::Add, &answer);
  // For each thread's reader of files, beside DuckDB's own.
  const Resources reading{resources.threads,
                          std::max(resources.memory / 4 / resources.threads, 16 * kMiB),
                          resources.scratch};
  // The server writes the audit log, from what it is told here.
  authz::Authorizer authorizer(
      catalog,
      FIRN_TRY(authz::VisibleCatalog::RightsOf(
          catalog, FIRN_TRY(Get(request, "principal", access::PrincipalFromJson)))),
      {});
  query.user = authorizer.principal().name;
  const bool prunes = FIRN_TRY(Get<bool>(request, "prunes"));
  Visit visit{catalog, authorizer, query,      *FromHex(*Get<std::string>(request, "hash_key")),
              reading, prunes,     answer.read};
  Unpack(request.at("pinned"), visit.pinned);
  if (const Json* work = Find(request, "work"))
    visit.work = FIRN_TRY(UncommittedFromJson(*work, catalog.context.warehouse));
  FileNumbers addressed;
  visit.addressed_files = &addressed;
  visit.scanned_bytes = &answer.scanned_bytes;
  visit.cache = &ScanCache::ForQuery(resources.memory);
  SearchPath path{FIRN_TRY(Get<std::string>(request, "bucket"))};
  Unpack(request.at("spaces"), path.spaces);
  Result<engine::Outcome> outcome = engine.Run(query, resources, *NamesIn(visit, std::move(path)));
  if (const access::AuditEntry* denied = authorizer.denial())
    answer.read = {{{{denied->bucket, {denied->space}}, denied->table}, {}, denied->table_id}};
  return Ending{FIRN_TRY(std::move(outcome)), std::move(addressed).Take()};
}

// A query's process. Its first thread watches, and a second one runs the queries.
class QueryProcess {
 public:
  QueryProcess(catalog::Catalog& catalog, int socket) : catalog_(catalog), socket_(socket) {}

  void Run() {
    for (bool goes_on = true; goes_on;) {
      is_niced_ = false;
      std::future<bool> served = std::async(std::launch::async, [this] { return Serve(); });
      while (served.wait_for(kWatchInterval) == std::future_status::timeout) Watch();
      goes_on = served.get();
    }
  }

 private:
  // Answers queries with one engine. Returns true if the next one needs a new engine on a new
  // thread, and false if there is none.
  bool Serve() {
    std::optional<engine::Engine> engine;
    if (!scratch_.empty()) engine.emplace(scratch_);
    while (const std::optional<Json> request = NextRequest()) {
      scratch_ = *FromHex(*Get<std::string>(*request, "scratch"));
      const Resources resources{*Get<int32_t>(*request, "threads"),
                                *Get<int64_t>(*request, "memory"), scratch_};
      began_ms_ = SystemClock().ElapsedMs();
      memory_ = resources.memory;
      AnswerWriter answer(socket_);
      const Result<Ending> outcome = Catching(ErrorKind::kInternal, [&] {
        if (!engine) engine.emplace(scratch_);
        return Answer(catalog_, *engine, *request, resources, answer);
      });
      memory_ = 0;
      int64_t resident_bytes = ResidentBytes();
      const bool is_large = resident_bytes > MostIdleBytes(resources.memory);
      // DuckDB gives back its memory and its spilled files only when it ends.
      std::error_code ignored;
      if (!engine || is_large || is_niced_ || engine->IsBroken() ||
          std::filesystem::exists(scratch_, ignored)) {
        engine.reset();
        std::filesystem::remove_all(scratch_, ignored);
      }
      if (is_large) {
        ReleaseFreedMemory();
        resident_bytes = ResidentBytes();
      }
      if (!answer.End(outcome, resident_bytes)) return false;
      if (!engine) return true;
    }
    return false;
  }

  std::optional<Json> NextRequest() const {
    const int64_t until_ms = SystemClock().ElapsedMs() + kWorkerIdleMs;
    Result<Message> message = Receive(socket_, [&] {
      return SystemClock().ElapsedMs() < until_ms ? Status() : Cancelled("it is idle");
    });
    if (!message) return std::nullopt;
    return std::move(message->head);
  }

  void Watch() {
    const int64_t memory = memory_;
    if (memory == 0) return;
    pollfd watched{socket_, POLLRDHUP, 0};
    if (poll(&watched, 1, 0) > 0) _exit(0);
    if (ResidentBytes() > memory + (memory / 2) + kBaseBytes) _exit(kOutOfMemory);
    if (SystemClock().ElapsedMs() < began_ms_ + kLongQueryMs || is_niced_.exchange(true)) return;
    std::error_code ignored;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/task", ignored)) {
      const int64_t thread = ParseInt(entry.path().filename().string()).value_or(getpid());
      if (thread != getpid()) RaiseNiceness(thread, kLongQueryNiceness);
    }
  }

  catalog::Catalog& catalog_;
  const int socket_;
  Path scratch_;                     // The same for all its queries. It exists only while in use.
  std::atomic<int64_t> memory_ = 0;  // Of the running query, and 0 between queries.
  std::atomic<int64_t> began_ms_ = 0;
  std::atomic<bool> is_niced_ = false;
};

}  // namespace

void ServeQueries(catalog::Catalog& catalog, int socket) {
  RaiseNiceness(getpid(), kNiceness);
  // When memory runs out, the system ends this process before the server.
  std::ofstream("/proc/self/oom_score_adj") << 1000;
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);
  // DuckDB builds Arrow's arrays with malloc, which would else get fresh pages for each batch.
  mallopt(M_MMAP_THRESHOLD, 4 * kMiB);   // NOLINT(concurrency-mt-unsafe)
  mallopt(M_TRIM_THRESHOLD, 16 * kMiB);  // NOLINT(concurrency-mt-unsafe)
  QueryProcess(catalog, socket).Run();
}

}  // namespace firn::query
