// How each table is doing, from its survey and from what jobs, streams, replicas and checks record.
#pragma once

#include "insight/surveyor.h"

namespace firn::insight {

// The worst first.
enum class Health { kFailing, kWarning, kOk, kUnknown };
inline constexpr std::string_view kHealths[] = {"failing", "warning", "ok", "unknown"};

// The kinds of a problem.
inline constexpr std::string_view kProblemKinds[] = {
    "compaction", "maintenance",      "integrity", "unreadable",
    "stream",     "replication",      "quality",   "stale",
    "webhook",    "import",           "mirror",    "paused",
    "quarantine", "rejected_changes", "review",    "transaction",
    "behind",     "retained_log",     "files",     "backlog",
    "index"};

struct TableHealth : catalog::TableCondition {
  std::optional<Survey> survey;
  // Set if it has a quarantine.
  struct Quarantine {
    catalog::TableName name;
    int64_t rows = 0;
  };
  std::optional<Quarantine> quarantine;

  Health health() const;
  std::string_view HealthName() const { return kHealths[static_cast<size_t>(health())]; }
  Figures figures() const { return survey ? survey->figures : Figures(); }
  // The worse, and then the larger.
  bool ComesBefore(const TableHealth& other) const;
};

// First surveys the tables and their quarantines, as far as `patience_ms` allows.
Result<std::vector<TableHealth>> HealthOf(const catalog::Catalog& catalog, Surveyor& surveyor,
                                          std::vector<catalog::TableRecord> tables,
                                          int64_t patience_ms);

}  // namespace firn::insight
