#pragma once

#include "base/budget.h"
#include "catalog/catalog.h"
#include "delta/mirror_state.h"

namespace firn::delta {

struct MirrorMemory;

// Keeps a Delta log for each table that asks for one.
class DeltaMirror : public catalog::Feature {
 public:
  DeltaMirror(catalog::Catalog& catalog, Budget& budget);
  ~DeltaMirror() override;

  catalog::FeatureStorage Storage() const override;
  Result<std::vector<tasks::TaskPlan>> TasksFor(const catalog::TableRecord& table) override;
  Status ReportHealth(const catalog::ConditionOf& condition_of) const override;
  Status AddHolds(const std::string& table_id, const iceberg::TableMetadata& table,
                  table::SnapshotHolds& holds) const override;
  Status AddFilesToRewrite(const std::string& table_id, std::set<std::string>& uris) const override;
  // A log holds paths and statistics of the rows, so it is begun anew without its earlier versions.
  Status AfterErasure(const catalog::TableRecord& table, tasks::JobControl& control) override;

 private:
  Result<bool> HasOrWantsLog(const catalog::TableRecord& table) const;
  Result<tasks::Next> RunTask(const std::string& table_id, tasks::JobControl& control);
  Status Sync(const catalog::TableRecord& table, const tasks::Lease& lease,
              tasks::JobControl& control, bool restarts);

  const catalog::Tables& tables_;
  const catalog::TableChanges& changes_;
  tasks::Cluster& cluster_;
  db::Database& database_ = tables_.context().database;
  Budget& budget_;
  const std::unique_ptr<MirrorMemory> memory_;
};

// Whether the table's log has been looked at since its last change.
Result<bool> IsMirrorCurrent(const tasks::Queue& queue, const std::string& table_id);

}  // namespace firn::delta
