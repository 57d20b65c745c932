#pragma once

#include <string>

#include "base/sealer.h"
#include "maintenance/maintainer.h"
#include "query/queries.h"

namespace firn::replication {
class Replicator;
}

namespace firn::erasure {

struct ErasureOrder;
struct ErasureScope;

// Queues erasures, and takes them up again after a restart. A condition is stored only until its
// job ends, and only encrypted.
class Erasures : public catalog::Feature {
 public:
  // The arguments must outlive it.
  Erasures(catalog::Catalog& catalog, const Sealer& sealer, maintenance::Maintainer& maintainer,
           replication::Replicator& replicator, query::Queries& queries);

  Result<tasks::Job> Start(const ErasureOrder& order);
  // What Start would do, in the fields of a receipt.
  Result<JsonObject> Plan(const ErasureOrder& order);
  // Whether the job erases whole tables at that principal's request.
  static bool WasAskedBy(const tasks::Job& job, std::string_view principal);

  catalog::FeatureStorage Storage() const override;
  Status Resume() override;
  Status AfterServerLoss() override { return Resume(); }
  Status OnRecovery(db::Session& session, bool was_stale) override;

 private:
  // An erasure as it was asked for, but for its condition.
  struct Stored;

  Result<std::optional<Stored>> Find(const std::string& job_id) const;
  Result<tasks::Next> RunTask(const tasks::Task& task, tasks::JobControl& control);
  Status Work(const ErasureScope& scope, tasks::JobControl& control, tasks::Job& job);

  catalog::Catalog& catalog_;
  const Sealer& sealer_;
  maintenance::Maintainer& maintainer_;
  replication::Replicator& replicator_;
  query::Queries& queries_;
};

}  // namespace firn::erasure
