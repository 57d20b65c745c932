#pragma once

#include "sql/session.h"

namespace firn::sql {

// Runs the statements of `script.query.sql` as one transaction, unless they begin and end their
// own. Only the last, not counting a COMMIT or ROLLBACK after it, gives its result and its Done.
Result<Done> RunScript(Session& session, const Caller& caller, const Statement& script);
// The same in a session that ends with the script.
Result<Done> RunScript(const Parts& parts, const Caller& caller, const Statement& script);

}  // namespace firn::sql
