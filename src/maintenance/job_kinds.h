#pragma once

#include <span>
#include <string_view>

#include "maintenance/run.h"

namespace firn::maintenance {

enum class JobClass {
  kShared,     // It may run beside any other job of its table.
  kExclusive,  // It takes the table's RewriteLease.
  kRewrite,    // So does this, and it may be long.
  kMerge,      // It runs beside those, in a task of its own.
};

// A kind of job that tables get by themselves.
struct JobKind {
  std::string_view kind;
  // What `firn maintain --only` calls it.
  std::string_view group;
  // Off, it does not run by itself, nor on request if it destroys.
  bool table::Settings::* enabled;
  // It goes by the wall clock, and cannot be undone.
  bool destroys;
  Result<DueStatus> (*look)(const Run&);
  // A job without a "summary" in its details has changed nothing.
  Status (*work)(Run&, tasks::Job&);
  JobClass job_class = JobClass::kExclusive;
  bool needs_tiering = false;

  bool AppliesTo(const catalog::TableRecord& table) const {
    return table.is_tiered || !needs_tiering;
  }
};

// In the order in which they run: each may leave work for the later ones.
std::span<const JobKind> JobKinds();
// kInvalid unless `group` is empty, for all, or one that exists.
Result<std::vector<const JobKind*>> JobKindsOf(std::string_view group);

Result<DueStatus> LookOnRequest(const JobKind& job_kind, const Run& run);
// For a request: does the kind of job if it has work now, and else says why not.
Status DoIfDue(const JobKind& job_kind, Run& run, tasks::Job& job);

}  // namespace firn::maintenance
