#pragma once

#include "erasure/erase.h"
#include "erasure/erasure_scope.h"
#include "maintenance/maintainer.h"
#include "query/queries.h"
#include "replication/replicator.h"

namespace firn::erasure {

struct ErasureOrder {
  ErasureScope scope;
  std::string where;
  access::Actor actor;
  Locks locks = Locks::kHold;
};

// What an erasure works with.
struct ErasureMeans {
  catalog::Catalog& catalog;
  const maintenance::Maintainer& maintainer;
  replication::Replicator& replicator;
  query::Queries& queries;
  tasks::JobControl& control;
};

// What the erasure would do, in the fields of a receipt. Replicas are named, and not asked.
Result<JsonObject> PlanErasure(const ErasureMeans& means, const ErasureOrder& order);

// Erases from every table in the scope, their replicas and their stores, and makes the job's
// details the receipt. A refusal by the table that was named fails it before anything has changed;
// any other goes into the receipt's `left`. Safe to run again with the `progress` that `checkpoint`
// was last given. The database is the caller's to scrub.
Status RunErasure(const ErasureMeans& means, const ErasureOrder& order, JsonObject progress,
                  const std::function<Status(const JsonObject&)>& checkpoint, tasks::Job& job);

}  // namespace firn::erasure
