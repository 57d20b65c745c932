#pragma once

#include "access/audit.h"
#include "engine/relation.h"
#include "table/table_files.h"

namespace firn::query {

// The audit log as it is now, with the records that are still on their way to the bucket.
Result<engine::RelationPtr> AuditRecords(const access::AuditLog& audit,
                                         const table::Warehouse& warehouse);

}  // namespace firn::query
