#pragma once

#include "api/admitted_call.h"

namespace firn::api {

// In these, `library` is the X-Client-Version header. It tells apart the engines that share a key.

// Loads a table for an engine that has been permitted to, and holds the head of `ref` for it
// against thinning.
Result<catalog::TablePtr> LoadForEngine(const AdmittedCall& call,
                                        const catalog::TableRecord& record,
                                        std::string_view library,
                                        std::string_view ref = iceberg::kMainBranch);

// These tell the table's streams what an engine is doing; see catalog::WriterClaims. The engine's
// request has its outcome already, so a failure is only logged.

void NoteEngineCommit(const AdmittedCall& call, const catalog::TableVersion& table,
                      std::string_view library);
// `base` says what the commit was made on.
void NoteEngineConflict(const AdmittedCall& call, const std::string& table_id,
                        std::string_view library, std::string_view base);
void NoteEngineReport(const AdmittedCall& call, const catalog::TableRecord& record,
                      const catalog::TableVersion& table, std::string_view library,
                      const Json& report);

}  // namespace firn::api
