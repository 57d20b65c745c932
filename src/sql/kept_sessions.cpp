#include "sql/kept_sessions.h"

#include "base/text.h"

namespace firn::sql {
namespace {

// With the key, as one that is narrowed must not commit what a wider one began.
std::string OwnerOf(const access::Principal& principal) {
  return Serialize(JsonArray{principal.name, principal.id, principal.access_key});
}

}  // namespace

// The sessions go first, as ending one wakes the routine.
KeptSessions::~KeptSessions() {
  const std::scoped_lock lock(mutex_);
  kept_.clear();
}

Result<std::string> KeptSessions::Open(const access::Principal& owner, const std::string& bucket,
                                       std::string peer) {
  const std::scoped_lock lock(mutex_);
  if (std::cmp_greater_equal(
          std::ranges::count(std::views::values(kept_), OwnerOf(owner), &Kept::owner),
          kMaxKeptSessions))
    return TooLarge("a key may have {} SQL sessions at once; end some", kMaxKeptSessions);
  if (!ender_)
    ender_.emplace("ending idle SQL sessions", 0, [this](const auto&) { return EndIdle(); });
  auto entry = std::make_unique<Sessions::Entry>(
      all_, Activity{owner.name, "http", std::move(peer), bucket}, [this] { ender_->WakeNow(); });
  Kept kept{OwnerOf(owner), std::make_shared<Session>(parts_, bucket, std::move(entry)),
            SystemClock().ElapsedMs()};
  return kept_.emplace(Hex(SecretBytes(16)), std::move(kept)).first->first;
}

Result<std::shared_ptr<Session>> KeptSessions::Take(const access::Principal& owner,
                                                    const std::string& bucket,
                                                    const std::string& id) {
  const std::scoped_lock lock(mutex_);
  const auto found = kept_.find(id);
  const bool is_own = found != kept_.end() && found->second.owner == OwnerOf(owner);
  if (is_own && !found->second.session) return Conflict("the session is running a statement");
  if (!is_own || found->second.session->bucket() != bucket ||
      !found->second.session->entry().CheckNotEnded()) {
    return Coded(
        "NoSuchSession",
        NotFound(
            "the session has ended, and what it had not committed is gone; one lasts "
            "an idle hour on the server that opened it, unless an admin or an erasure ends it"));
  }
  std::shared_ptr<Session> session = std::move(found->second.session);
  Session* const taken = session.get();
  return std::shared_ptr<Session>(taken, [this, id, session = std::move(session)](Session*) {
    const std::scoped_lock again(mutex_);
    if (const auto kept = kept_.find(id); kept != kept_.end())
      kept->second = {kept->second.owner, session, SystemClock().ElapsedMs()};
    if (!session->entry().CheckNotEnded()) ender_->WakeNow();
  });
}

Status KeptSessions::Close(const access::Principal& owner, const std::string& bucket,
                           const std::string& id) {
  const std::shared_ptr<Session> session = FIRN_TRY(Take(owner, bucket, id));
  const std::scoped_lock lock(mutex_);
  kept_.erase(id);
  return {};
}

int64_t KeptSessions::EndIdle() {
  // They remove files as they end, which must not hold the lock.
  std::vector<std::shared_ptr<Session>> ended;
  const std::scoped_lock lock(mutex_);
  std::erase_if(kept_, [&](const auto& each) {
    const Kept& kept = each.second;
    const bool is_fresh = SystemClock().ElapsedMs() - kept.used_ms < kSessionIdleMs;
    if (!kept.session || (is_fresh && kept.session->entry().CheckNotEnded())) return false;
    ended.push_back(kept.session);
    return true;
  });
  return kMinuteMs;
}

}  // namespace firn::sql
