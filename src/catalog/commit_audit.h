#pragma once

#include "access/audit.h"
#include "catalog/tables.h"

namespace firn::catalog {

access::AuditEntry AuditEntryOn(const TableRecord& record);

// Says what kind of thing the commit changed, and never a value.
access::AuditEntry AuditEntryOfCommit(const TableRecord& record, const access::Actor& actor,
                                      const iceberg::TableMetadata& before,
                                      const iceberg::TableMetadata& after);

}  // namespace firn::catalog
