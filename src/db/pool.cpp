#include "db/pool.h"

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <semaphore>

#include <fmt/ranges.h>

#include "base/keyed.h"

namespace firn::db {
namespace {

constexpr size_t kMaxIdle = 8;
// For reading, and as many for writing. PostgreSQL takes 100 by default, from all servers together.
constexpr int kMaxSharedConnections = 8;
constexpr int kMaxWritesPerSync = 64;
// PostgreSQL has room for 64 locks for each connection. With more keys, a write runs alone.
constexpr size_t kMaxKeys = 48;

Status Run(Connection& connection, std::string_view sql) {
  return Catching(ErrorKind::kInternal, [&] { return connection.Execute(sql); })
      .transform([](int64_t) {});
}

Status Try(Connection& connection, const Database::Work& work) {
  const Status outcome = Catching(ErrorKind::kInternal, [&] { return work(connection); });
  const Status required = connection.CheckRequired();
  return required ? outcome : required;
}

// Commits if `outcome` is a success, and else rolls back.
Status End(Connection& connection, Status outcome) {
  if (outcome) outcome = connection.Commit();
  const Status undone = connection.InTransaction() ? connection.Rollback() : Status();
  return undone || Is(outcome, ErrorKind::kOutcomeUnknown) ? outcome : undone;
}

// Lends connections, and replaces those that have broken.
class Connections {
 public:
  // It goes back when its last copy is dropped.
  using Loan = std::shared_ptr<Connection>;

  Connections(Connect connect, Sharing sharing) : connect_(std::move(connect)), sharing_(sharing) {}

  Result<Loan> Borrow() {
    std::shared_ptr<void> slot;
    if (sharing_ == Sharing::kShared) {
      // The wait is timed so that a lost wake-up cannot stall a request for good.
      while (!slots_.try_acquire_for(std::chrono::milliseconds(50))) continue;
      slot = std::shared_ptr<void>(nullptr, [this](void*) { slots_.release(); });
    }
    std::unique_ptr<Connection> connection = TakeIdle();
    if (!connection) connection = FIRN_TRY(connect_());
    return Loan(connection.release(), [this, slot = std::move(slot)](Connection* used) {
      std::unique_ptr<Connection> owned(used);
      const std::scoped_lock lock(mutex_);
      if (idle_.size() < kMaxIdle) idle_.push_back(std::move(owned));
    });
  }

  int64_t broken() const { return broken_; }

 private:
  std::unique_ptr<Connection> TakeIdle() {
    std::unique_lock lock(mutex_);
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Connection> connection = std::move(idle_.back());
    idle_.pop_back();
    lock.unlock();
    if (connection->IsAlive()) return connection;
    ++broken_;
    return nullptr;
  }

  const Connect connect_;
  const Sharing sharing_;
  std::counting_semaphore<> slots_{kMaxSharedConnections};
  std::atomic<int64_t> broken_ = 0;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Connection>> idle_;
};

// Group commit: writers that wait for the same locks share a transaction, and so one sync. The last
// one commits.
class WriteQueue {
 public:
  Status Write(Connections& connections, const Keys& keys, const Database::Work& work) {
    ++arriving_;
    std::unique_lock lock(mutex_);
    --arriving_;
    Status outcome;
    bool intact = true;
    if (group_) {
      outcome = writer_->Send("SAVEPOINT work").and_then([&] { return Try(*writer_, work); });
      // The release is awaited, so that no later writer can roll back to this savepoint.
      intact = (outcome || Run(*writer_, "ROLLBACK TO SAVEPOINT work")) &&
               Run(*writer_, "RELEASE SAVEPOINT work");
    } else {
      Connections::Loan writer = FIRN_TRY(connections.Borrow());
      outcome = writer->BeginWrite(keys).and_then([&] { return Try(*writer, work); });
      if (!outcome) return End(*writer, outcome);
      writer_ = std::move(writer);
      group_ = std::make_shared<Group>();
    }
    const std::shared_ptr<Group> group = group_;
    if (!intact || !writer_->InTransaction()) {
      EndGroup(Unavailable("{}", outcome ? "the database failed" : outcome.error().message));
    } else if (arriving_ == 0 || ++group->writes >= kMaxWritesPerSync) {
      EndGroup({});
    }
    group_ended_.wait(lock, [&] { return group_ != group; });
    if (outcome) return group->outcome;
    // A refusal may rest on another's change, which has now failed.
    return group->outcome ? outcome : Unavailable("{}", group->outcome.error());
  }

  Status Scrub(Connections& connections) {
    const std::scoped_lock lock(mutex_);
    if (group_) EndGroup({});
    return FIRN_TRY(connections.Borrow())->Scrub();
  }

 private:
  struct Group {
    int writes = 0;
    Status outcome;
  };

  void EndGroup(Status outcome) {
    std::exchange(group_, nullptr)->outcome =
        Catching(ErrorKind::kOutcomeUnknown, [&] { return End(*writer_, std::move(outcome)); });
    writer_.reset();
    group_ended_.notify_all();
  }

  std::mutex mutex_;
  std::atomic<int> arriving_ = 0;
  // Both are set while a transaction is open.
  Connections::Loan writer_;
  std::shared_ptr<Group> group_;
  std::condition_variable group_ended_;
};

class Pool final : public Database {
 public:
  Pool(const Connect& connect, Sharing sharing)
      : sharing_(sharing), readers_(connect, sharing), writers_(connect, sharing) {}

  Status Open() {
    return writers_.Borrow().transform([](const auto&) {});
  }

  Status Read(const Work& work) override {
    const Connections::Loan reader = FIRN_TRY(readers_.Borrow());
    Status outcome = End(*reader, reader->BeginRead().and_then([&] { return Try(*reader, work); }));
    if (Is(outcome, ErrorKind::kOutcomeUnknown)) outcome.error().kind = ErrorKind::kUnavailable;
    return outcome;
  }

  Status ReadOnce(const Work& work) override {
    const Connections::Loan reader = FIRN_TRY(readers_.Borrow());
    return Try(*reader, work);
  }

  Status ReadDuring(Session& writing, const Work& work) override {
    return IsShared() ? Read(work) : work(writing);
  }

  Status Write(const Work& work) override {
    FIRN_TRY(CheckWritable());
    return alone_.Write(writers_, {}, work);
  }

  Status WriteFor(const Keys& keys, const Work& work) override {
    if (!IsShared() || keys.empty() || keys.size() > kMaxKeys) return Write(work);
    FIRN_TRY(CheckWritable());
    // Formatted as a list, each key is quoted, so different lists have different names.
    return by_keys_.Hold(fmt::format("{}", keys))->Write(writers_, keys, work);
  }

  Status Scrub() override {
    if (!IsShared()) return alone_.Scrub(writers_);
    return FIRN_TRY(readers_.Borrow())->Scrub();
  }

  bool IsShared() const override { return sharing_ == Sharing::kShared; }
  int64_t BrokenConnections() const override { return readers_.broken() + writers_.broken(); }

 private:
  const Sharing sharing_;
  Connections readers_;
  Connections writers_;
  WriteQueue alone_;
  Keyed<WriteQueue> by_keys_;
};

}  // namespace

Result<std::unique_ptr<Database>> OpenPool(const Connect& connect, Sharing sharing) {
  auto pool = std::make_unique<Pool>(connect, sharing);
  FIRN_TRY(pool->Open());
  return pool;
}

}  // namespace firn::db
