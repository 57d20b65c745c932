#pragma once

#include <functional>
#include <span>
#include <string>
#include <unordered_set>
#include <vector>

#include "table/snapshot/manifests.h"

namespace firn::table {

// Whether any of these paths may have been part of the table before. False must be certain.
using MayBeKnown = std::function<Result<bool>(std::span<const std::string> paths)>;

// Only the table's older manifests can tell whether a foreign or formerly known file is live
// already. If they are many, VerifySnapshot postpones that search, so that the commit can make it
// outside the commit queue. Its next turn then reads only the manifests that are new since.
class DuplicateSearch {
 public:
  using Files = std::unordered_set<std::string>;

  // Starts afresh.
  void AllowPostponing() {
    *this = {};
    may_postpone_ = true;
  }
  // If so, the commit has not passed its checks.
  bool IsPostponed() const { return may_postpone_ && !files_.empty(); }
  // Searches the head of a published version. Nothing is postponed afterwards.
  void Run(const Manifests& table);
  // Those of a snapshot's manifests that must be searched for `added` now.
  ManifestList Narrow(const Files& added, ManifestList listed, const ManifestList& new_manifests);

 private:
  bool may_postpone_ = false;
  Files files_;
  std::unordered_set<std::string> searched_;  // The manifests that have none of `files_`.
};

// Checks a new snapshot against its parent, which must have passed this check itself: its files
// can be read, those it adds exist with the stated size and are not live already, and an append
// drops nothing. Returns the paths in the table's folder that it makes reachable.
Result<std::vector<std::string>> VerifySnapshot(const Manifests& manifests,
                                                const iceberg::Snapshot& snapshot,
                                                const MayBeKnown& may_be_known,
                                                DuplicateSearch* duplicates = nullptr);

// Refuses a manifest with live files that its list describes as having none. Some engines would
// skip it, and the next snapshot would leave it out.
Status VerifyFileCounts(const Manifests& manifests, const iceberg::ManifestFile& manifest);

// kInvalid unless the file exists, with `size` bytes. Returns its path in the table's folder.
Result<std::string> VerifyFile(const TableFiles& files, std::string_view uri, int64_t size);

}  // namespace firn::table
