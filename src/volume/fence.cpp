#include "volume/fence.h"

#include "base/log.h"

namespace firn::volume {
namespace {

// The rows of volume_requests change only under this key.
constexpr const char* kRequestsKey = "volume requests";
// The minute allows for the store's clock.
constexpr int64_t kRequestLifeMs = storage::kSignatureLifeMs + kMinuteMs;

}  // namespace

Failure Stalled() {
  return Unavailable(
      "this server stalled, and another may have changed the file meanwhile; try again");
}

// Only a request that was alone on its way can have changed what is at the key.
Status Fence::ForgetLandedThen(const db::Database::Work& work) const {
  const Status done =
      context_.database().WriteFor({kRequestsKey}, [&](db::Session& session) -> Status {
        FIRN_TRY(lease_.CheckHeld(session));
        FIRN_TRY(session.Send(
            "DELETE FROM volume_requests WHERE until_ms < ? OR (key = ? AND found <> ?)",
            {context_.catalog.context.clock.NowMs(), key_, found_}));
        return work(session);
      });
  return Is(done, ErrorKind::kCancelled) ? Stalled() : done;
}

Status Fence::CheckClear() const {
  db::Database& database = context_.database();
  const auto is_pending = [&]() -> Result<bool> {
    return FIRN_TRY(database.QueryOne("SELECT 1 FROM volume_requests WHERE key = ? "
                                      "AND (version = '' OR version <> ?) LIMIT 1",
                                      {key_, source_}))
        .has_value();
  };
  if (context_.store.IsRemote() && FIRN_TRY(is_pending())) {
    FIRN_TRY(ForgetLandedThen([](db::Session&) { return Status(); }));
    if (FIRN_TRY(is_pending())) {
      return Unavailable(
          "an earlier removal or rename of '{}' may still reach the store, and would undo this "
          "write; try again in up to 16 minutes, or pick another name",
          key_);
    }
  }
  return context_.CheckHeld(lease_);
}

Status Fence::Begin() {
  const auto& context = context_.catalog.context;
  try_id_ = context.ids.Uuid();
  return ForgetLandedThen([&](db::Session& session) -> Status {
    FIRN_TRY(
        session.Send("INSERT INTO volume_requests VALUES (?, ?, ?, ?, ?)",
                     {try_id_, key_, source_, found_, context.clock.NowMs() + kRequestLifeMs}));
    return session.Send(
        "UPDATE volume_requests SET found = NULL WHERE key = ? AND EXISTS "
        "(SELECT 1 FROM volume_requests WHERE key = ? AND id <> ?)",
        {key_, key_, try_id_});
  });
}

void Fence::End() {
  if (try_id_.empty()) return;
  const std::string id = std::exchange(try_id_, "");
  LogIfFailed("noting the answer to a volume's request",
              context_.database().WriteFor({kRequestsKey}, [&](db::Session& session) {
                return session.Send("DELETE FROM volume_requests WHERE id = ?", {id});
              }));
}

}  // namespace firn::volume
