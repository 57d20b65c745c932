#include "volume/volume_context.h"

#include <algorithm>

#include "base/log.h"

namespace firn::volume {
namespace {

// Longer than a dead server keeps its leases.
constexpr int64_t kMostWaitMs = 30 * kSecondMs;
// The rows of volume_requests change only under this key.
constexpr const char* kRequestsKey = "volume requests";

std::string LeaseOn(const std::string& name) { return "volume " + name; }

// Words the loss of a lease for the client whose request it ends.
Status AsStall(Status held) {
  if (!Is(held, ErrorKind::kCancelled)) return held;
  return Unavailable(
      "this server stalled, and another may have changed the file meanwhile; try again");
}

}  // namespace

Result<tasks::HeldLease> VolumeContext::Lock(std::vector<std::string> names) const {
  const std::string first = names.front();
  std::ranges::transform(names, names.begin(), LeaseOn);
  const int64_t end_ms = catalog.context.clock.ElapsedMs() + kMostWaitMs;
  return catalog.cluster.Await(names, [&]() -> Status {
    if (catalog.context.clock.ElapsedMs() < end_ms) return {};
    return Unavailable("another request is still busy with {}; try again", first);
  });
}

Result<tasks::HeldLease> VolumeContext::TryLock(const std::string& name) const {
  return catalog.cluster.Take({LeaseOn(name)});
}

Status VolumeContext::SendFenced(const tasks::Lease& lease, const std::string& key,
                                 std::string_view version,
                                 const std::function<Status()>& send) const {
  // A folder store checks the conditions, and a folder's marker has no bytes to lose.
  if (!store.IsRemote() || key.ends_with('/')) {
    FIRN_TRY(CheckHeld(lease));
    return send();
  }
  const std::string id = catalog.context.ids.Uuid();
  const auto note = [&](db::Session& session) -> Status {
    const int64_t now_ms = catalog.context.clock.NowMs();
    FIRN_TRY(
        session.Send("DELETE FROM volume_requests WHERE until_ms < ? OR id = ?", {now_ms, id}));
    return session.Send("INSERT INTO volume_requests VALUES (?, ?, ?, ?)",
                        {id, key, version, now_ms + catalog::kSettleMs});
  };
  // A server that is alone cannot lose its lease, so it notes only a request without an answer.
  const bool has_rivals = !lease.token.empty();
  if (has_rivals) {
    FIRN_TRY(AsStall(database().WriteFor({kRequestsKey}, [&](db::Session& session) -> Status {
      FIRN_TRY(lease.CheckHeld(session));
      return note(session);
    })));
  }
  Status sent = send();
  if (const bool is_unknown = Is(sent, ErrorKind::kOutcomeUnknown); is_unknown || has_rivals) {
    LogIfFailed("noting the outcome of a volume's request",
                database().WriteFor({kRequestsKey}, [&](db::Session& session) {
                  if (is_unknown) return note(session);
                  return session.Send("DELETE FROM volume_requests WHERE id = ?", {id});
                }));
  }
  return sent;
}

Status VolumeContext::CheckHeld(const tasks::Lease& lease) const {
  return AsStall(lease.CheckHeld(database()));
}

Status VolumeContext::DeleteObject(const tasks::Lease& lease,
                                   const storage::ObjectInfo& object) const {
  return SendFenced(lease, object.key, "", [&] { return store.DeleteVersion(object); });
}

Status VolumeContext::CheckSettled(const std::string& key, std::string_view version) const {
  if (!store.IsRemote() ||
      !FIRN_TRY(database().QueryOne("SELECT 1 FROM volume_requests WHERE key = ? AND until_ms >= ? "
                                    "AND (version = '' OR version <> ?) LIMIT 1",
                                    {key, catalog.context.clock.NowMs(), version})))
    return {};
  return Unavailable(
      "an earlier removal or rename of '{}' may still reach the store, and would undo this write; "
      "try again in two minutes, or pick another name",
      key);
}

}  // namespace firn::volume
