#include "tasks/cluster.h"

#include <thread>

#include "base/log.h"
#include "tasks/jobs.h"

namespace firn::tasks {
namespace {

constexpr int64_t kAwaitPauseMs = 20;

Result<std::map<std::string, int64_t>> ReadBeats(db::Session& session) {
  std::map<std::string, int64_t> beats;
  for (const db::Row& row : FIRN_TRY(session.Query("SELECT id, beats FROM servers")))
    beats[row.Text(0)] = row.Int(1);
  return beats;
}

}  // namespace

Status Lease::CheckHeld(db::Session& session) const {
  if (token.empty() || FIRN_TRY(session.QueryOne(
                           "SELECT 1 FROM leases WHERE name = ? AND token = ?", {name, token})))
    return {};
  return Cancelled("this server stalled, and another has taken over its job");
}

Status Lease::CheckHeld(db::Database& database) const {
  if (token.empty()) return {};
  return database.Read([&](db::Session& session) { return CheckHeld(session); });
}

Status Cluster::Enter(db::Session& session) const {
  FIRN_TRY(session.Execute("INSERT INTO servers VALUES (?, ?, 0)", {id_, seat_}));
  return {};
}

Status Cluster::Join(const std::string& seat) {
  seat_ = seat;
  const bool is_shared = database_.IsShared();
  return database_.Write([&](db::Session& session) -> Status {
    FIRN_TRY(session.Execute("DELETE FROM servers WHERE seat = ?", {seat_}));
    if (is_shared) FIRN_TRY(Enter(session));
    return Jobs::CloseAbandoned(session, clock_.NowMs());
  });
}

Result<Cluster::Heartbeat> Cluster::Beat() {
  Heartbeat found;
  std::map<std::string, int64_t> all_beats;
  FIRN_TRY(database_.WriteFor({id_}, [&](db::Session& session) -> Status {
    found.was_dismissed =
        FIRN_TRY(session.Execute("UPDATE servers SET beats = beats + 1 WHERE id = ?", {id_})) == 0;
    if (found.was_dismissed) FIRN_TRY(Enter(session));
    all_beats = FIRN_TRY(ReadBeats(session));
    return {};
  }));
  std::erase_if(sightings_, [&](const auto& each) { return !all_beats.contains(each.first); });
  for (const auto& [id, beats] : all_beats) {
    Sighting& seen = sightings_[id];
    seen = {beats, seen.beats == beats ? seen.missed + 1 : 0};
    if (id == id_ || seen.missed < kMostMissedBeats) continue;
    // A dismissal runs alone, so no transaction is between its Lease::CheckHeld and its commit.
    FIRN_TRY(database_.Write([&](db::Session& session) -> Status {
      if (!FIRN_TRY(
              session.QueryOne("SELECT 1 FROM servers WHERE id = ? AND beats = ?", {id, beats})))
        return {};
      Log(LogLevel::kWarning, "server {} has fallen silent, so its jobs go to the others", id);
      found.found_dead_server = true;
      return Dismiss(session, id);
    }));
  }
  std::unique_lock lock(mutex_);
  const std::vector<std::string> tokens = std::exchange(unreleased_tokens_, {});
  lock.unlock();
  for (const std::string& token : tokens) Release(token);
  return found;
}

Status Cluster::Dismiss(db::Session& session, const std::string& server_id) const {
  FIRN_TRY(session.Execute("DELETE FROM servers WHERE id = ?", {server_id}));
  return Jobs::CloseAbandoned(session, clock_.NowMs());
}

Status Cluster::CheckMember() const {
  if (!database_.IsShared() ||
      FIRN_TRY(database_.QueryOne("SELECT 1 FROM servers WHERE id = ?", {id_})))
    return {};
  return Cancelled("this server stalled, and the others have counted it dead");
}

Status Cluster::Leave() {
  return database_.Write([&](db::Session& session) { return Dismiss(session, id_); });
}

Result<bool> Cluster::IsAnyOtherRunning() const {
  const auto before = FIRN_TRY(database_.Fetch(ReadBeats));
  if (before.size() == before.count(id_)) return false;
  std::this_thread::sleep_for(std::chrono::milliseconds(3 * kBeatMs));
  return FIRN_TRY(database_.Fetch(ReadBeats)) != before;
}

Result<int64_t> Cluster::CountServers(db::Database& database) {
  return FIRN_TRY(database.QueryOne("SELECT COUNT(*) FROM servers"))->Int(0);
}

Status Cluster::Clear(db::Session& session) {
  FIRN_TRY(session.Execute("DELETE FROM servers"));
  return {};
}

bool Cluster::HoldsAny(std::span<const std::string> names) const {
  return std::ranges::any_of(names, [&](const std::string& name) { return held_.contains(name); });
}

Result<HeldLease> Cluster::Take(std::vector<std::string> names) {
  {
    const std::scoped_lock lock(mutex_);
    if (HoldsAny(names)) return nullptr;
    held_.insert_range(names);
  }
  const auto lease = std::make_shared<Lease>(names.front());
  HeldLease held(lease.get(), [this, lease, names](const Lease*) {
    if (!lease->token.empty()) Release(lease->token);
    const std::scoped_lock lock(mutex_);
    for (const std::string& name : names) held_.erase(name);
    released_.notify_all();
  });
  if (!database_.IsShared()) return held;
  const std::string token = ids_.Uuid();
  // With the token, so that a release waits for this transaction even if its answer is lost.
  db::Keys keys = names;
  keys.push_back(token);
  const Status taken = database_.WriteFor(keys, [&](db::Session& session) -> Status {
    for (const std::string& name : names) {
      if (FIRN_TRY(session.Execute(
              "INSERT INTO leases SELECT ?, id, ? FROM servers WHERE id = ? ON CONFLICT DO NOTHING",
              {name, token, id_})) == 0)
        return Conflict("the lease is held");
    }
    return {};
  });
  if (taken || Is(taken, ErrorKind::kOutcomeUnknown)) lease->token = token;
  if (Is(taken, ErrorKind::kConflict)) return nullptr;
  FIRN_TRY(taken);
  return held;
}

Result<HeldLease> Cluster::Await(const std::vector<std::string>& names,
                                 const std::function<Status()>& check) {
  while (true) {
    if (HeldLease lease = FIRN_TRY(Take(names))) return lease;
    FIRN_TRY(check());
    // A thread of this server says when it is done. Another server has to be asked again.
    std::unique_lock lock(mutex_);
    if (HoldsAny(names) || !database_.IsShared()) {
      released_.wait_for(lock, std::chrono::milliseconds(kAwaitPauseMs),
                         [&] { return !HoldsAny(names); });
    } else {
      lock.unlock();
      clock_.Sleep(kAwaitPauseMs);
    }
  }
}

Result<std::set<std::string>> Cluster::Held() {
  std::unique_lock lock(mutex_);
  std::set<std::string> names = held_;
  lock.unlock();
  if (!database_.IsShared()) return names;
  for (const db::Row& row : FIRN_TRY(database_.Query("SELECT name FROM leases")))
    names.insert(row.Text(0));
  return names;
}

void Cluster::Release(const std::string& token) {
  if (database_.ExecuteFor({token}, "DELETE FROM leases WHERE token = ?", {token})) return;
  const std::scoped_lock lock(mutex_);
  unreleased_tokens_.push_back(token);
}

}  // namespace firn::tasks
