#pragma once

#include "imports/importer.h"
#include "load/loader.h"
#include "streams/streams.h"

namespace firn::streams {

// Runs the streams that are not paused, each as a task that does not end. A batch commits only
// on the offsets that it began at, so no crash or second server loses or doubles a record.
class StreamRunner : public catalog::Feature {
 public:
  // The arguments must outlive it.
  StreamRunner(catalog::Catalog& catalog, load::Loader& loader, Streams& streams,
               const imports::Importer& importer);

  catalog::FeatureStorage Storage() const override;
  Result<std::vector<tasks::TaskPlan>> TasksFor(const catalog::TableRecord& table) override;
  Status ReportHealth(const catalog::ConditionOf& condition_of) const override;
  // Keeps the streams' offsets in the table, and pauses a stream whose records are rolled back.
  Status OnCommit(catalog::CheckedCommit& commit) override;
  Status AfterErasure(const catalog::TableRecord& table, tasks::JobControl& control) override;
  Status OnRecovery(db::Session& session, bool was_stale) override;

 private:
  Result<tasks::Next> RunTask(const tasks::Task& task, tasks::JobControl& control) const;

  catalog::Catalog& catalog_;
  load::Loader& loader_;
  Streams& streams_;
  const imports::Importer& importer_;
};

}  // namespace firn::streams
