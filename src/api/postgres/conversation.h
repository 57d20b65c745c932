#pragma once

#include "api/postgres/client.h"

namespace firn::api::postgres {

// Answers simple and extended queries until the client says goodbye. An error ends the connection.
Status Converse(Client& client);

}  // namespace firn::api::postgres
