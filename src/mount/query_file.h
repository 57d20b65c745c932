#pragma once

#include "client/client.h"
#include "mount/file_system.h"

namespace firn::mount {

enum class RowFormat { kCsv, kJsonLines };

// A query's rows as text, made as they are read. Only the last few megabytes can be read again.
Result<std::unique_ptr<OpenFile>> OpenQuery(const client::Endpoint& endpoint,
                                            std::string_view bucket, std::string sql,
                                            RowFormat format);

}  // namespace firn::mount
