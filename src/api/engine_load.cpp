#include "api/engine_load.h"

#include "table/history/history_update.h"

namespace firn::api {

Result<catalog::TablePtr> LoadForEngine(const AdmittedCall& call,
                                        const catalog::TableRecord& record, std::string_view ref) {
  catalog::TablePtr loaded = FIRN_TRY(call.catalog().tables.Load(record));
  const bool is_dated_ahead = table::IsDatedAhead(loaded->metadata, call.context().clock.NowMs());
  const access::Principal& caller = call.principal();
  const std::string client = fmt::format("{} {} {}", ref, caller.access_key, caller.name);
  // To ask again whether the caller may commit would take a quarter of a repeated load's time.
  if (!is_dated_ahead &&
      call.catalog().snapshot_uses.HasNoted(*loaded, loaded->metadata.Head(ref), client))
    return loaded;
  const bool may_commit = ref == iceberg::kMainBranch && !record.IsReplica() &&
                          FIRN_TRY(call.May(access::kToWrite, record));
  // Java cannot make a commit on metadata that is dated ahead. Any commit of firn's corrects that.
  if (may_commit && is_dated_ahead) {
    loaded = call.catalog()
                 .committer
                 .Commit(record.id, {.updates = {iceberg::SetProperties{}},
                                     .origin = catalog::kFromMaintenance})
                 .value_or(loaded);
  }
  call.catalog().snapshot_uses.NoteLoad(*loaded, loaded->metadata.Head(ref), may_commit, client);
  return loaded;
}

}  // namespace firn::api
