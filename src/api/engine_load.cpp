#include "api/engine_load.h"

#include "base/digest.h"
#include "base/log.h"
#include "table/history/history_update.h"
#include "table/marks.h"

namespace firn::api {
namespace {

// Long enough for a batch that has just missed a claim to join the commit queue.
constexpr int64_t kBatchInFlightMs = 50;
// A stream with so many batches in that time leaves no gap for another engine's change of rows.
constexpr int64_t kBusyBatches = 8;
constexpr int64_t kBusyWithinMs = 10 * kSecondMs;

std::string ClientOf(const AdmittedCall& call, std::string_view library,
                     std::string_view ref = iceberg::kMainBranch) {
  constexpr size_t kLongestLibrary = 32;
  const access::Principal& caller = call.principal();
  return fmt::format("{} {} {} {}", ref, caller.access_key, caller.name,
                     library.substr(0, kLongestLibrary));
}

bool HasRunningStream(const AdmittedCall& call, const catalog::TableVersion& table) {
  return table::IsStreaming(table.metadata, call.context().clock.NowMs());
}

// Whether the engine checks a change of rows against every commit since its load, and would fail it
// without a retry. Java does so for any new row. PyIceberg gets past rows that its condition rules
// out, but past no delete file.
bool ValidatesUnseen(const AdmittedCall& call, const iceberg::TableMetadata& table,
                     std::string_view library) {
  if (!library.starts_with("PyIceberg")) return library.starts_with("Apache Iceberg");
  const int64_t since_ms = call.context().clock.NowMs() - kBusyWithinMs;
  return std::ranges::count_if(table.snapshots, [&](const auto& each) {
           return each->timestamp_ms > since_ms && table::IsBatch(*each) &&
                  each->Operation() != "append";
         }) >= kBusyBatches;
}

// For such an engine, the stream has to stand still from the load on.
Result<catalog::TablePtr> ClaimAtLoad(const AdmittedCall& call, catalog::TablePtr loaded,
                                      const std::string& client, std::string_view library) {
  const bool validates_unseen = ValidatesUnseen(call, loaded->metadata, library);
  const std::string& table_id = loaded->files.table_id();
  if (!FIRN_TRY(call.catalog().claims.NoteLoad({table_id, client}, validates_unseen)))
    return loaded;
  call.context().clock.Sleep(kBatchInFlightMs);
  // An empty commit returns the version after those that are ahead of it in the queue.
  return call.catalog().committer.Commit(table_id, {});
}

// Spark reads each row's file only if it is going to change rows.
bool ReadsFileColumn(const Json& report) {
  const auto names = GetOptionalList(report, "projected-field-names", As<std::string>);
  return names && std::ranges::contains(*names, "_file");
}

}  // namespace

Result<catalog::TablePtr> LoadForEngine(const AdmittedCall& call,
                                        const catalog::TableRecord& record,
                                        std::string_view library, std::string_view ref) {
  catalog::SnapshotUses& uses = call.catalog().snapshot_uses;
  catalog::TablePtr loaded = FIRN_TRY(call.catalog().tables.Load(record));
  const bool is_dated_ahead = table::IsDatedAhead(loaded->metadata, call.context().clock.NowMs());
  const bool is_streaming = HasRunningStream(call, *loaded);
  const std::string client = ClientOf(call, library, ref);
  // To ask again whether the caller may commit would take a quarter of a repeated load's time.
  if (!is_dated_ahead && !is_streaming &&
      uses.HasNoted(*loaded, loaded->metadata.Head(ref), client))
    return loaded;
  const bool may_commit = ref == iceberg::kMainBranch && !record.IsReplica() &&
                          FIRN_TRY(call.May(access::kToWrite, record));
  // Java cannot make a commit on metadata that is dated ahead. Any commit of firn's corrects that.
  if (may_commit && is_dated_ahead) {
    const catalog::CommitRequest correction{.updates = {iceberg::SetProperties{}},
                                            .origin = catalog::kFromMaintenance};
    loaded = call.catalog().committer.Commit(record.id, correction).value_or(loaded);
  }
  const bool is_writer = may_commit && !uses.IsPolling(record.id, client);
  // Reads go on when a claim cannot be stored.
  if (is_writer && is_streaming)
    loaded = ClaimAtLoad(call, loaded, client, library).value_or(loaded);
  uses.NoteLoad(*loaded, loaded->metadata.Head(ref), is_writer, client);
  return loaded;
}

void NoteEngineCommit(const AdmittedCall& call, const catalog::TableVersion& table,
                      std::string_view library) {
  if (!HasRunningStream(call, table)) return;
  const std::string& table_id = table.files.table_id();
  const std::string client = ClientOf(call, library);
  call.catalog().snapshot_uses.NoteCommitAttempt(table_id, client);
  // The engine takes the answer as a load, and may make its next commit on that.
  call.catalog().snapshot_uses.NoteLoad(table, table.metadata.Head(), true, client);
  LogIfFailed("letting a stream go on", call.catalog().claims.NoteCommit({table_id, client}));
}

void NoteEngineConflict(const AdmittedCall& call, const std::string& table_id,
                        std::string_view library, std::string_view base) {
  const Result<catalog::TablePtr> table = call.catalog().tables.LoadById(table_id);
  if (!table || !HasRunningStream(call, **table)) return;
  const std::string client = ClientOf(call, library);
  call.catalog().snapshot_uses.NoteCommitAttempt(table_id, client);
  LogIfFailed("holding a stream back for a writer",
              call.catalog().claims.NoteConflict({table_id, client}, Sha256Hex(base)));
}

void NoteEngineReport(const AdmittedCall& call, const catalog::TableRecord& record,
                      const catalog::TableVersion& table, std::string_view library,
                      const Json& report) {
  if (!HasRunningStream(call, table) || !call.May(access::kToWrite, record).value_or(false)) return;
  LogIfFailed("holding a stream back for a writer",
              call.catalog().claims.NoteReport({record.id, ClientOf(call, library)},
                                               ReadsFileColumn(report)));
}

}  // namespace firn::api
