#include "load/loader.h"

#include "load/attempt.h"
#include "load/cdc/erased_keys.h"
#include "load/loaded_files.h"

namespace firn::load {
namespace {

constexpr int kMaxAttempts = 4;
// Below this, to start threads or give back memory costs more than it saves.
constexpr int64_t kSmallBytes = kMiB;
constexpr int64_t kLeastBatchShare = 8 * kMiB;

// What a request holds in memory.
int64_t BatchBytesOf(const Request& request) {
  int64_t bytes = 0;
  for (const RowBatch* row_batch : request.row_batches) bytes += row_batch->bytes;
  return bytes;
}

bool IsSmallBatch(const Request& request) {
  return !request.row_batches.empty() && BatchBytesOf(request) < kSmallBytes;
}

// Rows that are in memory already, and small files that are only appended, do not wait behind other
// files. Any other mode may have to read the whole table.
Budget::Demand DemandOf(const Budget& budget, const Request& request) {
  const bool appends = request.options.mode == formats::Mode::kAppend;
  int64_t file_bytes = request.rows ? kSmallBytes : 0;
  for (const formats::Input& file : request.files) file_bytes += file.bytes->info().size;
  const bool is_short = !request.row_batches.empty() || (appends && file_bytes < kSmallBytes);
  Budget::Demand demand = budget.ForLoad(is_short ? Budget::Use::kShort : Budget::Use::kRequested);
  // A small file may unpack to gigabytes, and a few posted rows must not wait for that.
  demand.urgent = appends && IsSmallBatch(request);
  if (!request.row_batches.empty()) {
    demand.least = std::clamp(4 * BatchBytesOf(request), kLeastBatchShare, demand.most);
  } else if (request.options.mode == formats::Mode::kCdc) {
    demand.least = demand.most;  // Events that leave values out cannot go to disk.
  }
  return demand;
}

}  // namespace

// What one try at a load leaves for the next.
struct Loader::Tries {
  bool may_guess = false;
  bool has_guessed = false;
  int conflicts = 0;
  RejectedEvents rejected;
};

Result<Outcome> Loader::TryOnce(const Request& request, Tries& tries) {
  const std::string table = request.table.ToString();
  const auto waiting = [&] { return request.progress({"waiting"}); };
  const bool is_batch = !request.row_batches.empty();
  std::shared_ptr<void> place;
  std::shared_ptr<void> turn;
  if (!is_batch) place = FIRN_TRY(file_loads_.Take(table, waiting));
  // Batches take turns from the start, so that each sees the keys of the last. So does the retry of
  // an upsert that keeps values or row ids, which would else lose again to each change of its rows.
  if (is_batch || (tries.conflicts > 0 && request.options.IsKeyed()))
    turn = FIRN_TRY(commits_.Take(table, waiting));
  Budget::Share share = FIRN_TRY(budget_.Take(DemandOf(budget_, request), waiting));
  Resources resources = *share;
  if (IsSmallBatch(request)) resources.threads = 1;
  Attempt attempt(catalog_, request, resources, tries.may_guess, tries.rejected);
  Result<Outcome> outcome = attempt.Run([&]() -> Status {
    const bool yields = is_batch && FIRN_TRY(catalog_.claims.IsClaimed(request.table_id));
    if (turn && !yields) return {};
    share.reset();
    if (!turn) turn = FIRN_TRY(commits_.Take(table, waiting));
    if (yields) FIRN_TRY(catalog_.claims.Yield(request.table_id, waiting));
    // Change events are merged and written in the table's turn. Other loads have only to commit.
    const int64_t memory =
        request.options.mode == formats::Mode::kCdc ? resources.memory : kLeastBatchShare;
    share = FIRN_TRY(budget_.Take({Budget::Use::kShort, memory, memory}, waiting));
    return {};
  });
  tries.has_guessed = attempt.has_guessed();
  return outcome;
}

Result<Outcome> Loader::Load(const Request& request) {
  Tries tries{.may_guess = !request.options.quarantine};
  while (true) {
    const size_t rejected_before = tries.rejected.size();
    tries.has_guessed = false;
    Result<Outcome> outcome =
        Catching(ErrorKind::kInternal, [&] { return TryOnce(request, tries); });
    if (tries.rejected.size() > rejected_before) continue;
    // `erase` removes files that a load reads or has just written, and another try gets past that.
    if (!outcome && outcome.error().code == table::kUnreadableFile) {
      if (++tries.conflicts < kMaxAttempts) continue;
      return Unavailable(
          "{}. The rows are not at fault, and none was written; send them again, and if this goes "
          "on run `firn verify`",
          outcome.error());
    }
    if (tries.has_guessed && !outcome &&
        (Is(outcome, ErrorKind::kInvalid) || outcome.error().code == table::kNeedsArrow)) {
      tries.may_guess = false;
      continue;
    }
    const bool overtaken =
        Is(outcome, ErrorKind::kConflict) || Is(outcome, ErrorKind::kAlreadyExists);
    if (!overtaken || ++tries.conflicts == kMaxAttempts) return outcome;
  }
}

Status Loader::OnCommit(catalog::CheckedCommit& commit) {
  const bool is_adopted = commit.updates == nullptr && !commit.request.replace_metadata;
  if (!is_adopted && !commit.Has<iceberg::RemoveSnapshots>()) return {};
  if (auto work = NoteExpiredLoads(commit.table.id, commit.before, commit.next))
    commit.also.push_back(std::move(work));
  return {};
}

Status Loader::OnPurge(db::Session& session, const std::string& table_id) {
  FIRN_TRY(ForgetErasedKeys(session, table_id));
  return ForgetLoadedFiles(session, table_id);
}

Status Loader::AfterErasure(const catalog::TableRecord& table, tasks::JobControl& /*control*/) {
  return ForgetLoadedNames(catalog_.context.database, table.id);
}

}  // namespace firn::load
