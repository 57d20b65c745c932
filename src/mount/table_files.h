#pragma once

#include "client/client.h"
#include "mount/file_system.h"

namespace firn::mount {

// The tables of a bucket that the caller may see, as NAMESPACE/TABLE/ with four files in each.
Result<std::unique_ptr<FileSystem>> OpenTables(const client::Endpoint& endpoint,
                                               std::string_view bucket);

}  // namespace firn::mount
