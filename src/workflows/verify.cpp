#include "workflows/verify.h"

#include <ranges>

#include "base/parallel.h"
#include "base/text.h"
#include "base/units.h"
#include "storage/vault.h"

namespace firn::workflows {
namespace {

constexpr size_t kMostProblemsNamed = 1000;
// Most of the time goes on waiting for the store.
constexpr int kReadersPerThread = 2;

class Verifier {
 public:
  explicit Verifier(const maintenance::Run& run)
      : run_(run), context_(run.catalog.context), files_(run.table->files) {}

  Status CheckFiles() {
    const catalog::Checksums recorded =
        FIRN_TRY(catalog::ChecksumsOf(context_.database, run_.table_id()));
    std::vector<std::string> paths;
    // Afresh, since a cached manifest would hide one that no longer decodes.
    table::ManifestCache fresh(run_.resources.memory / 4);
    const Result<catalog::Reach> reach = catalog::ReachOf(*run_.table, fresh);
    if (Is(reach, ErrorKind::kUnavailable)) return Failure(reach.error());
    if (reach) {
      paths.assign_range(reach->paths);
      outside_ = std::ssize(reach->outside);
    } else {
      paths.assign_range(std::views::keys(recorded));
    }
    FIRN_TRY(ParallelFor(paths.size(), run_.resources.threads * kReadersPerThread, [&](size_t i) {
      const auto found = recorded.find(paths[i]);
      return CheckFile(paths[i], found == recorded.end() ? "" : found->second);
    }));
    if (!reach && problems_.empty()) problems_.emplace(files_.Location(), reach.error().message);
    if (!problems_.empty()) return {};
    return context_.database.Write([&](db::Session& session) {
      return catalog::RecordChecksums(session, run_.table_id(), first_seen_);
    });
  }

  // The server has the key in memory, and would miss its record only after a restart.
  void CheckKey() {
    const storage::Vault* vault = context_.warehouse.vault;
    const Status whole = vault == nullptr ? Status() : vault->CheckRecord(files_.Folder());
    if (!whole)
      problems_.emplace(context_.warehouse.Uri(storage::Vault::RecordKey(files_.Folder())),
                        whole.error().message);
  }

  Status CheckAuditLog() {
    head_ = FIRN_TRY(run_.catalog.audit.Ship());
    adopted_ = FIRN_TRY(run_.catalog.audit.Adopted());
    for (const auto& [key, what] : FIRN_TRY(access::CheckChain(
             context_.warehouse.store, head_, [&](int64_t) { return run_.control.Advance(); }))) {
      problems_.emplace(context_.warehouse.Uri(key), "the audit log is broken: " + what);
    }
    return {};
  }

  Status Report(catalog::Job& job) const {
    job.files_in = checked_;
    job.bytes_in = run_.control.bytes_done;
    const auto problem_json = [](const auto& problem) {
      return JsonObject{{"location", problem.first}, {"problem", RepairUtf8(problem.second)}};
    };
    job.details = {
        {"summary", fmt::format("checked {} ({}) and {}", Count(checked_, "file"),
                                FormatSize(job.bytes_in), Count(head_.seq, "audit record"))},
        {"problems", ToJsonArray(problems_ | std::views::take(kMostProblemsNamed), problem_json)},
        {"problem_count", problems_.size()},
        {"files_without_checksum", first_seen_.size()},
        {"files_outside", outside_},
        {"audit_records", head_.seq},
        {"audit_hash", head_.hash},
        {"audit_adopted", ToJsonArray(adopted_, [](const auto& range) {
           return JsonObject{{"first", range.first}, {"last", range.second}};
         })}};
    if (problems_.empty()) return {};
    const auto& [location, what] = *problems_.begin();
    return Invalid("{}: {}{}; restore what differs from a backup", location, what,
                   problems_.size() > 1 ? fmt::format(" (and {} more)", problems_.size() - 1) : "");
  }

 private:
  Result<std::string> ChecksumOf(const std::string& path) const {
    const auto object = FIRN_TRY(files_.store().Open(files_.Key(path)));
    run_.control.bytes_planned += object->info().size;
    return table::ChecksumOf(*object, [&](int64_t bytes) { return run_.control.Advance(bytes); });
  }

  Status CheckFile(const std::string& path, const std::string& recorded) {
    const Result<std::string> found = ChecksumOf(path);
    std::string problem;
    if (Is(found, ErrorKind::kNotFound)) {
      // A client may have expired its snapshot and deleted it meanwhile.
      if (!FIRN_TRY(context_.database.Fetch([&](db::Session& session) {
            return catalog::IsReferenced(session, run_.table_id(), path);
          })))
        return {};
      problem = "it is missing";
    } else if (Is(found, ErrorKind::kInvalid)) {
      problem = "it does not decrypt";
    } else if (const Status same = table::CompareChecksums(FIRN_TRY(found), recorded); !same) {
      problem = same.error().message;
    }
    const std::scoped_lock lock(mutex_);
    ++checked_;
    if (!problem.empty()) {
      problems_.emplace(files_.Uri(path), problem);
    } else if (recorded.empty()) {
      first_seen_.emplace(path, *found);
    }
    return {};
  }

  const maintenance::Run& run_;
  const catalog::Context& context_;
  const table::TableFiles& files_;
  std::mutex mutex_;
  std::multimap<std::string, std::string> problems_;  // By URI.
  catalog::Checksums first_seen_;
  int64_t checked_ = 0;
  int64_t outside_ = 0;
  access::ChainHead head_;
  std::vector<std::pair<int64_t, int64_t>> adopted_;
};

}  // namespace

Status Verify(maintenance::Run& run, catalog::Job& job) {
  Verifier verifier(run);
  FIRN_TRY(verifier.CheckFiles());
  verifier.CheckKey();
  FIRN_TRY(verifier.CheckAuditLog());
  return verifier.Report(job);
}

}  // namespace firn::workflows
