#pragma once

#include "api/admitted_call.h"
#include "replication/replications.h"

// What the two APIs that manage replication have in common.
namespace firn::api {

// As Replications::SetRule, once the caller may write to each destination that is new.
Result<std::string> PutRule(const AdmittedCall& call, const catalog::BucketRecord& bucket,
                            const catalog::TableRecord* table, replication::ReplicationRule rule,
                            std::string_view token);

struct ReplicationProgress {
  replication::Replication copy;
  std::optional<int64_t> behind_since_ms;

  // As S3 Tables has them.
  std::string_view State() const {
    if (!copy.error.text.empty()) return "failed";
    return behind_since_ms ? "pending" : "completed";
  }
};

// For each destination of the rule that holds for the table.
Result<std::vector<ReplicationProgress>> ProgressOf(const AdmittedCall& call,
                                                    const catalog::TableRecord& table);

}  // namespace firn::api
