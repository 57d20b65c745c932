#pragma once

#include "api/mcp/tools.h"

namespace firn::api::mcp {

Result<std::string> ListVolumes(const ToolCall& tool);
Result<std::string> ListFiles(const ToolCall& tool);
Result<std::string> ReadVolumeFile(const ToolCall& tool);
Result<std::string> WriteVolumeFile(const ToolCall& tool);

}  // namespace firn::api::mcp
