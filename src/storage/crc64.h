#pragma once

#include <functional>
#include <string>

#include "storage/object_store.h"

namespace firn::storage {

// The object's CRC-64/NVME, in hex. `progress` may be empty.
Result<std::string> Crc64Of(const ObjectReader& object,
                            const std::function<Status(int64_t bytes)>& progress);

}  // namespace firn::storage
