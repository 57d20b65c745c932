#pragma once

#include "base/file.h"
#include "catalog/catalog.h"
#include "replication/peers.h"
#include "replication/replications.h"
#include "wire/arn.h"

namespace firn::replication {

// Copies tables to their destinations after each change.
class Replicator : public catalog::Feature {
 public:
  // `own` is the ARN of any bucket of this server. The references must outlive it.
  Replicator(catalog::Catalog& catalog, const Peers& peers, wire::Arn own, Path scratch);

  const Replications& replications() const { return replications_; }
  // Copies a live or dropped table now, on the caller's thread. False if no rule sends it there.
  // It waits for a copy that is under way for as long as `check` succeeds.
  Result<bool> CatchUp(const std::string& table_id, const std::string& destination,
                       const std::function<Status()>& check);
  // Nothing for a bucket of this server.
  Result<std::optional<Peer>> PeerOf(std::string_view destination) const;

  catalog::FeatureStorage Storage() const override;
  Result<std::vector<tasks::TaskPlan>> TasksFor(const catalog::TableRecord& table) override;
  Status ReportHealth(const catalog::ConditionOf& condition_of) const override;
  Status AddHolds(const std::string& table_id, const iceberg::TableMetadata& table,
                  table::SnapshotHolds& holds) const override;
  Status OnRecovery(db::Session& session, bool was_stale) override;

 private:
  Result<tasks::Next> RunTask(const tasks::TaskId& task, tasks::JobControl& control);
  Status Copy(Replication& state, const tasks::Lease& lease,
              const std::function<Status()>& may_go_on);

  catalog::Catalog& catalog_;
  const Peers& peers_;
  const wire::Arn own_;
  const Path scratch_;
  Replications replications_{catalog_.context, catalog_.queue, catalog_.changes};
};

}  // namespace firn::replication
