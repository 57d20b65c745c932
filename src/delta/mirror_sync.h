#pragma once

#include "catalog/tables.h"
#include "delta/delta_commit.h"
#include "delta/mirror_state.h"
#include "tasks/cluster.h"

namespace firn::delta {

// What is kept from one commit to the next.
struct MirrorMemory {
  // By table. Whoever has the table's lease may change it.
  LruCache<std::shared_ptr<DeltaState>> logs{200'000};
  LruCache<table::Footer> layouts{50'000};
};

// Brings one table's log up to date, trims it, or removes it. With `restarts`, no earlier version
// of the log stays. The caller holds the lease of the table's task.
Status SyncMirror(const catalog::Tables& tables, const catalog::TableChanges& changes,
                  const catalog::TableRecord& table, const tasks::Lease& lease,
                  const Resources& resources, MirrorMemory& memory, bool restarts);

}  // namespace firn::delta
