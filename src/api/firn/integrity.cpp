// Verification, locks, and the encryption key.

#include "api/firn/handlers.h"
#include "api/firn/views.h"
#include "base/units.h"
#include "iceberg/value_text.h"
#include "recovery/verify.h"
#include "storage/vault.h"
#include "table/history/time_travel.h"

namespace firn::api::own {
namespace {

// Nobody can undo a lock, so a slip of one digit must not last for ever.
constexpr int64_t kLongestLockMs = 36'525 * kDayMs;
constexpr size_t kMaxReasonBytes = 1024;
constexpr int kMaxAttempts = 10;

Result<int64_t> ParseUntil(const std::string& text, int64_t now_ms) {
  Result<int64_t> until_ms = iceberg::ParseTimeMs(text);
  if (!until_ms)
    until_ms = ParseDuration(text).transform([&](int64_t ms) { return After(now_ms, ms); });
  if (!until_ms)
    return Invalid("'{}' is no time in UTC such as 2031-12-31, and no duration such as 90d", text);
  if (*until_ms > now_ms && *until_ms - now_ms <= kLongestLockMs) return until_ms;
  return Invalid("a lock must end after now, and within 100 years");
}

}  // namespace

Reply Verify(const Call& call) {
  FIRN_TRY(OptionsOf(call, {}));
  return Queue(call, {"verify", recovery::Verify});
}

Reply Lock(const Call& call) {
  const Json options = FIRN_TRY(OptionsOf(call, {"until", "at", "reason"}));
  catalog::SnapshotLock lock{.locked_by = call.principal().name};
  lock.until_ms = FIRN_TRY(
      ParseUntil(FIRN_TRY(Get<std::string>(options, "until")), call.context().clock.NowMs()));
  lock.reason = FIRN_TRY(GetOr<std::string>(options, "reason", ""));
  if (lock.reason.size() > kMaxReasonBytes)
    return TooLarge("a reason may have {} bytes", kMaxReasonBytes);
  const std::string at = FIRN_TRY(GetOr<std::string>(options, "at", "main"));
  const catalog::TableRecord record = FIRN_TRY(call.FindTable());
  for (int attempt = 1;; ++attempt) {
    const catalog::TablePtr table = FIRN_TRY(call.catalog().tables.LoadById(record.id));
    if (table->metadata.snapshots.empty())
      return Invalid("the table has no snapshot yet; write to it first");
    const iceberg::Snapshot* snapshot = FIRN_TRY(table::FindSnapshotAt(table->metadata, at));
    lock.snapshot_id = snapshot->id;
    const Status locked = catalog::LockSnapshot(call.catalog().changes, *table, lock);
    if (Is(locked, ErrorKind::kConflict) && attempt < kMaxAttempts) continue;
    FIRN_TRY(locked);
    call.authorizer.NoteSnapshot(snapshot);
    call.authorizer.Note("until", FormatIsoTime(lock.until_ms));
    call.authorizer.Note("reason", lock.reason);
    return http::JsonResponse(FIRN_TRY(DescriptionJson(call, record, *table)));
  }
}

Reply RotateEncryptionKey(const Call& call) {
  const bool add_key = FIRN_TRY(GetOr(FIRN_TRY(OptionsOf(call, {"new_key"})), "new_key", true));
  const storage::Vault::Rotation rotation = FIRN_TRY(call.warehouse().vault->Rotate(add_key));
  call.authorizer.Note("key_id", rotation.key_id);
  return http::JsonResponse(JsonObject{{"key_id", rotation.key_id}, {"tables", rotation.folders}});
}

}  // namespace firn::api::own
