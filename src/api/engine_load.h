#pragma once

#include "api/admitted_call.h"

namespace firn::api {

// Loads a table for an engine that has been permitted to, and holds the head of `ref` for it
// against thinning.
Result<catalog::TablePtr> LoadForEngine(const AdmittedCall& call,
                                        const catalog::TableRecord& record,
                                        std::string_view ref = iceberg::kMainBranch);

}  // namespace firn::api
