#pragma once

#include "catalog/catalog.h"
#include "engine/relation.h"

namespace firn::query {

// The audit log as it is now, with the records that are still on their way to the bucket.
Result<engine::RelationPtr> AuditRecords(const catalog::Catalog& catalog);

}  // namespace firn::query
