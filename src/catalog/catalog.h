#pragma once

#include <memory>

#include "access/grants.h"
#include "catalog/attributes.h"
#include "catalog/backup/catalog_backup.h"
#include "catalog/commit/committer.h"
#include "catalog/commit/locks.h"
#include "catalog/commit/snapshot_uses.h"
#include "catalog/commit/writer_claims.h"
#include "catalog/feature.h"
#include "catalog/files/file_guard.h"
#include "catalog/files/ledger.h"
#include "catalog/files/leftovers.h"
#include "catalog/files/tiering.h"
#include "catalog/files/uploads.h"
#include "catalog/namespaces.h"
#include "catalog/replies.h"
#include "catalog/views.h"
#include "tasks/runner.h"

namespace firn::catalog {

// The catalog's parts, joined. Each is safe to share between threads.
struct Catalog {
  // It does not touch the database, which is all that a reader of an open catalog needs.
  Catalog(Context given, int64_t cache_bytes);

  // For a server, once its features are added: migrates the database, and takes the place of the
  // last server on its `seat`.
  Status Open(const std::string& seat = "");

  const Context context;
  access::Directory directory{context.database, context.clock};
  access::Grants grants{context.database};
  access::AuditLog audit{context.database, context.warehouse.store, context.clock};

  tasks::Queue queue{context.database, context.clock};
  tasks::Cluster cluster{context.database, context.clock, context.ids};
  tasks::Jobs jobs{context.database, context.clock, context.ids, cluster.id()};
  tasks::Runner runner{queue, cluster, jobs, context.clock};
  TableChanges changes{queue, context.clock};

  Buckets buckets{context};
  Namespaces namespaces{context, changes};
  Attributes attributes{context, changes};
  Tables tables;
  Views views{context, tables};
  CatalogBackup backup{context};
  LostCommits lost_commits{context, tables, backup};
  Committer committer{context, tables, changes, audit, backup, lost_commits};
  SnapshotUses snapshot_uses{context};
  WriterClaims claims{context, tables};
  Ledger ledger{context, tables};
  FileGuard guard{context, tables, ledger, changes};
  Uploads uploads{context, guard, changes};
  Leftovers leftovers{context};
  Replies replies{context};
  Tiering tiering{context, tables, changes};
};

}  // namespace firn::catalog
