#pragma once

#include <condition_variable>
#include <map>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "db/database.h"

namespace firn::tasks {

inline constexpr int64_t kBeatMs = kSecondMs;
// A server that is silent for so many of another's heartbeats counts as dead. No clock is compared.
inline constexpr int kMostMissedBeats = 10;

// The right to do one piece of work, which no other thread or server has meanwhile.
struct Lease {
  std::string name;
  std::string token;  // Empty where there is no other server.

  // Fencing: in a transaction, this keeps a holder that has stalled from acting late. kCancelled.
  Status CheckHeld(db::Session& session) const;
  // Just before a write to the store. The holder may still stall in between, so that write should
  // be conditional too.
  Status CheckHeld(db::Database& database) const;
};
// The lease ends when the last copy is dropped.
using HeldLease = std::shared_ptr<const Lease>;

// The servers that share the database, and their leases. It must outlive the leases that it hands
// out. Safe to share between threads.
class Cluster {
 public:
  struct Heartbeat {
    // The others had counted this server dead, so it has lost its leases.
    bool was_dismissed = false;
    bool found_dead_server = false;
  };

  Cluster(db::Database& database, const Clock& clock, IdSource& ids)
      : database_(database), clock_(clock), ids_(ids), id_(ids.Uuid()) {}

  const std::string& id() const { return id_; }
  // Takes the place of the earlier process on the same `seat`.
  Status Join(const std::string& seat);
  // Shows that this server lives, and ends the leases and jobs of those that do not.
  Result<Heartbeat> Beat();
  // kCancelled if the others have counted this server dead. It gets no lease until its next Beat.
  Status CheckMember() const;
  Status Leave();
  // Watches for a moment whether another server beats.
  Result<bool> IsAnyOtherRunning() const;
  static Result<int64_t> CountServers(db::Database& database);
  // For a recovery, while no server runs.
  static Status Clear(db::Session& session);

  // One lease on all the names, or null if any is held.
  Result<HeldLease> Take(std::vector<std::string> names);
  // Waits for the lease for as long as `check` succeeds.
  Result<HeldLease> Await(const std::vector<std::string>& names,
                          const std::function<Status()>& check);
  // The names that any thread of any server holds.
  Result<std::set<std::string>> Held();

 private:
  struct Sighting {
    int64_t beats = 0;
    int missed = 0;
  };

  Status Enter(db::Session& session) const;
  Status Dismiss(db::Session& session, const std::string& server_id) const;
  // Whether a thread of this server holds one. The caller has the mutex.
  bool HoldsAny(std::span<const std::string> names) const;
  // If the database fails, a later Beat does it.
  void Release(const std::string& token);

  db::Database& database_;
  const Clock& clock_;
  IdSource& ids_;
  const std::string id_;
  std::string seat_;
  std::map<std::string, Sighting> sightings_;  // Only Beat uses it.
  std::mutex mutex_;
  std::condition_variable released_;
  std::set<std::string> held_;
  std::vector<std::string> unreleased_tokens_;
};

}  // namespace firn::tasks
