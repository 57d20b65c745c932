#pragma once

#include "api/postgres/client.h"

namespace firn::api::postgres {

// Carries out what follows the word COPY, and returns the number of rows.
Result<int64_t> RunCopy(Client& client, std::string_view sql,
                        std::vector<engine::Parameter> parameters);

}  // namespace firn::api::postgres
